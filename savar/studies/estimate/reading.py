"""Logs in files, DataFrames and rows."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from savar.errors import ModelError
from savar.models.columns import Columns, columns_of
from savar.models.files import naming
from savar.models.formats.text import read_text
from savar.models.headings import Schema
from savar.models.outcomes import LARGEST_VALUE
from savar.numerics.arrays import Bools, Ints, file_path, flag
from savar.studies.estimate.empirical import Log

_UNREAD = ("step", "time", "next_action")
LOG = Schema(
    required=("state", "action", "next_state"),
    optional=("terminated", "truncated", "done", "episode", "probability", *_UNREAD),
    order=("state", "action", "cost", "next_state", "terminated", "truncated", "episode"),
    spellings={
        "state": "states obs observation observations",
        "action": "actions",
        "reward": "rewards",
        "cost": "costs",
        "next_state": "nextstates nextobs obsnext nextobservation nextobservations",
        "terminated": "terminal terminals terminations isterminal",
        "truncated": "timeout timeouts truncations",
        "done": "dones",
        "episode": "ep idepisode episodeid episodenumber",
        "step": "t timestep",
        "time": "timestamp",
    },
)


def read_log(
    source: Any, time_limit: int | None, maximize: Any, ignore: Sequence[str], **text: Any
) -> Log:
    """`text` holds the encoding and the decimal mark of a file."""
    maximize = None if maximize is None else flag(maximize, "maximize")
    if not isinstance(source, str | PathLike):
        return _log_of(columns_of(source, LOG, maximize is not False, ignore), time_limit, maximize)
    with naming(path := file_path(source, "log")):
        return _log_of(read_text(path, LOG, ignore=ignore, **text), time_limit, maximize)


def _log_of(columns: Columns, time_limit: int | None, maximize: bool | None) -> Log:
    columns.check_goal(maximize)
    if "probability" in columns:
        raise ModelError(
            "There is a probability column, so the rows may be a model's outcomes.",
            "Read a model with savar.load. In a log, name that column in ignore=.",
        )
    done, truncated = columns.flags("done"), columns.flags("truncated")
    terminated = columns.flags("terminated") if "terminated" in columns else done & ~truncated
    moves = columns.staying_where_blank(terminated).moves()
    value = columns.numbers(columns.value_name).floats
    remedy = f"Give a number within ±{LARGEST_VALUE:g}."
    columns.refuse(columns.value_name, ~(np.abs(value) <= LARGEST_VALUE), remedy)
    log = Log(*moves, value, columns.sign, terminated, ends=terminated | truncated | done)
    if "episode" in columns:
        log = _by_episode(log, columns.labels("episode")[0][0])
    if "done" in columns and "terminated" not in columns and "truncated" not in columns:
        log = replace(log, terminated=log.terminated & ~_timed_out(log, time_limit))
    return log


def _by_episode(log: Log, episode: Ints) -> Log:
    """Gather each episode's rows, which parallel environments interleave, and end it."""
    if (episode[1:] < episode[:-1]).any():
        order = np.argsort(episode, kind="stable")
        log, episode = log.take(order), episode[order]
    return replace(log, ends=log.ends | np.append(episode[1:] != episode[:-1], False))


def _timed_out(log: Log, time_limit: int | None) -> Bools:
    """The rows in which `done` means the time limit, as it did in Gym before version 0.26.

    They end an episode at the limit, in a state that ends no shorter one. If no limit is given,
    the longest episodes are suspect where others go on from the same states.
    """
    last = np.flatnonzero(log.ends)
    length = np.zeros(len(log.ends), dtype=np.intp)
    length[last] = np.diff(last, prepend=-1)
    longest = length == (time_limit or length.max())
    cut = log.terminated & ~np.isin(log.next_state, log.next_state[log.terminated & ~longest])
    if time_limit is not None:
        return cut
    cut[cut] = np.isin(log.next_state[cut], log.next_state[~log.ends])
    if cut.sum() > 1:
        raise ModelError(
            f"done is true at step {length.max()} of {cut.sum():,} episodes, in states from which "
            "others go on. That looks like a time limit, and a truncation is not a termination.",
            f"Pass time_limit={length.max()}, or rename the column to terminated.",
        )
    return np.zeros_like(cut)
