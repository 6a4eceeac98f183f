import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import pytest

import savar
from savar.numerics.jit import Known, part

CALLEE = """
from savar.numerics.jit import inlined

@inlined
def callee():
    return {}
"""
CALLER = """
from savar.callee import callee
from savar.numerics.jit import kernel

@kernel
def caller():
    return callee()
"""
REPORT = """
from numba.core.event import install_recorder
from savar.caller import caller

with install_recorder("numba:compile") as compilations:
    print(caller(), "compiled" if compilations.buffer else "cached")
"""
FULL_DISK = """
import errno, os

def refuse(*_):
    raise OSError(errno.ENOSPC, "No space left on device")

os.replace = refuse
"""


@pytest.fixture
def package(tmp_path):
    """A copy of savar that a test may edit."""
    ignore = shutil.ignore_patterns("__pycache__")
    copy = Path(shutil.copytree(Path(savar.__file__).parent, tmp_path / "savar", ignore=ignore))
    (copy / "caller.py").write_text(CALLER)
    (copy / "callee.py").write_text(CALLEE.format(1))
    return copy


def output_of(code, package, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(
        command, cwd=package.parent, env=environment | variables, text=True
    ).split()


def test_the_cache_is_reused_until_a_callee_in_another_file_changes(package):
    assert output_of(REPORT, package) == ["1", "compiled"]
    assert output_of(REPORT, package) == ["1", "cached"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert output_of(REPORT, package) == ["2", "compiled"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_replaced_once_the_disk_has_room(package, suffix):
    assert output_of(FULL_DISK + REPORT, package) == ["1", "compiled"]
    assert output_of(REPORT, package) == ["1", "compiled"]
    (damaged,) = package.rglob(f"*.{suffix}")
    damaged.write_bytes(damaged.read_bytes()[:50])
    assert output_of(FULL_DISK + REPORT, package) == ["1", "compiled"]
    assert [output_of(REPORT, package)[1] for _ in range(3)] == ["compiled", "compiled", "cached"]


def test_without_the_compiler_exact_theory_works_and_sampling_is_refused(package):
    code = """
import savar
mdp, tied = savar.examples.six_state(), savar.examples.gridworld(3, symmetric=True)
print(savar.linearize(mdp).optimal_gain().attained)
for call in (
    lambda: savar.simulate(mdp, savar.QLearning(), 1, steps=9),
    lambda: savar.simulate(tied, savar.SARSA(0.1), 1, episodes=9),
    lambda: savar.validate(mdp, savar.Zap(savar.QLearning())),
    savar.linearize(tied).optimal_gain,
):
    try:
        call()
    except savar.SavarError as error:
        print("Unset NUMBA_DISABLE_JIT" in str(error))
"""
    assert output_of(code, package, NUMBA_DISABLE_JIT="1") == ["True"] * 5


@pytest.mark.slow
def test_simulation_works_when_no_cache_folder_is_writable(package):
    # A file in a folder's place stops even the superuser, whom permissions do not.
    for source in package.rglob("__init__.py"):
        (source.parent / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    code = (
        "import savar; print(savar.__file__);"
        "mdp = savar.examples.six_state();"
        "print(savar.simulate(mdp, savar.QLearning(), 1, steps=9).theta.sum())"
    )
    where, total = output_of(code, package, HOME=blocked, XDG_CACHE_HOME=blocked)
    here = savar.simulate(savar.examples.six_state(), savar.QLearning(), 1, steps=9)
    assert Path(where).parent == package
    assert float(total) == here.theta.sum()
    assert not list(package.parent.rglob("*.nbi"))


@part
class Scaled(NamedTuple):
    on: bool
    factor: Known

    def applied(self, x):
        return self.factor * x if self.on else x


class Bystander(NamedTuple):
    applied: float


def test_flags_and_known_numbers_select_the_compiled_code():
    apply = numba.njit(lambda scaled: scaled.applied(5))
    parts = Scaled(True, Known(2)), Scaled(True, Known(3)), Scaled(False, Known(3))
    assert len({numba.typeof(each) for each in parts}) == 3
    assert [apply.compile((numba.typeof(each),))(each) for each in parts] == [10, 15, 5]


def test_methods_of_parts_hide_no_field_of_other_tuples():
    assert numba.njit(lambda other: other.applied)(Bystander(1.5)) == 1.5
