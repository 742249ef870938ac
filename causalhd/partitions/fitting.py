"""`fit` for a Dask frame."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dask
import pandas as pd

from causalhd.call import Call
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.partitions import passes, sample
from causalhd.partitions.choice import Choice, table_of
from causalhd.partitions.reading import Reader
from causalhd.partitions.refit import Refitting
from causalhd.partitions.report import reported
from causalhd.partitions.results import PartitionedResults, in_memory
from causalhd.partitions.sample import Drawn
from causalhd.partitions.support import NeedsMemory, reader_for
from causalhd.partitions.survey import Survey
from causalhd.remedies import with_a_call


def collected_if_small(frame: Any) -> Any:
    """As a pandas frame, if it is no larger than a sample would be; otherwise as it is."""
    if len(frame) > sample.rows_for(len(frame.columns)):
        return frame
    return passes.joined(passes.computed(*frame.to_delayed()))


class Partitions:
    """A large frame. Calls that read the same columns share its survey and its sample."""

    def __init__(self, frame: Any, n_jobs: int | None) -> None:
        self._frame, self._empty = frame, pd.DataFrame(columns=frame.columns)
        self._names = Table(self._empty).names
        self._threads = {"num_workers": n_jobs} if n_jobs is not None and n_jobs > 0 else {}
        self._samples: dict[object, tuple[list[Any], Survey, Drawn]] = {}

    def fit(self, arguments: Mapping[str, Any]) -> PartitionedResults:
        with dask.config.set(self._threads), self._ending_with_a_call(arguments):
            call = Call.of(**arguments)
            parts, survey, drawn = self._sampled(call)
            choice = Choice.of(call, survey, drawn, self._names)
            return reported(choice, Refitting(parts, choice).run())

    def _sampled(self, call: Call) -> tuple[list[Any], Survey, Drawn]:
        reader = reader_for(call, Table(self._empty))
        key = (reader.roles, reader.clusters, reader.strata, reader.weights, call.seed, call.request.missing)
        if key not in self._samples:
            parts = self._parts(reader)
            survey = Survey.of(parts, reader)
            survey.dropped(call.request.missing)
            self._samples[key] = parts, survey, sample.draw(parts, survey, call.seed)
        return self._samples[key]

    def _parts(self, reader: Reader) -> list[Any]:
        """With the columns that are read alone, so that a Parquet file's others stay on the disk."""
        wanted = set(reader.names)
        return list(self._frame[[label for label in self._frame.columns if str(label) in wanted]].to_delayed())

    @contextmanager
    def _ending_with_a_call(self, arguments: Mapping[str, Any]) -> Iterator[None]:
        """A remedy is tried on the sample. What only memory can do is offered as that."""
        try:
            yield
        except CausalError as error:
            message = with_a_call(
                error, arguments, self._empty, lambda own: table_of(self._sampled(own)[2], self._names)
            )
            if message == str(error) and isinstance(error, NeedsMemory):
                message += f" The call below needs memory for all the rows. Try: {in_memory(dict(arguments))}"
            error.args = (message,)
            raise
