"""A user's rule in the studies, and on the command line."""

import numpy as np
import pytest
from command import savar_command, savar_json
from numpy.testing import assert_allclose
from rule_models import continuing, episodic, policy_for
from user_rules import double, watkins

import savar
from savar import examples, rules

TWINS = savar.MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8)
GARNET = examples.garnet(5, 3, 3, gamma=0.8)
SOON = {"effort": 0.05, "runs": 600}


@pytest.mark.slow
def test_where_there_is_no_law_the_forecast_leaps_to_the_limit():
    ahead = savar.forecast(TWINS, watkins(), 5.0, steps=[10**9], **SOON)
    right = savar.linearize(TWINS).amse(5.0) / 10**9
    assert "leaps" in ahead.method
    assert abs(ahead.mse[-1] - right) < 4 * ahead.mse_standard_error[-1] < 0.25 * right


@pytest.mark.slow
def test_errors_are_measured_from_the_limit_that_the_start_leads_to():
    @savar.rule
    def bistable(t, x: savar.Scalar):
        x.step(x.value - x.value**3 + 0.1 * (t.reward + 0.5))

    rare = savar.MDP([[[0.995, 0.005]] * 2, [[0.5, 0.5]] * 2], cost=[[0, 1], [1, 0]], gamma=0.8)
    for start in -0.8, 0.8:
        ahead = savar.forecast(rare, bistable(), 1.0, steps=1000, theta0=start, effort=0.1)
        assert ahead.mse_standard_error[-1] < ahead.mse[-1] < 1e-3
        assert "policy" not in repr(ahead)  # A scalar has none.
    assert savar.recommend(rare, bistable(), budget=100, theta0=0.8, effort=0.1).mse < 1e-2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mdp", "rule", "schedule"),
    [
        (GARNET, double(clock="global"), 200.0),
        (episodic(cost_std=0.5), rules.maxmin_q(), savar.Polynomial(1.0, 0.7)),
        (episodic(), rules.tdc(policy=policy_for(episodic())), 12.0),
    ],
    ids=lambda each: getattr(each, "title", ""),
)
def test_leaps_meet_independent_runs(mdp, rule, schedule):
    ahead = savar.forecast(mdp, rule, schedule, steps=[300_000], **SOON)
    runs = savar.simulate(mdp, rule, schedule, steps=[300_000], runs=600, rng=1).mse()
    assert "leaps" in ahead.method
    error = np.hypot(ahead.mse_standard_error[-1], runs.standard_error[-1])
    assert abs(ahead.mse[-1] - runs.mean[-1]) < 4 * error < 0.35 * runs.mean[-1]


@pytest.mark.slow
def test_leaps_follow_a_behavior_that_follows_theta():
    sampling = savar.Trajectory(savar.EpsilonGreedy(0.2))
    ahead = savar.forecast(
        GARNET, watkins(sampling=sampling), 6.0, steps=[10**8], effort=0.2, runs=200
    )
    right = savar.linearize(GARNET, savar.QLearning(sampling=sampling)).amse(6.0) / 10**8
    assert "leaps" in ahead.method
    assert abs(ahead.mse[-1] - right) < 4 * ahead.mse_standard_error[-1] < 0.2 * right


def test_validate_tells_a_far_start_from_a_wrong_prediction():
    mdp, size = continuing(gamma=0.5), {"steps": 5000, "runs": 400}
    wrong = savar.linearize(mdp, savar.QLearning(sampling=savar.IID([0.1, 0.1, 0.1, 0.7])))
    assert savar.validate(mdp, watkins(), **size).verdict == "agrees"
    assert savar.validate(mdp, watkins(), theta0=1e4, **size).verdict == "not yet asymptotic"
    assert savar.validate(mdp, watkins(), linearization=wrong, **size).verdict == "disagrees"


@savar.rule
def mean_reward(t, rho: savar.Scalar):
    rho.step(t.reward - rho.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "bars"),
    [
        (rules.target_network(), 8),
        (rules.tdc(fast={"W": savar.Polynomial(1.0, 0.6)}), 2),
        (mean_reward(), 1),
    ],
    ids=repr,
)
def test_every_slow_entry_has_a_bar(rule, bars):
    ax = savar.plots.variance_by_pair(savar.linearize(episodic(), rule))
    assert len(ax.patches) == len(ax.get_xticklabels()) == bars


@pytest.mark.slow
def test_a_rule_with_no_values_has_a_forecast_and_no_policy():
    mdp = episodic()
    ahead = savar.forecast(mdp, mean_reward(), 1.0, steps=[2000], **SOON)
    right = savar.linearize(mdp, mean_reward()).amse(1.0) / 2000
    assert abs(ahead.mse[-1] - right) < 4 * ahead.mse_standard_error[-1] < 0.3 * right


FILE = """
import savar
from neighbour import HALF

print("loading")

@savar.rule
def Mine(t, Q, *, w=1.0):
    target = t.reward + t.discount * Q.max(t.next_state)
    Q.step(t.state, t.action, w * (target - Q[t.state, t.action]))

halved = Mine(w=HALF)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "My_rules.py").write_text(FILE, encoding="utf-8")
    (tmp_path / "neighbour.py").write_text("HALF = 0.5", encoding="utf-8")
    (tmp_path / "broken.py").write_text("import savar\n1 / 0", encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize(
    ("choice", "threshold"),
    [
        ("My_rules.py:Mine", "g > 2.5"),
        ("My_rules.py:Mine --option w=2 --clock global", "g > 22.5"),
        ("My_rules.py:halved", "g > 5"),
        ("zap-My_rules.py:Mine", "g > 0.5"),
    ],
)
def test_a_rule_from_a_file(folder, choice, threshold):
    outcome = savar_command(f"analyze six-state --gamma 0.8 --gain 0.4 --algorithm {choice}")
    assert outcome.err == "loading\n"
    assert f"threshold gain {threshold.removeprefix('g > ')} " in outcome.text


def test_a_rule_from_the_catalogue():
    found = savar_json("analyze six-state --algorithm tdc --policy optimal --fast W=1,0.6")
    mdp = examples.six_state()
    rule = rules.tdc(policy=mdp.solve().policy, fast={"W": savar.Polynomial(1, 0.6)})
    assert_allclose(found["min_gain"], savar.linearize(mdp, rule).min_gain)


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ("absent.py:f", "no file absent.py"),
        ("My_rules.py:mine", "one of Mine, halved"),
        ("My_rules.py", "Which rule"),
        ("neighbour.py:HALF", "defines no rule"),
        ("broken.py:f", "broken.py, line 2: ZeroDivisionError"),
        ("My_rules.py:halved --clock global", "--clock has no effect"),
        ("soft-q --option beta=1", "Set tau"),
        ("soft-q --option tau=warm", "Give a number"),
        ("watkins --option tau=1", "no algorithm here has"),
        ("tdc --fast W=1", "GAIN,EXPONENT"),
        ("softq", "soft-q"),
    ],
)
def test_a_bad_choice_is_named(folder, choice, words):
    outcome = savar_command(f"analyze six-state --algorithm {choice}")
    assert outcome.status == 1 and words in " ".join(outcome.err.split())
