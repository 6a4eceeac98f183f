"""From the evidence to one of six verdicts.

Two things can be wrong, and each is held against something that is right at its own n. Given
iterates are held against the algorithm at the same n. The prediction is held against runs at an n
where only the limit is left. A difference that neither explains comes from n.
"""

import math

import numpy as np

from savar.errors import NoTheoryError
from savar.numerics.display import with_error
from savar.studies.forecast.reading import mean_and_error
from savar.studies.validate.comparison import (
    TOLERANCE,
    compare,
    excess_of,
    predictions_differ,
    samples_differ,
)
from savar.studies.validate.experiment import Experiment
from savar.studies.validate.late import START, is_fixed_point, late_runs
from savar.studies.validate.prediction import Prediction
from savar.studies.validate.reference import Reference, reference_for
from savar.studies.validate.sample import ErrorSample, FittedSlope, squared_norms

AGREES = "agrees"
NOT_YET = "not yet asymptotic"
INFINITE = "infinite variance"
DIVERGED = "diverged"
INCONCLUSIVE = "inconclusive"
DISAGREES = "disagrees"

FEWEST_RUNS = 30

Ruling = tuple[str, str]  # a verdict, and the reason for it


class Judge:
    """Holds a sample against a claim, which is `theory` unless the user gave another."""

    def __init__(
        self, experiment: Experiment, sample: ErrorSample, claim: Prediction, theory: Prediction
    ) -> None:
        self.experiment, self.sample, self.claim, self.theory = experiment, sample, claim, theory
        runs = 0 if sample.diverged else len(sample.errors)
        testable = runs > 1 and 0 < claim.n_mse < math.inf
        self.comparison = found = compare(sample.errors, claim) if testable else None
        enough = runs >= (FEWEST_RUNS if experiment.lin.system.noise.any() else 1)
        self.reference = reference_for(experiment, sample) if enough and not sample.runs else None
        self.late: tuple[float, float] | None = None  # n·MSE of the late runs, if any are made
        self.slope = sample.slope()
        if found and not found.objection() and self._is_passing():  # They may have just arrived.
            self.slope = sample.slope(span=3.2) or self.slope

    def ruling(self) -> Ruling:
        sample, reference = self.sample, self.reference
        if sample.diverged:
            cause = "The rule is stable in the limit, so use a larger offset or a smaller step."
            count = f"{sample.diverged:,} of {len(sample.errors):,} runs blew up."
            return DIVERGED, f"{count} {self._diagnosis() if self.theory.slope > 0 else cause}"
        if reference is None:
            return self._on_the_prediction()
        beside = f"{reference.name} at the same n, whose n·MSE is {with_error(*reference.n_mse)}"
        if reference.differs:
            return DISAGREES, f"The iterates differ from {beside}. {_advice(sample, reference)}"
        verdict, reason = self._on_the_prediction()
        return verdict, f"No test tells them from {beside}. {reason}"

    def _on_the_prediction(self) -> Ruling:
        found = self.comparison
        if self.claim.n_mse == math.inf:
            return self._infinite()
        if self.claim.n_mse == 0:
            return self._noiseless()
        if found is None or len(self.sample.errors) < FEWEST_RUNS:
            return INCONCLUSIVE, f"The tests need at least {FEWEST_RUNS} runs. Use more."
        if symptom := found.objection():
            return self._wrong_or_early(symptom)
        if self._is_passing():
            return NOT_YET, f"They may only be passing the limit. {self._trend(self.slope)}"
        if not found.is_precise:
            return INCONCLUSIVE, "The runs are too few to rule out a factor of 1.5. Use more."
        if found.shape is None:
            return AGREES, "The size of the error is as predicted."
        return AGREES, "The error's size, bias and whole covariance are as predicted."

    def _infinite(self) -> Ruling:
        if self.theory.n_mse < math.inf:
            return self._wrong_or_early("The given linearisation has infinite variance here.")
        grows = self.theory.slope > 0 and self.slope and self.slope.value > 0
        reason = f"{self._diagnosis()} {self._trend(self.slope)}".strip()
        return DIVERGED if grows else INFINITE, reason

    def _noiseless(self) -> Ruling:
        sample, earlier = self.sample, self.sample.earlier()
        if np.abs(sample.errors).max() <= self.experiment.rounding:
            return AGREES, "There is no noise, and the runs have reached θ* to 7 digits."
        scaled = sample.steps * sample.mse.mean
        falls = earlier is not None and scaled[-1] < min(scaled[earlier] / 2, scaled.max() / 100)
        if falls and self.theory.n_mse == 0:
            return AGREES, "There is no noise, and n·MSE is falling to 0 as predicted."
        return self._wrong_or_early("No noise is predicted, but the error is not yet negligible.")

    def _wrong_or_early(self, symptom: str) -> Ruling:
        if self.claim is not self.theory and predictions_differ(self.claim, self.theory):
            own = with_error(self.theory.n_mse, self.theory.standard_error)
            return DISAGREES, (
                f"{symptom} More steps would not help, since the given prediction is not the "
                f"limit that savar computes either, whose n·MSE is {own}."
            )
        verdict, reason = self._by_the_reference() or self._by_late_runs() or self._by_the_runs()
        return verdict, f"{symptom} {reason}"

    def _by_the_reference(self) -> Ruling | None:
        """Iterates may miss the limit by chance, and a linear recursion is sure to reach it."""
        if self.sample.runs:
            return None
        if self.reference is None:
            return INCONCLUSIVE, (
                "There is no reference at this n to tell a slow start from a wrong update. "
                "Without an MDP, give longer runs, and their iterates at n/10 too."
            )
        law, own = self.reference.law, self.reference.sample
        if law and predictions_differ(law, self.theory):
            return NOT_YET, "The recursion does not reach its limit until later."
        if law or (own and not own.diverged and not self._misses_the_limit(own.errors)):
            return INCONCLUSIVE, "That reference does match the limit. Use more runs."
        return None

    def _by_late_runs(self) -> Ruling | None:
        if (late := late_runs(self.experiment)) is None:
            return None
        drifts = self._misses_the_limit(late.errors, slack=2)
        is_wrong = drifts or not is_fixed_point(self.experiment)
        if late.relaxations < 1 and not is_wrong:  # A wrong law would not have shown.
            return None
        self.late = mean_and_error(squared_norms(late.errors))
        seen = f"Runs that leap on from the predicted law at n = {START:.0e}"
        size = f"they end at {with_error(*self.late)}, on the scale of the prediction"
        if is_wrong:
            fault = "drift from it in size or shape" if drifts else "are not centred on θ*"
            blame = "So the theory, or the simulator, is wrong here."
            return DISAGREES, f"{seen} {fault}: {size}. {blame}"
        outlook = "Use more steps: forecast() says how many."
        if self.experiment.schedule.exponent == 0:
            outlook = "It is the limit of small steps, so use a smaller one."
        return NOT_YET, f"{seen} keep it: {size}. {outlook}"

    def _by_the_runs(self) -> Ruling:
        """With no way to a large n, runs can show that they have not settled, and no more."""
        experiment, own = self.experiment, (self.reference and self.reference.sample) or self.sample
        if (slope := own.slope()) and slope.is_off(self.theory.slope, chance=2, tolerance=0.02):
            return NOT_YET, f"The runs have not settled. {self._trend(slope)} Use more steps."
        if own.runs and not own.diverged:
            start, runs = experiment.lin.theta_star, len(self.sample.errors)
            twins = experiment.simulate(own.n, runs, experiment.stream(2), start)
            if samples_differ(own.errors, twins.errors, experiment.rounding):
                return NOT_YET, "The start still shows, since runs from θ* differ. Use more steps."
        if slope is None:
            return INCONCLUSIVE, "Give steps= as one number, to see whether the runs have settled."
        return INCONCLUSIVE, (
            f"{self._trend(slope)} So the runs may be settling slowly, or the prediction may be "
            "wrong, and leaps cannot tell which here. Use more steps."
        )

    def _misses_the_limit(self, errors: np.ndarray, slack: float = 1.0) -> bool:
        if self.theory.n_mse == 0:
            return np.abs(errors).max() > self.experiment.rounding
        return bool(compare(errors, self.theory).objection(slack))

    def _is_passing(self) -> bool:
        if not self.slope or 30 * self.slope.since < self.sample.n:
            return False
        return self.slope.is_off(self.theory.slope, chance=3.9, tolerance=0.15)

    def _trend(self, slope: FittedSlope | None) -> str:
        if slope is None:
            return ""
        found = (
            f"{slope.value:.2f} ± {slope.error:.2f}, against the limit's {self.theory.slope:.2f}"
        )
        return f"From step {slope.since:,}, log MSE has the slope {found}.".replace("-", "−")

    def _diagnosis(self) -> str:
        try:
            findings = self.experiment.lin.diagnose(self.experiment.schedule, self.experiment.error)
        except NoTheoryError as stops_short:
            return str(stops_short)
        return str(findings[0]) if self.theory.n_mse == math.inf else ""


def _advice(sample: ErrorSample, reference: Reference) -> str:
    """For iterates that differ from their reference."""
    (own, own_error), (right, error) = sample.n_mse, reference.n_mse
    advice = "Check the update, and that this schedule, offset and theta0 are those that made them."
    if excess_of(own, right) < TOLERANCE or abs(own - right) < 2 * math.hypot(own_error, error):
        advice = f"The size is alike, but the errors lie or spread elsewhere. {advice}"
    if reference.law:
        advice += (
            " If the update is not linear, or its noise depends on θ, leave theta0 out and give "
            "iterates at n/10 too: the recursion then starts from those."
        )
    return advice
