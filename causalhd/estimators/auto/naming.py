"""The terms that the search found, in the user's names and units."""

from causalhd.errors import listing
from causalhd.estimators.auto.models import Models, Terms
from causalhd.learners.search.terms import HINGE, LINE, Factor, Term


def _factor(models: Models, factor: Factor) -> str:
    columns, design, j = models.columns, models.design, factor.column
    if j >= columns.first_arm:
        level = design.assignment.levels[models.indicated[j - columns.first_arm]]
        return f"[{design.assignment.name} {'!=' if factor.down else '='} {level}]"
    name, centre, scale = f"index{j - design.p + 1}", 0.0, 1.0
    if j < design.p:
        name, centre, scale = design.names[j], design.controls.centre[j], design.controls.scale[j]
    if factor.kind == LINE:
        return name
    knot, above = centre + scale * columns.signs[j] * factor.knot, (columns.signs[j] > 0) != factor.down
    if factor.kind == HINGE:
        return f"({name} - {knot:.4g})+".replace("- -", "+ ") if above else f"({knot:.4g} - {name})+"
    if columns.binary[j] and abs(knot - 0.5) < 0.001:
        return f"[{name} = {int(above)}]"
    return f"[{name} {'>' if above else '<'} {knot:.4g}]"


def names(models: Models, terms: list[Term]) -> list[str]:
    return [" * ".join(_factor(models, factor) for factor in term) for term in terms]


def describe(terms: Terms) -> tuple[list[str], dict[str, list[str]]]:
    """Notes for the summary, and every term by the variable that it predicts."""
    models, design = terms.models, terms.models.design
    modelled = [design.outcome] + [design.treatment.name] * (len(terms.responses) - 1)
    several = design.instrument is not None and design.instrument.kind == "several"
    modelled += ["the instruments" if several else design.assignment.name] * len(terms.assignments)
    found: dict[str, list[str]] = {}
    for name, own in zip(modelled, terms.responses + terms.assignments):
        found[name] = list(dict.fromkeys([*found.get(name, []), *names(models, own)]))
    notes = [f"Steps, bends and interactions found for {k}: {listing(v, 6)}." for k, v in found.items() if v]
    key = "In these, [a > 1] is a step and (a - 1)+ a bend"
    if any(factor.column in range(design.p, models.columns.first_arm) for term in terms.shared for factor in term):
        key += "; an index is a fitted sum of several controls"
    return [*notes, f"{key}. details['terms'] has them all."] if notes else [], found
