import csv
import os
import unicodedata
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import io, sparse

from savar import MDP, SavarError, examples, load

HEADINGS = "state,action,next_state,probability,reward\n"
ROWS = """café,wait,café,0.75,-1.5
café,wait,école,0.25,1250.5
café,go,école,1,0
école,wait,école,0.125,10000
école,wait,home,0.875,2.25
école,go,café,1,-3
"""
CLEAN = HEADINGS + ROWS
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SUFFIXES = [".csv", ".tsv", ".npz"]


@pytest.fixture
def read(tmp_path):
    def read(text, name="model.csv", **options):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load(path, **{"gamma": 0.9} | options)

    return read


def assert_same(mdp, other):
    assert mdp.fingerprint == other.fingerprint
    assert (list(mdp.states), list(mdp.actions)) == (list(other.states), list(other.actions))


def by_line(change, text=CLEAN):
    return "".join(f"{change(line)}\n" for line in text.splitlines())


def test_clean_file(read):
    mdp = read(CLEAN)
    rows = [(x, u, float(p), y, float(r)) for x, u, y, p, r in csv.reader(ROWS.splitlines())]
    assert_same(mdp, MDP.from_outcomes(rows, gamma=0.9, maximize=True))
    assert mdp.terminal.tolist() == [2] and "terminal: state home" in repr(mdp)


AS_PEOPLE_SAVE_IT = {
    "decimal commas": EUROPEAN,
    "thousands with points": EUROPEAN.replace("1250", "1.250").replace("10000", "10.000"),
    "thousands with commas": CLEAN.replace("1250.5", '"1,250.5"').replace("10000", '"10,000"'),
    "thousands with spaces": EUROPEAN.replace("10000", "10\u202f000"),
    "semicolons with points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "other headings": " State , ACTION,Next State,Prob,Reward\n" + ROWS,
    "id headings": "idstatefrom,idaction,idstateto,probability,reward\n" + ROWS,
    "a prime for the next state": "s,a,s′,p,r\n" + ROWS,
    "spaces": CLEAN.replace(",", " , "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,,\n",
    "reordered": by_line(lambda line: ",".join(line.split(",")[::-1])),
    "title": 'sep=,\n"My model, v2",,,,\nstate, action and next state are names\n\n' + CLEAN,
    "remarks": CLEAN.replace("école,go", "# and back again\nécole,go"),
    "comment column": by_line(lambda line: f"{line},comment"),
    "trailing commas": by_line(lambda line: f"{line},,"),
    "quoted": by_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "row numbers": "," + HEADINGS + "".join(f"{i},{x}\n" for i, x in enumerate(ROWS.split())),
    "accents coded apart": CLEAN.replace("café", unicodedata.normalize("NFD", "café"), 1),
    "spelled numbers": CLEAN.replace("0.75", "75%").replace("0.125", "1/8").replace("-3", "−3"),
}


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE_IT)
def test_as_people_save_it(read, name):
    assert_same(read(AS_PEOPLE_SAVE_IT[name]), read(CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADINGS, "no rows"),
        (ROWS, "No line names the columns"),
        (CLEAN.replace("0.25", ""), "probability in line 3 is missing"),
        ("Title\n\n" + CLEAN.replace("\n", "\n\n").replace("2.25", "n/a"), "line 13 is 'n/a'"),
        (CLEAN.replace("2.25", "NaN"), r"école, action wait \(line 6\) is nan"),
        (CLEAN.replace("0.25", "-0.25"), r"\(line 3\) is -0.25"),
        (CLEAN.replace("0.875", "0.775"), r"école, action wait \(line 5\) sum to 0.9"),
        (CLEAN.replace("2.25", "2,25"), "no heading in line 6"),
        (CLEAN.replace("0.75,-1.5", "0,75,-1,5"), "no heading in line 2"),
        (CLEAN.replace("0.875,2.25", "0,875,2,25"), "no heading in line 6"),
        (CLEAN.replace("home", '"home'), "line 6 is never closed"),
        (CLEAN.replace("home", ""), "next_state in line 6 is missing"),
        (CLEAN.replace("go,café", "go,Café"), "line 7 is 'Café'. Elsewhere it is 'café'"),
        (
            CLEAN.replace("wait,home", "ｗａｉｔ,home"),
            "line 6 is 'ｗａｉｔ'. Elsewhere it is 'wait'",
        ),
        (HEADINGS + "0,a,1,1,1\n1,a,０,1,1\n", "line 3 is '０'. Elsewhere it is '0'"),
        (CLEAN.replace("école,go", "école,GO"), "line 7 is 'GO'"),
        (CLEAN.replace("café,go", "# café,go"), "line 4 is '# café'. Elsewhere it is 'café'"),
        (HEADINGS + "1,a,2.0,1,1\n2,a,goal,1,1\n", "line 2 is '2.0'. Elsewhere it is '2'"),
        (HEADINGS + "0,a,1,1,1\n1,a,00,1,1\n", "line 3 is '00'. Elsewhere it is '0'"),
        (CLEAN.replace("wait,home", "Wait,home"), "line 6 is 'Wait'. Elsewhere it is 'wait'"),
        (EUROPEAN.replace("2,25", "2.25"), "line 6 is '2.25'"),
        (by_line(lambda line: f"{line},cost"), "both a cost column and a reward"),
        (by_line(lambda line: f"{line},duration"), "'duration' is unknown"),
        (by_line(lambda line: f"{line},prob"), "both give the probability"),
        (by_line(lambda line: f"{line},done"), "terminated in line 2 is 'done'"),
        (CLEAN.encode("cp1252"), 'encoding="cp1252"'),
        (CLEAN.encode("utf-16"), "not utf-8 text"),
    ],
)
def test_bad_text_names_the_place(read, text, message):
    with pytest.raises(SavarError, match=rf"model\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8"}, {"encoding": "UTF8"}])
def test_a_wrong_encoding_is_named_far_down_a_file(read, options):
    text = HEADINGS + "".join(f"s{x},go,s0,1,1\n" for x in range(5000)) + "é,go,s0,1,1\n"
    with pytest.raises(SavarError, match="not utf-8 text"):
        read(text.encode("cp1252"), **options)
    assert read(text, **options).states[-1] == "é"


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_an_ambiguous_number_is_never_guessed(read, mark, other):
    text = HEADINGS.replace(",", ";") + f"0;0;0;1;1{mark}250\n"
    with pytest.raises(SavarError, match=r"line 2 .* decimal="):
        read(text)
    assert read(text, decimal=mark).outcomes.cost == -1.25
    assert read(text, decimal=other).outcomes.cost == -1250


def test_options(read, tmp_path):
    assert_same(read(CLEAN.encode("utf-16"), encoding="utf-16"), read(CLEAN))
    assert_same(read(by_line(lambda line: f"{line},source"), ignore="source"), read(CLEAN))
    assert read(CLEAN, terminal="école", start="café").dynamics.n_states == 1
    for options, message in [
        ({"gamma": None}, "Pass gamma"),
        ({"encoding": "runes"}, "not an encoding"),
        ({"name": "model.pkl"}, "savar reads"),
    ]:
        with pytest.raises(SavarError, match=message):
            read(CLEAN, **options)
    with pytest.raises(SavarError, match="Check the path"):
        load(tmp_path / "absent.csv", 0.9)


def test_labels_are_kept_as_written(read):
    assert read(HEADINGS + "NA,None,null,1,1\n").states == ("NA", "null")
    assert read(HEADINGS + "2,1,1.0,1,1\n1,1,2,1,1\n").states == range(1, 3)
    assert read(HEADINGS + "0,0,1000000000000,1,1\n").solve().v.tolist() == [1, 0]
    assert read(HEADINGS + "a,x,A,1,1\nA,x,a,1,1\n").states == ("a", "A")


@pytest.mark.parametrize("n", [2, 300])
def test_padded_labels_stay_apart_from_plain_ones(read, n):
    rows = "".join(f"{x},a,0{x},1,1\n0{x},a,{x},1,3\n" for x in range(n))
    assert read(HEADINGS + rows, gamma=0.5).solve().v == pytest.approx([10 / 3, 14 / 3] * n)


def test_numpy_savetxt_keeps_states_numbered(tmp_path):
    rows = [[1, 0, 0, 1, 2.5], [0, 0, 1, 1, 1]]
    np.savetxt(tmp_path / "model.csv", rows, delimiter=",", header=HEADINGS.strip())
    mdp = load(tmp_path / "model.csv", 0.5)
    assert mdp.states == range(2) and mdp.solve().v == pytest.approx([3, 4])


def test_a_number_names_the_state_that_prints_like_it(read):
    mdp = read(HEADINGS + "1,a,2,1,1\n2,a,goal,1,1\ngoal,a,1,1,5\n", terminal=[1], start=2)
    assert (mdp.terminal.tolist(), mdp.start.tolist()) == ([0], [0, 1, 0])


def test_a_default_gamma_yields_to_the_file_and_is_announced(read, tmp_path):
    mdp = read(CLEAN, gamma=None, default_gamma=0.8)
    assert mdp.gamma == 0.8 and "taken as 0.8" in mdp.notes[0]
    mdp.save(tmp_path / "saved.csv")
    assert load(tmp_path / "saved.csv", default_gamma=0.5).gamma == 0.8


def test_an_absorbing_state_is_terminal_unless_something_else_is_marked(read):
    text = HEADINGS + "0,0,1,1,1\n1,0,1,1,0\n"
    assert read(text).terminal.tolist() == [1] and "state 1" in read(text).notes[0]
    assert not read(text, terminal=[]).dynamics.episodic
    marked = "state,action,next_state,probability,cost,terminated\n0,0,1,1,1,\n1,0,1,1,0,No\n"
    assert read(marked + "0,1,0,1,1,TRUE\n").terminal.tolist() == []


@pytest.mark.parametrize(
    ("last", "state", "reward"),
    [
        ("300;0;0;1;2,5", 300, 2.5),
        ("300;0;0;1;2.500", 300, 2500),
        ("300;0;0;1;0,00000000000000000025\n;;;;", 300, 2.5e-19),
        ("far;0;0;1;1", "far", 1),
        ("300.5;0;0;1;1", "300.5", 1),
    ],
)
def test_a_long_file_may_change_its_habits_late(read, last, state, reward):
    text = HEADINGS.replace(",", ";") + "".join(f"{x};0;0;1;0,5\n" for x in range(300))
    mdp = read(text + last)
    assert len(mdp.states) == 301
    assert (mdp.states[-1], -mdp.outcomes.cost[-1]) == (state, reward)
    with pytest.raises(SavarError, match="line 302 is missing"):
        read(text + "300;0;0;;1")


@pytest.mark.parametrize("n", [50, 400])
@pytest.mark.parametrize(
    ("late", "label"), [("07", "'07'. Elsewhere it is '7'"), ("+7", r"'\+7'. Else"), ("1e1", None)]
)
def test_a_label_means_the_same_at_every_length(read, n, late, label):
    text = HEADINGS + "".join(f"{x},0,{(x + 1) % n},1,1\n" for x in range(n)) + f"0,1,{late},1,1\n"
    if label:
        with pytest.raises(SavarError, match=f"line {n + 2} is {label}"):
            read(text)
    else:
        assert read(text).states == (*map(str, range(n)), late)


def test_lines_are_counted_past_cells_that_span_them(read):
    text = HEADINGS.strip() + ',note\n0,0,0,1,1,"two\nlines"\n\n0,1,0,1,x,\n'
    with pytest.raises(SavarError, match="line 5 is 'x'"):
        read(text)


def test_a_log_is_sent_to_estimate(read):
    with pytest.raises(SavarError, match=r"no column for probability.*savar\.estimate"):
        read("State,Action,Reward,NextState,episode\n0,0,1,1,0\n")


def test_one_model_of_several_is_selected(read):
    text = "idstatefrom,idaction,idoutcome,idstateto,probability,reward\n0,0,0,0,1,1\n"
    assert read(text, gamma=0.5).solve().v.tolist() == [2]
    text += "0,0,1,0,0.5,2\n0,0,1,0,0.5,4\n"
    for select in (None, 2):
        with pytest.raises(SavarError, match=r"2 models apart: 0, 1\..*select=0"):
            read(text, select=select)
    assert [read(text, gamma=0.5, select=k).solve().v[0] for k in (0, 1, "1")] == [2, 6, 6]
    with pytest.raises(SavarError, match="line 4 is 'x'"):
        read(text.replace(",4", ",x"), select=1)
    with pytest.raises(SavarError, match="no idoutcome"):
        read(CLEAN, select=0)


def awkward_model():
    states = ["=1+1", "-x", " @a", "7", "07", 'é"\n,;', ("row", 2), -3, "#end"]
    P = np.random.default_rng(0).dirichlet(np.ones(9), (9, 3))
    cost = np.where(np.eye(9, 3), np.inf, 1 / 3)
    options = {"terminal": ["07"], "start": P[0, 0], "time_limit": 7, "grid": (3, 3)}
    return MDP(P, cost, gamma=0.3, cost_std=0.1, states=states, actions=["+", "-", 1.5], **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "build",
    [
        *examples.CATALOG.values(),
        awkward_model,
        lambda: MDP([[[0, 1]], [[0, 1]]], [[1], [0]], gamma=0.9),
        lambda: MDP.from_gymnasium("CliffWalkingSlippery-v1", gamma=0.9),
    ],
)
def test_saving_loses_nothing(tmp_path, build, suffix):
    mdp = build()
    mdp.save(tmp_path / f"model{suffix}")
    loaded = load(tmp_path / f"model{suffix}")
    assert_same(loaded, mdp)
    assert (loaded.grid, loaded.notes) == (mdp.grid, mdp.notes)
    np.testing.assert_array_equal(loaded.terminal, mdp.terminal)
    for name in ("exact_probability", "exact_cost"):
        np.testing.assert_array_equal(getattr(loaded.outcomes, name), getattr(mdp.outcomes, name))


def test_a_saved_csv_is_a_plain_table_without_formulas(tmp_path):
    awkward_model().save(tmp_path / "model.csv")
    table = pd.read_csv(tmp_path / "model.csv")
    assert table.probability.dtype == float
    labels = {*table.state, *table.action, *table.next_state}
    assert {label for label in labels if label.strip()[0] in "=+-@"} == {"-3"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": [1, "1"]}, "lose the label '1'"),
        ({"actions": [1, frozenset()]}, "lose the label frozenset"),
        ({"cost": sympy.Symbol("c"), "values": {"c": 1}}, "lose the expression c"),
        ({"cost": [[Fraction(1), 1 + Fraction(1, 10**30)]]}, "lose the fraction"),
    ],
)
def test_saving_refuses_to_lose_anything(tmp_path, changes, message):
    path = tmp_path / "model.csv"
    path.write_text("old")
    with pytest.raises(SavarError, match=message):
        MDP([[[1], [1]]], **{"cost": 1, "gamma": 0.5} | changes).save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.npz"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(SavarError, match="No space"):
        examples.six_state().save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_draft_is_an_ordinary_file_beside_its_target(tmp_path, monkeypatch):
    moved = []
    monkeypatch.setattr(Path, "replace", lambda old, new: (moved.append(old), os.replace(old, new)))
    examples.six_state().save(tmp_path / "model.csv")
    (tmp_path / "other.csv").touch()
    assert [draft.parent for draft in moved] == [tmp_path.resolve()]
    assert (tmp_path / "model.csv").stat().st_mode == (tmp_path / "other.csv").stat().st_mode


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_version_1_always_opens(suffix):
    mdp = load(Path(__file__).parent / "files" / f"version-1{suffix}")
    assert mdp.states == ("=a", "b", "end") and mdp.time_limit == 9
    assert mdp.outcomes.exact_probability[0] == Fraction(1, 3)
    assert mdp.solve().start_value == pytest.approx(2)


def test_a_newer_or_damaged_file_is_refused(read):
    text = (Path(__file__).parent / "files" / "version-1.csv").read_text()
    for old, new, message in [
        ('""version"": 1', '""version"": 2', "Upgrade savar"),
        ('""gamma""', "", "header is damaged"),
        ("\nb,", "\nc,", "label of the saved model"),
    ]:
        with pytest.raises(SavarError, match=message):
            read(text.replace(old, new))


@pytest.fixture(params=[".npz", ".mat"])
def read_arrays(request, tmp_path):
    def read_arrays(arrays, **options):
        path = tmp_path / f"model{request.param}"
        np.savez(path, **arrays) if request.param == ".npz" else io.savemat(path, arrays)
        return load(path, **options)

    return read_arrays


def random_arrays(states, actions):
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(states), (states, actions))
    return P, rng.random(P.shape)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (0, 2, 1)])
def test_axes_are_read_from_the_shape_or_asked_for(read_arrays, order):
    P, R = random_arrays(4, 2)
    for given, reward in (
        (R.transpose(order), R),
        (R[..., 0], R[..., 0]),
        (R[..., 0].T, R[..., 0]),
    ):
        mdp = read_arrays({"P": P.transpose(order), "R": given, "discount": 0.5})
        assert mdp.fingerprint == MDP(P, reward=reward, gamma=0.5).fingerprint
    P, R = random_arrays(3, 3)
    arrays = {"P": P.transpose(order), "cost": R.transpose(order), "gamma": 0.5}
    with pytest.raises(SavarError, match="axes="):
        read_arrays(arrays)
    axes = ",".join(np.array(["state", "action", "next_state"])[list(order)])
    assert read_arrays(arrays, axes=axes).fingerprint == MDP(P, R, gamma=0.5).fingerprint


@pytest.mark.parametrize("axes", ["state,action,next_state", "action,state,next_state"])
def test_the_order_of_stacked_rows_is_asked_for(read_arrays, tmp_path, axes):
    P, R = random_arrays(4, 2)
    order = (0, 1, 2) if axes.startswith("state") else (1, 0, 2)
    arrays = {"P": P.transpose(order).reshape(8, 4), "R": R.transpose(order).reshape(8, 4)}
    with pytest.raises(SavarError, match="order of its rows"):
        read_arrays(arrays, gamma=0.5)
    expected = MDP(P, reward=R, gamma=0.5).fingerprint
    assert read_arrays(arrays, gamma=0.5, axes=axes).fingerprint == expected
    io.savemat(tmp_path / "sparse.mat", arrays | {"P": sparse.csc_array(arrays["P"])})
    assert load(tmp_path / "sparse.mat", 0.5, axes=axes).fingerprint == expected


def test_names_and_a_mask_of_numbers_in_arrays(read_arrays):
    P, R = random_arrays(3, 2)
    arrays = {"P": P, "R": R, "states": ["a", "long", "c"], "terminal": [0.0, 0, 1], "start": "a"}
    mdp = read_arrays(arrays, gamma=0.5)
    assert mdp.states == ("a", "long", "c")
    assert mdp.fingerprint == MDP(P, reward=R, gamma=0.5, terminal=[2], start=0).fingerprint


def test_arrays_that_are_not_understood(read_arrays):
    P, R = random_arrays(4, 2)
    with pytest.raises(SavarError, match="'done' is unknown"):
        read_arrays({"P": P, "R": R, "done": R}, gamma=0.5)
    assert read_arrays({"P": P, "R": R, "done": R}, gamma=0.5, ignore=["done"]).n_states == 4
    with pytest.raises(SavarError, match="either R"):
        read_arrays({"P": P}, gamma=0.5)


def test_outcome_columns_as_arrays(read_arrays):
    mdp = examples.garnet(5)
    arrays = {name: getattr(mdp.outcomes, name) for name in [*HEADINGS.split(",")[:4], "cost"]}
    assert_same(read_arrays(arrays, gamma=mdp.gamma), mdp)


def test_matlab_cells_masks_and_numbering_from_one(tmp_path):
    P, R = random_arrays(3, 3)
    cells = np.empty(3, dtype=object)
    cells[:] = [sparse.csc_array(P[:, u]) for u in range(3)]
    expected = MDP(P, reward=R[..., 0], gamma=0.5, terminal=[2], start=1)
    for extra in (
        {"terminal": 3.0},
        {"terminal": np.array([False, False, True])},
        {"terminal": 3.0, "states": np.array(["a", "bb", "c"], dtype=object)},
    ):
        io.savemat(tmp_path / "model.mat", {"P": cells, "R": R[..., 0], "start": 2.0} | extra)
        assert load(tmp_path / "model.mat", 0.5).fingerprint == expected.fingerprint


def cell_array(items):
    cells = np.empty(len(items), dtype=object)
    cells[:] = items
    return cells


def test_matlab_structs_and_sparse_masks(tmp_path):
    P, R = np.eye(3)[[[1, 2], [2, 0], [0, 0]]], np.arange(6.0).reshape(3, 2)
    masks = cell_array([sparse.csc_array(P[:, u] > 0) for u in range(2)])
    stacked = sparse.csc_array(P.reshape(6, 3) > 0)
    for arrays, axes in [
        ({"mdp": {"P": P, "R": R, "gamma": 0.5}}, None),
        ({"mdp": {"P": masks, "R": R}, "gamma": 0.5}, None),
        ({"P": stacked, "R": R, "settings": {"discount": 0.5}}, "state,action,next_state"),
    ]:
        io.savemat(tmp_path / "model.mat", arrays)
        mdp = load(tmp_path / "model.mat", axes=axes)
        assert mdp.fingerprint == MDP(P, reward=R, gamma=0.5).fingerprint
    io.savemat(tmp_path / "model.mat", {"P": P, "R": R, "old": {"R": R}})
    with pytest.raises(SavarError, match="two arrays named R"):
        load(tmp_path / "model.mat", 0.5)
    assert load(tmp_path / "model.mat", 0.5, ignore="old").n_states == 3


def test_matlab_columns_with_names_and_facts(tmp_path):
    numbers = {"probability": [1.0, 1], "cost": [1.0, 2]}
    named = {"state": ["a", "bb"], "action": ["go", "go"], "next_state": ["bb", "end"]}
    counted = {"state": [1.0, 2], "action": [1.0, 1], "next_state": [2.0, 3]}
    names = {"states": cell_array(["a", "bb", "end"]), "actions": cell_array(["go"])}
    records = pd.DataFrame(named | numbers).astype(object).to_records(index=False)
    for arrays in (
        {name: cell_array(column) for name, column in named.items()} | numbers,
        named | numbers,
        counted | names | numbers,
        {"outcomes": records},
    ):
        io.savemat(tmp_path / "model.mat", arrays | {"gamma": 0.5, "start": "a"})
        mdp = load(tmp_path / "model.mat")
        assert (mdp.states, mdp.solve().start_value) == (("a", "bb", "end"), 2)
    io.savemat(tmp_path / "model.mat", counted | numbers | {"terminal": [0, 1]})
    with pytest.raises(SavarError, match="Rename it to terminated"):
        load(tmp_path / "model.mat", 0.5)


@pytest.mark.parametrize("name", ["P", "R", "gamma", "start"])
def test_complex_numbers_are_refused(read_arrays, tmp_path, name):
    P, R = random_arrays(3, 2)
    arrays = {"P": P, "R": R, "gamma": 0.5, "start": np.ones(3) / 3}
    arrays[name] = arrays[name] + 1j
    with pytest.raises(SavarError, match=f"{name} holds complex"):
        read_arrays(arrays)
    cells = {"P": cell_array(list(P.swapaxes(0, 1))), "R": cell_array(list(1j * R.swapaxes(0, 1)))}
    io.savemat(tmp_path / "cells.mat", cells)
    with pytest.raises(SavarError, match="real number"):
        load(tmp_path / "cells.mat", 0.5)


def test_pickles_and_damaged_arrays_are_refused(read, tmp_path):
    np.savez(tmp_path / "pickled.npz", P=np.array([{}], dtype=object), R=1)
    with pytest.raises(SavarError, match="never loads pickled"):
        load(tmp_path / "pickled.npz", 0.9)
    for name in ("model.npz", "model.mat"):
        for content in (b"", CLEAN.encode()):
            with pytest.raises(SavarError, match="This is not a"):
                read(content, name)


def test_an_open_quote_in_the_title_swallows_no_rows(tmp_path):
    path = tmp_path / "model.csv"
    path.write_text('"Draft\nstate,action,next_state,probability,cost\n0,0,0,1,"1"\n0,1,0,1,2\n')
    assert load(path, 0.5).solve().q.tolist() == [[2, 3]]
