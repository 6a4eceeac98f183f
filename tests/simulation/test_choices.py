"""The law of each choice of action, whether a run makes it alone or in a vector."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import special, stats

import savar
from savar import (
    SARSA,
    Constant,
    DoubleQLearning,
    EpsilonGreedy,
    QLearning,
    Softmax,
    Trajectory,
    simulate,
)
from savar.numerics.vectors import WIDTH
from savar.simulation import policies
from savar.simulation.state import replicate

ACTIONS = (2, 1, 3, 24, 3, 2, 2, 3, 1, 2, 3, 2)  # one state is far wider than the rest
PAIRS = sum(ACTIONS)
WIDE = slice(6, 30)


def model(start):
    """Each action ends the episode or leads to the next state, at a cost of 1 or 2."""
    rows = [
        (state, action, 0.5, target, cost)
        for state, actions in enumerate(ACTIONS)
        for action in range(actions)
        for target, cost in (("end", 1.0), ((state + 1) % len(ACTIONS), 2.0))
    ]
    return savar.MDP.from_outcomes(rows, gamma=0.5, start=start)


def first_steps(behavior, theta0, start):
    """[pair, outcome] how many runs began with each. A step of 1 leaves its target in θ."""
    rule, runs = QLearning(sampling=Trajectory(behavior)), 40_000
    theta = simulate(model(start), rule, Constant(1.0), steps=1, runs=runs, theta0=theta0).theta
    run, pair = np.nonzero(theta[:, 0] != theta0)
    assert len(run) == runs
    ended = theta[run, 0, pair].round(6) == 1
    return np.bincount(2 * pair + ended, minlength=2 * PAIRS).reshape(PAIRS, 2)


def assert_drawn_from(counts, law):
    """The outcome is a fair coin, whatever the action."""
    expected = np.outer(law, [0.5, 0.5]) * counts.sum()
    assert not counts[expected < 1e-9].any()
    assert stats.chisquare(counts[expected >= 1e-9], expected[expected >= 1e-9]).pvalue > 1e-3


@pytest.mark.parametrize(("start", "pairs"), [(3, WIDE), (4, slice(30, 33))])
@pytest.mark.parametrize("temperature", [1.0, 1e-3, 1e-320, 1e300])
def test_softmax_follows_its_law_at_any_temperature(start, pairs, temperature):
    theta0 = 1e4 + np.arange(PAIRS) % 3
    theta0[[6, 30]] = 1e4 + 1.5  # The first action is not the best.
    law, gaps = np.zeros(PAIRS), theta0[pairs] - theta0[pairs].min()
    law[pairs] = special.softmax(-gaps / max(temperature, 1e-300))
    assert_drawn_from(first_steps(Softmax(temperature), theta0, start), law)


@pytest.mark.parametrize(("start", "pairs"), [(3, WIDE), (4, slice(30, 33))])
@pytest.mark.parametrize("epsilon", [0.0, 0.3, 1.0])
def test_epsilon_greedy_follows_its_law(start, pairs, epsilon):
    theta0 = 10.0 + (np.arange(PAIRS) % 3 == 0)
    theta0[33:] = -10  # What lies past the state's own pairs must not tempt it.
    law, greedy = np.zeros(PAIRS), theta0[pairs] == 10
    law[pairs] = epsilon / len(greedy) + (1 - epsilon) * greedy / greedy.sum()
    assert_drawn_from(first_steps(EpsilonGreedy(epsilon), theta0, start), law)


@pytest.mark.slow
def test_double_q_learning_breaks_ties_evenly_whatever_it_chose():
    """All of the first table is tied, and the second tells which action won."""
    mdp = savar.MDP(np.ones((1, 3, 1)), cost=np.zeros((1, 3)), gamma=0.5)
    rule = DoubleQLearning(sampling=Trajectory(EpsilonGreedy(1.0)))
    theta0 = np.array([0, 0, 0, 2, 4, 6])
    theta = simulate(mdp, rule, Constant(1.0), steps=1, runs=20_000, theta0=theta0).theta[:, 0, :3]
    run, chosen = np.nonzero(theta)
    counts = np.bincount(3 * chosen + theta[run, chosen].astype(int) - 1, minlength=9)
    assert stats.chisquare(counts).pvalue > 1e-3
    assert stats.binomtest(len(run), 20_000).pvalue > 1e-3


@pytest.mark.parametrize(
    "rule",
    [
        QLearning(sampling=Trajectory(Softmax(1.0))),
        pytest.param(
            DoubleQLearning(sampling=Trajectory(EpsilonGreedy(0.3), time_limit=3)),
            marks=pytest.mark.slow,
        ),
        SARSA(0.8, decay=0.3),
    ],
    ids=repr,
)
def test_a_run_has_the_same_bits_alone_and_in_a_vector(rule):
    mdp = model(np.append(np.full(len(ACTIONS), 1 / len(ACTIONS)), 0))
    many = simulate(mdp, rule, 2.0, steps=[3000], runs=2 * WIDTH).theta[:, -1]
    few = simulate(mdp, rule, 2.0, steps=[17, 3000], runs=WIDTH - 1).theta[:, -1]
    assert np.array_equal(few, many[: WIDTH - 1])


def test_a_softmax_run_that_overflows_is_reported():
    rule = QLearning(sampling=Trajectory(Softmax(1.0)))
    runs = simulate(model(3), rule, Constant(1e30), steps=[5000], runs=WIDTH + 1)
    assert runs.diverged.all()


@pytest.mark.parametrize("decay", [0.01, 0.58, 1.0])
def test_a_decaying_epsilon_is_the_power_of_the_visits(decay):
    @numba.njit
    def epsilons(policy, visits):
        found = np.empty(visits)
        for k in range(visits):
            found[k] = policy.exploring(0, 1)
            policy.count_visit(0, 1)
        return found

    policy = policies.epsilon_on(2, 0.7, decay, "visits")
    expected = 0.7 / np.arange(1, 10**6 + 1) ** decay
    np.testing.assert_allclose(epsilons(replicate(policy, 1), 10**6), expected, rtol=1e-14)


@pytest.mark.slow
def test_reads_past_a_state_stay_inside_their_arrays(tmp_path):
    """The narrow last state, and the terminal, are read as far as the wide first state is."""
    script = """
import numpy as np, savar
rows = [(x, u, 0.5, y, u) for x, n in enumerate([20, 1]) for u in range(n) for y in (1 - x, 2)]
mdp, sampling = savar.MDP.from_outcomes(rows, gamma=0.5), savar.Trajectory(savar.EpsilonGreedy())
for rule in savar.DoubleQLearning(sampling=sampling), savar.QLearning(features=np.eye(21)):
    savar.simulate(mdp, rule, 1.0, steps=200, runs=9)
"""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=checked, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
