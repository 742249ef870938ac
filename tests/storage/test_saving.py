import copy
import io
import pickle
from dataclasses import dataclass
from functools import cache

import joblib
import pytest

import causalhd as chd
from causalhd.registry import REGISTRY
from causalhd.storage import kinds, migrations
from causalhd.storage.state import to_state
from tests.contract.cases import once
from tests.storage.released import FITS, TEXTS, TREES, X, all_readings, fit, least_squares, members, rows
from tests.storage.schema import SCHEMA, one_of_every_kind, schema_of


@cache
def fitted(name):
    return FITS[name]()


def our_names_in(result):
    names = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(pickle.dumps(result))).load()
    return {name for name in names if name.startswith("causalhd")}


FIXED_NAMES = {"causalhd.storage.migrations.restore", "causalhd.storage.state.Record"}


def test_the_stored_schema_is_the_pinned_one():
    """If this fails, files saved before the change would open half-built. Once a format is released, raise `FORMAT`
    and add a step to `migrations.py`. Then pin the new schema with `python -m tests.storage.schema`."""
    assert schema_of(*one_of_every_kind()) == SCHEMA
    assert set(kinds.KINDS) ^ set(SCHEMA) == {"partial", "method", "local_solution"}  # the last is a cache in format 1


@pytest.mark.parametrize("name", FITS)
def test_what_is_saved_comes_back_the_same_and_names_no_class(name, tmp_path):
    for member in members(fitted(name)).values():
        member.save(tmp_path / "saved")
        loaded = chd.load(tmp_path / "saved")
        assert type(loaded) is type(member) and repr(loaded) == repr(member)
        before, after = all_readings(member), all_readings(loaded)
        for reading, found in after.items():
            expected = before[reading]
            assert found == (expected if reading in TEXTS else pytest.approx(expected, rel=1e-12, nan_ok=True))
        assert before.keys() - after.keys() == ({"sensitivity(benchmark=['x1'])"} if name == "dml_lambda" else set())
        assert our_names_in(member) == FIXED_NAMES


@once()
def test_no_method_stores_a_class_that_has_no_kind(case):
    assert our_names_in(case.baseline()) == FIXED_NAMES


def test_a_class_may_move_and_be_renamed(monkeypatch):
    content = pickle.dumps(fitted("aipw"))
    monkeypatch.setitem(kinds.KINDS, "results", "results.conditional:ConditionalResults")
    monkeypatch.setattr("causalhd.storage.state.definition_of", kinds.definition_of.__wrapped__)
    loaded = pickle.loads(content)
    assert type(loaded).__name__ == "ConditionalResults" and loaded.bse.equals(fitted("aipw").bse)


def test_the_stored_covariance_is_not_computed_again():
    result = copy.deepcopy(fitted("aipw"))
    result._covariance, result.df_resid = 4 * result._covariance, 7.5
    loaded = pickle.loads(pickle.dumps(result))
    assert loaded.cov_params().equals(4 * fitted("aipw").cov_params()) and loaded.df_resid == 7.5


def test_copies_and_shared_parts():
    table = fitted("comparison")
    assert copy.copy(table)["ipw"].design.x is table["ipw"].design.x
    deep = copy.deepcopy(table)
    assert deep["ipw"].design.x is not table["ipw"].design.x
    did = copy.deepcopy(fitted("did"))
    assert did._cells is did.estimate.details["cells"]


@pytest.mark.parametrize("compress", [0, 3])
def test_joblib_files_open_either_way(compress, tmp_path):
    result, path = fitted("forest_event"), tmp_path / "fits.joblib"
    joblib.dump({"fit": result, "data": rows()}, path, compress=compress)
    for load in (chd.load, joblib.load):
        assert load(path)["fit"].predict(rows()).equals(result.predict(rows()))


@dataclass
class Predictor:
    design: chd.Design

    def __call__(self, x):
        return self.design.y


def test_a_design_inside_a_users_object_is_stored_as_a_record(monkeypatch):
    monkeypatch.setitem(REGISTRY, "keeps_design", REGISTRY["aipw"])
    del REGISTRY["keeps_design"]

    @chd.register("keeps_design", estimands=["coefficient"])
    def keeps_design(design):
        return least_squares(design).described(predictor=Predictor(design))

    result = fit("keeps_design")
    assert to_state(result).fields["details"]["predictor"].design.kind == "design"
    loaded = copy.deepcopy(result)
    assert loaded.details["predictor"].design is loaded.design
    assert result.details["predictor"].design is result.design


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    path, y = tmp_path / "saved", rows().y.to_numpy()
    fitted("aipw").save(path)
    forest = chd.moment_forest(f"y ~ {X}", rows(), psi=lambda theta, at: y[at, None] - theta, start=[0.0], **TREES)
    with pytest.raises(chd.CausalError, match=r"cannot be saved.*lambda"):
        forest.save(path)
    assert list(tmp_path.iterdir()) == [path] and chd.load(path).method == "aipw"


def test_a_missing_folder_or_file_is_named(tmp_path):
    for verb in (fitted("aipw").save, chd.load):
        with pytest.raises(FileNotFoundError, match=r"nowhere.saved"):
            verb(tmp_path / "nowhere" / "saved")


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("causalhd.storage.files.FORMAT", migrations.FORMAT + 1)
    fitted("aipw").save(tmp_path / "saved")
    with pytest.raises(chd.CausalError, match=f"format {migrations.FORMAT + 1}.*Upgrade"):
        chd.load(tmp_path / "saved")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "not a saved result"),
        (lambda: rows().to_csv().encode(), "not a saved result"),
        (lambda: b"city,year\nOslo,1990\n", "not a saved result"),
        (lambda: pickle.dumps(fitted("aipw"))[:-300], "damaged"),
        (lambda: pickle.dumps(rows()), "holds a DataFrame, and no result"),
    ],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content())
    with pytest.raises(chd.CausalError, match=message):
        chd.load(tmp_path / "file")
