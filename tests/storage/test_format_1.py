"""The files in `format_1.tar.xz`, and the values beside them, were written by commit 920f7c7. See `released.py`."""

import json
import pickle
import tarfile

import matplotlib.pyplot as plt
import numpy as np
import pytest

import causalhd as chd
from tests.storage.released import ARCHIVE, TEXTS, members, new_rows, read, rows
from tests.storage.schema import SCHEMA, schema_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

with tarfile.open(ARCHIVE) as archive:
    FILES = {entry.name: archive.extractfile(entry).read() for entry in archive}
VALUES = json.loads(FILES["values.json"])
WEAK = ("weak_instrument", "lasso_iv")  # the release showed coef / std_err beside a robust test's p-value
# Their groups are worked out on demand, so the estimates are as released and the errors get today's correction.
FEW_CLUSTERS = ("aipw", "absorb", "forest_terms")
_REFITTED = 7  # the position of that estimate among the numbers of a sensitivity analysis
every_file = pytest.mark.parametrize("name", VALUES)


@pytest.fixture
def load(tmp_path):
    def load(name):
        (tmp_path / name).write_bytes(FILES[name])
        return chd.load(tmp_path / name)

    return load


def assert_as_released(saved, name):
    assert members(saved).keys() == VALUES[name].keys()
    wrong = {}
    for label, member in members(saved).items():
        for reading, expected in VALUES[name][label].items():
            found = read(member, reading)
            # The search for directions now visits the rows in another order, and stops at a slightly different place.
            rel = 1e-4 if name == "sparse_sdr" and "benchmark" in reading else 1e-6
            if name in FEW_CLUSTERS and reading.startswith("group_effects"):
                assert found[1] == pytest.approx(expected[1], rel=0.1)
                found, expected = found[:1], expected[:1]
            if name.startswith("auto") and "benchmark" in reading:  # its fit without x1 follows today's recipe
                assert found.pop(_REFITTED) == pytest.approx(expected[_REFITTED], rel=0.05)
                expected = expected[:_REFITTED] + expected[_REFITTED + 1 :]
            if name == "rd" and reading == "plot_kinds()":  # an old result has what the newer plot needs
                assert member.by_bandwidth([1]).coef[1] == pytest.approx(member.params.iloc[0])
                found.remove("bandwidth")
            if (label, reading) == ("/rate", "plot_kinds()"):
                expected = ["qini", *expected]  # it has gained a plot
            if name in WEAK and reading in ("", "summary_frame()"):
                found[2] = found[0] / found[1]
            if found != (expected if reading in TEXTS else pytest.approx(expected, rel=rel, abs=1e-9, nan_ok=True)):
                wrong[label, reading] = found, expected
    assert not wrong


@every_file
def test_it_gives_the_numbers_that_the_release_gave(name, load):
    assert_as_released(load(name), name)


@every_file
def test_it_has_every_field_of_today_and_no_other(name, load):
    for member in members(load(name)).values():
        found = schema_of(member)
        assert found == {kind: SCHEMA[kind] for kind in found}


@every_file
def test_it_prints_and_plots(name, load):
    for member in members(load(name)).values():
        assert repr(member)
        if hasattr(member, "summary"):
            assert "tabular" in member.summary().as_latex()
        for kind in getattr(member, "plot_kinds", list)():
            axes = member.plot(kind)
            assert axes.has_data()
            plt.close(axes.figure)


@every_file
def test_pickle_opens_it_whole_or_points_to_load(name):
    try:
        saved = pickle.loads(FILES[name])
    except ModuleNotFoundError as error:
        assert b"causalhd.methods" in FILES[name] or b"forest_tables" in FILES[name]
        assert "chd.load(path)" in str(error)
        assert callable(chd.methods)
    else:
        assert_as_released(saved, name)


def test_a_compressed_joblib_file_opens(load):
    assert_as_released(load("did.joblib"), "did")


def test_it_can_be_saved_again(load, tmp_path):
    load("forest_terms").save(tmp_path / "again")
    assert_as_released(chd.load(tmp_path / "again"), "forest_terms")


def test_trimming_and_a_lost_learner_are_remembered(load):
    assert load("lasso_aipw").run.trimmed and not load("farrell").run.trimmed
    with pytest.raises(chd.CausalError, match="learner= could not be saved"):
        load("dml_lambda").sensitivity(benchmark=["x1"])


def test_a_term_takes_its_summary_from_the_rows_of_the_fit(load):
    """The release took `x1.mean()` from the new rows, which was wrong."""
    result, new = load("summary_term"), new_rows()
    x, _ = result.design.controls.encode(new)
    column = result.design.names.index("I((x1 - x1.mean()) ** 2)")
    assert result.design.controls.in_own_units(column, x[:, column]) == pytest.approx(
        np.square(new.x1 - rows().x1.mean()).to_numpy()
    )
