"""Which ties matter, and the threshold gain under them."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from tied_models import ALGORITHMS, corridor, grid, plateau, system_of

import savar
from savar.theory.ties import TiedLaw, ties_matter


def fork(noisy_state):
    """State 0 leads to the tie at 1, whose actions go to 2 and 3. State 4 is off both paths."""
    P = np.zeros((6, 2, 6))
    for state, targets in enumerate([(1, 4), (2, 3), (5, 4), (5, 4), (5, 5), (5, 5)]):
        P[state, [0, 1], targets] = 1
    cost = np.array([[1, 9], [1, 1], [1, 9], [1, 9], [1, 9], [0, 0]])
    std = np.zeros((6, 2))
    std[noisy_state, 0] = 1
    return savar.MDP(P, cost=cost, cost_std=std, gamma=0.9, terminal=[5], start=0)


@pytest.mark.parametrize(("noisy", "matters"), [(0, False), (1, True), (3, True), (4, False)])
def test_a_tie_matters_if_optimal_actions_lead_to_noise(noisy, matters):
    assert ties_matter(system_of(fork(noisy))) is matters
    assert ties_matter(system_of(fork(noisy), savar.RelativeQLearning())) is matters
    assert ties_matter(system_of(fork(noisy), savar.RelativeQLearning(clock="global")))


def test_a_tie_that_nothing_bootstraps_from_does_not_matter():
    P = np.zeros((2, 2, 2))
    P[:, :, 1] = 1
    mdp = savar.MDP(P, cost=np.zeros((2, 2)), cost_std=1.0, gamma=0.9, terminal=[1], start=0)
    assert not ties_matter(system_of(mdp))


def rates_of_policies(system):
    for pairs in itertools.product(*np.split(system.S.indices, system.S.indptr[1:-1])):
        S = sparse.csr_array(np.eye(system.size)[list(pairs)])
        yield -np.linalg.eigvals(replace(system, S=S).A).real.max()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("clock", ["visits", "global"])
def test_watkins_rate_is_the_worst_over_optimal_policies(seed, clock):
    system = system_of(plateau(seed, ending=0.3 * (seed % 2)), savar.QLearning(clock=clock))
    assert TiedLaw(system).decay(False) == pytest.approx(min(rates_of_policies(system)), rel=1e-9)


def test_the_level_rate_is_exact_near_gamma_one():
    gamma = 1 - 1e-10
    assert TiedLaw(system_of(plateau(0, gamma=gamma))).decay(False) == 1 - gamma


def flow_rate(system, centred):
    """The slope of log‖z‖ by midpoint steps, from the worst of 12 starts."""
    z, P = np.random.default_rng(1).standard_normal((system.size, 12)), system.P.toarray()
    step, slopes = 0.15 / system.rates.max(), []

    def change(z):
        least = np.minimum.reduceat(z[system.S.indices], system.S.indptr[:-1])
        pull = system.gamma * P @ least - z - system.delta * system.mu @ z
        return step * system.rates[:, None] * pull

    for _ in range(3000):
        z = z + change(z + change(z) / 2)
        z -= centred * z.mean(axis=0)
        norm = np.sqrt((z * z).sum(axis=0))
        slopes.append(-np.log(norm) / step)
        z /= norm
    return np.mean(slopes[750:], axis=0).min()


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("algorithm", [ALGORITHMS[0], *ALGORITHMS[2:]], ids=str)
def test_the_rate_is_that_of_the_noise_free_flow(seed, algorithm):
    system = system_of(plateau(seed), algorithm)
    centred = system.delta == 0
    assert TiedLaw(system).decay(centred) == pytest.approx(flow_rate(system, centred), rel=0.015)


@pytest.mark.slow
def test_a_flow_that_keeps_switching_has_its_measured_rate():
    system = system_of(grid(4), savar.RelativeQLearning(clock="global"))
    assert TiedLaw(system).decay(False) == pytest.approx(flow_rate(system, False), rel=0.015)


@pytest.mark.parametrize("states", [3, 12, 40])
def test_the_relative_rule_beats_its_worst_policy(states):
    """Staying put is optimal everywhere and has rate 1 − γ, yet all follow the least state."""
    law = TiedLaw(system_of(corridor(states), savar.RelativeQLearning()))
    assert law.decay(False) == pytest.approx(1)
    assert TiedLaw(system_of(corridor(states))).decay(False) == pytest.approx(0.01)


def test_too_many_linked_states_are_refused():
    system = system_of(savar.examples.gridworld(70, symmetric=True))
    with pytest.raises(savar.TooLargeError, match=r"linked states; the limit is 2,500.*frozen\(\)"):
        TiedLaw(system).decay(False)


def test_thresholds_do_not_load_numba():
    script = (
        "import sys, savar\n"
        "lin = savar.linearize(savar.examples.gridworld(3, symmetric=True))\n"
        "assert lin.ties_matter and lin.min_gain > 0.5 and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
