from benchmarks.threads import Job

ROWS = [
    Job("`causal_forest`", "forest_both", (2000, 20), {"method": "causal_forest"}),
    Job("`causal_forest`, 300 trees", "forest_both", (10_000, 100), {"method": "causal_forest", "num_trees": 300}),
    Job("`dml`, forests, 6 folds", "forest_both", (5000, 20), {"method": "dml", "learner": "forest", "folds": 6}),
]
