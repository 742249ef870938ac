"""The treatment of a fit as it was assigned."""

from dataclasses import replace

from causalhd.design import Design
from causalhd.design.treatment import code_treatment
from causalhd.formula.spelling import split
from causalhd.formula.terms import parse
from causalhd.results.fitted import Fitted


def before_absorbing(result: Fitted) -> Design:
    """With the arms or doses as they were: less their fixed effects, they vary even where nobody is treated."""
    design, treated = result.design, (result.run.arguments or {}).get("treated")
    if not design.absorbed.rank:
        return design
    head, *rest = split(result.run.formula, r"\|")  # the controls may subtract a column that the design lacks
    roles = parse(" | ".join([head, "1", *rest[1:]]), None, tuple(design.variables), ())
    treatment = code_treatment("treatment", roles.treatments, design.variables, design.n, treated)
    instrument = design.instrument and code_treatment("instrument", roles.instruments, design.variables, design.n)
    return replace(design, treatment=treatment, instrument=instrument)
