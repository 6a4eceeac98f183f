import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import savar_command, savar_json

import savar
from savar import IID, TD, QLearning, RelativeQLearning, Trajectory, examples
from savar.presentation.cli import options
from savar.theory.gain import OptimalGain
from savar.theory.selection import LawSelector

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"
SIX = examples.six_state(gamma=0.8)
RNG = np.random.default_rng(0)
ARRAYS = {
    "pmf": RNG.dirichlet(np.full(18, 20.0)),
    "table": np.isfinite(SIX.solve().q) * RNG.uniform(1, 2, (6, 6)),
    "psi": np.column_stack([np.ones(6), np.arange(6) / 6]),
    "zeta": np.column_stack([np.ones(6), np.arange(6) ** 2 / 36]),
    "G": np.diag(np.linspace(1, 2, 18)),
    "weights": RNG.standard_normal((2, 18)),
}
ARRAYS["table"] /= ARRAYS["table"].sum(axis=1, keepdims=True)
TOWN = """state,action,next_state,probability,cost
café,walk,café,0.5,1
café,walk,7,0.5,3
7,walk,café,0.5,1
7,walk,home,0.5,2
home,walk,café,1,4
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in ARRAYS.items():
        np.savetxt(f"{name}.csv", array, delimiter=",")
    np.save("pmf.npy", ARRAYS["pmf"])
    Path("town.csv").write_text(TOWN, encoding="utf-8")
    Path("latin.csv").write_text(TOWN, encoding="latin-1")
    Path("empty.csv").touch()


def test_one_command_gives_the_verdict_then_the_numbers_confirmed_by_simulation():
    outcome = savar_command("validate six-state --algorithm relative --steps 1e5")
    assert (outcome.status, outcome.err) == (0, "")
    parts = ["reaches the rate 1/n", "Monte Carlo: agrees", "passes", "ρ* 0.346317"]
    parts += ["optimal gain 2.02906", "rule of thumb 1.52173", "trace 1.31679e+06", "Audit"]
    places = [outcome.text.index(part) for part in parts]
    assert places == sorted(places)


def test_the_published_threshold_and_the_optimal_gain():
    found = savar_json("analyze six-state --gamma 0.8 --clock global")
    expected = {"rho_star": 0.346317448, "min_gain": 45, "optimal_gain": 55.3555, "amse": 885286.11}
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-6)
    assert np.trace(found["covariance"]) == pytest.approx(found["amse"])
    assert found["labels"][0] == "(1, 1)"
    assert found["rule_of_thumb_amse"] is None


def test_a_gain_below_the_threshold_gets_a_rate_and_a_remedy_but_no_number():
    line = "analyze six-state --gamma 0.8 --clock global --gain 9"
    verdict = savar_command(line).text.partition("Eigenvalue test")[0]
    assert all(part in verdict for part in ("does not reach the rate 1/n", "n^−0.2", "55.3555"))
    found = savar_json(line)
    assert (found["amse"], found["covariance"], found["reaches_one_over_n"]) == (None, None, False)


def test_a_gymnasium_environment_with_options():
    found = savar_json("analyze gym:CliffWalking-v1 --env-arg is_slippery=true")
    assert (found["min_gain"], found["amse"]) == pytest.approx((7.486549, 2.1238702e9))
    assert found["covariance"] is None
    assert len(found["audit"]["unreachable_states"]) == 10
    whole = savar_json("analyze gym:CliffWalking-v1 --env-arg is_slippery=True --matrix")
    assert np.shape(whole["covariance"]) == (148, 148)


def exploring(behavior):
    return QLearning(sampling=Trajectory(behavior))


@pytest.mark.parametrize(
    ("line", "algorithm"),
    [
        ("--algorithm relative --delta 2 --mu pmf.npy", RelativeQLearning(2, ARRAYS["pmf"])),
        ("--sampling iid --pi pmf.csv", QLearning(sampling=IID(ARRAYS["pmf"]))),
        ("--sampling synchronous", QLearning(sampling=savar.Synchronous())),
        ("--time-limit 3", QLearning(sampling=Trajectory(time_limit=3))),
        ("--behavior epsilon-greedy --epsilon 0.5", exploring(savar.EpsilonGreedy(0.5))),
        ("--behavior softmax --temperature 200", exploring(savar.Softmax(200))),
        ("--behavior table.csv", exploring(ARRAYS["table"])),
        ("--algorithm double --clock global", savar.DoubleQLearning(clock="global")),
        ("--algorithm sarsa --epsilon 0.4 --n-step 2", savar.SARSA(0.4, 2)),
        ("--algorithm expected-sarsa", savar.SARSA(expected=True)),
        ("--algorithm td --lam 0.5 --delta 1 --policy table.csv", TD(ARRAYS["table"], 0.5, 1)),
        ("--algorithm td --policy optimal", TD(SIX.solve().policy)),
        (
            "--algorithm lstd --features psi.csv --eligibility zeta.csv",
            savar.LSTD(features=ARRAYS["psi"], eligibility=ARRAYS["zeta"]),
        ),
        ("--algorithm q-iteration --gain 9", savar.QIteration()),
        ("--matrix-gain G.csv", savar.MatrixGain(QLearning(), ARRAYS["G"])),
        ("--algorithm averaged-relative", savar.Averaged(RelativeQLearning())),
        ("--algorithm zap --zap-exponent 0.7", savar.Zap(QLearning(), 0.7)),
        ("--algorithm newton-relative", savar.Zap(RelativeQLearning(), 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_build_the_same_algorithm_as_python(line, algorithm):
    found = savar_json(f"analyze six-state --gamma 0.8 {line}")
    step = found["gain"]
    if isinstance(algorithm, savar.Averaged):
        step = savar.Polynomial(step, 0.7)
    assert found["algorithm"] == algorithm.name
    assert found["amse"] == pytest.approx(savar.linearize(SIX, algorithm).amse(step), rel=1e-9)
    assert "reaches the rate 1/n" in savar_command(f"analyze six-state --gamma 0.8 {line}").text


@pytest.mark.parametrize(
    ("line", "schedule", "error"),
    [
        ("--alpha 0.01 --error gaps", savar.Constant(0.01), "gaps"),
        ("--gain 2 --exponent 0.8 --offset 7", savar.Polynomial(2, 0.8, 7), "full"),
        ("--gain 6 --error weights.csv", savar.Harmonic(6, 6), ARRAYS["weights"]),
    ],
)
def test_options_build_the_same_step_and_error_as_python(line, schedule, error):
    found = savar_json(f"analyze six-state --gamma 0.8 {line}")
    assert found["schedule"]["formula"] == schedule.formula("k")
    expected = savar.linearize(SIX).mse(schedule, steps=1, error=error)
    assert found["mse_coefficient"] == pytest.approx(expected)


def test_files_are_read_as_the_options_say():
    town = savar.load("town.csv", 0.99, terminal=["7"], start="home")
    found = savar_json("analyze latin.csv --encoding latin-1 --terminal 7 --start home")
    assert found["model_hash"] == town.fingerprint
    SIX.save("six.csv")
    assert savar_json("analyze six.csv")["gamma"] == 0.8
    ended = savar.load("six.csv", 0.9, terminal=[6])
    assert savar_json("analyze six.csv --terminal 6 --gamma 0.9")["model_hash"] == ended.fingerprint
    P, R = RNG.dirichlet(np.ones(2), (2, 2)), RNG.random((2, 2))
    np.savez("square.npz", P=P, R=R)
    assert "--axes" in savar_command("analyze square.npz").err
    found = savar_json("analyze square.npz --axes state,action,next_state")
    assert found["model_hash"] == savar.MDP(P, reward=R, gamma=0.99).fingerprint


def test_an_inferred_terminal_is_announced():
    Path("open.csv").write_text(TOWN.removesuffix("home,walk,café,1,4\n"), encoding="utf-8")
    (note,) = savar.load("open.csv", 0.99).notes
    assert note in savar_command("analyze open.csv").text


@pytest.mark.parametrize("name", examples.CATALOG)
def test_every_example_is_listed_and_works_without_options(name):
    assert name in savar_command("examples").out
    assert savar_json("analyze", name)["summary"] in savar_command("analyze", name).text


def test_example_parameters():
    found = savar_json("analyze gridworld --param rows=3 --param slip=0.1")
    assert found["model_hash"] == examples.gridworld(3, slip=0.1).fingerprint


@pytest.mark.slow
def test_baird_and_boyan_need_no_options():
    baird = savar_json("validate baird --steps 1e4")
    assert (baird["verdict"], baird["min_gain"], baird["optimal_gain"]) == ("diverged", None, None)
    assert [finding["name"] for finding in baird["findings"]] == ["unstable"]
    assert savar_json("validate boyan-chain --steps 2e4")["verdict"] == "agrees"
    assert savar_json("analyze boyan-chain --features none")["parameters"] == 12


def test_a_spreadsheets_error_cell_is_no_remark():
    Path("broken.csv").write_text("# weights\n#DIV/0!" + ",1" * 17 + "\n" + "1," * 17 + "1\n")
    assert "#DIV/0!" in savar_command("analyze six-state --error broken.csv").err


def test_one_model_of_a_file_is_selected():
    Path("two.csv").write_text("s,a,idoutcome,next,p,r\n0,0,0,0,1,1\n0,0,1,0,1,2\n")
    assert "--select 0" in savar_command("analyze two.csv").err
    chosen = savar.load("two.csv", 0.99, select=1)
    assert savar_json("analyze two.csv --select 1")["model_hash"] == chosen.fingerprint


def test_iterates_from_a_file_and_the_status_of_a_disagreement():
    runs = savar.simulate(SIX, RelativeQLearning(), 2.0, steps=20_000, runs=200, keep="last")
    line = "validate six-state --gamma 0.8 --algorithm relative --gain 2 --steps 2e4 --iterates"
    np.save("mine.npy", runs.theta[:, -1])
    found = savar_json(line, "mine.npy")
    assert (found["verdict"], found["runs"]) == ("agrees", 200)
    assert found["observed"] == pytest.approx(20_000 * runs.mse().mean[-1])
    np.save("mine.npy", runs.theta[:, -1] + 5)
    outcome = savar_command(line, "mine.npy")
    assert outcome.status == 3
    assert "Monte Carlo: disagrees" in outcome.out


def test_a_recommendation_is_a_line_to_paste():
    line = "recommend six-state --gamma 0.8 --budget 1e4 --error gaps --theta0 400"
    advice = savar.recommend(SIX, QLearning(), budget=10**4, error="gaps", theta0=400)
    assert f"  {advice.formula}" in savar_command(line).out.splitlines()
    found = savar_json(line)
    assert (found["schedule"]["gain"], found["mse"]) == (advice.schedule.gain, advice.mse)


def test_a_comparison_names_the_best_and_gives_each_algorithm_its_own_options():
    line = "compare six-state --gamma 0.8 --algorithm watkins,relative --algorithm zap --delta 2"
    table = savar.compare(SIX, [QLearning(), RelativeQLearning(2), savar.Zap(QLearning())])
    found = savar_json(line)
    assert [row["q"] for row in found["rows"]] == pytest.approx(table.q.tolist())
    assert found["summary"].endswith("is that of Zap Q-learning.")
    assert f"{table.q[1]:.4g}" in savar_command(line).out


def test_figures_go_where_they_are_asked():
    outcome = savar_command("figures pictures --quick --only eigenvalues")
    assert Path(outcome.out.strip()).read_bytes()[1:4] == b"PNG"
    assert savar_command("figures town.csv --quick --only eigenvalues").status == 1


def test_the_audit_answers_where_the_analysis_refuses():
    assert savar_command("analyze six-state --gamma 1").status == 1
    found = savar_json("audit six-state --gamma 1")
    assert (found["applies"], found["recurrent_classes"]) == (False, [[1, 2, 3, 4, 5, 6]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze six-stat", "Did you mean six-state?"),
        ("analyze missing.csv", "missing.csv"),
        ("analyze empty.csv", "empty.csv"),
        ("analyze latin.csv", "--encoding"),
        ("analyze town.csv --terminal 9", "not among the states"),
        ("analyze gym:Blackjack-v1", "no transition table"),
        ("analyze gym:FrozenLake-v0", "v1"),
        ("analyze six-state --gamma 1.5", "gamma"),
        ("analyze six-state --gamma 1", "--algorithm relative"),
        ("analyze six-state --gain nan", "gain"),
        ("analyze six-state --algorithm relativ", "Did you mean relative?"),
        ("analyze six-state --algorithm sarsa --sampling iid", "own ε-greedy policy"),
        ("analyze six-state --algorithm averaged --alpha 0.1", "--exponent"),
        ("analyze six-state --sampling random", "trajectory, iid or synchronous"),
        ("analyze six-state --error rms", "centered"),
        ("analyze six-state --features town.csv", "could not be read"),
        ("analyze six-state --features empty.csv", "could not be read"),
        ("analyze six-state --features psi.csv", "shape"),
        ("analyze garnet --param nodes=5", "states, actions"),
        ("analyze garnet --param states", "NAME=VALUE"),
        ("analyze garnet --param states=1e12", "GiB"),
        ("analyze gridworld --param symmetric=no", "true or false"),
        ("analyze garnet --param states=5000 --matrix", "Leave out --matrix"),
        ("validate six-state --runs 1e9", "GiB"),
        ("validate six-state --steps 0.5", "steps"),
        ("validate six-state --iterates weights.csv --gain 99", "--steps"),
        ("validate six-state --iterates weights.csv --steps 9", "--gain"),
        # Each of these would otherwise be ignored.
        ("analyze six-state --delta 2", "--delta has no effect"),
        ("analyze six-state --epsilon 0.2", "--epsilon has no effect"),
        ("analyze six-state --lam 0", "--lam has no effect"),
        ("analyze six-state --pi pmf.csv", "--pi has no effect"),
        ("analyze six-state --sampling iid --time-limit 5", "--time-limit has no effect"),
        ("analyze six-state --algorithm zap --clock visits", "--clock has no effect"),
        ("analyze six-state --algorithm lstd --gain 1", "--gain has no effect"),
        ("analyze six-state --alpha 0.1 --offset 5", "--offset has no effect"),
        ("analyze six-state --env-arg a=1", "--env-arg has no effect"),
        ("compare six-state --seed 1", "--seed has no effect"),
        ("compare six-state --lam 0.5", "--lam has no effect"),
        ("analyze six-state --terminal 6", "--terminal has no effect"),
        ("analyze town.csv --axes state,action,next_state", "--axes has no effect"),
    ],
)
def test_an_error_is_one_message(line, message):
    status, out, err = savar_command(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert "should not have happened" not in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze six-state --gama 1", "--gamma"),
        ("analyze six-state --gamma high", "--gamma"),
        ("analyze six-state --gamma", "--gamma"),
        ("analyze", "MODEL"),
        ("analyse six-state", "analyse"),
    ],
)
def test_a_mistyped_command_is_one_message(line, message):
    status, out, err = savar_command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err and "--help" in err


@pytest.mark.parametrize("refusal", [savar.PrecisionError, savar.TooLargeError])
@pytest.mark.parametrize(
    ("owner", "name", "key"),
    [
        (LawSelector, "chain_gap", "rho_star"),
        (OptimalGain, "rule_of_thumb_amse", "rule_of_thumb_amse"),
        (savar.Linearization, "variances", "largest_variances"),
        (savar.Linearization, "optimal_gain", "optimal_gain"),
    ],
)
def test_an_optional_figure_that_fails_is_left_out(monkeypatch, owner, name, key, refusal):
    def refuse(*_):
        raise refusal("It is out of reach. Do without.")

    line = "analyze six-state --algorithm relative --gain"
    amse = savar_json(line, 3)["amse"]
    monkeypatch.setattr(owner, name, property(refuse))
    found = savar_json(line, 3)
    assert found["amse"] == amse and not found[key]
    assert "left out" in [finding["name"] for finding in found["findings"]]
    text = savar_command(line, 3, "--table", "table.csv").text
    assert f"{amse:.6g}" in text and "is left out. It is out of reach." in text
    assert "No gain does better" not in text
    assert "does not reach the rate 1/n" in savar_command(line, 0.1).text


def test_the_verdict_claims_no_more_than_is_known():
    assert savar_json("analyze six-state --algorithm lstd")["findings"] == []
    found = savar_json("analyze six-state --alpha 5")
    assert "overshoots" in found["summary"] and found["mse_coefficient"] is None


def test_labels_are_neither_markup_nor_escapes():
    Path("odd.csv").write_text(TOWN.replace("café", "[bold]\x1b[2J[/x]"), encoding="utf-8")
    for outcome in map(savar_command, ("analyze odd.csv --matrix", "analyze odd.csv --start no")):
        assert r"[bold]\x1b[2J[/x]" in outcome.out + outcome.err
        assert "\x1b" not in outcome.out + outcome.err


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], **pipes | options)


def test_an_analysis_loads_nothing_heavy_and_survives_an_ascii_console():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    process = start(
        "-X", "importtime", "-m", "savar", "analyze", "six-state", "--no-forecast", env=environment
    )
    out, imports = (stream.decode("ascii") for stream in process.communicate())
    assert process.returncode == 0
    assert "83.0707" in out
    heavy = r"\| +(numba|sympy|matplotlib|pandas|jinja2|scipy\.stats)\b"
    assert re.findall(heavy, imports) == []


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX pipes and signals")
def test_a_closed_pipe_and_an_interrupt_are_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("-m", "savar", "analyze", "six-state", "--no-forecast", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == b""

    os.mkfifo("slow.csv")
    process = start(
        *("-m", "savar", "analyze", "slow.csv"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open("slow.csv", "w"):  # returns once the command has begun to read
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 130


@pytest.mark.parametrize("command", ["analyze", "validate", "recommend", "compare", "figures"])
def test_help(command):
    assert command in savar_command("--help").out
    assert savar_command(command, "--help").status == 0


@pytest.mark.parametrize("forecast", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_manual_lists_every_option_and_its_analyses_run(forecast):
    manual = MANUAL.read_text(encoding="utf-8")
    groups = [group for name, group in vars(options).items() if name.isupper()]
    flags = {options.flag(name) for group in groups if isinstance(group, dict) for name in group}
    assert {"--gamma", "--matrix"} <= flags
    assert flags <= set(re.findall(r"`(--[a-z0-9-]+)", manual))
    lines = re.findall(r"^savar (?:analyze|audit) .*", manual, re.MULTILINE)
    assert lines
    for line in lines:
        _, command, *options_given = shlex.split(line, comments=True)
        assert savar_command(command, *options_given, forecast=forecast).status == 0, line


@pytest.mark.parametrize(("sampling", "rows"), [("iid", 11), ("synchronous", 9)])
def test_compare_puts_every_method_in_one_table(sampling, rows):
    line = f"compare six-state --gamma 0.8 --algorithm all --sampling {sampling} --eta 0.5"
    found = {row["algorithm"]: row for row in savar_json(line)["rows"]}
    assert len(found) == rows
    least = found["LSPI"]["q"]
    assert found["matrix-momentum Q-learning"]["q"] == pytest.approx(least)
    assert found["variance-reduced Q-learning"]["q"] == pytest.approx(4 * least)
    assert found["momentum Q-learning"]["q"] == pytest.approx(found["Q-learning"]["q"])
    assert least < found["speedy Q-learning"]["q"] < 4 * least
