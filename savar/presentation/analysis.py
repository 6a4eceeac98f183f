"""The analysis of one step size, gathered for the terminal, for JSON and for the report."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import savar
from savar.errors import Finding, InfiniteVarianceError, PrecisionError, TooLargeError
from savar.numerics.arrays import Floats
from savar.numerics.display import format_value, with_error
from savar.presentation.sections import Drawing, Row, Section, error_name, members, setting_section
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.studies.audit import Audit, audit_of, has_few_states, largest
from savar.theory.gain import OptimalGain
from savar.theory.limit import Limit
from savar.theory.linearization import Linearization

SMALL_MATRIX = 50
_AS_GOOD = 1.05  # an AMSE within this factor of the least is not worth a remark
_OBSTACLES = (
    *("slow schedule", "averaging under ties", "unstable"),
    *("gain below the threshold", "gain on the threshold"),
)


class Analysis:
    """A figure stays None if it is infinite, does not apply, or is out of reach."""

    limit: Limit | None = None  # if the step reaches the rate 1/n
    mse_coefficient: float | None = None  # c in MSE ≈ c·n^(−decay_rate)
    variances: Floats | None = None  # the diagonal of Σ∞ for all of θ
    best: OptimalGain | None = None
    rule_of_thumb: float | None = None
    rule_of_thumb_amse: float | None = None
    rho_star: float | None = None
    rho_star_error: float | None = None

    def __init__(
        self, lin: Linearization, schedule: Schedule, error: Any, matrix: bool = False
    ) -> None:
        """`matrix` asks for all of Σ∞. Raises NoTheoryError if the step has no limit law."""
        assert lin.problem is not None
        self.lin, self.problem, self.schedule, self.error = lin, lin.problem, schedule, error
        self.matrix, self.measure = matrix, lin.measure(error, norms=True)
        self.decay_rate = lin.decay_rate(schedule, error)
        self.has_gain = self.problem.algorithm.takes_step and not self.problem.algorithm.averages
        final = schedule.in_the_limit()
        self._overshoots = final.exponent == 0 and final.gain * self.problem.step_scale > 1
        self._findings: dict[str, Finding] = {}

        with suppress(InfiniteVarianceError):
            limit = lin.limit(schedule, error)
            self.limit = limit if limit.rate == 1 else None
        with self._optional("The search for other findings"):
            self.note(lin.diagnose(schedule, error))
        self._find_side_figures()
        self.audit = audit_of(lin, self.variances)

    def _find_side_figures(self) -> None:
        lin = self.lin
        with self._optional("The MSE"):
            mse = float(lin.mse(self.schedule, steps=1, error=self.error))
            self.mse_coefficient = None if mse and self._overshoots else mse
        if self.limit and has_few_states(lin):
            with self._optional("Each variance"):
                self.variances = lin.variances(self.schedule)
        with self._optional("ρ*"):
            self.rho_star, self.rho_star_error = lin.rho_star, lin.rho_star_error
        if self.has_gain:
            with self._optional("The optimal gain"):
                self.best = lin.optimal_gain(self.error)
        if self.best:
            self.note(self.best.findings)
            with self._optional("The rule of thumb's AMSE"):
                self.rule_of_thumb = self.best.rule_of_thumb
                self.rule_of_thumb_amse = self.best.rule_of_thumb_amse

    @contextmanager
    def _optional(self, name: str) -> Iterator[None]:
        """For a figure that the rest does not need. If it is out of reach, a finding says why."""
        try:
            with suppress(InfiniteVarianceError):
                yield
        except (TooLargeError, PrecisionError) as error:
            self._findings[name] = Finding("left out", f"{name} is left out.", str(error))

    def note(self, findings: Sequence[Finding]) -> None:
        self._findings |= {finding.name: finding for finding in findings}

    @property
    def _obstacle(self) -> Finding | None:
        """What keeps this step from the rate 1/n."""
        found = (self._findings[name] for name in _OBSTACLES if name in self._findings)
        return None if self.limit else next(found, None)

    @property
    def _beats_every_power(self) -> bool:
        return self.limit is None and self.mse_coefficient == 0

    def verdict(self) -> str:
        """Does this step reach 1/n, and what should be used instead?"""
        subject = self.problem.algorithm.name
        if self.problem.algorithm.takes_step:
            subject = f"With the step {self.schedule.formula(self.problem.count)}, {subject}"
        if self.limit:
            return f"{subject} reaches the rate 1/n: {self._size(self.limit)}"
        obstacle = self._obstacle or Finding("", "Its asymptotic variance is infinite.", "")
        if obstacle.name == "unstable":
            return f"{subject} does not converge. {obstacle}"
        if self._beats_every_power:
            proviso = ", if a step this large is stable" * self._overshoots
            return f"{subject} has no noise, so its error falls faster than 1/n{proviso}."
        cause, advice = obstacle.message, obstacle.remedy
        if self._overshoots:
            cause = "A constant step this large overshoots, so the MSE levels off or diverges."
        if self.best:
            advice = f"Use the step {self.lin.step} with the gain {self.best.gain:.6g} instead."
        return f"{subject} does not reach the rate 1/n. {cause} {advice}".rstrip()

    def _size(self, limit: Limit) -> str:
        if limit.amse == 0:
            return "there is no noise, so n·MSE tends to 0."
        size, best = f"its mean squared error tends to {limit.amse:.4g}/n.", self.best
        if best is None:
            return size if self.has_gain else f"{size} No gain does better in the limit."
        if limit.amse > _AS_GOOD * best.amse:
            saving = f"{limit.amse / best.amse:.3g} times fewer samples"
            return f"{size} In the limit, the gain {best.gain:.6g} would need {saving}."
        rank = "the best" if limit.gain == best.gain else "near the best"
        return f"{size} This gain is {rank} in the limit." if best.attained else size

    def sections(self) -> list[Section]:
        """All that follows the verdict."""
        others = [str(each) for each in self._findings.values() if each != self._obstacle]
        return [
            Section("Eigenvalue test", rows=list(self._test_rows())),
            Section("Optimal gain", rows=list(self._gain_rows(self.best)) if self.best else ()),
            self._covariance_section(),
            Section("Findings", (*others, *self.problem.mdp.notes)),
            Section("Audit", rows=self.audit.rows()),
            setting_section(self.problem, self.error),
        ]

    def _test_rows(self) -> Iterator[Row]:
        threshold = self.lin.threshold(self.error)
        bound = ", at most" * self.lin.threshold_is_bound(self.error)
        if self.has_gain and threshold > 0:
            rate = 0.5 / threshold or self.lin.decay_rate(1.0, self.error) / 2
            yield f"largest Re λ(A){bound}", -rate + 0.0
            if self.schedule.exponent == 1:
                outcome = "is below −1/2: passes" if self.limit else "is not below −1/2: fails"
                scaled = f"{-self.schedule.gain * rate:.6g} {outcome}"
                if self.limit and self.schedule.gain <= threshold:  # a test outdid the bound
                    scaled = "−1/2, by a test of this gain: passes"
                yield f"largest Re λ(gA){bound}", scaled
            yield f"threshold gain{bound}", threshold
        if self.rho_star is not None and not has_few_states(self.lin):
            yield "ρ*, at most", self.rho_star
        elif self.rho_star is not None:
            spread = self.rho_star_error or 0.0
            yield "ρ*", with_error(self.rho_star, spread if spread > 1e-6 else None, 6)

    def _gain_rows(self, best: OptimalGain) -> Iterator[Row]:
        yield "optimal gain" if best.attained else "no optimum; use", best.gain
        if self.rule_of_thumb is not None and not self.problem.algorithm.default_schedule:
            price = "" if self.rule_of_thumb_amse is None else f" ({_price(best)})"
            yield "rule of thumb", f"{format_value(self.rule_of_thumb)}{price}"
        yield "least AMSE", f"{with_error(best.amse, best.standard_error, 6)} (the limit of n·MSE)"

    def _covariance_section(self) -> Section:
        title, quantity, limit = "Asymptotic covariance Σ∞", "AMSE, its trace", self.limit
        if self._beats_every_power:
            return Section(title)
        if self.measure.norm:
            title, quantity = f"The {self.measure.norm} of the error", "AMSE, its mean square"
        if limit is None:
            rows: list[Row] = [(quantity, math.inf)]
            if self.mse_coefficient is not None:
                power = f"·n^−{self.decay_rate:.3g}" * (self.decay_rate > 0)
                rows.append(("MSE, to first order", f"{self.mse_coefficient:.6g}{power}"))
            return Section(title, rows=rows)
        rows = [(quantity, with_error(limit.amse, limit.standard_error, 6))]
        if limit.lower_bound is not None:
            least = with_error(limit.lower_bound, limit.lower_bound_standard_error, 6)
            rows.append(("lower bound, under Σ*", least))
        rows += [(f"variance at {label}", value) for label, value in self._largest().items()]
        table = []
        if self.matrix:
            covariance, labels = self.lin.covariance(self.schedule, self.error), self._labels()
            table = [("", *labels), *zip(labels, *covariance.tolist(), strict=True)]
        return Section(title, rows=(*rows, ("method", limit.method)), table=table)

    def _largest(self) -> dict[str, float]:
        if self.variances is None or not self.measure.is_identity:
            return {}
        return largest(self.problem, self.variances)

    def _labels(self) -> Sequence[Any]:
        """A name for each entry of the measured error."""
        if self.measure.is_identity:
            return self.problem.labels
        entries = range(self.measure.n_outputs)
        is_named = isinstance(self.error, str)
        return [self.problem.name_pairs([entry]) if is_named else entry for entry in entries]

    def drawings(self) -> dict[str, Drawing]:
        """A large model has none that are quick."""
        lin, schedule, found = self.lin, self.schedule, dict[str, Drawing]()
        gain = schedule.gain if schedule.exponent == 1 else 1.0
        found["The eigenvalue test"] = lambda ax: savar.plots.eigenvalues(lin, gain, ax=ax)
        if self.best and self.best.amse:
            found["What each gain costs"] = self.best.plot
        if self.variances is not None and self.variances.any():
            caption = "Where the variance lies"
            found[caption] = lambda ax: savar.plots.variance_by_pair(lin, schedule, ax=ax)
        return found if has_few_states(lin) else {}

    def entries(self) -> list[tuple[Any, ...]]:
        variances = None
        with self._optional("Each variance"):
            variances = self.lin.variances(self.schedule)
        return entry_table(self.problem, variances)

    def as_json(self) -> dict[str, Any]:
        lin, best, limit, covariance = self.lin, self.best, self.limit, None
        is_small = max(self.measure.n_outputs, self.problem.size) <= SMALL_MATRIX
        if limit and self.matrix:
            covariance = lin.covariance(self.schedule, self.error)
        elif limit and is_small and not self.measure.norm:
            with self._optional("Σ∞"):
                covariance = lin.covariance(self.schedule, self.error)
        return {
            "reaches_one_over_n": limit is not None or self._beats_every_power,
            "algorithm": self.problem.algorithm.name,
            "gamma": self.problem.gamma,
            "error": error_name(self.error),
            "gain": self.schedule.gain,
            **members(self, "schedule", "decay_rate", "mse_coefficient"),
            **members(self, "rho_star", "rho_star_error", "rule_of_thumb", "rule_of_thumb_amse"),
            "min_gain": lin.threshold(self.error),
            "min_gain_is_bound": lin.threshold_is_bound(self.error),
            "optimal_gain": best and best.gain,
            "optimal_gain_attained": bool(best and best.attained),
            "optimal_amse": best and best.amse,
            "amse": limit and limit.amse,
            "amse_standard_error": limit and limit.standard_error,
            "lower_bound": limit and limit.lower_bound,
            "lower_bound_standard_error": limit and limit.lower_bound_standard_error,
            "method": limit and limit.method,
            "largest_variances": self._largest(),
            "labels": None if covariance is None else self._labels(),
            "covariance": covariance,
            "findings": list(self._findings.values()),
            "audit": audit_json(self.audit),
            "parameters": self.problem.size,
            "model_hash": self.problem.mdp.fingerprint,
        }


def audit_json(audit: Audit) -> dict[str, Any]:
    pairs = members(audit, "smallest_gap", "rarest_pair")
    return {
        **members(audit, "applies", "findings", "unreachable_states", "unvisited_pairs"),
        "ties": [{"state": state, "actions": tied} for state, tied in audit.ties.items()],
        **{name: found and {"pair": found[0], "value": found[1]} for name, found in pairs.items()},
        **members(audit, "recurrent_classes", "noiseless_pairs", "largest_variances", "ranked_by"),
    }


def entry_table(problem: Problem, variances: Any) -> list[tuple[Any, ...]]:
    """A header, then each entry of θ with its limit and its asymptotic variance."""
    variances = [None] * problem.size if variances is None else variances.tolist()
    header: tuple[str, ...] = ("entry",)
    labels: Any = zip(problem.labels)
    if problem.features is None and problem.rule.tables == 1:
        header, labels = ("state", "action"), map(problem.pair_label, range(problem.size))
    limits = (problem.mdp.sign * problem.theta_star + 0.0).tolist()
    rows = zip(labels, limits, variances, strict=True)
    return [(*header, "theta_star", "variance"), *((*label, *rest) for label, *rest in rows)]


def _price(best: OptimalGain) -> str:
    if not (cost := best.rule_of_thumb_cost) < math.inf:
        return "infinite variance" if cost == math.inf else "too near the threshold"
    return "as good" if cost < 1.005 else f"{cost:.3g} times the least error"
