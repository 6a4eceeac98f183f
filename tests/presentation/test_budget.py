"""The command line at a finite budget: analyze's first lines, solve and simulate."""

import csv

import pytest
from command import savar_command, savar_json
from finite_models import greedy, gym, measured, twins

import savar
from savar import Constant, Geometric, QLearning

SIX = savar.examples.six_state(gamma=0.8)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def analyzed(line):
    return savar_json(f"analyze {line}", forecast=True)


@pytest.mark.slow
def test_the_error_at_a_million_steps_stands_beside_the_limit():
    found = analyzed("six-state --gamma 0.8 --gain 5")
    assert (found["budget"], found["far_from_limit"]) == (10**6, False)
    assert abs(found["mse_at_budget"] - 1.135) < 4 * found["mse_at_budget_standard_error"]
    assert found["summary"].startswith("With the step") and "After 1,000,000" in found["summary"]
    assert savar_json("analyze six-state")["mse_at_budget"] is None


@pytest.mark.slow
def test_a_limit_that_no_budget_reaches_is_not_the_headline():
    found = analyzed("gym:Taxi-v4 --runs 16 --effort 0.25")
    assert found["summary"].startswith("The limit is no guide")
    assert found["mse_at_budget"] > 2e5
    assert found["better_schedule"]["formula"] == "1"


@pytest.mark.slow
def test_a_large_constant_step_has_more_error_than_first_order_theory():
    found = analyzed("gym:FrozenLake-v1 --alpha 0.85 --runs 100 --effort 0.1 --budget 1e5")
    assert found["mse_coefficient"] == pytest.approx(1.18, abs=0.02)
    assert abs(found["mse_at_budget"] - 6.7) < 4 * found["mse_at_budget_standard_error"]
    assert found["far_from_limit"] and "instead" in found["summary"]


@pytest.mark.slow
def test_a_step_with_a_larger_error_is_advised_only_with_its_reason():
    found = analyzed("gym:CliffWalking-v1 --env-arg is_slippery=true")
    assert "but its policy loses" in found["summary"]


def test_a_near_tie_is_named_and_no_gain_is_simply_the_best():
    twins(1e-9).save("twins.csv")
    found = analyzed("twins.csv --gain 5 --budget 1e5 --effort 0.1")
    assert 10**5 * found["mse_at_budget"] == pytest.approx(171, rel=0.15)
    assert found["far_from_limit"] and "best in the limit" in found["summary"]
    assert "near-tie" in [finding["name"] for finding in found["findings"]]


@pytest.mark.slow
def test_without_a_limit_law_the_finite_answer_remains():
    line = "gym:FrozenLake-v1 --behavior epsilon-greedy --runs 64 --effort 0.2"
    found = analyzed(f"{line} --alpha 0.1 --budget 3e5 --table t.csv --report r.html")
    assert found["amse"] is None and found["findings"][0]["name"] == "no limit law"
    assert abs(found["mse_at_budget"] - 0.2) < 4 * found["mse_at_budget_standard_error"] + 0.01
    text = savar_command(f"analyze {line} --budget 1e4", forecast=True).text
    assert "under the recommended step" in text and "tied" in text
    assert (
        "savar simulate" in savar_command("analyze gym:FrozenLake-v1 --behavior epsilon-greedy").err
    )


DECAY = (
    "gym:FrozenLake-v1 --behavior epsilon-greedy --epsilon 1 --epsilon-decay 0.99 "
    "--epsilon-floor 0.05 --alpha 0.5 --alpha-decay 0.995 --alpha-floor 0.1 --clock episodes "
    "--episodes 500 --runs 200"
)


def decaying():
    rule = greedy(Geometric(1, 0.99, 0.05), clock="episodes")
    return gym("FrozenLake-v1"), rule, Geometric(0.5, 0.995, 0.1)


@pytest.mark.slow
def test_decay_by_episodes_as_people_type_it():
    runs = savar.simulate(*decaying(), episodes=500, runs=200)
    assert savar_json(f"simulate {DECAY}")["mse"] == pytest.approx(runs.mse().mean)


@pytest.mark.slow
def test_decay_by_episodes_is_forecast():
    mse, error, _ = measured(*decaying(), runs=200, episodes=500)
    assert abs(analyzed(DECAY)["mse_at_budget"] - mse) < 6 * error


def test_simulate_prints_and_writes_the_learning_curve():
    line = "simulate six-state --gamma 0.8 --alpha 0.1 --steps 1000 --runs 5 --seed 3"
    mse = savar.simulate(SIX, QLearning(), Constant(0.1), steps=1000, runs=5, rng=3).mse().mean
    assert f"1,000 {mse[-1]:.3g} ±" in savar_command(f"{line} --table t.csv --report r.html").text
    with open("t.csv", encoding="utf-8-sig") as file:
        assert [float(row["mse"]) for row in csv.DictReader(file)] == pytest.approx(mse)


def test_solve_gives_the_values_and_the_policy():
    found = savar_json("solve gym:FrozenLake-v1 --table q.csv")
    assert found["start_value"] == pytest.approx(0.542026, abs=1e-6)
    assert found["policy"][5] is None and len(found["q"]) == 16
    assert (found["states"], found["actions"]) == (list(range(16)), list(range(4)))
    assert "γ is taken as 0.99" in found["notes"][-1]
    assert "γ is taken as 0.99" in savar_command("solve gym:FrozenLake-v1").text
    text = savar_command("solve gym:FrozenLake-v1 --gamma 1").text
    assert "0.823529" in text and "is taken as" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze six-state --budget 100", "--budget has no effect"),
        ("simulate six-state --alpha-decay 0.9", "--alpha-decay has no effect"),
        ("simulate six-state --alpha 0.1 --alpha-floor 0.01", "--alpha-floor has no effect"),
        ("simulate six-state --epsilon-decay 0.9", "--epsilon-decay has no effect"),
        ("simulate gym:FrozenLake-v1 --algorithm sarsa", "no default step"),
        ("recommend six-state --episodes 10", "never ends an episode"),
        ("recommend six-state --objective regret", "objective must be"),
    ],
)
def test_refusals(line, message):
    outcome = savar_command(line)
    assert outcome.status == 1 and message in outcome.err
