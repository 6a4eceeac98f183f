"""Where each state's actions lie in a table.

State n, after the model's own, is the terminal, and owns the one entry d. θ ends in enough zeros
that a kernel may read `most_actions` entries from any state's first on.
"""

from typing import NamedTuple

import numpy as np

from savar.models.dynamics import Dynamics
from savar.numerics.jit import Known, index, part

# A state's head is read whether it has that many actions or not, since a loop that stopped short
# would be hard to predict. The head is long enough for most states, within limits.
HEAD_COVERS, LEAST_HEAD, MOST_HEAD = 0.9, 4, 16


@part
class Actions(NamedTuple):
    regular: bool  # whether every state has just the head
    fewest: Known  # how much of the head every state has
    head: Known
    wide: bool  # whether any state has more
    pair_start: np.ndarray  # [state + 1]

    def pairs_of(self, state: int) -> tuple[int, int]:
        """The first, and how many."""
        if self.regular:
            return self.head * state, index(self.head)
        first = index(self.pair_start[state])
        return first, self.pair_start[state + 1] - first


def actions_of(dynamics: Dynamics, terminal_counts: bool) -> Actions:
    """Unless the terminal counts, the zeros after it may pass for further actions of its own."""
    pair_start = np.append(dynamics.pair_start, dynamics.n_pairs + 1)
    counts = np.diff(pair_start if dynamics.episodic and terminal_counts else dynamics.pair_start)
    fewest, most = int(counts.min()), most_actions(dynamics)
    usual = np.clip(np.quantile(counts, HEAD_COVERS, method="higher"), LEAST_HEAD, MOST_HEAD)
    head = most if fewest == most else min(most, int(usual))
    return Actions(
        regular=fewest == most,
        fewest=Known(min(fewest, head)),
        head=Known(head),
        wide=most > head,
        pair_start=pair_start.astype(np.uint32),
    )


def most_actions(dynamics: Dynamics) -> int:
    return int(np.diff(dynamics.pair_start).max())
