import itertools
import pickle

import numpy as np
import pytest
from scipy import sparse

from savar import MDP, ModelError, RelativeQLearning, SavarError, examples, linearize
from savar.models.solve import endless_states, evaluate_policy

NEVER_ENDS = {
    "P": [
        [[0.25, 0.25, 0.5], [0.75, 0, 0.25], [0.5, 0.5, 0]],
        [[0, 0.25, 0.75], [0.25, 0, 0.75], [0.25, 0.25, 0.5]],
    ],
    "R": [[0.55, 0.75], [1, 0.8], [1.2, 1]],
}


def variances(mdp):
    return mdp.dynamics.expectation(mdp.optimal_values.temporal_differences**2)


def with_terminals(mdp, count):
    live = mdp.dynamics
    cost = live.mean_cost.reshape(mdp.n_states, -1)
    return MDP(live.transitions, cost, gamma=mdp.gamma, terminal=range(count))


def ragged(mdp):
    """Unequal numbers of actions and of outcomes."""
    live, rng = mdp.dynamics, np.random.default_rng(0)
    P = live.transitions.copy()
    P.data[::7] = 0
    cost = live.mean_cost.reshape(mdp.n_states, -1).copy()
    cost[:, 1:][rng.random(cost[:, 1:].shape) < 0.3] = np.inf
    return MDP(sparse.diags_array(1 / P.sum(axis=1)) @ P, cost, gamma=mdp.gamma)


def test_average_reward():
    solution = MDP.from_mdptoolbox(**NEVER_ENDS, gamma=1).solve()
    assert solution.average == pytest.approx(0.975676, abs=1e-6)
    assert solution.policy.tolist() == [1, 0, 0]
    assert "average reward is 0.975676" in repr(solution)


def test_gaps_and_noise_as_gamma_nears_one():
    P = [[[0.7, 0.3], [0.2, 0.8]], [[0.4, 0.6], [0.9, 0.1]]]
    mdp = MDP(P, [[1, 2], [3, 4]], gamma=1 - 1e-10)
    gaps = [0, 2.2499999998958335, 0.24999999989583332, 0]
    np.testing.assert_allclose(mdp.optimal_values.gaps, gaps, rtol=1e-13)
    expected = [1.31249999978125, 0.9999999998333333, 1.49999999975, 0.56249999990625]
    np.testing.assert_allclose(variances(mdp), expected, rtol=1e-13)


@pytest.mark.parametrize("gamma", [0.3, 0.99, 1 - 1e-10, 1])
@pytest.mark.parametrize(
    "build",
    [
        lambda: examples.garnet(100),
        lambda: examples.garnet(150),
        lambda: ragged(examples.garnet(400)),
        lambda: examples.garnet(300, branching=200),
        lambda: examples.garnet(3000),
        lambda: with_terminals(examples.garnet(6000), 3),
        lambda: examples.gridworld(25),
        lambda: examples.queue(400),
    ],
)
def test_every_route_satisfies_the_bellman_equation(build, gamma):
    mdp = build().with_gamma(gamma)
    live, values, solution = mdp.dynamics, mdp.optimal_values, mdp.solve()
    least = live.state_minimum(values.relative)
    backed_up = live.mean_cost - values.level_cost + gamma * (live.transitions @ least)
    atol = 1e-13 * np.abs(least).max()
    np.testing.assert_allclose(values.relative, backed_up, rtol=1e-12, atol=atol)
    np.testing.assert_allclose(values.gaps, values.relative - least[live.pair_state], atol=atol)
    q = values.relative + (values.level_cost / (1 - gamma) if gamma < 1 else 0)
    np.testing.assert_allclose(solution.q[tuple(mdp.pairs.T)], q, atol=2e-11 * np.abs(q).max())
    assert values.optimal[solution.policy[mdp.pairs[:, 0]] == mdp.pairs[:, 1]].all()


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_ties_do_not_depend_on_the_scale_of_costs(scale):
    cost = scale * np.array([[0.1 + 0.2, 0.3, 0.3 * (1 + 1e-9)]])
    assert MDP(np.ones((1, 3, 1)), cost, gamma=0.99).optimal_values.optimal.tolist() == [1, 1, 0]


def test_a_very_rare_outcome_keeps_its_variance():
    rows = [(0, 0, 1 - 1e-40, 0, 0.3), (0, 0, 1e-40, 0, 2.3)]
    assert variances(MDP.from_outcomes(rows, gamma=0.9)) == pytest.approx(4e-40, rel=1e-12, abs=0)


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize("ends", [True, False])
def test_tiny_values_far_from_a_goal(n, ends):
    """Each step succeeds with probability ½, so V falls by a factor of 3 with each state."""
    rows = [(x, 0, 0.5, y, 0) for x in range(1, n) for y in (x, x - 1)]
    rows += [(0, 0, 1, 0, 1, True) if ends else (0, 0, 1, 0, 0.5)]
    mdp = MDP.from_outcomes(rows, gamma=0.5, maximize=True)
    v = 3.0 ** -np.arange(n)
    np.testing.assert_allclose(mdp.solve().v, v, rtol=1e-10)
    differences = np.abs(mdp.optimal_values.temporal_differences[1::2])
    np.testing.assert_allclose(differences, v[1:] / 2, rtol=1e-10)


def test_large_model_with_states_worth_exactly_nothing():
    live = examples.garnet(4000, 2).dynamics
    P = sparse.block_diag([live.transitions] * 2)
    reward = np.append(live.mean_cost, 0 * live.mean_cost).reshape(-1, 2)
    mdp = MDP(P, reward=reward, gamma=0.9)
    assert (mdp.solve().v[4000:] == 0).all() and (mdp.solve().v[:4000] > 1).all()
    assert mdp.optimal_values.optimal.sum() == 4000 + 8000


def test_undiscounted_solution_ends_the_episode_although_waiting_is_free():
    rows = [("s", "wait", 1, "s", 0), ("s", "go", 1, "end", 1)]
    solution = MDP.from_outcomes(rows, gamma=1).solve()
    assert solution.v.tolist() == [1, 0] and solution.policy.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("s", "a", 1, "s", -1), ("s", "b", 1, "end", 0)], "state s is unbounded"),
        ([("s", "a", 1, "end", 1), ("pit", "a", 1, "pit", 1)], "state pit no policy ends"),
        ([("s", "a", 1, "s", 1), ("t", "a", 1, "t", 2)], r"2 recurrent classes \(among state s, t"),
    ],
)
def test_ill_posed_at_gamma_one(rows, message):
    with pytest.raises(ModelError, match=message) as raised:
        MDP.from_outcomes(rows, gamma=1).solve()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_average_cost_passes_through_policies_with_several_classes():
    P = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    solution = MDP(P, [[2, 1000], [1, 1000]], gamma=1).solve()
    assert solution.average == pytest.approx(1) and solution.policy.tolist() == [1, 0]
    assert solution.v[0] - solution.v[1] == pytest.approx(999)


def test_unreachable_states_are_solved_where_they_have_a_value():
    rows = [(0, 0, 1, 3, 1), (1, 0, 1, 0, 2), (2, 0, 1, 2, 1)]
    mdp = MDP.from_outcomes(rows, gamma=1, start=0)
    np.testing.assert_array_equal(mdp.solve().v, [1, 3, np.nan, 0])
    np.testing.assert_allclose(mdp.with_gamma(0.5).solve().v, [1, 2.5, 2, 0])


def test_unreachable_states_under_average_cost():
    rows = [(0, 0, 1, 0, 1), (1, 0, 1, 0, 5), (2, 0, 1, 2, 0.5)]
    solution = MDP.from_outcomes(rows, gamma=1, start=0).solve()
    assert solution.average == pytest.approx(1)
    np.testing.assert_allclose(solution.v, [0, 4, np.nan], atol=1e-12)


def test_evaluating_a_policy_that_never_ends_is_refused():
    mdp = MDP.from_outcomes([("s", 0, 1, "s", 1), ("s", 1, 1, "end", 1)], gamma=1)
    assert evaluate_policy(mdp.dynamics, 1, np.array([0.5, 0.5])).relative.tolist() == [3, 1]
    with pytest.raises(ModelError, match="from state s it never does"):
        evaluate_policy(mdp.dynamics, 1, np.array([1.0, 0]))


def test_endless_states_against_every_policy():
    rng = np.random.default_rng(0)
    for _ in range(40):
        live = with_terminals(examples.garnet(5, 2, branching=2, rng=rng), 1).dynamics
        allowed = rng.random(8) < 0.8
        allowed[::2] |= ~allowed[1::2]
        expected = np.zeros(4, dtype=bool)
        for pairs in itertools.product(*np.arange(8).reshape(4, 2)):
            if allowed[list(pairs)].all():
                P = live.transitions.toarray()[list(pairs)]
                expected |= np.linalg.matrix_power(P, 4).sum(axis=1) > 1 - 1e-12
        assert (endless_states(live, allowed) == expected).all()


def test_gaps_cover_terminal_infeasible_and_unreachable_pairs():
    rows = [("a", "x", 1, "end", 5), ("a", "y", 1, "end", 2)]
    rows += [("far", "x", 1, "a", 1), ("far", "z", 1, "end", 4)]
    gaps = MDP.from_outcomes(rows, gamma=0.5, maximize=True, start="a").solve().gaps
    assert gaps.tolist() == [[0, 3, np.inf], [0.5, np.inf, 0], [0, 0, 0]]


def test_only_relative_q_learning_learns_an_average_reward():
    mdp = MDP.from_mdptoolbox(**NEVER_ENDS, gamma=1)
    H = linearize(mdp, RelativeQLearning()).theta_star.reshape(3, 2)
    assert H.mean() == pytest.approx(0.975676, abs=1e-6)
    assert H.argmax(axis=1).tolist() == [1, 0, 0]
    with pytest.raises(SavarError, match="RelativeQLearning"):
        linearize(mdp)
