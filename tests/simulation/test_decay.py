"""Geometric decay, the episodes clock and a start for each run, against exact arithmetic."""

import numpy as np
import pytest
from marks import quick_only

import savar
from savar import Constant, EpsilonGreedy, Geometric, Harmonic, QLearning, Trajectory

# Two steps to an episode. The second pays 1, so its error shrinks by 1 − α once an episode.
CORRIDOR = savar.MDP.from_outcomes(
    [(0, 0, 1.0, 1, 0.0, False), (1, 0, 1.0, 2, -1.0, True)], gamma=0.9, start=0
)


@pytest.mark.parametrize(
    ("clock", "schedule", "step_in_episode"),
    [
        ("visits", Geometric(0.5, 0.8, floor=0.1), lambda e: max(0.1, 0.5 * 0.8**e)),
        ("global", Geometric(0.5, 0.8), lambda e: 0.5 * 0.8 ** (2 * e + 1)),
        ("episodes", Geometric(0.5, 0.8, floor=0.1), lambda e: max(0.1, 0.5 * 0.8**e)),
        ("episodes", Harmonic(1, 1), lambda e: 1 / (e + 2)),
    ],
)
def test_each_clock_sets_the_step(clock, schedule, step_in_episode):
    runs = savar.simulate(CORRIDOR, QLearning(clock=clock), schedule, steps=[24])
    left = np.prod([1 - step_in_episode(episode) for episode in range(12)])
    assert runs.theta[0, 0, 1] == pytest.approx(-(1 - left), rel=1e-12)


@pytest.mark.parametrize("clock", quick_only(["visits", "episodes", "global"], "episodes"))
def test_epsilon_follows_the_clock_down_to_its_floor(clock):
    ticks = 2 if clock == "global" else 1
    rows = [(0, 0, 1.0, 1, 0.0, False), (0, 1, 1.0, 1, 1.0, False), (1, 0, 1.0, 2, 0.0, True)]
    mdp, n = savar.MDP.from_outcomes(rows, gamma=0.9, start=0), 20_000
    rule = QLearning(clock=clock, sampling=Trajectory(EpsilonGreedy(Geometric(1, 0.7, floor=0.1))))
    runs = savar.simulate(mdp, rule, Constant(0.5), episodes=10, runs=n, theta0=[0, 1, 0])
    expected = np.maximum(0.1, 0.7 ** (ticks * np.arange(10))) / 2
    assert (abs(runs.episodes.chosen(0, 1).mean - expected) < 4 * np.sqrt(expected / n)).all()


def test_each_run_may_have_its_own_start():
    mdp, rule = savar.examples.six_state(0.9), savar.RelativeQLearning()
    starts = np.random.default_rng(0).normal(size=(3, 18))
    together = savar.simulate(mdp, rule, 2.0, steps=[50], theta0=starts)
    for run, start in enumerate(starts):
        alone = savar.simulate(mdp, rule, 2.0, steps=[50], runs=3, theta0=start)
        assert (together.theta[run] == alone.theta[run]).all()
    tables = np.zeros((3, mdp.n_states, mdp.n_actions))
    tables[:, *mdp.pairs.T] = starts
    assert (savar.simulate(mdp, rule, 2.0, steps=[50], theta0=tables).theta == together.theta).all()
    with pytest.raises(savar.ArgumentError, match="3 first iterates, for 5 runs"):
        savar.simulate(mdp, rule, 2.0, steps=50, runs=5, theta0=starts)


def test_the_limit_of_a_geometric_step_is_that_of_its_floor():
    lin = savar.linearize(savar.examples.six_state(0.9))
    assert lin.mse(Geometric(1, 0.9, 0.01), steps=10**6) == lin.mse(Constant(0.01), steps=10**6)
    with pytest.raises(savar.NoTheoryError, match="finite sum"):
        lin.mse(Geometric(1, 0.9), steps=10**6)


def test_the_episodes_clock_needs_episodes():
    with pytest.raises(savar.ArgumentError, match="never ends an episode"):
        savar.simulate(savar.examples.six_state(), QLearning(clock="episodes"), 1.0, steps=10)


@pytest.mark.parametrize("schedule", [Harmonic(2, 3), Geometric(1, 0.5, 0.1), Constant(0.1)])
def test_a_schedule_takes_a_list_of_counts(schedule):
    assert schedule.at([1, 7]).tolist() == [schedule.at(1), schedule.at(7)]
