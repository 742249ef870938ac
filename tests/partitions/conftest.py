import dask
import pytest

from causalhd.partitions import sample
from tests.partitions.frames import SAMPLE


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", SAMPLE)
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield
