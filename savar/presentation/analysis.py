"""The analysis of one step size, gathered for the terminal, for JSON and for the report."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from savar.errors import Finding, InfiniteVarianceError, PrecisionError, TooLargeError
from savar.numerics.arrays import Floats
from savar.numerics.display import format_value, with_error
from savar.presentation.sections import (
    Row,
    Section,
    audit_json,
    error_name,
    schedule_json,
    setting_rows,
)
from savar.problem.measures import Measure
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.studies.audit import Audit, audit_of, has_few_states, largest
from savar.theory.gain import OptimalGain
from savar.theory.limit import Limit
from savar.theory.linearization import Linearization

T = TypeVar("T")

SMALL_MATRIX = 50
_AS_GOOD = 1.05  # an AMSE within this factor of the least is not worth a remark
_OBSTACLES = (
    *("slow schedule", "averaging under ties", "unstable"),
    *("gain below the threshold", "gain on the threshold"),
)


@dataclass(eq=False)
class Analysis:
    lin: Linearization
    schedule: Schedule
    error: Any
    further: tuple[Finding, ...] = ()  # from the runs at a budget
    _omissions: dict[str, Finding] = field(default_factory=dict, init=False)

    def _optional(self, name: str, compute: Callable[[], T]) -> T | None:
        """A figure that the rest does not depend on. If it is out of reach, a finding says why."""
        try:
            return compute()
        except (TooLargeError, PrecisionError) as error:
            self._omissions[name] = Finding("left out", f"{name} is left out.", str(error))
        return None

    @property
    def problem(self) -> Problem:
        assert self.lin.problem is not None
        return self.lin.problem

    @property
    def has_gain(self) -> bool:
        """Whether the limit depends on a scalar gain."""
        return self.problem.algorithm.takes_step and not self.problem.algorithm.averages

    @cached_property
    def limit(self) -> Limit | None:
        try:
            limit = self.lin.limit(self.schedule, self.error)
            return limit if limit.rate == 1 else None
        except InfiniteVarianceError:
            return None

    @cached_property
    def best(self) -> OptimalGain | None:
        if self.has_gain and self.lin.threshold(self.error) < math.inf:
            return self._optional("The optimal gain", lambda: self.lin.optimal_gain(self.error))
        return None

    @cached_property
    def variances(self) -> Floats | None:
        """The diagonal of Σ∞ for all of θ, where it is finite and can be had quickly."""
        with suppress(InfiniteVarianceError):
            if self.limit and has_few_states(self.lin):
                return self._optional("Each variance", lambda: self.lin.variances(self.schedule))
        return None

    @cached_property
    def rho_star(self) -> tuple[float | None, float | None]:
        """ρ*, and how far it may be from the truth."""
        lin = self.lin
        return self._optional("ρ*", lambda: (lin.rho_star, lin.rho_star_error)) or (None, None)

    @cached_property
    def rule_of_thumb(self) -> tuple[float | None, float | None]:
        """That gain, and its AMSE."""
        if (best := self.best) is None:
            return None, None
        if (gain := self._optional("The rule of thumb", lambda: best.rule_of_thumb)) is None:
            return None, None
        return gain, self._optional("The rule of thumb's AMSE", lambda: best.rule_of_thumb_amse)

    @cached_property
    def audit(self) -> Audit:
        return audit_of(self.lin, self.variances)

    @cached_property
    def _diagnosis(self) -> tuple[Finding, ...]:
        lin, name = self.lin, "The search for other findings"
        if self.limit:
            return self._optional(name, lambda: lin.findings) or ()
        return self._optional(name, lambda: lin.diagnose(self.schedule, self.error)) or ()

    def findings(self) -> list[Finding]:
        """Ask last, because they include what has been left out so far."""
        found = (*self._diagnosis, *(self.best.findings if self.best else ()), *self.further)
        return [*{finding.name: finding for finding in found}.values(), *self._omissions.values()]

    @cached_property
    def _obstacle(self) -> Finding | None:
        """Why this step does not reach the rate 1/n."""
        if self.limit:
            return None
        plain = Finding("infinite variance", "Its asymptotic variance is infinite.", "")
        return next((each for each in self._diagnosis if each.name in _OBSTACLES), plain)

    @cached_property
    def decay_rate(self) -> float:
        return self.lin.decay_rate(self.schedule, self.error)

    @cached_property
    def leading_coefficient(self) -> float | None:
        """c in MSE ≈ c·n^(−decay_rate), unless that depends on the start or needs a small step."""
        with suppress(InfiniteVarianceError):
            mse = self._optional(
                "The MSE", lambda: float(self.lin.mse(self.schedule, steps=1, error=self.error))
            )
            return None if mse and self._overshoots else mse
        return None

    @property
    def _overshoots(self) -> bool:
        """Whether a constant step is too large for stability to be sure."""
        final = self.schedule.in_the_limit()
        return final.exponent == 0 and final.gain * self.problem.step_scale > 1

    @property
    def _beats_every_power(self) -> bool:
        return self.limit is None and self.leading_coefficient == 0

    def verdict(self) -> str:
        """Does this step reach 1/n, and what should be used instead?"""
        name, best, obstacle = self.problem.algorithm.name, self.best, self._obstacle
        subject = f"With the step {self.schedule.formula(self.problem.count)}, {name}"
        if not self.problem.algorithm.takes_step:
            subject = name
        if self.limit:
            return f"{subject} reaches the rate 1/n: {self._size(self.limit)}"
        assert obstacle is not None
        if obstacle.name == "unstable":
            return f"{subject} does not converge. {obstacle}"
        if self._beats_every_power:
            proviso = ", if a step this large is stable" * self._overshoots
            return f"{subject} has no noise, so its error falls faster than 1/n{proviso}."
        cause, advice = obstacle.message, obstacle.remedy
        if self._overshoots:
            cause = "A constant step this large overshoots, so the MSE levels off or diverges."
        if best:
            advice = f"Use the step {self.lin.step} with the gain {best.gain:.6g} instead."
        return f"{subject} does not reach the rate 1/n. {cause} {advice}".rstrip()

    def _size(self, limit: Limit) -> str:
        if limit.amse == 0:
            return "there is no noise, so n·MSE tends to 0."
        size, best = f"its mean squared error tends to {limit.amse:.4g}/n.", self.best
        if best is None:
            return size if self.has_gain else f"{size} No gain does better in the limit."
        if limit.amse > _AS_GOOD * best.amse:
            saving = limit.amse / best.amse
            return (
                f"{size} In the limit, the gain {best.gain:.6g} would need {saving:.3g} times "
                "fewer samples."
            )
        if not best.attained:
            return size
        rank = "the best" if limit.gain == best.gain else "near the best"
        return f"{size} This gain is {rank} in the limit."

    def sections(self, matrix: bool = False) -> list[Section]:
        """All that follows the verdict."""
        figures = [
            Section("Eigenvalue test", rows=self._test_rows()),
            Section("Optimal gain", rows=self._gain_rows()),
            self._covariance_section(matrix),
        ]
        others = [str(each) for each in self.findings() if each != self._obstacle]
        return [
            *figures,
            Section("Findings", (*others, *self.problem.mdp.notes)),
            Section("Audit", rows=tuple(self.audit.rows())),
            Section("Model", rows=setting_rows(self.problem, self.error)),
        ]

    def _test_rows(self) -> tuple[Row, ...]:
        threshold = self.lin.threshold(self.error)
        rows: list[Row] = []
        bound = ", at most" * self.lin.threshold_is_bound(self.error)
        if self.has_gain and threshold > 0:
            rate = 0.5 / threshold or self.lin.decay_rate(1.0, self.error) / 2
            rows.append((f"largest Re λ(A){bound}", -rate + 0.0))
            if self.schedule.exponent == 1:
                outcome = "is below −1/2: passes" if self.limit else "is not below −1/2: fails"
                scaled = f"{-self.schedule.gain * rate:.6g} {outcome}"
                if self.limit and self.schedule.gain <= threshold:  # a test outdid the bound
                    scaled = "−1/2, by a test of this gain: passes"
                rows.append((f"largest Re λ(gA){bound}", scaled))
            rows.append((f"threshold gain{bound}", threshold))
        rho, spread = self.rho_star
        if rho is not None:
            bound = "" if has_few_states(self.lin) else ", at most"
            is_rough = (spread or 0) > 1e-6 and not bound
            rows.append(
                (f"ρ*{bound}", format_value(rho) + (f" ± {spread:.1g}" if is_rough else ""))
            )
        return tuple(rows)

    def _gain_rows(self) -> tuple[Row, ...]:
        if (best := self.best) is None:
            return ()
        rows: list[Row] = [("optimal gain" if best.attained else "no optimum; use", best.gain)]
        gain, amse = self.rule_of_thumb
        if gain is not None and not self.problem.algorithm.default_schedule:
            price = "" if amse is None else f" ({_price(best.rule_of_thumb_cost)})"
            rows.append(("rule of thumb", f"{format_value(gain)}{price}"))
        least = with_error(best.amse, best.standard_error, 6)
        return (*rows, ("least AMSE", f"{least} (the limit of n·MSE)"))

    def _covariance_section(self, matrix: bool) -> Section:
        title, limit = "Asymptotic covariance Σ∞", self.limit
        if self._beats_every_power:
            return Section(title)
        quantity = "AMSE, its trace"
        if self._measure.norm:
            title, quantity = f"The {self._measure.norm} of the error", "AMSE, its mean square"
        if limit is None:
            rows: list[Row] = [(quantity, math.inf)]
            if self.leading_coefficient is not None:
                power = f"·n^−{self.decay_rate:.3g}" * (self.decay_rate > 0)
                rows.append(("MSE, to first order", f"{self.leading_coefficient:.6g}{power}"))
            return Section(title, rows=tuple(rows))
        rows = [(quantity, with_error(limit.amse, limit.standard_error, 6))]
        if limit.lower_bound is not None:
            least = with_error(limit.lower_bound, limit.lower_bound_standard_error, 6)
            rows.append(("lower bound, under Σ*", least))
        rows += [(f"variance at {label}", value) for label, value in self._largest().items()]
        table: list[tuple[Any, ...]] = []
        if matrix:
            covariance = self.lin.covariance(self.schedule, self.error).tolist()
            labels = self._output_labels(len(covariance))
            table = [("", *labels), *zip(labels, *covariance, strict=True)]
        return Section(title, rows=(*rows, ("method", limit.method)), table=tuple(table))

    @cached_property
    def _measure(self) -> Measure:
        return self.lin.measure(self.error, norms=True)

    def _largest(self) -> dict[str, float]:
        if self.variances is None or not self._measure.is_identity:
            return {}
        return largest(self.problem, self.variances)

    def _output_labels(self, count: int) -> tuple[Any, ...]:
        """A name for each entry of the measured error."""
        if self._measure.is_identity:
            return self.problem.labels
        if isinstance(self.error, str):
            return tuple(self.problem.name_pairs([entry]) for entry in range(count))
        return tuple(range(count))

    def entries(self) -> list[tuple[Any, ...]]:
        variances: Any = None
        with suppress(InfiniteVarianceError):
            variances = self._optional("Each variance", lambda: self.lin.variances(self.schedule))
        return entry_table(self.problem, variances)

    def as_json(self, matrix: bool = False) -> dict[str, Any]:
        lin, best, limit = self.lin, self.best, self.limit
        size = self._measure.n_outputs
        covariance = None
        if limit and matrix:
            covariance = lin.covariance(self.schedule, self.error)
        elif limit and not self._measure.norm and max(size, self.problem.size) <= SMALL_MATRIX:
            covariance = self._optional("Σ∞", lambda: lin.covariance(self.schedule, self.error))
        return {
            "summary": self.verdict(),
            "reaches_one_over_n": limit is not None or self._beats_every_power,
            "algorithm": self.problem.algorithm.name,
            "gamma": self.problem.gamma,
            "error": error_name(self.error),
            "gain": self.schedule.gain,
            "schedule": schedule_json(self.schedule),
            "decay_rate": self.decay_rate,
            "rho_star": self.rho_star[0],
            "rho_star_error": self.rho_star[1],
            "min_gain": lin.threshold(self.error),
            "min_gain_is_bound": lin.threshold_is_bound(self.error),
            "optimal_gain": best and best.gain,
            "optimal_gain_attained": bool(best and best.attained),
            "optimal_amse": best and best.amse,
            "rule_of_thumb": self.rule_of_thumb[0],
            "rule_of_thumb_amse": self.rule_of_thumb[1],
            "amse": limit and limit.amse,
            "amse_standard_error": limit and limit.standard_error,
            "lower_bound": limit and limit.lower_bound,
            "lower_bound_standard_error": limit and limit.lower_bound_standard_error,
            "mse_coefficient": self.leading_coefficient,
            "method": limit and limit.method,
            "largest_variances": self._largest(),
            "labels": None if covariance is None else self._output_labels(size),
            "covariance": covariance,
            "findings": [asdict(finding) for finding in self.findings()],
            "notes": self.problem.mdp.notes,
            "audit": audit_json(self.audit),
            "parameters": self.problem.size,
            "model_hash": self.problem.mdp.fingerprint,
        }


def entry_table(problem: Problem, variances: Any) -> list[tuple[Any, ...]]:
    """A header, then each entry of θ with its limit and its asymptotic variance."""
    variances = [None] * problem.size if variances is None else variances.tolist()
    header: tuple[str, ...] = ("entry",)
    labels: Any = zip(problem.labels)
    if problem.features is None and problem.rule.tables == 1:
        header, labels = ("state", "action"), map(problem.pair_label, range(problem.size))
    rows = zip(
        labels, (problem.mdp.sign * problem.theta_star + 0.0).tolist(), variances, strict=True
    )
    return [(*header, "theta_star", "variance"), *((*label, *rest) for label, *rest in rows)]


def _price(cost: float) -> str:
    if not cost < math.inf:
        return "infinite variance" if cost == math.inf else "too near the threshold"
    return "as good" if cost < 1.005 else f"{cost:.3g} times the least error"
