"""Models on which the textbook recipe is silently wrong. The values come from exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import savar
from savar import IID, QLearning, RelativeQLearning, linearize

COIN = [[0.5, 0.5], [0.5, 0.5]]


def chain(P, cost, gamma):
    """A model with one action."""
    return savar.MDP(np.array(P, float)[:, None], cost=np.array(cost, float)[:, None], gamma=gamma)


def birth_death(n, up):
    P = np.diag(np.full(n - 1, up), 1) + np.diag(np.full(n - 1, 1 - up), -1)
    P[0, 0], P[-1, -1] = 1 - up, up
    return P


def names(findings):
    return [finding.name for finding in findings]


def test_negative_variance_is_reported_as_infinite():
    lin = linearize(chain(COIN, [0, 1], 0.9))
    assert lin.amse(1.0) == np.inf
    assert lin.eigenvalues[0].real + 0.5 == pytest.approx(0.4)
    with pytest.raises(savar.InfiniteVarianceError, match=r"n\^−0.2") as caught:
        lin.covariance(1.0)
    assert (caught.value.rate, caught.value.min_gain) == pytest.approx((0.2, 5))


@pytest.mark.parametrize(("gamma", "gain"), [(0.9, 5), (0.95, 10), (0.99, 50), (1 - 1e-10, 5e9)])
@pytest.mark.parametrize("clock", ["visits", "global"])
def test_gain_on_the_threshold(gamma, gain, clock):
    lin = linearize(chain(COIN, [0, 1], gamma), QLearning(clock=clock))
    gain *= 2 if clock == "global" else 1
    assert lin.amse(gain) == np.inf
    assert names(lin.diagnose(gain)) == ["gain on the threshold"]
    assert lin.amse(gain * 1.0001) < np.inf


NEAR_ONE = {
    1e-10: {
        "q": [17499999999.375, 17500000001.625, 17500000002.125, 17500000001.875],
        "gaps": [0, 2.2499999998958335, 0.24999999989583332, 0],
        "sigma2": [1.31249999978125, 0.9999999998333333, 1.49999999975, 0.56249999990625],
        "watkins": [3.093749999644531e20, 3.0937499990327e20, 3.093749999096e20, 3.093749999285e20],
        "differences": [61732954537.400635, 37926136358.59213, 30965909087.141228],
        "relative": [15.659638325585654, 1.3035303546425776, 2.3753853087864285, 7.352408314493889],
    },
    1e-6: {
        "q": [1749999.374999896, 1750001.6249988542, 1750002.1249992708, 1750001.8750003125],
        "gaps": [0, 2.2499989583331597, 0.24999895833315972, 0],
        "sigma2": [1.3124978125005469, 0.99999833333375, 1.499997500000625, 0.5624990625002344],
        "watkins": [3093746445311.4683, 3093740327424.7607, 3093740960945.9727, 3093742851566.533],
        "differences": [6173287.40063231, 3792608.592135637, 3096587.1412271727],
        "relative": [15.65958682244382, 1.3035160731280078, 2.375366744933424, 7.3523733733820835],
    },
}


@pytest.mark.parametrize("distance", NEAR_ONE)
def test_gamma_near_one(distance):
    right = NEAR_ONE[distance]
    P = [[[0.7, 0.3], [0.2, 0.8]], [[0.4, 0.6], [0.9, 0.1]]]
    mdp = savar.MDP(P, cost=[[1, 2], [3, 4]], gamma=1 - distance)
    watkins = linearize(mdp, QLearning(sampling=IID()))
    relative = linearize(mdp, RelativeQLearning(sampling=IID()))
    assert_allclose(watkins.theta_star, right["q"], rtol=1e-6)
    assert_allclose(relative.measure("gaps")(relative.theta_star), right["gaps"], rtol=1e-9)
    assert_allclose(watkins.noise_covariance.diagonal() / 4, right["sigma2"], rtol=1e-9)
    assert_allclose(watkins.covariance(1 / distance)[0], right["watkins"], rtol=1e-6)
    to_first = np.eye(4)[1:] - np.eye(4)[0]
    assert_allclose(watkins.covariance(1 / distance, to_first)[0], right["differences"], rtol=1e-6)
    assert_allclose(relative.covariance(2.0)[0], right["relative"], rtol=1e-9)


def test_rho_star_is_zero_not_minus_one():
    P = [[[0, 1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]]
    mdp = savar.MDP(P, cost=[[0, 2], [1, 2]], gamma=0.9)
    lin = linearize(mdp, RelativeQLearning(sampling=IID()))
    assert (lin.rho_star, lin.rule_of_thumb) == (0, 1)
    assert lin.amse(1.0) == pytest.approx(0.4147569881641904, rel=1e-12)


@pytest.mark.parametrize(
    ("gamma", "amse"),
    [(0.9, 263.90977443609023), (0.99, 307514.0628515713), (0.999, 312000140.62503517)],
)
def test_two_recurrent_classes(gamma, amse):
    mdp = chain([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0]], [0, 1, 0], gamma)
    lin = linearize(mdp, RelativeQLearning(sampling=IID()))
    assert lin.rho_star == 1
    assert lin.rule_of_thumb == pytest.approx(1 / (1 - gamma))
    assert lin.amse(1 / (1 - gamma)) == pytest.approx(amse, rel=1e-9)
    assert names(lin.findings) == ["several recurrent classes"]


def test_birth_death_chain_is_far_from_normal():
    mdp = chain(birth_death(50, 0.1), np.arange(50) / 50, 0.99)
    lin = linearize(mdp, RelativeQLearning(sampling=IID()))
    assert lin.rho_star == pytest.approx(0.598816037056963, rel=1e-12)
    assert lin.amse(2.455963811721446, "centered") == pytest.approx(138019768762.62476, rel=1e-6)
    assert lin.amse(2.7189906518495914, "centered") == pytest.approx(6927600707.129843, rel=1e-6)
    best = lin.optimal_gain("centered")
    assert lin.amse(13.944838927092999, "centered") == pytest.approx(13030.599241173004, rel=1e-9)

    # This far above the threshold SciPy's solver is accurate, and can confirm the minimiser.
    def by_scipy(gain):
        F = gain * lin.A + np.eye(50) / 2
        covariance = linalg.solve_continuous_lyapunov(F, -(gain**2) * lin.noise_covariance)
        return covariance.trace() - covariance.sum() / 50

    assert best.amse == pytest.approx(by_scipy(best.gain), rel=1e-9)
    assert best.amse < min(by_scipy(best.gain * 0.9999), by_scipy(best.gain * 1.0001))


def test_rho_star_of_a_long_birth_death_chain():
    mdp = chain(birth_death(500, 0.1), np.arange(500), 0.99)
    lin = linearize(mdp, RelativeQLearning(sampling=IID()))
    rho = 0.6 * np.cos(np.pi / 500)
    assert lin.rho_star == pytest.approx(rho, rel=1e-12)
    assert lin.eigenvalues[0] == pytest.approx(0.99 * rho - 1, rel=1e-12)


def test_rho_star_of_a_chain_that_is_neither_normal_nor_reversible():
    """Two steps of a birth–death chain, mixed with a jump to a fixed state."""
    step = birth_death(60, 0.1)
    P = 0.9 * step @ step + 0.1 * np.eye(60)[0]
    lin = linearize(chain(P, np.arange(60), 0.99), RelativeQLearning(sampling=IID()))
    assert abs(lin.rho_star - 0.9 * (0.6 * np.cos(np.pi / 60)) ** 2) <= lin.rho_star_error + 1e-12


def test_streak_has_one_long_jordan_block():
    P = np.diag(np.full(19, 0.9), 1)
    P[:, 0], P[-1, -1] = 0.1, 0.9
    lin = linearize(chain(P, np.eye(20)[-1], 0.99), RelativeQLearning())
    assert (lin.rho_star, lin.rho_star_error) == (0, 0)
    assert_allclose(lin.eigenvalues, [-1] * 19 + [-1.01], rtol=1e-12)


def test_hidden_jordan_block_gets_an_honest_error():
    """P = 1πᵀ + N, with N nilpotent and no two rows alike, so ρ* is 0."""
    basis = np.array([[1, 1], [1, -1]])
    basis = np.kron(basis, np.kron(basis, np.kron(basis, basis)))
    shift = np.diag([0] + [1] * 14, 1)
    P = 1 / 16 + basis @ shift @ basis.T / 16 / 32
    lin = linearize(chain(P, np.arange(16), 0.99), RelativeQLearning())
    assert abs(lin.rho_star) <= lin.rho_star_error < 0.2
    assert "uncertain rho_star" in names(lin.findings)
    assert lin.optimal_gain().attained


def test_periodic_chain():
    mdp = savar.MDP(np.roll(np.eye(6), 1, 1)[:, None], cost=np.ones((6, 1)), cost_std=1, gamma=0.9)
    assert linearize(mdp).rho_star == pytest.approx(0.5)


def test_relative_rule_can_be_unstable_under_the_global_clock():
    mdp = chain([[0, 1, 0], [0, 0, 1], [0.01, 0, 0.99]], [1, 0, 0], 0.99)
    lin = linearize(mdp, RelativeQLearning(mu=[1, 0, 0], clock="global"))
    spiral = 0.006003830832256069 + 0.03945603662498204j
    assert_allclose(lin.eigenvalues, [spiral, spiral.conjugate(), -0.06092923029196324])
    assert lin.min_gain == lin.amse(1e6) == np.inf
    assert names(lin.findings) == ["unstable"]
    with pytest.raises(savar.InfiniteVarianceError, match="visits"):
        lin.optimal_gain()


def test_delta_too_small_for_the_rule_of_thumb():
    lin = linearize(chain(COIN, [0, 1], 0.99), RelativeQLearning(delta=0.1))
    assert lin.rho_star == pytest.approx(0, abs=1e-14)
    assert lin.optimal_gain().rule_of_thumb_amse == np.inf
    assert lin.amse(100 / 11) == pytest.approx(42.857142857142854)
    (finding,) = lin.findings
    assert finding.name == "small delta"
    assert "δ > 0.49" in finding.remedy
    assert "9.0909" in finding.remedy


def test_corridor_is_defective():
    P = (np.eye(6) + np.eye(6, k=1)) / 2
    P[-1, -1] = 1
    lin = linearize(chain(P, [1] * 5 + [0], 0.99), RelativeQLearning(sampling=IID()))
    best = lin.optimal_gain()
    assert (lin.rho_star, best.rule_of_thumb) == pytest.approx((0.5, 200 / 101), rel=1e-14)
    assert best.rule_of_thumb_amse == pytest.approx(1757.138872904143, rel=1e-9)
    assert (best.gain, best.amse) == pytest.approx((4.654030234143383, 277.8028959891044), rel=1e-6)


@pytest.mark.parametrize(
    ("rule", "clock", "right"),
    [
        (QLearning, "visits", 64 / 45),
        (RelativeQLearning, "visits", 64 / 45),
        (QLearning, "global", 8 / 13),
        (RelativeQLearning, "global", 32 / 53),
    ],
)
def test_differences_agree_only_where_constants_are_a_mode(rule, clock, right):
    lin = linearize(chain(COIN, [0, 1], 0.5), rule(clock=clock, sampling=IID([0.25, 0.75])))
    assert lin.amse(8.0, error=[1, -1]) == pytest.approx(right, rel=1e-12)


def test_differences_are_finite_where_the_full_error_is_not():
    lin = linearize(chain(COIN, [0, 1], 0.9), QLearning(sampling=IID([0.25, 0.75])))
    assert lin.amse(5.0) == np.inf
    assert lin.amse(5.0, error=[1, -1]) == pytest.approx(3, rel=1e-12)


@pytest.mark.parametrize(
    ("P", "cost", "gamma", "mu", "watkins", "relative"),
    [
        pytest.param(
            *(COIN, [0, 1], 0.9, [1, 0]),
            np.array([[8181, 8019], [8019, 8181]]) / 400,
            np.array([[8181, 6399], [6399, 43821]]) / 48400,
            id="not ordered as matrices",
        ),
        pytest.param(
            *([[1, 0, 0], [1, 0, 0], [0.5, 0.5, 0]], [0, 1, 0], 0.99, [0, 0, 1]),
            np.diag([0, 0, 29403 / 40000]),
            29403 / 40804 * np.outer([1, 1, -0.01], [1, 1, -0.01]),
            id="worse even in trace",
        ),
    ],
)
def test_relative_optimal_covariance_is_not_always_smaller(P, cost, gamma, mu, watkins, relative):
    mdp = chain(P, cost, gamma)
    assert_allclose(linearize(mdp, QLearning(sampling=IID())).optimal_covariance(), watkins)
    lin = linearize(mdp, RelativeQLearning(mu=mu, sampling=IID()))
    assert_allclose(lin.optimal_covariance(), relative)


def test_learning_the_terminal_keeps_the_policy():
    P = [[[0, 1], [1, 0]], [[0, 1], [0, 1]]]
    mdp = savar.MDP(P, cost=[[2, 1], [0, 0]], gamma=0.9, terminal=[1])
    lin = linearize(mdp, RelativeQLearning(mu=[[0.5, 0.5], [0, 0]]))
    assert_allclose(lin.theta_star, [-2 / 11, 34 / 55, -24 / 11])
    assert_allclose(lin.measure("q")(lin.theta_star), [2, 14 / 5])


def test_visit_probabilities_down_to_1e_minus_30():
    lin = linearize(chain(birth_death(32, 0.1), np.arange(32), 0.9))
    assert_allclose(lin.problem.pi, 8 / 9 / 9.0 ** np.arange(32), rtol=1e-12)
    right = {0: 18.959118590687982, 1: 76.98692612090143, 7: 381967797.1257165}
    right |= {16: 3.0055322177455386e17, 30: 7.413424019580468e30, 31: 1.8504817144697375e31}
    assert_allclose(lin.covariance(10.0).diagonal()[list(right)], list(right.values()), rtol=1e-9)
    assert lin.amse(10.0) == pytest.approx(2.6963076283410027e31, rel=1e-9)


def test_transitions_of_probability_1e_minus_9():
    lin = linearize(chain(birth_death(3, 1e-9), [0, 1, 2], 0.9))
    right = [8.100000071204116e-08, 35.853158039594035, 15390000017.147345]
    assert_allclose(lin.variances(10.0), right, rtol=1e-9)


def test_visit_probabilities_that_underflow_are_refused():
    with pytest.raises(savar.PrecisionError, match="underflow"):
        linearize(chain(birth_death(400, 0.1), np.arange(400), 0.9)).amse(10.0)


def test_slow_mode_without_noise_still_sets_the_threshold():
    lin = linearize(chain([[1, 0], [0.5, 0.5]], [1, 0], 0.9), QLearning(sampling=IID()))
    assert_allclose(lin.theta_star, [10, 90 / 11])
    assert lin.amse(20 / 11) == np.inf
    assert lin.decay_rate(20 / 11) == pytest.approx(4 / 11)
    best = lin.optimal_gain()
    assert (best.attained, names(best.findings)) == (False, ["optimum on the boundary"])
    assert best.gain == pytest.approx(10)
    assert_allclose(lin.covariance(10.0), np.diag([0, 100 * 162 / 121 / 10]), rtol=1e-12)


def test_noiseless_model():
    lin = linearize(chain([[1]], [1], 0.9))
    assert (lin.amse(1.0), lin.amse(6.0)) == (np.inf, 0)
    assert lin.decay_rate(1.0) == pytest.approx(0.2)
    best = lin.optimal_gain()
    assert (best.attained, names(best.findings), best.amse) == (False, ["noiseless"], 0)


def test_gain_search_passes_over_gains_that_cannot_be_computed():
    """Near this model's threshold the AMSE is astronomical, and lost to cancellation."""
    n, rng = 240, np.random.default_rng(0)
    P = np.zeros((n, n))
    for step, share in enumerate(rng.dirichlet([3, 3, 3], n).T):
        P[np.arange(n), np.minimum(np.arange(n) + step, n - 1)] += share
    lin = linearize(chain(P, rng.random(n), 0.9), RelativeQLearning(sampling=IID()))
    best = lin.optimal_gain()

    def by_scipy(gain):
        F = gain * lin.A + np.eye(n) / 2
        return linalg.solve_continuous_lyapunov(F, -(gain**2) * lin.noise_covariance).trace()

    assert best.amse == pytest.approx(by_scipy(best.gain), rel=1e-8)
    assert best.amse < min(by_scipy(best.gain * 0.999), by_scipy(best.gain * 1.001))


def test_an_even_chance_of_ending_acts_as_a_discount():
    P = np.array([[0.3, 0.6, 0.1], [0.5, 0.4, 0.1], [0, 0, 1]])[:, None]
    lin = linearize(savar.MDP(P, cost=[[1], [2], [0]], gamma=1, terminal=[2]))
    assert lin.min_gain == pytest.approx(0.5 / 0.1)
    assert lin.threshold("centered") == pytest.approx(0.5 / 1.2)  # the other eigenvalue is −0.2


def test_gaps_without_a_choice_have_no_optimal_gain():
    with pytest.raises(savar.ArgumentError, match="no state has a choice"):
        linearize(chain(COIN, [0, 1], 0.9)).optimal_gain("gaps")


def test_gain_search_goes_on_where_the_fast_solver_sees_no_variance():
    lin = linearize(chain(birth_death(30, 0.1), np.arange(30), 0.95), QLearning(clock="global"))
    rarest = np.eye(30)[-1]
    best = lin.optimal_gain(rarest)
    assert best.amse == pytest.approx(lin.variances(best.gain)[-1], rel=1e-9)
    assert best.amse < min(lin.amse(best.gain * factor, rarest) for factor in (0.999, 1.001))
