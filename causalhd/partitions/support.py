"""What a fit of partitions takes. Anything else is refused before the sample is drawn."""

from collections.abc import Mapping

import numpy as np

from causalhd.call import Call
from causalhd.design.request import named_columns
from causalhd.design.rows import KEEPING, complete_rows
from causalhd.design.sampling import Scheme
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing
from causalhd.formula.survival import is_survival
from causalhd.formula.terms import outcome_terms, parse
from causalhd.partitions import PARTITIONED
from causalhd.partitions.reading import Reader
from causalhd.several import outcomes_of

_OPTIONS = ("c", "gamma", "max_rounds", "post", "clip", "target", "winsorize", "small_sample")


class NeedsMemory(CausalError):
    """The call is sound, but needs all the rows at once."""


def _lacking(what: str, *remedies: Mapping[str, object]) -> NeedsMemory:
    return NeedsMemory(f"A Dask frame this large takes no {what}.", *remedies)


def reader_for(call: Call, empty: Table) -> Reader:
    """`empty` has the frame's columns."""
    request, method = call.request, call.method
    if method.name not in PARTITIONED:
        others = [{"method": name} for name in PARTITIONED if method.unconfounded]
        raise NeedsMemory(f"{method.name} needs all the rows in memory. These do not: {listing(PARTITIONED)}.", *others)
    texts, outcomes = request.texts(empty.names), outcomes_of(call, empty)
    if len(outcomes) > 1:
        first = {"formula": outcomes[0].formula, "keep": outcomes[0].keep}
        raise NeedsMemory("A Dask frame this large takes one outcome at a time.", first)
    if is_survival(outcome_terms(texts["formula"], empty.names)[0]):
        raise _lacking("censored outcome")
    if request.absorb is not None:
        raise _lacking("absorb=. Write a factor with up to a few thousand levels as a control, such as C(year)")
    if request.missing in KEEPING:
        raise _lacking(f"missing={request.missing!r}", {"missing": None})
    complete_rows({}, np.empty(0, dtype=bool), request.missing)  # which refuses any other word
    given = {"propensity": request.propensity, "trim": call.trim}
    given |= {"published": call.published or None}
    given |= {name: value for name, value in call.chosen.items() if name not in _OPTIONS}
    if unsupported := [name for name, value in given.items() if value is not None]:
        raise _lacking(" or ".join(f"{name}=" for name in unsupported), dict.fromkeys(unsupported))
    if call.estimand in ("qte", "lqte"):
        raise _lacking("quantile effects")
    labels = Scheme(empty, request.cluster, request.strata).labels
    clusters, strata = (tuple(Scheme(empty, own, None).labels) for own in (request.cluster, request.strata))
    roles = parse(request.formula, texts.get("keep"), empty.names, (*named_columns(request, empty).values(), *labels))
    if roles.instruments:
        raise _lacking("instrument")
    return Reader(roles, clusters, next(iter(strata), None), request.weights)
