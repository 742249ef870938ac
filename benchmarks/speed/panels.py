from functools import partial

import causalhd as chd
from benchmarks.speed import Python, R, Race

simulate = chd.datasets.simulate
PANEL = {"unit": "unit", "time": "time"}
FIVE = "x1 + x2 + x3 + x4 + x5"
WIDE = "wide <- matrix(data$y, nrow = 80, byrow = TRUE); colnames(wide) <- paste0('u', seq_len(ncol(wide)))"


def rdrobust(fuzzy=False, controls=False):
    def prepare(data):
        from rdrobust import rdrobust

        covs = data.filter(regex=r"^x") if controls else None
        return lambda: rdrobust(data.y, data.r, fuzzy=data.d if fuzzy else None, covs=covs)

    return (Python("rdrobust", "rdrobust", prepare, lambda fit: (fit.coef.iloc[2, 0], fit.se.iloc[2, 0])),)


def fit(formula, method, **options):
    return lambda data: chd.fit(formula, data, method, n_jobs=1, **options)


R_DID = R(
    "R did",
    "did",
    f"""aggte(att_gt("y", "time", "unit", "g", xformla = ~ {FIVE}, data = data, control_group = "notyettreated",
        base_period = "universal", bstrap = FALSE, cband = FALSE), type = "simple")""",
    """data.table::setDTthreads(1); treated <- rowsum(data$d, data$unit)[data$unit + 1]
       data$g <- ifelse(treated > 0, 6 - treated, 0)""",
    "c(fit$overall.att, fit$overall.se)",
    "our comparison group and base period, no bootstrap",
)
PAMPE = R(
    "R pampe",
    "pampe",
    "pampe(1:60, 61:80, 'u1', data = wide)",
    f"{WIDE}; wide <- as.data.frame(wide)",
    "mean(fit$counterfactual[61:80, 1] - fit$counterfactual[61:80, 2])",
)
FSPDA = R("R fsPDA", "fsPDA", "est.fsPDA(wide[, 1], wide[, -1], 61)", WIDE, "fit$ATE")
ARCO = R(
    "R ArCo",
    "ArCo",
    "fitArCo(list(wide), glmnet::cv.glmnet, function(model, newdata) predict(model, newdata), 1, 61)",
    WIDE,
    "c(fit$delta[2], (fit$delta[3] - fit$delta[2]) / qnorm(0.975))",
    "cv.glmnet as its model",
)

ROWS = [
    *(
        Race(
            "rd, sharp",
            f"{n:,} rows",
            partial(simulate, "discontinuity", n, 1),
            fit("y ~ d", "rd", running="r"),
            rdrobust(),
        )
        for n in (1_200, 1_000_000)
    ),
    *(
        Race(
            "rd, fuzzy, 3 controls",
            f"{n:,} rows",
            partial(simulate, "discontinuity", n, 3, first_stage=0.7),
            fit("y ~ d | .", "rd", running="r"),
            rdrobust(fuzzy=True, controls=True),
        )
        for n in (1_200, 100_000)
    ),
    *(
        Race(
            "did, 5 controls",
            f"{5 * n:,} rows",
            partial(simulate, "staggered", n),
            fit("y ~ d | .", "did", **PANEL),
            (R_DID,),
        )
        for n in (500, 200_000)
    ),
    Race(
        "did, which cross-fits here",
        "2,500 rows, 100 controls",
        partial(simulate, "staggered", 500, 100),
        fit("y ~ d | .", "did", **PANEL),
    ),
    *(
        Race(
            method,
            f"80 periods, {p:,} donors",
            partial(simulate, "one_unit", 60, p),
            fit("y ~ d", method, **PANEL),
            (peer,),
        )
        for method, peer, sizes in (
            ("hcw", PAMPE, (20, 30)),
            ("fspda", FSPDA, (80, 1_000)),
            ("arco", ARCO, (80, 1_000)),
        )
        for p in sizes
    ),
    Race(
        "arco, published=True",
        "80 periods, 80 donors",
        partial(simulate, "one_unit"),
        fit("y ~ d", "arco", published=True, **PANEL),
        (ARCO,),
    ),
]
