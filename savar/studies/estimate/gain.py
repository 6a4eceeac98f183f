"""The optimal gain of an empirical model, and how far it can be trusted."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from savar.errors import Finding, InfiniteVarianceError, SavarError
from savar.models.entries import Entries
from savar.models.mdp import MDP
from savar.models.outcomes import OutcomeTable
from savar.numerics.arrays import Bools, Floats, Ints, read_only
from savar.numerics.display import Summary
from savar.numerics.progress import progress_bar
from savar.problem.algorithms import Algorithm
from savar.problem.sampling import IID
from savar.problem.visiting import sampled_by_default
from savar.studies.estimate.thin import FEW_VISITS
from savar.studies.linearize import linearize
from savar.studies.one_run import Interval
from savar.theory.gain import OptimalGain

TIE_PREMIUM = 0.06  # the most AMSE that a hedge against ties may cost if there are none
_TIED_GAIN_ERROR = 1.1  # the tied AMSE is sampled, and flat to its error over this factor in g


@dataclass(frozen=True, eq=False, repr=False)
class EstimatedGain(Summary):
    """The g to use in the step g/n, from a log.

    It is the empirical model's optimal gain, raised where actions may tie and where the
    threshold is uncertain. `interval` is for the true model's optimal gain, and
    `min_gain_interval` for its threshold, below which the MSE falls more slowly than 1/n.
    """

    gain: float
    interval: Interval
    standard_error: float
    min_gain: float
    min_gain_interval: Interval
    level: float
    empirical: OptimalGain  # of the empirical model, taken as the truth
    resampled: Floats  # the optimal gain of each bootstrap model
    findings: tuple[Finding, ...]

    def headline(self) -> str:
        lin = self.empirical.linearization
        name = lin.problem.algorithm.name if lin.problem else "the rule"
        advice = f"For {name}, use the step {lin.step} with g = {self.gain:.4g}."
        return " ".join([advice, *map(str, self.findings)])

    def rows(self) -> list[tuple[str, Any]]:
        def around(value: float, interval: Interval) -> str:
            return f"{value:.4g} ({self.level:.0%}: {interval.low:.4g} to {interval.high:.4g})"

        return [
            ("gain", f"{self.gain:.4g}"),
            ("optimal gain", around(self.empirical.gain, self.interval)),
            ("threshold", around(self.min_gain, self.min_gain_interval)),
            ("bootstrap models", len(self.resampled)),
        ]

    def plot(self, ax: Any = None) -> Any:
        """The empirical model's AMSE against the gain, with the intervals."""
        from savar.presentation.plots.estimates import estimated_gain

        return estimated_gain(self, ax=ax)


def estimate_gain(
    mdp: MDP,
    visits: Ints,
    chosen: Ints,
    undecided: Bools,
    algorithm: Algorithm,
    error: Any,
    level: float,
    resamples: int,
    rng: np.random.Generator,
    progress: bool | None,
) -> EstimatedGain:
    """`chosen` holds each state's best pair, and `undecided` marks those that may tie with it."""
    weights = np.maximum(visits, 1)
    with progress_bar("Resampling", resamples + 2, progress) as advance:
        sampled = sampled_by_default(algorithm, mdp, IID(weights / weights.sum()))
        best = linearize(_untied(mdp, chosen), sampled).optimal_gain(error)
        advance(1)
        tied = _if_tied(mdp, chosen, undecided, sampled, best)
        advance(1)
        draws = np.empty((2, resamples))
        for k in range(resamples):
            draws[:, k] = _resampled_gain(mdp, weights, algorithm, error, rng)
            advance(1)
    ranks = np.floor((resamples + 1) * (1 - level) / 2 + 1e-9).astype(int).clip(1)
    gains, thresholds = np.sort(draws)[:, [ranks - 1, -ranks]].tolist()
    threshold = _covering(thresholds, best.min_gain, tied.min_gain)
    if threshold.high == math.inf:
        lost = np.isinf(draws[1]).sum()
        raise InfiniteVarianceError(
            f"In {lost} of {resamples} models that fit the log as well, no gain makes "
            f"{algorithm.name} converge.",
            "Collect more steps, or use another rule.",
            rate=0.0,
            min_gain=math.inf,
        )
    # The bootstrap repeats any bias of the estimate, so the interval reaches as far the other way.
    mirrored = max(best.gain**2 / gains[1], threshold.low)
    if findings := tied.findings:
        gains.append(tied.gain * max(gains[1] / best.gain, _TIED_GAIN_ERROR))
    gain = _hedged(best, tied.gain)
    # At the threshold's upper limit, half of the optimum's margin is left, in logarithms.
    safe = threshold.high * math.sqrt(best.gain / best.min_gain) if best.min_gain else 0.0
    if safe > gain:
        cause = f"The threshold may be as high as {threshold.high:.4g}, so the gain stays above it."
        findings += (Finding("uncertain threshold", cause, ""),)
    if visits.min() < FEW_VISITS:
        cause = f"Some pairs have under {FEW_VISITS} visits, so the interval may miss."
        findings += (Finding("few visits", cause, "Collect 100 visits to each pair."),)
    gain, finite = max(gain, safe), draws[0, np.isfinite(draws[0])]
    return EstimatedGain(
        gain,
        _covering(gains, mirrored, best.gain, gain),
        float(finite.std(ddof=1)),
        best.min_gain,
        threshold,
        level,
        best,
        read_only(draws[0]),
        (*best.findings, *findings),
    )


def _covering(limits: Any, *values: float) -> Interval:
    return Interval(min(*limits, *values), max(*limits, *values))


def _changed(mdp: MDP, probability: Floats, cost: Floats) -> MDP:
    """The same outcomes with other numbers. In an empirical model they are all live."""
    rows = mdp.outcomes
    moves = rows.state, rows.action, rows.next_state
    numbers = Entries(probability), Entries(mdp.sign * cost)
    table = OutcomeTable(
        mdp.states, mdp.actions, *moves, *numbers, mdp.sign, rows.terminated, rows.cost_std
    )
    terminal = np.isin(np.arange(mdp.n_states), mdp.terminal)
    facts: Any = {"terminal": terminal, "start": mdp.start, "time_limit": mdp.time_limit}
    return MDP.from_table(table, gamma=mdp.gamma, **facts)


def _untied(mdp: MDP, kept: Ints) -> MDP:
    """The model with these optimal pairs a hair ahead of any that tie by a chance of the counts."""
    dynamics, tied = mdp.dynamics, mdp.optimal_values.optimal
    tied[kept] = False
    if not tied.any():
        return mdp
    hair = 1e-7 * (np.abs(mdp.optimal_values.relative).max() or 1.0)
    return _changed(mdp, dynamics.probability, dynamics.cost + hair * tied[dynamics.outcome_pair])


def _resampled_gain(
    mdp: MDP, visits: Ints, algorithm: Algorithm, error: Any, rng: np.random.Generator
) -> tuple[float, float]:
    """The optimal gain and the threshold under Rubin's Bayesian bootstrap, which loses no pair."""
    dynamics = mdp.dynamics
    counts = dynamics.probability * visits[dynamics.outcome_pair]
    weights = rng.standard_gamma(counts)
    totals = np.add.reduceat(weights, dynamics.outcome_start[:-1])
    cost = dynamics.cost + dynamics.cost_std / np.sqrt(counts) * rng.standard_normal(len(counts))
    model = _changed(mdp, weights / totals[dynamics.outcome_pair], cost)
    try:
        lin = linearize(model, sampled_by_default(algorithm, model, IID(totals / totals.sum())))
        best = lin.frozen().optimal_gain(error)
    except SavarError:
        return math.inf, math.inf
    return best.gain, best.min_gain


class _Ties(NamedTuple):
    """What becomes of the optimum if the undecided actions tie."""

    gain: float
    min_gain: float
    findings: tuple[Finding, ...] = ()


def _if_tied(
    mdp: MDP, chosen: Ints, undecided: Bools, algorithm: Algorithm, best: OptimalGain
) -> _Ties:
    """Close the undecided gaps. The bias that ties bring wants a larger gain."""
    dynamics, unchanged = mdp.dynamics, _Ties(best.gain, best.min_gain)
    if not np.delete(undecided, chosen).any() or algorithm.inverts or best.amse == 0:
        return unchanged
    closed = mdp.optimal_values.gaps * undecided
    model = _changed(mdp, dynamics.probability, dynamics.cost - closed[dynamics.outcome_pair])
    model = _untied(model, np.union1d(chosen, np.flatnonzero(undecided)))
    doubt = "The log cannot tell whether some actions tie"
    try:
        lin = linearize(model, algorithm)
        if not lin.ties_matter:
            return unchanged
        tied = OptimalGain.of(lin, best.error)  # without its AMSE, which takes as long again
    except SavarError:
        cause = f"{doubt}, and savar has no limit law for that case here, so the gain errs high."
        return _Ties(2 * best.gain, best.min_gain, (Finding("possible ties", cause, ""),))
    cause = f"{doubt}. If they do, the best gain is {tied.gain:.3g}, and if not {best.gain:.3g}."
    return _Ties(tied.gain, tied.min_gain, (Finding("possible ties", cause, ""),))


def _hedged(untied: OptimalGain, tied_gain: float) -> float:
    """Halfway to the tied optimum, in logarithms, or as far as `TIE_PREMIUM` pays for."""
    if tied_gain <= untied.gain:
        return untied.gain

    def excess(gain: float) -> float:
        return untied.linearization.amse(gain, untied.error) / untied.amse - 1 - TIE_PREMIUM

    middle = math.sqrt(untied.gain * tied_gain)
    if excess(middle) <= 0:
        return middle
    return optimize.brentq(excess, untied.gain, middle, rtol=1e-3)
