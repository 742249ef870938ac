"""The stored schema: each kind of record, with its fields."""

import json
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd

import causalhd as chd
from causalhd.partitions import sample
from causalhd.storage.migrations import FORMAT
from causalhd.storage.state import records_in, to_state
from tests.storage.released import FITS, fit, members

PINNED = Path(__file__).with_name(f"format_{FORMAT}.json")
SCHEMA = json.loads(PINNED.read_text())


def schema_of(*results):
    """Records of one kind that differ in their fields show as several lines."""
    found = {}
    for record in records_in([to_state(result) for result in results]):
        found.setdefault(record.kind, set()).add(" ".join(sorted(record.fields)))
    return {kind: "\n".join(sorted(fields)) for kind, fields in sorted(found.items())}


def linear_models():
    """The second has too many rows for its fixed effects to be factorised."""
    large = chd.datasets.simulate("firms", 21_000, 1)
    return [fit("2sls", "y ~ d | x1 | z"), chd.fit("y ~ d", large, "ols", absorb="firm + year")]


def decisions():
    data = chd.datasets.load("nhefs")
    arms, dose = (chd.fit(f"wt82_71 ~ {d} | age + sex", data) for d in ("qsmk", "smokeintensity"))
    return [arms.get_prediction(), arms.policy(), arms.rank_average_effect("age").qini, dose.dose_response()]


def cohort():
    data = chd.datasets.load("nhefs_survival").iloc[:400]
    pooled = chd.fit("Surv(months, death) ~ qsmk | age + income", data, "aipw", missing="impute")
    return [pooled, pooled.imputations[0].survival_curves([60])]


def partitioned():
    with patch.object(sample, "MOST_ROWS", 500):
        return chd.fit("wt82_71 ~ qsmk | age + sex", dd.from_pandas(chd.datasets.load("nhefs"), 2), "lasso_aipw")


def one_of_every_kind():
    """What the release could make, and what it could not."""
    rare = chd.fit("y ~ d", {"y": [1] * 8 + [0] * 92, "d": [0] * 50 + [1] * 50}).ratio()
    synthetic = chd.fit("cigsale ~ prop99", chd.datasets.load("prop99"), "synthdid", unit="state", time="year")
    several = fit("regression", "y + event ~ z | x1")
    newer = [synthetic, rare, several, several["y"].randomization_test(99), *linear_models(), *decisions()]
    newer += [several["y"].table_one(), several["y"].e_value(), FITS["rd"]().density_test()]
    newer.append(fit("aipw", "event ~ z | x1").group_effects("x1", ratio="risk"))
    newer.append(chd.fit("y ~ d | .", chd.datasets.simulate("claims"), "double_selection"))
    return [*newer, partitioned(), *cohort(), *members([make() for make in FITS.values()]).values()]


if __name__ == "__main__":  # python -m tests.storage.schema
    schema = schema_of(*one_of_every_kind())
    PINNED.write_text(json.dumps(schema, indent=1) + "\n")
