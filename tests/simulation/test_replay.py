"""Each kernel against a few lines of plain Python, on the trajectory that the kernel saw."""

from collections import Counter, namedtuple
from itertools import pairwise
from typing import Any, NamedTuple

import numba
import numpy as np
import pytest

import savar
from savar import (
    IID,
    LSTD,
    SARSA,
    TD,
    Averaged,
    Constant,
    DoubleQLearning,
    EpsilonGreedy,
    Harmonic,
    MatrixGain,
    Polynomial,
    QLearning,
    RelativeQLearning,
    Synchronous,
    Trajectory,
    Zap,
)
from savar.algorithms.zap import kernel as zap
from savar.numerics.jit import part
from savar.simulation import batch, loop, simulate as simulation
from savar.simulation.assembly import Assembly

pytestmark = pytest.mark.slow  # It compiles many kernels.

Step = namedtuple("Step", "n pair cost next_state next_pair terminated restarts coin")
STEPS, PAIRS, STATES = 300, 9, 3
RNG = np.random.default_rng(0)
PSI, ZETA = RNG.random((PAIRS, 3)), RNG.random((PAIRS, 3))
LIMITED = Trajectory(time_limit=4)
UNCACHED_LOOP = numba.njit(_nrt=False, error_model="numpy")(loop.advance)


def model(ends, counts=(1, 2, 6)):
    """Three states with these numbers of actions, and noisy costs."""
    rng, rows = np.random.default_rng(1), []
    for state, actions in enumerate(counts):
        for action in range(actions):
            for target, probability in enumerate(rng.dirichlet([3] * (STATES + ends))):
                rows.append((state, action, probability, target, rng.normal(), False, 0.5))
    return savar.MDP.from_outcomes(rows, gamma=0.9)


CONTINUING, EPISODIC = model(ends=False), model(ends=True)
REGULAR = savar.examples.garnet(STATES, 3, gamma=0.9)
REGULAR_EPISODIC = model(ends=True, counts=(3, 3, 3))
WIDE = model(ends=True, counts=(2, 3, 20))


@part
class Spy(NamedTuple):
    rule: Any
    log: np.ndarray
    length: np.ndarray

    def learn(self, learner, run, n, move):
        row = self.log[self.length[0]]
        row[0], row[1], row[2], row[3] = n, move.pair, move.cost, move.next_state
        row[4], row[5], row[6] = move.next_pair, move.terminated, move.restarts
        row[7] = move.word & np.uint64(1)
        self.length[0] += 1
        self.rule.learn(learner, run, n, move)


def spied_on(monkeypatch, mdp, algorithm, schedule, **options):
    """One run, and every transition in it."""
    log, length = np.zeros((STEPS * PAIRS, 8)), np.zeros(1, dtype=int)

    class Spying(Assembly):
        def machine(self):
            machine = super().machine()
            return machine._replace(rule=Spy(machine.rule, log, length))

    monkeypatch.setattr(batch, "Assembly", Spying)
    monkeypatch.setattr(batch, "specialize", lambda *_: UNCACHED_LOOP)
    theta0 = np.random.default_rng(2).normal(size=simulation.Problem(mdp, algorithm).size)
    runs = savar.simulate(mdp, algorithm, schedule, steps=[7, STEPS], theta0=theta0, **options)
    rows = log[: length[0]].tolist()
    return runs, [Step(int(n), int(i), cost, *map(int, rest)) for n, i, cost, *rest in rows]


class Reference:
    """Every temporal difference is cost + slope·θ, and moves θ along a direction z."""

    def __init__(self, runs):
        problem = self.problem = runs.problem
        self.rule, self.algorithm, self.gamma = problem.rule, problem.algorithm, problem.gamma
        self.schedule, self.frozen, self.theta = runs.schedule, runs.frozen_policy, runs.theta0
        self.d, size = problem.dynamics.n_pairs, problem.size
        psi = np.eye(size) if problem.features is None else problem.features
        zeta = psi if problem.features is None else problem.eligibility
        self.psi, self.zeta = (
            [np.vstack([table, np.zeros(size)]) for table in np.split(basis, self.rule.tables)]
            for basis in (psi, zeta)
        )
        self.level = problem.delta * problem.mu @ self.psi[0][: problem.table_size]
        self.visits, self.arrivals = np.zeros(size), Counter()
        self.window, self.z, self.iterates = [], np.zeros(size), []
        self.A = np.zeros((size, size))
        if isinstance(self.algorithm, Zap):  # An imagined sample for each entry leads anywhere.
            ends = problem.dynamics.episodic and not problem.learns_terminal
            slopes = problem.gamma * (not ends) * psi.mean(axis=0) - problem.level_weights - psi
            self.A = zeta.T @ slopes * (zap.PRIOR_WEIGHT * size / len(psi))
        self.b, self.last_n = np.zeros(size), 0

    def ahead(self, step, theta, own=0, other=0):
        """The features of the value that the rule bootstraps from."""
        dynamics, psi = self.problem.dynamics, self.psi[other]
        if step.next_state == dynamics.n_states:
            return psi[self.d]
        if isinstance(self.rule, TD):
            return psi[step.next_state]
        if isinstance(self.rule, SARSA) and not self.rule.expected:
            return psi[step.next_pair]
        pairs = np.flatnonzero(dynamics.pair_state == step.next_state)
        if self.frozen:
            return self.problem.target_policy[pairs] @ psi[pairs]
        greedy = psi[pairs[np.argmin(self.psi[own][pairs] @ theta)]]
        if not isinstance(self.rule, SARSA):
            return greedy
        epsilon = self.rule.epsilon / (self.arrivals[step.next_state] + 1) ** self.rule.decay
        return (1 - epsilon) * greedy + epsilon * psi[pairs].mean(axis=0)

    def learn(self, step, old):
        """`old` is the θ that a synchronous sweep reads, or None."""
        self.arrivals[self.problem.dynamics.pair_state[step.pair]] += 1
        own, other = (step.coin, 1 - step.coin) if self.rule.tables == 2 else (0, 0)
        self.window.append(step)
        while self.window and (len(self.window) == getattr(self.rule, "n", 1) or step.restarts):
            theta = self.theta if old is None else old
            cost = sum(self.gamma**k * each.cost for k, each in enumerate(self.window))
            ahead = self.gamma ** len(self.window) * self.ahead(step, theta, own, other)
            pair = self.window.pop(0).pair
            self.z = self.gamma * self.rule.lam * self.z + self.zeta[own][pair]
            self.update(step.n, theta, self.psi[own][pair], self.z, cost, ahead)
        if step.restarts:
            self.z = 0 * self.z
        if step.terminated and self.problem.learns_terminal:
            end, theta = self.psi[0][self.d], self.theta if old is None else old
            self.update(step.n, theta, end, end, 0.0, self.gamma * end)

    def update(self, n, theta, here, z, cost, ahead):
        slope = ahead - here - self.level
        self.visits += here
        by_visits = self.rule.clock == "visits" and not isinstance(self.algorithm, Zap)
        count = np.maximum(self.visits, 1) if by_visits else n
        alpha = self.schedule.gain / (count + self.schedule.offset) ** self.schedule.exponent
        change = alpha * z * (cost + slope @ theta)
        if isinstance(self.algorithm, LSTD):
            self.A, self.b, change = self.A + np.outer(z, slope), self.b + z * cost, 0
        if isinstance(self.algorithm, MatrixGain):
            change = self.algorithm.G @ change
        if isinstance(self.algorithm, Zap):
            self.estimate_A(n, np.outer(z, slope))
            change = -np.linalg.solve(self.A, change)
        self.theta = self.theta + change

    def estimate_A(self, n, sample):
        exponent = self.algorithm.exponent
        width = len(sample) + self.rule.tables * (self.problem.table_size == self.d)
        width = width if self.problem.features is None else len(sample)
        beta = max(1 / (n + 1), (n + width ** (1 / exponent)) ** -exponent)
        self.A = self.A * (1 - beta) ** (n - self.last_n)
        self.last_n = n
        if abs(np.linalg.det(np.linalg.solve(self.A, self.A + beta * sample))) >= 0.5:
            self.A = self.A + beta * sample

    def replay(self, steps):
        for n in range(1, STEPS + 1):
            old = self.theta if isinstance(self.rule.sampling, Synchronous) else None
            for step in (step for step in steps if step.n == n):
                self.learn(step, old)
            self.iterates.append(self.theta)
        if isinstance(self.algorithm, LSTD):
            return np.linalg.solve(self.A, -self.b)
        return (
            np.mean(self.iterates, axis=0) if isinstance(self.algorithm, Averaged) else self.theta
        )


MU = RNG.dirichlet(np.ones(PAIRS))
G = np.eye(PAIRS) + 0.1 * RNG.normal(size=(PAIRS, PAIRS))
CASES = [
    (CONTINUING, QLearning(), 3.0),
    (EPISODIC, QLearning(clock="global", sampling=LIMITED), Harmonic(3.0, offset=7.5)),
    (EPISODIC, QLearning(sampling=IID(MU)), Polynomial(0.8, 0.6)),
    (EPISODIC, QLearning(), Constant(0.3)),
    (CONTINUING, RelativeQLearning(0.7, MU), 2.0),
    (EPISODIC, RelativeQLearning(0.7), 2.0),
    (EPISODIC, RelativeQLearning(0.7, clock="global", sampling=LIMITED), 2.0),
    (EPISODIC, RelativeQLearning(sampling=Synchronous()), 2.0),
    (EPISODIC, DoubleQLearning(sampling=Trajectory(EpsilonGreedy(0.5))), 2.0),
    (EPISODIC, SARSA(0.5, sampling=LIMITED), 2.0),
    (EPISODIC, SARSA(0.9, expected=True, decay=0.2), 2.0),
    (REGULAR, SARSA(0.5, expected=True, sampling=LIMITED), 2.0),
    (REGULAR, DoubleQLearning(), 2.0),
    (REGULAR_EPISODIC, SARSA(0.5), 2.0),
    (REGULAR_EPISODIC, SARSA(0.5, expected=True), 2.0),
    (REGULAR_EPISODIC, DoubleQLearning(), 2.0),
    (REGULAR_EPISODIC, RelativeQLearning(0.7), 2.0),
    (REGULAR_EPISODIC, QLearning(features=PSI), 2.0),
    (REGULAR_EPISODIC, Zap(SARSA(0.5, expected=True)), None),
    (WIDE, SARSA(0.9, expected=True), 2.0),
    (EPISODIC, DoubleQLearning(sampling=Synchronous()), 2.0),
    (EPISODIC, SARSA(0.5, n=3, sampling=LIMITED), 2.0),
    (CONTINUING, SARSA(0.5, n=4, clock="global"), 2.0),
    (EPISODIC, TD(), 2.0),
    (CONTINUING, TD(lam=0.05, delta=0.5), 2.0),
    (EPISODIC, TD(lam=0.8, delta=0.5, sampling=LIMITED), 2.0),
    (EPISODIC, LSTD(lam=0.6, delta=0.3, features=PSI[:STATES, :2]), None),
    (EPISODIC, QLearning(features=PSI, eligibility=ZETA), 2.0),
    (EPISODIC, Averaged(RelativeQLearning()), Polynomial(1.0, 0.7)),
    (EPISODIC, MatrixGain(QLearning(), G), 2.0),
    (EPISODIC, Zap(QLearning()), None),
    (CONTINUING, Zap(QLearning(), exponent=1), None),
    (EPISODIC, Zap(RelativeQLearning(features=PSI), exponent=0.7), None),
    (EPISODIC, Zap(SARSA(0.5, n=2, expected=True)), None),
]


@pytest.mark.parametrize(("mdp", "algorithm", "schedule"), CASES, ids=[c[1].name for c in CASES])
def test_kernel_matches_plain_python(monkeypatch, mdp, algorithm, schedule):
    monkeypatch.setattr(zap, "WARM_UP_VISITS", 1)
    runs, steps = spied_on(monkeypatch, mdp, algorithm, schedule)
    np.testing.assert_allclose(runs.theta[0, -1], Reference(runs).replay(steps), rtol=1e-7)


@pytest.mark.parametrize("rule", [QLearning(), SARSA(0.3, expected=True), DoubleQLearning()])
def test_frozen_kernel_matches_plain_python(monkeypatch, rule):
    runs, steps = spied_on(monkeypatch, EPISODIC, rule, 2.0, frozen_policy=True)
    np.testing.assert_allclose(runs.theta[0, -1], Reference(runs).replay(steps), rtol=1e-9)


@pytest.mark.parametrize("rule", [QLearning(sampling=LIMITED), SARSA(0.5, sampling=LIMITED)])
def test_trajectory_is_connected_and_restarts_on_time(monkeypatch, rule):
    runs, steps = spied_on(monkeypatch, EPISODIC, rule, 2.0)
    state_of, age = runs.problem.dynamics.pair_state, 0
    for step, following in pairwise(steps):
        age += 1
        assert step.terminated == (step.next_state == STATES)
        assert step.restarts == (step.terminated or age == 4)
        if step.restarts:
            age = 0
        else:
            assert state_of[following.pair] == step.next_state
            assert not isinstance(rule, SARSA) or following.pair == step.next_pair
    assert {(step.terminated, step.restarts) for step in steps} == {(0, 0), (0, 1), (1, 1)}
