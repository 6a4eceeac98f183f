"""The statistics of an estimate: its model, intervals and gain."""

import pickle

import numpy as np
import pandas as pd
import pytest
from logs import drawn, eight_ties, true_q

import savar
from savar.studies.estimate import intervals

SIX = savar.examples.six_state(0.9)


def names(result):
    return [finding.name for finding in result.findings]


def with_rows(log, *rows):
    return pd.concat([log, pd.DataFrame(rows, columns=log.columns)], ignore_index=True)


def test_the_model_has_the_logs_frequencies():
    rows = [("a", "go", 1, "b")] * 3 + [("a", "go", 5, "a")] + [("b", "go", 0, "a")] * 4
    fit = savar.estimate(rows, gamma=0.5)
    # V(a) = 2 + (¾V(b) + ¼V(a))/2 and V(b) = V(a)/2.
    assert fit.q == pytest.approx([32 / 11, 16 / 11])
    assert fit.visits.tolist() == [4, 4]
    assert fit.sampling.pi.tolist() == [0.5, 0.5]
    assert savar.estimate(rows, gamma=0.5, maximize=False).mdp.sign == 1


def test_continuous_rewards_keep_their_mean_and_variance_in_one_outcome():
    rewards = 1e9 + np.random.default_rng(0).exponential(size=1000)
    outcomes = savar.estimate([(0, 0, r, 0) for r in rewards], gamma=0.5).mdp.outcomes
    assert -outcomes.cost == pytest.approx([rewards.mean()], rel=1e-14)
    assert outcomes.cost_std == pytest.approx([rewards.std()], rel=1e-6)


def test_a_rare_payoff_stays_an_outcome_of_its_own():
    outcomes = savar.estimate([(0, 0, 0, 0)] * 999 + [(0, 0, 2000, 0)], gamma=0.5).mdp.outcomes
    assert outcomes.probability.tolist() == [0.999, 0.001]
    assert not outcomes.cost_std.any()


@pytest.mark.parametrize("mdp", [SIX, savar.examples.gridworld(3, gamma=1)], ids=["six", "grid"])
def test_standard_errors_are_those_of_the_optimal_covariance(mdp):
    fit = savar.estimate(drawn(mdp, 100 + 10 * np.arange(len(mdp.pairs))), gamma=mdp.gamma)
    covariance = savar.linearize(
        fit.mdp, savar.QLearning(sampling=fit.sampling)
    ).optimal_covariance()
    assert fit.standard_error == pytest.approx(np.sqrt(covariance.diagonal() / fit.n_steps))


def test_with_clear_gaps_the_interval_is_the_plain_one():
    fit = savar.estimate(drawn(SIX, 1000), gamma=0.9)
    low, high = fit.interval(0.95)
    assert high - fit.q == pytest.approx(1.96 * fit.standard_error, rel=0.01)
    assert fit.q - low == pytest.approx(1.96 * fit.standard_error, rel=0.01)
    assert fit.decided().all()
    assert (fit.interval(0.5).high < high).all()


def test_probes_stand_in_for_exact_variances_on_large_models(monkeypatch):
    log = drawn(savar.examples.garnet(60, 2, gamma=0.9), 50)
    exact = savar.estimate(log, gamma=0.9).standard_error
    monkeypatch.setattr(intervals, "EXACT_STATES", 10)
    probed = savar.estimate(log, gamma=0.9).standard_error
    assert probed == pytest.approx(exact, rel=0.12) and not np.array_equal(probed, exact)


@pytest.mark.slow
@pytest.mark.parametrize(
    "mdp",
    [
        eight_ties(),
        eight_ties(cost_std=[[0.1, 0.2, 0.4, 0.8, 1.6, 3, 3, 3]] * 2),
        savar.MDP(np.ones((1, 2, 1)), reward=[[0, 0.05]], cost_std=[[0.01, 1]], gamma=0.9),
    ],
    ids=["ties", "ties with uneven noise", "the noisy action is just better"],
)
def test_intervals_cover_where_the_plain_ones_fail(mdp):
    covered, plain, decided, truth = [], [], [], true_q(mdp)
    for seed in range(150):
        fit = savar.estimate(drawn(mdp, 100, seed), gamma=mdp.gamma)
        low, high = fit.interval()
        covered.append((low <= truth) & (truth <= high))
        plain.append(abs(fit.q - truth) <= 1.96 * fit.standard_error)
        decided.append(fit.decided())
    assert np.mean(plain) < 0.85 and 0.91 < np.mean(covered) < 0.995
    assert np.mean(decided) < 0.12


def test_the_bound_under_ties_is_that_of_the_least_of_eight_normals():
    # Each action has the same sample, so all tie, and Z = ξ + min(ξ) at γ = ½.
    costs = np.random.default_rng(0).normal(size=2000)
    fit = savar.estimate([(0, u, c, 0) for u in range(8) for c in costs], 0.5, maximize=False)
    xi = np.random.default_rng(1).normal(size=(8, 10**5)) * costs.std() / np.sqrt(2000)
    bound = -np.quantile(xi[1] + xi.min(axis=0), 0.025)
    assert fit.interval().high[1:] - fit.q[1:] == pytest.approx(np.full(7, bound), rel=0.08)


def test_rewards_mirror_costs():
    log = drawn(eight_ties(), 50)
    costs = savar.estimate(log, gamma=0.8)
    rewards = savar.estimate(log.assign(reward=-log.cost).drop(columns="cost"), gamma=0.8)
    assert rewards.interval().low == pytest.approx(-costs.interval().high, rel=0.02)
    assert rewards.interval().high == pytest.approx(-costs.interval().low, rel=0.02)


def test_a_state_never_left_is_not_terminal_unless_someone_says_so():
    log = drawn(savar.examples.gridworld(2, gamma=0.9), 200)
    marked = savar.estimate(log, gamma=0.9)
    unmarked = savar.estimate(log.drop(columns="terminated"), gamma=0.9)
    assert unmarked.never_left == (3,) and unmarked.mdp.terminal.size == 0
    assert "Never left, and not marked as terminal: state 3" in unmarked.headline()
    low, high = unmarked.interval()
    assert (low[:-1] < marked.q).all() and (marked.q < high[:-1]).all()
    assert (low[-1], high[-1]) == (-np.inf, np.inf) and not unmarked.decided().any()
    told = savar.estimate(log.drop(columns="terminated"), gamma=0.9, terminal=3)
    assert told.fingerprint == marked.fingerprint and told.findings == ()


def test_without_discounting_what_can_reach_an_unknown_state_has_no_interval():
    rows = [("a", "stop", r, "end", True) for r in (0, 1) * 20]
    rows += [("b", "stop", r, y, y == "end") for r, y in [(1, "end"), (2, "end"), (0, "?")] * 20]
    table = savar.estimate(rows, gamma=1).table().set_index("state")
    assert np.isfinite(table.loc["a", ["low", "high"]].astype(float)).all()
    assert table.loc["b", ["low", "high"]].tolist() == [-np.inf, np.inf]


def test_a_pair_seen_once_has_no_interval_and_widens_those_before_it():
    rng = np.random.default_rng(0)
    rows = [("a", "go", rng.normal(), "b", False) for _ in range(400)]
    rows += [("c", "go", rng.normal(), "end", True) for _ in range(400)]
    fit = savar.estimate([*rows, ("b", "go", 0.0, "end", True)], gamma=1)
    table = fit.table().set_index("state")
    width = table.high - table.low
    assert width["b"] == np.inf and width["a"] > 4 and width["c"] < 0.25
    assert "Seen once: (b, go)" in fit.headline()
    assert savar.linearize(fit).noise_covariance.diagonal().min() > 0


def test_equal_outcomes_in_a_few_visits_do_not_mean_certainty():
    rows = [("a", "go", r, "end", True) for r in (0, 1) * 50] + [("b", "go", 1, "end", True)] * 3
    fit = savar.estimate(rows, gamma=1)
    assert fit.interval().low[1] < 0.5 and names(fit) == ["few visits"]


def test_a_log_that_never_saw_a_payoff_has_no_intervals():
    fit = savar.estimate([(0, 0, 0, 1), (1, 0, 0, 0)] * 100, gamma=0.9)
    assert names(fit) == ["no variation"] and np.isinf(fit.interval()).all()


def test_an_action_never_tried_may_be_the_best():
    mdp = savar.examples.garnet(5, 3, gamma=0.8)
    log, best = drawn(mdp, 2000), mdp.solve().policy[0]
    log = log[(log.state != 0) | (log.action != best)]
    fit = savar.estimate(log, gamma=0.8)
    assert fit.never_tried == ((0, best),) and f"Never tried: (0, {best})" in fit.headline()
    truth = mdp.solve().q[tuple(fit.pairs.T)]
    assert (fit.interval().low < truth).all() and not fit.decided()[0]
    told = savar.estimate(log, gamma=0.8, untried="infeasible")
    assert (told.interval().low > truth).all() and names(told) == ["pairs taken as infeasible"]


def test_states_that_differ_in_their_actions_are_recognised():
    fit = savar.estimate(drawn(SIX, 100), gamma=0.9)
    assert len(fit.never_tried) == 18 and names(fit) == ["pairs taken as infeasible"]
    unknown = savar.estimate(drawn(SIX, 100), gamma=0.9, untried="unknown")
    assert (unknown.interval().high > fit.interval().high + 100).all()


def test_average_cost_logs_have_a_gain_and_no_intervals():
    fit = savar.estimate(drawn(SIX, 200), gamma=1)
    assert "no termination" in names(fit) and np.isinf(fit.interval()).all()
    assert 1 < fit.optimal_gain(savar.RelativeQLearning(), resamples=39).gain < 4


@pytest.mark.parametrize(
    "rule",
    [
        savar.QLearning(),
        savar.QLearning(clock="global"),
        savar.RelativeQLearning(),
        savar.SARSA(0.5),
        savar.TD(),
    ],
    ids=repr,
)
def test_the_gain_is_nearly_the_true_optimum(rule):
    found = savar.estimate(drawn(SIX, 500), gamma=0.9).optimal_gain(rule, resamples=39)
    lin = savar.linearize(SIX, rule)
    best = lin.optimal_gain()
    assert lin.amse(found.gain) < 1.05 * best.amse
    assert found.interval.low < best.gain < found.interval.high < 1.5 * found.interval.low
    assert found.gain > found.min_gain_interval.high and found.standard_error > 0


def test_the_gain_is_for_the_logs_own_sampling_and_above_an_uncertain_threshold():
    fit = savar.estimate(drawn(SIX, np.where(true_q(SIX) == true_q(SIX).max(), 8, 200)), 0.9)
    found = fit.optimal_gain(savar.QLearning(clock="global"))
    assert found.min_gain > 1000  # uniform exploration has 90
    assert found.gain > found.min_gain_interval.high > found.empirical.gain
    assert names(found) == ["uncertain threshold", "few visits"]


@pytest.mark.slow
def test_the_gain_allows_for_ties_that_the_log_breaks():
    lin = savar.linearize(eight_ties())
    found = savar.estimate(drawn(eight_ties(), 100 + np.arange(16)), gamma=0.8).optimal_gain()
    least = lin.optimal_gain().amse
    assert lin.amse(found.gain) < 1.1 * least < lin.amse(found.empirical.gain)
    assert found.interval.high > 7 and "possible ties" in names(found)


def test_without_a_law_for_ties_the_hedge_costs_six_percent():
    fit = savar.estimate(drawn(eight_ties(), 100), gamma=0.8)
    found = fit.optimal_gain(savar.DoubleQLearning(), resamples=39)
    best = found.empirical
    assert best.linearization.amse(found.gain) / best.amse == pytest.approx(1.06, abs=0.002)
    assert found.gain > best.gain and names(found) == ["possible ties"]


def test_other_calls_take_the_fit_with_its_sampling():
    fit = savar.estimate(drawn(SIX, 50 + 20 * np.arange(18)), gamma=0.9)
    explicit = savar.linearize(fit.mdp, savar.QLearning(sampling=fit.sampling)).amse(20)
    assert savar.linearize(fit).amse(20) == explicit != savar.linearize(fit.mdp).amse(20)
    assert savar.sweep(fit, savar.QLearning(), gamma=[0.9], gain=[20])["amse"][0] == explicit
    along = savar.QLearning(sampling=savar.Trajectory(fit.behavior))
    assert savar.linearize(fit, along).amse(20) not in (explicit, np.inf)
    assert savar.linearize(fit, savar.SARSA()).amse(20) == savar.linearize(
        fit.mdp, savar.SARSA()
    ).amse(20)
    assert "Estimated from 3,960 transitions" in fit.mdp.headline()


def test_results_are_frozen_repeatable_and_print_plot_and_pickle():
    log = with_rows(drawn(SIX, 40), (0, 0, 0.0, 6, False))
    fit = savar.estimate(log, gamma=0.9)
    gain = fit.optimal_gain(savar.SARSA(1.0), resamples=39)
    for result in (fit, gain):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert result.plot().has_data() and "<table>" in result._repr_html_()
        with pytest.raises(AttributeError):
            result.gain = 1
    assert np.array_equal(savar.estimate(log, gamma=0.9).interval(), fit.interval())
    assert fit.optimal_gain(savar.SARSA(1.0), resamples=39).interval == gain.interval
    assert not fit.q.flags.writeable
