"""Models from the literature. Each can be called with no arguments, and keeps exact fractions.

`CATALOG` maps their command-line names to the functions.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from savar.errors import ArgumentError
from savar.models.entries import Entries
from savar.models.mdp import MDP
from savar.models.outcomes import OutcomeTable
from savar.numerics.arrays import Floats, flag, generator, number_in, require_memory, whole_number

__all__ = [
    "CATALOG",
    "baird",
    "baird_features",
    "boyan_chain",
    "boyan_features",
    "garnet",
    "gridworld",
    "maximization_bias",
    "queue",
    "random_walk",
    "riverswim",
    "six_state",
    "wainwright",
]


def six_state(gamma: Any = 0.99) -> MDP:
    """The six-state shortest path of Devraj and Meyn (2017).

    An action names a neighbour or the node itself. It succeeds with probability 4/5, and otherwise
    the move is uniform over those nodes. Choosing 6 pays 100, the edge from 4 to 5 pays −100,
    staying put pays 0, and any other move −5.

    Parameters
    ----------
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> len(savar.examples.six_state().pairs)
    18
    """
    targets = {1: (1, 5), 2: (2, 4, 6), 3: (3, 4), 4: (2, 3, 4, 5), 5: (1, 4, 5, 6), 6: (2, 5, 6)}
    rows = []
    for x, nodes in targets.items():
        slip = Fraction(1, 5 * len(nodes))
        for u in nodes:
            reward = 100 if u == 6 else -100 if (x, u) == (4, 5) else 0 if u == x else -5
            rows += [(x, u, slip + Fraction(4, 5) if y == u else slip, y, reward) for y in nodes]
    return _exact_model(rows, gamma)


def garnet(
    states: int = 20,
    actions: int = 4,
    branching: int | None = None,
    gamma: Any = 0.99,
    rng: Any = 0,
) -> MDP:
    """A random model in which each pair leads to a few states (Garnet).

    Each pair has `branching` distinct successors (5, if there are that many), probabilities uniform
    on the simplex, and a cost uniform on [0, 1]. Action 0 can always lead to the next state on a
    ring, so that exploration reaches every state however many there are.

    Parameters
    ----------
    states, actions : int
    branching : int, optional
    gamma : float
    rng : int or Generator
        The seed.

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> len(savar.examples.garnet(100, 4, rng=1).pairs)
    400
    """
    n, actions = whole_number(states, "states"), whole_number(actions, "actions")
    branching = min(5, n) if branching is None else whole_number(branching, "branching")
    if branching > n:
        raise ArgumentError(
            f"branching is {branching}, but there are only {n} states.", "Lower it."
        )
    _require_room(n * actions * branching)
    rng, pairs = generator(rng), n * actions
    # Sorted draws with repeats, plus 0, 1, 2, …, are distinct; a random turn evens them out.
    offsets = np.sort(rng.integers(n - branching + 1, size=(pairs, branching)), axis=1)
    offsets += np.arange(branching) - offsets[:, :1]
    first = rng.integers(n, size=pairs)
    first[::actions] = np.arange(1, n + 1)
    state, action = np.divmod(np.arange(pairs).repeat(branching), actions)
    next_state = ((first[:, None] + offsets) % n).ravel()
    probability = Entries(rng.dirichlet(np.ones(branching), pairs).ravel())
    cost = Entries(rng.random(pairs).repeat(branching))
    table = OutcomeTable(
        range(n), range(actions), state, action, next_state, probability, cost, sign=1
    )
    return MDP.from_table(table, gamma=gamma)


def gridworld(
    rows: int = 4,
    columns: int | None = None,
    slip: Any = 0.2,
    gamma: Any = 0.99,
    symmetric: bool = False,
    rng: Any = 0,
) -> MDP:
    """A slippery grid, from the top left corner to a goal at the bottom right.

    With probability `slip` a move veers to one side or the other, and walls stop it. Each cell and
    direction has its own random cost between 1 and 2, which makes the optimal policy unique. If
    `symmetric`, every move costs 1, and optimal actions tie.

    Parameters
    ----------
    rows : int
    columns : int, optional
        By default, as many as rows.
    slip : float
    gamma : float
    symmetric : bool
    rng : int or Generator
        The seed of the costs.

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> len(savar.examples.gridworld(3).pairs)  # four moves from each of eight cells
    32
    """
    rows = whole_number(rows, "rows")
    columns = rows if columns is None else whole_number(columns, "columns")
    slip, n = _probability(slip, "slip", "[0, 1]"), rows * columns
    _require_room(12 * n)
    state, action, veer = np.indices((n, 4, 3)).reshape(3, -1)
    heading = (action + veer - 1) % 4
    row = np.clip(state // columns + np.array([-1, 0, 1, 0])[heading], 0, rows - 1)
    column = np.clip(state % columns + np.array([0, 1, 0, -1])[heading], 0, columns - 1)
    probability = Entries.read([slip / 2, 1 - slip, slip / 2], "slip")[veer]
    kinds = 1 if flag(symmetric, "symmetric") else 1000
    toll = generator(rng).integers(kinds, size=4 * (n - 1))  # The goal is free.
    # On a large grid the costs vary less, or circling among cheap cells would beat the long walk.
    unit = 1000 * max(1, (rows + columns) // 20)
    prices, index = np.unique(np.append(unit + toll, [0] * 4), return_inverse=True)
    cost = Entries.read([Fraction(int(each), unit) for each in prices], "cost")[index.repeat(3)]
    moves = ("up", "right", "down", "left")
    table = OutcomeTable(
        range(n), moves, state, action, row * columns + column, probability, cost, sign=1
    )
    return MDP.from_table(table, gamma=gamma, terminal=[n - 1], start=0, grid=(rows, columns))


def riverswim(states: int = 6, gamma: Any = 0.99) -> MDP:
    """RiverSwim (Strehl and Littman, 2008): a small reward downstream, a large one far upstream.

    Swimming left always works, and pays 5 at the left bank. Swimming right advances with
    probability 0.3, and pays 10,000 for holding on at the right bank.

    Parameters
    ----------
    states : int
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> savar.examples.riverswim().solve().policy.tolist()  # always swim right
    [1, 1, 1, 1, 1, 1]
    """
    last = whole_number(states, "states", least=2) - 1
    _require_room(20 * last)
    tenths: list[tuple[int, str, int, int, int]] = []
    for x in range(last + 1):
        tenths.append((x, "left", 10, max(x - 1, 0), 5 if x == 0 else 0))
        if x == 0:
            tenths += [(x, "right", 7, x, 0), (x, "right", 3, x + 1, 0)]
        elif x == last:
            tenths += [(x, "right", 7, x - 1, 0), (x, "right", 3, x, 10_000)]
        else:
            tenths += [(x, "right", 1, x - 1, 0), (x, "right", 6, x, 0), (x, "right", 3, x + 1, 0)]
    return _exact_model([(x, u, Fraction(p, 10), y, r) for x, u, p, y, r in tenths], gamma)


def queue(capacity: int = 10, arrival: Any = 0.35, gamma: Any = 0.99) -> MDP:
    """A queue with a slow, free server and a fast, costly one.

    In each step a job arrives with probability `arrival` (and is lost if the queue is full), or
    one leaves with probability 1/4 (slow) or 1/2 (fast), or nothing happens. Each waiting job costs
    1 a step, and the fast server 6.

    Parameters
    ----------
    capacity : int
        The most jobs that it holds.
    arrival : float
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> len(savar.examples.queue(capacity=10).states)
    11
    """
    capacity = whole_number(capacity, "capacity")
    arrival = _probability(arrival, "arrival", "(0, 0.5]")
    _require_room(30 * capacity)
    rows = [
        (x, speed, probability, y, x + price)
        for x in range(capacity + 1)
        for speed, service, price in (("slow", Fraction(1, 4), 0), ("fast", Fraction(1, 2), 6))
        for probability, y in (
            (service, max(x - 1, 0)),
            (1 - service - arrival, x),
            (arrival, min(x + 1, capacity)),
        )
    ]
    return _exact_model(rows, gamma, maximize=False)


def wainwright(gamma: Any = 0.9, stay: Any = None) -> MDP:
    """Wainwright's hard MDP (2019), on which Q-learning's error grows fastest with 1/(1 − γ).

    From state 1, left leads to 2 and right to 3. Those pay 1 a step and stay with probability
    `stay`, by default (4γ − 1)/(3γ), or else fall into 4 and 5, which end the episode. Left and
    right tie. `with_gamma` keeps `stay`, so call this again to follow the hard family.

    Parameters
    ----------
    gamma : float
    stay : float, optional

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> savar.linearize(savar.examples.wainwright()).ties
    {1: ('left', 'right')}
    """
    if stay is None:
        discount = _probability(gamma, "gamma", "(0.25, 1)")
        stay = (4 * discount - 1) / (3 * discount)
    stay = _probability(stay, "stay", "[0, 1)")
    rows = [(1, "left", Fraction(1), 2, 0), (1, "right", Fraction(1), 3, 0)]
    for x in (2, 3):
        rows += [(x, "left", stay, x, 1), (x, "left", 1 - stay, x + 2, 1)]
    return _exact_model(rows, gamma, terminal=[4, 5], start=1)


def maximization_bias(actions: int = 10, gamma: Any = 1.0) -> MDP:
    """The maximisation-bias model (Sutton and Barto, example 6.7).

    From A, right ends the episode and left leads to B, both for nothing. Each of B's actions ends
    it with a reward drawn from N(−0.1, 1), so left is worse, though it looks better at first.

    Parameters
    ----------
    actions : int
        How many B has.
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> len(savar.examples.maximization_bias(actions=10).pairs)
    12
    """
    actions = whole_number(actions, "actions")
    _require_room(5 * actions)
    one = Fraction(1)
    rows: list[tuple[Any, ...]] = [("A", "left", one, "B", 0), ("A", "right", one, "end", 0)]
    rows += [("B", f"bet {k + 1}", one, "end", -one / 10, True, 1.0) for k in range(actions)]
    return _exact_model(rows, gamma, terminal=["end"], start="A")


def random_walk(states: int = 5, gamma: Any = 1.0) -> MDP:
    """A random walk from the middle of a line, which pays 1 for leaving it on the right.

    At γ = 1 the value of state x is x/(states + 1) (Sutton and Barto, example 6.2).

    Parameters
    ----------
    states : int
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> round(savar.examples.random_walk().solve().start_value, 6)
    0.5
    """
    n = whole_number(states, "states")
    _require_room(10 * n)
    rows = [
        (x, "step", Fraction(1, 2), y, int(y > n)) for x in range(1, n + 1) for y in (x - 1, x + 1)
    ]
    return _exact_model(rows, gamma, terminal=[0, n + 1], start=(n + 1) // 2)


def boyan_chain(gamma: Any = 1.0) -> MDP:
    """Boyan's chain (1999), whose values are exactly linear in four features.

    From state 12, each step goes down by one or two and pays −3; the last, from 1 to 0, pays −2.
    At γ = 1 the value of x is −2x, and the weights of `boyan_features` are (−24, −16, −8, 0).

    Parameters
    ----------
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> round(savar.examples.boyan_chain().solve().start_value, 6)
    -24.0
    """
    rows = [(x, "step", Fraction(1, 2), x - hop, -3) for x in range(2, 13) for hop in (1, 2)]
    return _exact_model([(1, "step", Fraction(1), 0, -2), *rows], gamma, terminal=[0], start=12)


def boyan_features() -> Floats:
    """Hat functions that peak at the states 12, 8, 4 and 0 of `boyan_chain`.

    Returns
    -------
    array [state, k]

    Examples
    --------
    >>> import savar
    >>> savar.examples.boyan_features().shape
    (13, 4)
    """
    return np.maximum(0, 1 - np.abs(np.arange(13)[:, None] - np.array([12, 8, 4, 0])) / 4)


def baird(gamma: Any = 0.99) -> MDP:
    """Baird's counterexample (1995), on which off-policy TD(0) with features diverges.

    All seven states lead to the last, with no reward. Sample them with `IID()`, and use
    `baird_features`.

    Parameters
    ----------
    gamma : float

    Returns
    -------
    MDP

    Examples
    --------
    >>> import savar
    >>> len(savar.examples.baird().states)
    7
    """
    return _exact_model([(x, "solid", Fraction(1), 7, 0) for x in range(1, 8)], gamma)


def baird_features() -> Floats:
    """In `baird`, state x ≤ 6 is worth 2·w[x] + w[8], and state 7 is worth w[7] + 2·w[8].

    Returns
    -------
    array [state, k]

    Examples
    --------
    >>> import savar
    >>> savar.examples.baird_features().shape
    (7, 8)
    """
    return np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])


def _exact_model(rows: list[Any], gamma: Any, maximize: bool = True, **options: Any) -> MDP:
    rows = [(*row[:4], Fraction(row[4]), *row[5:]) for row in rows]
    return MDP.from_outcomes(rows, gamma=gamma, maximize=maximize, **options)


def _probability(value: Any, name: str, interval: str) -> Fraction:
    number = number_in(value, name, interval)
    return value if isinstance(value, Fraction) else Fraction(repr(number))


def _require_room(outcomes: int) -> None:
    require_memory(10 * outcomes, "The outcomes of this example", "Ask for a smaller one.")


CATALOG: dict[str, Callable[..., MDP]] = {
    example.__name__.replace("_", "-"): example
    for example in (
        six_state,
        garnet,
        gridworld,
        riverswim,
        queue,
        wainwright,
        maximization_bias,
        random_walk,
        boyan_chain,
        baird,
    )
}
