"""Polyak–Ruppert averaging."""

from dataclasses import dataclass
from typing import Any

from savar.numerics.arrays import number_in
from savar.problem.algorithms import Method
from savar.problem.measures import Measure
from savar.problem.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Averaged(Method):
    """Polyak–Ruppert: report the mean of the iterates, without the first `burn_in`·n of them.

    With a step g/n^ρ, ½ < ρ < 1, the covariance is Σ*/(1 − burn_in), whatever the gain. With the
    step g/n it is larger than that, and needs the plain rule's threshold. Any schedule can be
    simulated.

    Parameters
    ----------
    rule : Rule
    burn_in : float
        The share of the steps that is left out, in [0, 1). The first iterates are far from θ*, so
        a few percent can cut the error at a finite n many times over.

    Examples
    --------
    >>> import savar
    >>> lin = savar.linearize(savar.examples.six_state(0.8), Averaged(savar.QLearning(), 0.2))
    >>> round(lin.amse(savar.Polynomial(1.0, 0.7)) / lin.optimal_amse(), 9)
    1.25
    """

    burn_in: float = 0.0

    step_exponent = 0.7
    scalar_gain = averages = attains_optimum = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("burn_in", number_in(self.burn_in, "burn_in", "[0, 1)"))

    @property
    def name(self) -> str:
        return f"averaged {self.rule.name}"

    def stays_bounded(self, problem: Problem) -> bool:
        return self.rule.stays_bounded(problem)

    def verdict(self, step: str, min_gain: float, ties_matter: bool) -> str:
        harmonic = f"With the step {step}, {self.name} reaches the rate 1/n for g > {min_gain:.6g}"
        if ties_matter:
            return f"{harmonic}. With a slower step it does not."
        optimum = f"Σ*/{1 - self.burn_in:.6g}" if self.burn_in else "Σ*"
        return f"{harmonic}, but not {optimum}. That needs a polynomial step {step}^ρ, ½ < ρ < 1."

    def law(self, laws: Any, measure: Measure, exponent: float) -> tuple[Any, Measure]:
        from savar.algorithms.averaged.theory import averaged_law

        return averaged_law(laws, measure, exponent, self.burn_in)

    def apply(self, parts: Any) -> tuple[Any, Any]:
        from savar.algorithms.averaged.kernel import averaging

        return parts.kernel, parts.learner(averaging(parts))
