"""Variance reduction by recentred epochs."""

from dataclasses import dataclass
from typing import Any

from savar.errors import ArgumentError, NoTheoryError
from savar.problem.algorithms import Method
from savar.problem.measures import Measure
from savar.problem.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class VarianceReduced(Method):
    """Epochs that double in length, each recentred at its first iterate θ̄ (Wainwright, 2019).

    The first N samples of an epoch give m, the mean of f(θ̄). The other N take the steps
    θ += α·(f(θ) − f(θ̄) + m), with the schedule started afresh. At an epoch's end the covariance
    is (n/N)·Σ* = 4Σ*, whatever the gain, though a small gain takes long to get there.

    The epochs are laid out backwards from a run's last step, which therefore ends one. Where runs
    count episodes, they end at the powers of two.

    Parameters
    ----------
    rule : Rule
        One that learns from one transition.

    Examples
    --------
    >>> import savar
    >>> lin = savar.linearize(savar.examples.six_state(0.8), VarianceReduced(savar.QLearning()))
    >>> round(lin.amse(5.0) / lin.optimal_amse(), 9)
    4.0
    """

    attains_optimum = needs_one_step = True
    has_law_under_ties = is_recursion = False

    @property
    def name(self) -> str:
        return f"variance-reduced {self.rule.name}"

    def work(self, problem: Problem) -> float:
        return 2 * self.rule.work(problem) + problem.size / 4

    def check(self, problem: Problem) -> None:
        if problem.clock == "episodes":
            raise ArgumentError("An epoch counts steps, not episodes.", "Use another clock.")

    def verdict(self, step: str, min_gain: float, ties_matter: bool) -> str:
        return f"At the end of an epoch, {self.name} has the covariance 4Σ*/n in the limit."

    def law(self, laws: Any, measure: Measure, exponent: float) -> tuple[Any, Measure]:
        from savar.theory.optimal import OptimalLaw

        if exponent == 0:
            raise NoTheoryError(
                "A constant step never settles within an epoch, and savar has no law for that.",
                "Use a Harmonic step, or simulate().",
            )
        plain, seen = laws.plain(measure)
        return OptimalLaw(plain, 4.0, laws.plain(measure, exponent)[0]), seen

    def apply(self, parts: Any) -> tuple[Any, Any]:
        from savar.algorithms.variance_reduced.kernel import recentred

        return recentred(parts)
