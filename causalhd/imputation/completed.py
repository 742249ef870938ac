"""Completed copies of the incomplete controls, from models that hold all that the analysis does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.censoring.horizon import arm_names
from causalhd.censoring.predictors import arms_of
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from causalhd.design.request import Request, Selection
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.formula.columns import Column, rounded_or_levels
from causalhd.formula.edits import written
from causalhd.formula.factors import lookup
from causalhd.formula.spelling import TILDE, split
from causalhd.formula.terms import Term, term_name, term_text, variables_of, without_columns
from causalhd.imputation.chain import Chain, Incomplete
from causalhd.imputation.gaps import is_factor
from causalhd.parallel import generator

IMPUTATIONS = 20  # their own noise is then under a sixth of the standard error, even with half the information missing
_STREAM = 17  # of the seed, apart from those of folds and trees
_MOST_COLUMNS = 200  # of complete controls that are offered as predictors


def imputations(
    request: Request,
    table: Table,
    data: Selection,
    incomplete: Mapping[str, Column],
    outcomes: Sequence[FollowUp | Array],
    seed: int,
) -> list[dict[str, Column]]:
    """`request` has a stand-in for the outcomes, which are given on all the rows of the table."""
    coded, value_of = {}, {}
    for name, values in incomplete.items():
        coded[name], value_of[name] = _coded(values, is_factor(name, values, data.roles.controls))
    # By their contents alone, so that no draw depends on the names or the order of the columns.
    names = sorted(coded, key=lambda name: _signature(coded[name].codes))
    features = np.column_stack([_features(outcome, data.rows) for outcome in outcomes])
    design = _of_the_complete_controls(request, table, data, names, [*features.T, *(coded[k].codes for k in names)])
    order = data.rows.searchsorted(design.rows)
    columns = [replace(coded[name], codes=coded[name].codes[order]) for name in names]
    for name, column in zip(names, columns):
        _require_seen_in_every_arm(name, column, design, data.roles.controls)
    chain = _chain(design, columns, features[order], [codes[order] for codes in data.fixed_effects])

    each, given = [], {name: table.column(name) for name in names}
    for k in range(IMPUTATIONS):
        filled = {name: values.copy() for name, values in given.items()}
        for name, codes in zip(names, chain.draw(generator(seed, _STREAM, k))):
            filled[name][design.rows] = value_of[name][codes]
        each.append(filled)
    return each


def _coded(values: Column, as_levels: bool) -> tuple[Incomplete, Array]:
    """And the value that each code stands for."""
    codes, distinct = pd.factorize(values, sort=True)
    distinct = np.asarray(distinct)
    if as_levels:
        by_count = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
        return Incomplete(np.where(codes < 0, -1, by_count.argsort()[codes]), None), distinct[by_count]
    numbers = np.asarray(rounded_or_levels(distinct))
    seen = np.sort(numbers[codes[codes >= 0]])
    return Incomplete(codes, (numbers - seen.mean()) / (seen.std() or 1)), distinct


def _signature(codes: Array) -> tuple[int, int, int]:
    return int((codes < 0).sum()), int(codes.max()), int(codes.sum())


def _features(outcome: FollowUp | Array, rows: Array) -> Array:
    """A censored outcome is its kind of ending, with the cumulative hazard of each (White and Royston 2009)."""
    if not isinstance(outcome, FollowUp):
        return outcome[rows, None]
    own = outcome.at(rows)
    position, leaving = np.unique(own.time, return_inverse=True, return_counts=True)[1:]
    at_risk = leaving[::-1].cumsum()[::-1]
    ends = [own.status == status for status in (EVENT, COMPETING, CENSORED)]
    return np.column_stack([*ends[:2], *((np.bincount(position, end) / at_risk).cumsum()[position] for end in ends)])


def _of_the_complete_controls(
    request: Request, table: Table, data: Selection, incomplete: list[str], keys: list[Array]
) -> Design:
    """Its outcome is each row's rank in some `keys`, so that its order of rows depends on their values alone."""
    terms: list[Term] = []
    for term in data.roles.controls:
        whole = tuple(factor for factor in term if not set(factor.variables) & set(incomplete))
        mixed = [factor for factor in term if factor not in whole]
        terms += [whole, *((lookup(name),) for name in variables_of([tuple(mixed)]) if name not in incomplete)]
    head, *rest = split(request.formula, r"\|")
    controls = " + ".join(dict.fromkeys(term_text(term) for term in terms if term)) or "1"
    ranks, name = np.full(len(data.index), np.nan), term_name(data.roles.outcome)
    ranks[data.rows] = pd.DataFrame(dict(enumerate(keys))).groupby([*range(len(keys))], dropna=False).ngroup()
    formula = " | ".join([f"{written(name)} ~ {split(head, TILDE)[1]}", controls, *rest[1:]])
    bare = replace(request, formula=formula, keep=None, absorb=None, missing="drop", incomplete_controls=False)
    return build_design(bare, table.with_columns({name: ranks}))


def _require_seen_in_every_arm(name: str, column: Incomplete, design: Design, controls: tuple[Term, ...]) -> None:
    seen = np.bincount(arms_of(design), column.codes >= 0)
    if not seen.all():
        raise CausalError(
            f"{name!r} is missing throughout {arm_names(design)[seen.argmin()]}, so nothing shows how the arms differ "
            "in it. Leave it out.",
            edits=[without_columns([name], controls)],
        )


def _chain(design: Design, columns: list[Incomplete], outcomes: Array, absorbed: list[Array]) -> Chain:
    """Arms have their own models, so that an effect which varies with an imputed control stays as it is."""
    lacking, arm = np.isnan(outcomes), arms_of(design)
    outcomes = _standardised(np.where(lacking, np.nanmean(outcomes, axis=0), outcomes))
    essential = [outcomes, lacking, design.weights[:, None]]
    if not design.treatment.levels:
        doses = _standardised(design.treatment.columns)
        essential += [doses, *(outcomes * dose[:, None] for dose in doses.T)]
    if design.instrument:
        essential.append(design.instrument.columns)
    # Rows of one group resemble each other, which the group's means of the outcome and the treatment carry.
    groups = [own for own in (*design.sampling.clusterings, design.sampling.strata, *absorbed) if own is not None]
    shared = np.column_stack([outcomes, design.treatment.columns]).T
    means = [(np.bincount(own, v) / np.maximum(np.bincount(own), 1))[own] for own in groups for v in shared]
    members = [(arm == k)[:, None] for k in range(1, arm.max() + 1)]
    across = np.hstack([np.empty((design.n, 0)), *members, *(outcomes * member for member in members)])

    targets = [*outcomes.T, *(np.where(own.codes < 0, 0, own.encoded[own.codes, 0]) for own in columns)]
    relevance = np.max([np.abs(v @ design.x) for v in _standardised(np.column_stack(targets)).T], axis=0)
    offered = np.sort(np.argsort(-relevance, kind="stable")[:_MOST_COLUMNS])
    others = np.column_stack([design.x[:, offered], *means])
    units = np.arange(design.n) if design.clusters is None else design.clusters
    cell = 2 * arm + lacking.any(axis=1)  # in each arm, the rows that lack an outcome are a cell apart
    return Chain(columns, _standardised(np.hstack(essential)), others, across, cell, units)


def _standardised(columns: Array) -> Array:
    """Less those that are constant."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0)
