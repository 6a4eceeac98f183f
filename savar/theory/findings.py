"""What a reader of the numbers should know about a rule, or about a step, in words."""

from collections.abc import Iterator

from savar.errors import Finding
from savar.numerics.arrays import first_few
from savar.numerics.eigenvalues import Rate, RateBound
from savar.problem.measures import Measure
from savar.problem.problem import Problem
from savar.theory.law import Law
from savar.theory.near_ties import near_ties
from savar.theory.selection import LawSelector


def of_rule(laws: LawSelector, law: Law, full: Measure) -> Iterator[Finding]:
    """Whatever the gain, given the law of the whole error."""
    rate = law.rate(full)
    if rate.value <= 0:
        yield unstable(laws.problem, law, rate.value)
    elif not laws.system.noise.any():
        yield noiseless(rate.value)
    if isinstance(rate, RateBound):
        yield Finding(
            "bounded threshold",
            "On a model this large the threshold is only bounded: it is at most "
            f"{law.threshold(full):.6g}, and the MSE falls at least as fast as any rate shown.",
            "amse() tests a smaller gain before it answers, and so does the search for the best.",
        )
    if laws.ties:
        yield _ties(laws)
    if laws.problem and laws.problem.rule.takes_minimum:
        yield from near_ties(laws.problem)
    if laws.problem and (gap := laws.chain_gap):
        yield from _of_chain(laws.problem, gap, rate.value)


def _ties(laws: LawSelector) -> Finding:
    where = f"Optimal actions tie in state{'s' * (len(laws.ties) > 1)} {first_few(list(laws.ties))}"
    if not laws.ties_matter:
        return Finding(
            "harmless ties",
            f"{where}, but no noise reaches them.",
            "The limit stays Gaussian, and the threshold is that of the slowest optimal policy.",
        )
    return Finding(
        "ties",
        f"{where}, so the limit is biased and not Gaussian.",
        "The error is computed from the limiting diffusion, with a standard error; A, ρ* and "
        '"gaps" weigh the tied actions equally.',
    )


def _of_chain(problem: Problem, gap: Rate, rate: float) -> Iterator[Finding]:
    """What follows from `gap` = 1 − ρ*."""
    rho, error, gamma, delta = 1 - gap.value, gap.error, problem.gamma, problem.delta
    if error > 1e-6:
        yield Finding(
            "uncertain rho_star",
            f"On a model this large ρ* is only bounded: {rho - error:.4g} ≤ ρ* ≤ {rho:.6g}."
            if isinstance(gap, RateBound)
            else f"ρ* is ill-conditioned on this chain: it is {rho:.4g} ± {error:.1g}.",
            "Use the optimal gain, which does not depend on it.",
        )
    if not (delta and problem.has_plain_table):
        return
    least = (1 - gamma + gamma * gap.value) / 2 - (1 - gamma)
    if gap == (0, 0):
        yield Finding(
            "several recurrent classes",
            "The optimal policy has several recurrent classes, so ρ* = 1 and the relative rule's "
            "variance grows without bound as γ → 1.",
            "Analyse each class as a model of its own, or use a smaller γ.",
        )
    elif delta <= least + 1e-12 and problem.rule.clock == "visits":
        yield Finding(
            "small delta",
            f"With δ = {delta:.6g}, the rule of thumb 1/(1 − ρ*γ) gives infinite variance.",
            f"Use δ > {least:.6g}, the gain {1 / rate:.6g}, or the optimal gain.",
        )


def of_step(problem: Problem | None, law: Law, gain: float, measure: Measure) -> Finding | None:
    """Why n·MSE has no finite limit at this gain, if it has none."""
    rate = law.rate(measure).value
    if rate <= 0:
        return unstable(problem, law, rate)
    if law.exponent < 1:
        return law.why_slow()
    if (margin := law.margin(gain, measure)) >= 0:
        return None if margin else on_threshold(gain)
    return Finding(
        "gain below the threshold",
        f"At the gain {gain:.6g} the asymptotic variance is infinite: the MSE falls as "
        f"n^−{2 * gain * rate:.3g}, not as 1/n.",
        f"Use a gain above {0.5 / rate:.6g}, such as {1 / rate:.6g}, or the optimal one.",
    )


def on_threshold(gain: float) -> Finding:
    return Finding(
        "gain on the threshold",
        f"The gain {gain:.6g} is exactly on the threshold, so n·MSE has no finite limit: "
        "where noise reaches the slowest mode, it grows as log n.",
        f"Use a larger gain, such as {2 * gain:.6g}, or the optimal one.",
    )


def unstable(problem: Problem | None, law: Law, rate: float) -> Finding:
    remedy = "Change the features or the sampling, or use Zap or LSTD, which invert A."
    if problem and problem.features is None and problem.delta:
        remedy = 'Use clock="visits", under which the relative rule is always stable.'
    return law.instability or Finding(
        "unstable",
        f"A has an eigenvalue with real part {-rate + 0.0:.3g}, so no gain makes the iterates "
        "converge to θ*.",
        remedy,
    )


def noiseless(rate: float) -> Finding:
    return Finding(
        "noiseless",
        "The updates have no noise at θ*, so Σ∞ = 0 above the threshold and no gain is optimal.",
        f"Use a gain of at least {1 / rate or 1.0:.6g}, or a constant step, which is faster still.",
    )
