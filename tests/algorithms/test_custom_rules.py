"""Writing a rule: what it sees, how it runs, and how its mistakes are reported."""

import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rule_models import PAIR_FEATURES, continuing, episodic
from scipy import special
from user_rules import watkins

import savar
from savar import examples, rules

MDP = episodic()
FAST = {"W": savar.Polynomial(1.0, 0.6)}


def iterates(mdp, algorithm, schedule=2.0, **options):
    return savar.simulate(mdp, algorithm, schedule, **{"steps": 300, "runs": 5} | options).theta


@pytest.mark.parametrize(
    ("mdp", "options"),
    [
        (continuing(), {}),
        pytest.param(episodic(cost_std=0.5), {}, marks=pytest.mark.slow),
        pytest.param(MDP, {"sampling": savar.Synchronous()}, marks=pytest.mark.slow),
        pytest.param(examples.six_state(), {"clock": "global"}, marks=pytest.mark.slow),
        pytest.param(MDP, {"features": PAIR_FEATURES}, marks=pytest.mark.slow),
        pytest.param(MDP, {"sampling": savar.Trajectory(savar.Softmax(1))}, marks=pytest.mark.slow),
    ],
)
def test_watkins_rule_takes_the_built_in_steps(mdp, options):
    ours, theirs = (iterates(mdp, rule(**options)) for rule in (watkins, savar.QLearning))
    assert_allclose(ours, theirs, rtol=1e-11, atol=1e-12)


@pytest.mark.slow
def test_zap_is_given_the_slopes():
    start = {"schedule": None, "theta0": [0.1, 0.2, 0.4, 0.3]}
    ours, theirs = (iterates(MDP, savar.Zap(r()), **start) for r in (watkins, savar.QLearning))
    assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.slow
def test_a_frozen_rule_is_its_tangent():
    frozen = {"frozen_policy": True, "theta0": [0.0, 9.0, 9.0, 0.0]}
    ours, theirs = (iterates(MDP, rule(), **frozen) for rule in (watkins, savar.QLearning))
    assert_allclose(ours, theirs, atol=1e-9)


def test_what_a_rule_sees_and_how_its_steps_add_up():
    @savar.rule
    def probe(t, Q, V: savar.StateTable, c: savar.Scalar, *, bonus):
        c.step(1.0)
        c.step(c.value)  # It reads the old value, and the two steps are one visit.
        V.step(t.next_state, t.discount * bonus[t.next_state])
        ahead = Q[t.next_state].sum() + V[t.next_state] + Q[t.next_state, 0]
        Q.step(t.state, t.action, t.reward + 10 * t.state + 100 * t.terminated + ahead)

    rows = [(1, 1, 1.0, 2, 3.0), (2, 0, 1.0, 0, 5.0)]
    mdp = savar.MDP.from_outcomes(rows, gamma=0.5, start=1, states=[0, 1, 2])
    step = savar.Harmonic(1.0, offset=0)
    runs = savar.simulate(mdp, probe(bonus=[0, 0, 8]), step, steps=[2], theta0=-1.0)
    rewards = [1 + (-3 + 10 + 3), 1 + (-5 + 20 + 100), 1, 1 + 4, 1 + 2 + (1 + 3) / 2]
    assert_allclose(runs.theta[0, 0], np.negative(rewards))


def limit_of(rule):
    return savar.linearize(MDP, rule).theta_star[0]


def test_a_rule_that_is_redefined_runs_as_redefined():
    found, source = [], "def helper(): return K\n@savar.rule\ndef f(t, x: savar.Scalar):\n"
    names = {"savar": savar, "K": 1.0}
    for body in "x.step(helper() - x.value)", "x.step(2 * helper() - x.value)":
        exec(source + "  " + body, names)
        found.append(names["f"]())
    names["K"] = 5.0
    found.append(names["f"]())
    assert_allclose(list(map(limit_of, found)), [1, 2, 10])


@pytest.mark.slow
def test_options_of_every_kind():
    @savar.rule
    def mixed(t, x: savar.Scalar, *, a=1.0, n=2, on=True, kind="sum", extra=None, f=math.exp):
        total = a * len(range(n)) + (on and kind == "sum") + f(0.0)
        x.step(total + (0.0 if extra is None else extra[1]) - x.value)

    assert_allclose([limit_of(mixed()), limit_of(mixed(a=3, n=1))], [4, 5])
    assert_allclose(limit_of(mixed(kind="none", extra=(0.0, 7.0), f=lambda z: z - 1)), 8)
    assert repr(mixed(a=3, clock="global")) == "mixed(a=3.0, clock='global')"


def test_large_steps_get_a_larger_default_offset():
    rule = rules.off_policy_td(policy=[0, 0], sampling=savar.Trajectory([[0.1, 0.9]] * 2))
    assert savar.linearize(continuing(), rule).problem.schedule(3.0).offset == 30


def assigns(t, Q):
    Q[t.state, t.action] += 1.0


def edits_a_row(t, Q):
    Q[t.state][t.action] = 1.0


def misspells(t, Q):
    Q.step(t.state, t.action, t.cost)


def forgets_the_action(t, Q):
    Q.step(t.state, t.reward)


def steps_by_a_row(t, Q):
    Q.step(t.state, t.action, Q[t.next_state])


def overruns(t, Q):
    Q.step(t.state, t.action + 1, 0.0)


def forgets_value(t, Q, rho: savar.Scalar):
    rho.step(t.reward - rho)


def takes_a_log(t, Q):
    Q.step(t.state, t.action, np.log(Q[t.state, t.action]))


def names_nothing(t, Q):
    Q.step(t.state, t.action, delta)  # noqa: F821


def calls_scipy(t, Q):
    Q.step(t.state, t.action, special.logsumexp(Q[t.next_state]))


def fails_later(t, Q):
    Q.step(t.state, t.action + 2 * int(Q[t.state, t.action] > 0.5), 1 - Q[t.state, t.action])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (assigns, "changes only by steps"),
        (edits_a_row, "read-only"),
        (misspells, "has no cost"),
        (forgets_the_action, "step takes 3"),
        (steps_by_a_row, "one real number"),
        (overruns, "2 is not one of the 2 actions"),
        (forgets_value, "rho.value"),
        (takes_a_log, "stepped by -inf"),
        (names_nothing, "NameError"),
        (calls_scipy, "cannot compile"),
        (fails_later, "not one of the 2 actions"),
    ],
)
def test_a_mistake_is_shown_at_its_line(function, words):
    with pytest.raises(savar.ArgumentError, match=words) as raised:
        savar.linearize(MDP, savar.rule(function)())
    line = function.__code__.co_firstlineno + 1
    assert f'"{__file__}", line {line}' in str(raised.value)
    assert Path(__file__).read_text(encoding="utf-8").splitlines()[line - 1] in str(raised.value)


def overruns_an_array(t, Q, *, bonus=np.zeros(5)):  # noqa: B008
    Q.step(t.state, t.action, 1 + (bonus[int(Q[t.state, t.action])] if t.pick(50) == 7 else 0))


@pytest.mark.slow
def test_a_mistake_in_the_middle_of_a_run_is_shown_at_its_line():
    with pytest.raises(savar.ArgumentError, match="out of bounds") as raised:
        iterates(MDP, savar.rule(overruns_an_array)(), steps=5000)
    assert f"line {overruns_an_array.__code__.co_firstlineno + 1}, in overruns" in str(raised.value)


def annotated(t, Q: float):
    pass


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: savar.rule(3), "Python function"),
        (lambda: savar.rule(lambda t: None), "no table"),
        (lambda: savar.rule(lambda t, Q, tau=1.0: None), "make it an option"),
        (lambda: savar.rule(lambda t, *tables: None), "names no table"),
        (lambda: savar.rule(lambda t, Q, *, clock=1: None), "another name"),
        (lambda: savar.rule(annotated), "annotated as float"),
        (lambda: savar.rule(lambda t, Q, *, tau: None)(), "needs its option tau"),
        (lambda: savar.linearize(MDP, savar.rule(lambda t, Q: 1.0)()), "would ignore"),
        (lambda: savar.linearize(MDP, watkins), r"call watkins\(\)"),
        (lambda: watkins(0.5), "named options"),
        (lambda: watkins(tau=1), "no option tau"),
        (lambda: rules.soft_q(tau="hot"), "Give a number"),
        (lambda: rules.soft_q(tau=math.nan), "tau"),
        (lambda: rules.soft_q(tau=10**400), "tau"),
        (lambda: rules.tdc(fast={"V": FAST["W"]}), "other than the estimate"),
        (lambda: rules.tdc(fast={"W": 0.1}), "Polynomial"),
        (lambda: rules.tdc(sampling=savar.Trajectory(savar.Softmax(1))), "no action values"),
        (lambda: savar.linearize(MDP, savar.Zap(rules.tdc(fast=FAST))), "time scale"),
        (lambda: savar.linearize(MDP, rules.tdc(fast={"W": savar.Constant(0.1)})), "time scales"),
        (
            lambda: savar.linearize(MDP, rules.tdc(fast=FAST)).mse(savar.Constant(0.1), steps=9),
            "slower",
        ),
        (
            lambda: savar.linearize(
                MDP, rules.tdc(policy=[0] * 3, sampling=savar.IID([0, 0.5, 0, 0.5]))
            ),
            "never does",
        ),
    ],
)
def test_bad_use_is_named(call, words):
    with pytest.raises(savar.SavarError, match=words):
        call()


def test_an_overflow_on_the_way_is_named():
    @savar.rule
    def naive(t, Q):
        ahead = np.log(np.exp(Q[t.next_state]).sum())
        Q.step(t.state, t.action, t.reward + t.discount * ahead - Q[t.state, t.action])

    with pytest.raises(savar.NoTheoryError, match="exponential overflows"):
        savar.linearize(examples.six_state(gamma=0.99), naive())


def test_sweep_takes_a_rules_own_options():
    table = savar.sweep(MDP, rules.advantage_learning(), kappa=[0, 0.5], clock=["global"])
    assert table.kappa.tolist() == [0, 0.5]
    right = savar.linearize(MDP, savar.QLearning(clock="global")).optimal_gain()
    assert_allclose(table.amse[0], right.amse, rtol=1e-6)
    assert table.amse[1] > 1.1 * right.amse


def test_the_audit_finds_what_it_does_for_the_built_in_rule():
    mdp = examples.wainwright()
    ours, theirs = savar.audit(mdp, watkins()), savar.audit(mdp)
    assert ours.applies and ours.noiseless_pairs == theirs.noiseless_pairs != []
    assert ours.ties == theirs.ties != {}


def test_a_rule_and_its_results_pickle():
    lin = pickle.loads(pickle.dumps(savar.linearize(MDP, rules.soft_q(tau=2))))
    assert_allclose(savar.linearize(MDP, lin.problem.algorithm).A, lin.A)
    assert pickle.loads(pickle.dumps(rules.soft_q))(tau=2).name == "soft_q(tau=2.0)"


SCRIPT = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import numpy as np, savar
from distributed import Client

if __name__ == "__main__":
    @savar.rule
    def mine(t, Q, *, w=1.0):
        Q.step(t.state, t.action, w * t.reward + t.discount * Q.max(t.next_state) - Q[t.state, 0])

    mdp = savar.examples.six_state(gamma=0.5)
    def run(**where):
        return savar.simulate(mdp, mine(), 1.0, steps=50, runs=9, **where).theta
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(run(executor=pool), run())
        assert len(savar.sweep(mdp, savar.rules.soft_q(), tau=[1, 2], executor=pool)) == 2
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        assert np.array_equal(run(executor=client), run())
"""


@pytest.mark.slow
def test_a_rule_from_a_script_runs_on_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True)
