"""How long a command takes to answer, from the start of its process."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from harness import Row, best_time

import savar

BARE = "import scipy.linalg, scipy.sparse"


def python(*arguments: str, folder: str = ".") -> str:
    command = [sys.executable, "-X", "utf8", *arguments]
    return subprocess.run(
        command, capture_output=True, check=True, encoding="utf-8", cwd=folder
    ).stdout


def command(words: str, folder: str = ".") -> str:
    return python("-m", "savar", *words.split(), folder=folder)


def run() -> Iterator[Row]:
    words = "analyze six-state --no-forecast"
    seconds, output = best_time(partial(command, words), budget=3)
    assert f"{savar.linearize(savar.examples.six_state()).optimal_gain().gain:.6g}" in output
    yield Row(f"`savar {words}`", seconds, f"`{BARE}`", best_time(partial(python, "-c", BARE))[0])
    for lake in "FrozenLake-v1", "FrozenLake8x8-v1":
        command(f"compare gym:{lake} --budget 100")  # This compiles.
        words = f"compare gym:{lake} --workers 1"
        yield Row(f"`savar {words}`", best_time(partial(command, words))[0])
