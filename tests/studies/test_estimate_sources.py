"""Logs as people keep them, and environments without a table."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from command import savar_command, savar_json
from logs import drawn

import savar

# Two episodes end at the goal, two are cut short after three steps, and the last is unfinished.
EPISODES = [
    *[(0, 0, 0.0, 1, False, False, 1), (1, 0, 1.5, 2, True, False, 1)],
    *[(0, 0, 0.0, 0, False, False, 2), (0, 0, 0.0, 1, False, False, 2)],
    (1, 0, 0.0, 1, False, True, 2),
    *[(0, 0, 0.0, 1, False, False, 3), (1, 0, 0.0, 0, False, False, 3)],
    (0, 0, 0.0, 1, False, True, 3),
    *[(0, 0, 0.0, 1, False, False, 4), (1, 0, 2.5, 2, True, False, 4)],
    (0, 0, 0.0, 0, False, False, 5),
]
COLUMNS = ["state", "action", "reward", "next_state", "terminated", "truncated", "episode"]
LOG = pd.DataFrame(EPISODES, columns=COLUMNS)
DONE = LOG.assign(done=LOG.terminated | LOG.truncated)


def fingerprint(log, **options):
    return savar.estimate(log, gamma=0.5, **options).fingerprint


def test_a_truncation_is_not_a_termination():
    fit = savar.estimate(LOG, gamma=0.5)
    # V(0) = (2V(0) + 5V(1))/14 and V(1) = 1 + (V(0) + V(1))/8.
    assert fit.q == pytest.approx([40 / 79, 96 / 79])
    assert fit.mdp.terminal.tolist() == [2] and fit.mdp.start.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "log",
    [
        EPISODES,
        LOG.to_dict("records"),
        LOG.to_records(index=False),
        LOG.to_numpy(dtype=float),
        LOG.drop(columns="truncated"),
        LOG.drop(columns="episode"),
        LOG.assign(step=LOG.groupby("episode").cumcount()).sort_values("step", kind="stable"),
        LOG.rename(columns={"state": "obs", "next_state": "next_obs", "truncated": "timeout"}),
        LOG.set_axis(["State", "Action", "Reward", "NextState", *COLUMNS[4:]], axis=1),
        DONE,
        DONE.drop(columns="terminated"),
    ],
)
def test_every_form_of_a_log_gives_the_same_model(log):
    assert fingerprint(log) == fingerprint(LOG)


def test_a_terminated_row_needs_no_next_state():
    blank = LOG.assign(next_state=LOG.next_state.where(~LOG.terminated))
    assert savar.estimate(blank, 0.5).q == pytest.approx(savar.estimate(LOG, 0.5).q)


def test_done_that_hides_a_time_limit_is_noticed():
    log = DONE.drop(columns=["terminated", "truncated"])
    with pytest.raises(savar.ModelError, match=r"step 3 of 2 episodes.*time_limit=3"):
        savar.estimate(log, gamma=0.5)
    assert savar.estimate(log, 0.5, time_limit=3).q == pytest.approx(savar.estimate(LOG, 0.5).q)
    true_ends = LOG.rename(columns={"terminated": "done"}).drop(columns="truncated")
    assert fingerprint(true_ends) == fingerprint(LOG)


@pytest.mark.parametrize(
    "style", [{}, {"index": True}, {"sep": ";", "decimal": ","}, {"encoding": "utf-8-sig"}], ids=str
)
def test_a_saved_log_gives_the_same_model(style, tmp_path):
    LOG.to_csv(tmp_path / "log.csv", **{"index": False} | style)
    assert fingerprint(tmp_path / "log.csv") == fingerprint(LOG)


def test_a_full_width_spelling_is_not_another_state(tmp_path):
    (tmp_path / "log.csv").write_text("s,a,r,next\nup,go,1,up\nup,go,2,ｕｐ\n", encoding="utf-8")
    with pytest.raises(savar.ModelError, match=r"line 3 is 'ｕｐ'\. Elsewhere it is 'up'"):
        savar.estimate(tmp_path / "log.csv", gamma=0.5)


def test_load_and_estimate_point_to_each_other(tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(savar.ModelError, match=r"savar\.estimate"):
        savar.load(tmp_path / "log.csv", gamma=0.5)
    with pytest.raises(savar.ModelError, match=r"savar\.load"):
        savar.estimate(LOG.assign(probability=0.5), gamma=0.5)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"gamma": None}, "Pass gamma"),
        (LOG, {"steps": 10}, "this is a log"),
        (LOG, {"untried": "yes"}, "untried must be"),
        (LOG, {"maximize": False}, "reward column"),
        (LOG, {"terminal": [0, 1]}, "Every row"),
        (LOG.assign(reward=LOG.reward.replace(2.5, np.nan)), {}, "reward in row 9"),
        (LOG.assign(weight=1), {}, "'weight' is unknown"),
        (LOG[:0], {}, "no rows"),
        ([(t / 7, 0, 1, (t + 1) / 7) for t in range(2000)], {}, "bins"),
        (None, {}, "rows are None"),
        ("missing.csv", {}, "missing.csv"),
        ("gym:Blackjack-v1", {}, "Pass steps"),
        ("gym:Blackjack-v1", {"steps": 10**12}, "fewer steps"),
        ("gym:Blackjack-v1", {"steps": 9, "rng": -1}, "rng must"),
        ("gym:Blackjack-v1", {"steps": 9, "behavior": lambda observation: 2}, "behavior gave 2"),
        ("gym:Blackjack-v1", {"steps": 9, "behavior": [[0.5, 0.5]]}, "has shape"),
        ("gym:CartPole-v1", {"steps": 9}, "not a finite set"),
        ("gym:Pendulum-v1", {"steps": 9}, "Discrete"),
    ],
)
def test_what_cannot_be_estimated_is_refused_with_the_cause(log, options, message):
    with pytest.raises(savar.SavarError, match=message):
        savar.estimate(log, **{"gamma": 0.5} | options)


def test_an_environment_agrees_with_its_own_table_whatever_its_time_limit():
    env = gymnasium.make("FrozenLake-v1", desc=["SF", "FG"], max_episode_steps=3)
    fit = savar.estimate(env, gamma=0.9, steps=10_000)
    truth = savar.MDP.from_gymnasium(env, gamma=0.9).solve().q[tuple(fit.pairs.T)]
    low, high = fit.interval(0.999)
    assert (low < truth).all() and (truth < high).all() and (high - low < 0.25).all()
    assert fit.mdp.time_limit == 3 and fit.n_steps == 10_000


def test_blackjack_has_tuples_for_states_and_follows_its_seed():
    fit = savar.estimate("gym:Blackjack-v1", gamma=1, steps=5000, rng=1)
    stick, hit = (row for row in fit.table().itertuples() if row.state == (20, 10, 0))
    assert stick.low < 0.435 < stick.high and hit.q < -0.7 and stick.best
    again, other = (savar.estimate("gym:Blackjack-v1", 1, steps=300, rng=k) for k in (1, 2))
    assert again.fingerprint != other.fingerprint
    assert again.fingerprint == savar.estimate("gym:Blackjack-v1", 1, steps=300, rng=1).fingerprint


class Levers(gymnasium.Env):
    """The actions are 1 and 2, and pay their number."""

    def __init__(self, observation_space=None):
        self.observation_space = observation_space or gymnasium.spaces.Discrete(1, start=5)
        self.action_space = gymnasium.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), action, False, False, {}


@pytest.mark.parametrize(
    ("behavior", "share"),
    [
        (None, 0.5),
        ([[0.1, 0.9]], 0.9),
        (lambda observation: [0.7, 0.3], 0.3),
        (lambda observation: 2, 1.0),
        (savar.EpsilonGreedy(0.4), 0.8),
        (savar.EpsilonGreedy(savar.Geometric(1.0, 0.9, floor=0.4)), 0.8),
        (savar.Softmax(1.0), 0.731),
    ],
)
def test_the_behavior_is_followed(behavior, share):
    fit = savar.estimate(Levers(), gamma=0.5, steps=2000, behavior=behavior)
    assert fit.behavior[0, 1] == pytest.approx(share, abs=0.04)
    assert fit.q[-1] == pytest.approx(4) and fit.never_tried == ((5, 1),) * (share == 1)


def test_arrays_and_dicts_of_whole_numbers_become_tuples():
    spaces = gymnasium.spaces
    space = spaces.Dict({"b": spaces.MultiBinary(1), "a": spaces.Discrete(2)})
    fit = savar.estimate(Levers(space), gamma=0.5, steps=200)
    assert fit.mdp.states == ((0, (0,)), (0, (1,)), (1, (0,)), (1, (1,)))


def test_the_command_prints_saves_and_reports(tmp_path):
    log = drawn(savar.examples.six_state(0.9), 100).replace({"state": {0: 9}, "next_state": {0: 9}})
    log = log.assign(action=log.action.replace(5, "=<b>").astype(str))
    log.to_csv(path := tmp_path / "log.csv", index=False)
    files = {name: tmp_path / f"out.{end}" for name, end in _OUTPUTS.items()}
    line = "estimate --gamma 0.9 --algorithm relative --resamples 39 --level 0.9"
    data = savar_json(line, path, *(x for name, file in files.items() for x in (name, file)))
    fit = savar.estimate(path, gamma=0.9)
    gain = fit.optimal_gain(savar.RelativeQLearning(), resamples=39, level=0.9)
    assert [pair["low"] for pair in data["pairs"]] == fit.interval(0.9).low.tolist()
    assert data["gain"]["gain"] == gain.gain and len(data["never_tried"]) == 18
    assert savar.load(files["--save"]).fingerprint == fit.fingerprint
    assert "'=<b>" in files["--table"].read_text()
    page = files["--report"].read_text(encoding="utf-8")
    assert page.count("<img") == 2 and "=&lt;b&gt;" in page and "<b>" not in page
    assert f"use the step g/n(x,u) with g = {gain.gain:.4g}" in savar_command(line, path).text


_OUTPUTS = {"--save": "npz", "--table": "csv", "--report": "html"}


def test_the_command_steps_an_environment():
    line = "estimate gym:FrozenLake-v1 --env-arg is_slippery=false --steps 100 --behavior softmax"
    outcome = savar_command(line)
    assert outcome.status == 0 and "Nothing in the log shows" in outcome.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save LOG", "overwritten"),
        ("--table LOG", "overwritten"),
        ("--steps 10", "no effect"),
        ("--epsilon 0.2", "no effect"),
        ("--level 95", "--level must"),
    ],
)
def test_the_command_refuses(options, message, tmp_path):
    LOG.to_csv(path := tmp_path / "log.csv", index=False)
    before = path.read_bytes()
    outcome = savar_command("estimate", path, *[path if x == "LOG" else x for x in options.split()])
    assert outcome.status == 1 and message in outcome.err and path.read_bytes() == before
