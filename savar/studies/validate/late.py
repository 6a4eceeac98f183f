"""The forecast's leaps at so large an n that only the limit law is left.

Leaps use the rule's own targets, and neither A, Σ_Δ nor any solver. Runs that are drawn from the
true limit law keep it, however slowly they forget their start; any other law drifts towards it. No
near-tie, rare outcome or slow chain is still felt here, so a drift can only be the prediction's.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from savar.errors import SavarError
from savar.numerics.arrays import Floats
from savar.numerics.progress import progress_bar
from savar.problem.schedules import Harmonic, Polynomial
from savar.simulation.batch import plan_for
from savar.simulation.leaps import LeapingRuns, LeapPlan, leap_keys, target_plan
from savar.studies.validate.experiment import ROUNDING, Experiment

START = 1e60
WORK = 4e8  # in plain updates, over all runs
FEWEST_RUNS, MOST_RUNS = 64, 600
RELAXATIONS = 3  # of the slowest mode's variance, if the work allows
MOST_E_FOLDS = 200
_SLOW_STEP = 1e9  # n·α·pull under a step slower than 1/n: α is level, yet a leap still moves n


class LateRuns(NamedTuple):
    errors: Floats  # [run, entry] scaled to stand beside √n·error at the validation's own n
    relaxations: float  # how long they went on, in the slowest mode's own time


def late_runs(experiment: Experiment) -> LateRuns | None:
    """None unless the algorithm is a plain one-step rule on a table, and its law can be drawn."""
    problem = experiment.lin.problem
    if not (problem and problem.rule.has_bellman_target and problem.has_plain_table):
        return None
    with suppress(SavarError), progress_bar("Leaping to the limit", wanted=experiment.progress):
        return _leap(experiment, target_plan(problem))
    return None


def _leap(experiment: Experiment, plan: LeapPlan) -> LateRuns:
    lin, problem, step = experiment.lin, plan.problem, experiment.schedule.in_the_limit()
    n, visited = experiment.n, plan.rates > 0
    ticks = plan.rates[visited] if problem.counts_visits else np.ones(visited.sum())  # in a step

    # A slower step's law is proportional to its gain, and a constant step is the slowest of them.
    exponent = max(step.exponent, 1e-9)
    own: Harmonic | Polynomial = Harmonic(step.gain, 0.0)
    late = own
    if exponent < 1:
        own = Polynomial(step.gain, exponent, 0.0)
        fastest = (plan.pulls[visited] * own.at(ticks * START)).max()
        late = replace(own, gain=own.gain * _SLOW_STEP / START / fastest)
    slowest = (late.at(ticks * START) * ticks).min() * START
    forgetting = slowest / lin.threshold(experiment.error) - (exponent == 1)  # in each e-fold of n
    trial = 1e-6 * START
    work = plan.leaps(late, np.array([START, START + trial]))[0] - 1
    work *= plan.work_per_leap * START / trial  # a run's, in each e-fold
    wanted = min(RELAXATIONS / forgetting, MOST_E_FOLDS)
    runs = int(np.clip(WORK / (wanted * work), FEWEST_RUNS, MOST_RUNS))
    e_folds = min(wanted, WORK / (runs * work))
    end = int(START * math.exp(e_folds))

    seed, shrink = experiment.stream(1), math.sqrt(late.gain / own.gain)
    drawn = "full" if lin.decay_rate(own) == exponent and lin.threshold() < math.inf else "centered"
    draws = problem.mdp.sign * lin.limit(own, drawn).sample(runs, rng=seed)
    start = problem.theta_star[None]
    batch = plan_for(problem, experiment.schedule, start, seed, 1).start(range(runs), start)
    batch.advance_to(1, lambda _: None)
    leaping = LeapingRuns(plan, late, batch, leap_keys(seed, range(runs))[0], math.inf)
    _move_to_the_start(leaping, draws * shrink * START ** (-exponent / 2))
    leaping.advance_to(end, lambda _: None)
    scale = problem.mdp.sign * math.sqrt(n) * (end / n) ** (exponent / 2) / shrink
    return LateRuns(experiment.measure.terms(leaping.error() * scale), e_folds * forgetting)


def _move_to_the_start(leaping: LeapingRuns, errors: Floats) -> None:
    """As if the runs had come here with the behaviour and the visit rates of θ*."""
    problem, state, leaping.count = leaping.problem, leaping.state, int(START)
    state.error[:], state.pending[:] = errors, 0.0
    state.steps[:] = state.clock_count[:] = START
    state.visits[:] = np.tile(problem.pi, problem.rule.tables) * START / problem.rule.tables
    if leaping.plan.follows_behavior:
        leaping.rule.behavior.chosen[:, : len(problem.behavior)] = problem.behavior


def is_fixed_point(experiment: Experiment) -> bool:
    """Whether θ* solves Bellman's equation, which leaps take on trust."""
    problem: Any = experiment.lin.problem
    scale = np.abs(problem.theta_star).max() + np.abs(problem.dynamics.cost).max()
    residual = problem.rule.residual(problem, problem.theta_star)
    return np.abs(residual).max() <= ROUNDING * (1 + problem.delta) * scale
