"""How strong a hidden confounder would have to be to overturn a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from causalhd.errors import CausalError, listing, nearest, require_between
from causalhd.formula.terms import term_name, variables_of
from causalhd.inference.sensitivity import Bounds, Scale, equal_shares, strength
from causalhd.inference.variance import critical_value
from causalhd.results.block import Block
from causalhd.results.fitted import Fitted
from causalhd.results.numbers import number
from causalhd.results.report import Shown, summarise
from causalhd.results.suggestions import other_methods, refitting

if TYPE_CHECKING:
    from causalhd.results.summary import Summary


@dataclass(frozen=True)
class Benchmark:
    """How strong some observed controls are, on the scale of a hidden one, and the estimate without them."""

    terms: tuple[str, ...]
    cf_y: float
    cf_d: float
    rho: float
    estimate_without: float


@dataclass(frozen=True, repr=False)
class Sensitivity(Shown):
    """Bounds on an effect under a hidden confounder of the given strength.

    Attributes:
        lower: The least effect that such a confounder allows; `upper` is the greatest.
        ci_lower: `lower` less its one-sided margin of error at `level`; likewise `ci_upper`.
        robustness_value: The cf_y = cf_d at which a bound reaches `null`.
        robustness_value_ci: The same for a confidence bound; 0 if it already has.
    """

    label: str
    outcome: str
    cf_y: float
    cf_d: float
    rho: float
    level: float
    null: float
    estimate: float
    std_error: float
    lower: float
    upper: float
    lower_std_error: float
    upper_std_error: float
    ci_lower: float
    ci_upper: float
    robustness_value: float
    robustness_value_ci: float
    sigma2: float
    nu2: float
    benchmark: Benchmark | None

    @property
    def statement(self) -> str:
        """The finding in one sentence."""
        confidence = (
            f"at {self.robustness_value_ci:.1%} its one-sided {self.level:.0%} confidence bound would get there"
            if self.robustness_value_ci > 0
            else f"its one-sided {self.level:.0%} confidence bound is there already"
        )
        return (
            f"To bring the estimate to {self.null:g}, a hidden confounder would have to explain "
            f"{self.robustness_value:.1%} of what is left of both {self.outcome} and the treatment; {confidence}."
        )

    @property
    def comparison(self) -> str:
        """How the benchmark compares with the robustness value, in words; empty without one."""
        if (mark := self.benchmark) is None:
            return ""
        # Its two shares differ, so it is judged by the common share that gives the same bound.
        share = 1.0 if mark.cf_d == 1 else equal_shares(float(strength(mark.cf_y, mark.cf_d, 1)), 1)
        share = share if mark.cf_y > 0 else 0.0
        bound = f"its {self.level:.0%} confidence bound"
        if share >= self.robustness_value:
            verdict = f"could bring the estimate to {self.null:g}"
        elif self.robustness_value_ci == 0:
            verdict = f"would not bring the estimate to {self.null:g}, though {bound} is there already"
        elif share >= self.robustness_value_ci:
            verdict = f"would not bring the estimate to {self.null:g}, but could bring {bound} there"
        else:
            verdict = f"would bring neither the estimate nor {bound} to {self.null:g}"
        size = f"as strong as a confounder that explains {share:.1%} of both" if share < 1 else "off the scale of cf_d"
        return (
            f"The benchmark {' + '.join(mark.terms)} is {size}, "
            f"which is {'below' if share < self.robustness_value else 'above'} the robustness value of "
            f"{self.robustness_value:.1%}: a hidden one like it {verdict}."
        )

    def summary(self) -> "Summary":
        facts = {"Outcome share (cf_y)": f"{self.cf_y:g}", "Treatment share (cf_d)": f"{self.cf_d:g}"}
        facts |= {"Correlation (rho)": f"{self.rho:g}", "Robustness value": f"{self.robustness_value:.3f}"}
        values = [self.ci_lower, self.lower, self.estimate, self.upper, self.ci_upper]
        header = ["", f"{self.level:.0%} lower", "lower", "estimate", "upper", f"{self.level:.0%} upper"]
        blocks = [Block(header, [[self.label, *(number(value, self.lower_std_error) for value in values)]])]
        if (mark := self.benchmark) is not None:
            cells = [f"{value:.3f}" for value in (mark.cf_y, mark.cf_d, mark.rho)]
            row = [" + ".join(mark.terms), *cells, number(mark.estimate_without, self.lower_std_error)]
            blocks.append(Block(["Benchmark", "cf_y", "cf_d", "rho", "estimate without"], [row]))
        notes = [self.statement] if mark is None else [self.statement, self.comparison]
        return summarise("Sensitivity to hidden confounding", facts, blocks, notes)


def has_sensitivity(result: Fitted) -> bool:
    estimate = result.unit_scores()[0]
    one_score = estimate.influence is not None and len(estimate.params) == 1
    return one_score and estimate.riesz is not None and not result.design.instrument


def sensitivity(
    result: Fitted, cf_y: float, cf_d: float, rho: float, level: float, null: float, terms: Sequence[str] | None
) -> Sensitivity:
    for name, value, low, high in (  # the limits are strict, so one that is allowed is moved out by a hair
        ("cf_y", cf_y, -1e-300, 1),
        ("cf_d", cf_d, -1e-300, 1),
        ("rho", rho, -1 - 1e-12, 1 + 1e-12),
        ("level", level, 0.5, 1),
        ("null", null, -1e300, 1e300),
    ):
        require_between(name, value, low, high)
    if not has_sensitivity(result):
        possible = len(result.design.treatment.labels) == 1 and not result.design.instrument
        changes = other_methods(result, "auto") if possible else []
        raise CausalError(
            f"This {result.method} fit has no sensitivity analysis. It needs one average effect or coefficient, "
            "with no instrument, from a method such as 'auto', 'lasso_aipw', 'double_selection', 'aipw' or 'dml'."
            + refitting(result, ".sensitivity()", *changes)
        )
    estimate, sampling = result.unit_scores()
    assert estimate.riesz is not None
    scale = Scale.of(estimate.riesz, sampling.weights)
    bounds = Bounds.of(estimate, scale, sampling)
    critical = critical_value(2 * (1 - level), result.df_resid)  # one-sided
    effect, error = bounds.at(0)
    lower, lower_error = bounds.at(-strength(cf_y, cf_d, rho))
    upper, upper_error = bounds.at(strength(cf_y, cf_d, rho))
    return Sensitivity(
        str(result.params.index[0]),
        result.design.outcome,
        cf_y=cf_y,
        cf_d=cf_d,
        rho=rho,
        level=level,
        null=null,
        estimate=effect,
        std_error=error,
        lower=lower,
        upper=upper,
        lower_std_error=lower_error,
        upper_std_error=upper_error,
        ci_lower=lower - critical * lower_error,
        ci_upper=upper + critical * upper_error,
        robustness_value=equal_shares(abs(bounds.estimate - null) / scale.size, rho),
        robustness_value_ci=equal_shares(bounds.strength_to_reach(null, critical), rho),
        sigma2=scale.sigma2,
        nu2=scale.nu2,
        benchmark=None if terms is None else _benchmark(result, scale, [terms] if isinstance(terms, str) else terms),
    )


def _benchmark(result: Fitted, scale: Scale, names: Sequence[str]) -> Benchmark:
    """Refit without the named terms; a variable's name stands for every term that uses it."""
    controls = result.design.controls
    spellings = [{term_name(term), *variables_of([term])} for term in controls.encoder.terms]
    known = set().union(*spellings)
    for name in names or [""]:
        if name not in known:
            hint = nearest(name, known) or f" The controls are {listing(sorted(known))}."
            raise CausalError(f"benchmark= takes controls of the formula, and {name!r} is not one.{hint}")
    named = np.array([not own.isdisjoint(names) for own in spellings])
    short = result.refit(result.design.without(named[controls.encoder.term_of][controls.positions]))
    estimate, sampling = short.unit_scores()
    if estimate.riesz is None:
        raise CausalError(f"{result.method} has no sensitivity analysis without those controls. Name fewer.")
    without = Scale.of(estimate.riesz, sampling.weights)
    outcome, treatment = without.sigma2 - scale.sigma2, scale.nu2 - without.nu2
    moved = float(estimate.params[0] - result.estimate.params[0])
    rho = np.clip(moved / np.sqrt(outcome * treatment), -1, 1) if min(outcome, treatment) > 0 else np.sign(moved)
    shares = np.clip([outcome / scale.sigma2, treatment / without.nu2], 0, 1).tolist()
    return Benchmark(tuple(names), shares[0], shares[1], float(rho), float(estimate.params[0]))
