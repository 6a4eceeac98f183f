"""Whatever a public call is given, it raises a SavarError or returns a sound result.

To cover another call, add a row to public_calls.py. Each parameter in its signature is then tried
with everything in JUNK, and seeded trials spoil parts of several arguments at once.
"""

import copy
import inspect
import random
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from marks import quick_only
from matplotlib import pyplot
from public_calls import (
    CALLED_ONLY_BY_SAVAR,
    COLUMNS,
    MODEL,
    ROWS,
    ROWS_BY_NAME,
    Call,
    P,
    R,
    call_named,
    kinds_of_result,
)
from scipy import io, sparse

import savar
from savar import MDP, SavarError, examples

NONSENSE = [object(), 1 + 2j, np.complex128(1 + 2j), np.array([[1j, 2], [3, 4]])]
FAIR = [None, 1, 2, 0.5, 2.5, Fraction(1, 3), 10**12, np.uint8(3), np.float32(0.5)]  # may take long
JUNK = [
    *NONSENSE,
    *FAIR,
    *(True, False, np.True_, 0, -1, Decimal("0.5")),
    *(np.nan, np.inf, -np.inf, 1e200, 10**400, -(10**400)),
    *("", "abc", "0.5", "1/0", "\0", b"abc", Path("absent/file.csv"), len, int, ...),
    *([], (), {}, set(), {0, 1}, [None], ["a", "b"], [0, 0], (1, 2), ([], []), [[]], [{}]),
    [[1, 2], [3]],
    *({"a": 1}, {0: "a"}, {0: [1, 2]}, {None: None}, range(2), range(10**30), slice(2)),
    *(np.array(0.5), np.array(None), np.zeros(0), np.zeros((2, 2)), np.ones((2, 2, 2, 2))),
    *(np.array(["a", "b"]), np.array([1, 2], "M8[s]"), np.ma.masked_equal([0.0, 1.0], 0)),
    *(sparse.eye_array(2), sparse.csr_array([[1j, 0], [0, 1]]), sparse.coo_array([0.5, 0.5])),
    *(pd.Series([0.5, 0.5]), pd.DataFrame({"a": [1, 2]}), pd.NA),
]


# These take seconds each.
COSTLY = {"samples_needed", "recommend", "fit.optimal_gain", "optimal_behavior", "validate"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(COLUMNS).to_csv("plain.csv", index=False)
    io.savemat("arrays.mat", {"P": P, "R": R})
    MODEL.save("saved.npz")
    yield
    pyplot.close("all")


def fault(call, changes, must_refuse=False):
    """What went wrong, if anything did."""
    try:
        result = call(changes)
        call.check(result)
    except SavarError:
        return None
    except Exception as error:
        return f"{changes!r:.300} raised {error!r:.200}"
    return f"{changes!r:.300} was accepted" if must_refuse else None


def junk_for(call, parameter):
    return NONSENSE + JUNK[len(NONSENSE + FAIR) :] if parameter in call.long else JUNK


def spoiled(value, junk, rng):
    """`value` with junk in place of itself, or of one of its parts."""
    if not (isinstance(value, list | tuple | dict) and value) or rng.random() < 0.15:
        return rng.choice(junk)
    parts = copy.copy(value) if isinstance(value, dict) else list(value)
    key = rng.choice(list(parts) if isinstance(parts, dict) else range(len(parts)))
    parts[key] = spoiled(parts[key], junk, rng)
    return type(value)(parts)


@pytest.mark.parametrize("name", quick_only(ROWS_BY_NAME, *ROWS_BY_NAME.keys() - COSTLY))
def test_each_argument_alone(name):
    call = call_named(name)
    call.check(call({}))
    faults = [
        fault(call, {parameter: junk}, place < len(NONSENSE) and parameter not in call.free)
        for parameter in call.parameters
        for place, junk in enumerate(junk_for(call, parameter))
    ]
    assert not any(faults), "\n".join(filter(None, faults))


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS_BY_NAME)
def test_parts_of_arguments(name):
    call, rng = call_named(name), random.Random(name)
    nested = [key for key, value in call.valid.items() if isinstance(value, list | tuple | dict)]
    parameters = [*call.parameters, *nested * 10]
    trials = (
        rng.choices(parameters, k=rng.choice([1, 1, 2])) for _ in range(300 if nested else 30)
    )
    faults = [
        fault(call, {key: spoiled(call.valid.get(key), junk_for(call, key), rng) for key in keys})
        for keys in trials
    ]
    assert not any(faults), "\n".join(filter(None, faults))


def test_the_check_can_fail():
    assert "TypeError" in fault(Call(lambda x: x + 1), {"x": None})
    assert "accepted" in fault(Call(lambda x: MODEL), {"x": 1j}, must_refuse=True)


def test_the_reported_cases():
    for call in (
        lambda: MDP.from_outcomes(ROWS, gamma=0.9, states=1),
        lambda: MDP(P, R, gamma=0.9, start={0, 1}),
        lambda: savar.load(None),
        lambda: examples.garnet(rng=-1),
    ):
        with pytest.raises(SavarError):
            call()
    assert savar.load("saved.npz", ignore=None).fingerprint == MODEL.fingerprint


@pytest.mark.parametrize("study", ["simulate", "forecast", "validate"])
@pytest.mark.parametrize(
    "wrong", [{"steps": "abc"}, {"steps": 10**400}, {"theta0": 1e200}], ids=repr
)
def test_the_reported_lengths_and_starts(study, wrong):
    call = call_named(study)
    with pytest.raises(SavarError, match=next(iter(wrong))):
        call(wrong)


def test_every_public_call_that_takes_an_argument_has_a_row():
    public = {}
    for module in (savar, examples, savar.plots, savar.rules):
        public |= {name: getattr(module, name) for name in module.__all__}
    for kind in kinds_of_result():
        members = inspect.getmembers(kind, inspect.isroutine)
        public |= {f"{kind.__name__}.{name}": each for name, each in members if name[0] != "_"}

    def bare(function):
        return getattr(function, "__func__", function)

    covered = [bare(call_named(name).function) for name in ROWS_BY_NAME]
    missing = [
        name
        for name, each in public.items()
        if callable(each)
        and not (inspect.isclass(each) and issubclass(each, Exception))
        and inspect.signature(each).parameters.keys() - {"self"}
        and name.rpartition(".")[2] not in CALLED_ONLY_BY_SAVAR
        and not any(bare(each) is function for function in covered)
    ]
    assert missing == []
