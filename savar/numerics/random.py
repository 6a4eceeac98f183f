"""Random numbers for kernels: one stream for each run, and alias tables.

A stream is xoshiro256++ (Blackman and Vigna), and gives one 64-bit word a step. A step that needs
more derives them from that word, so a stream's position depends only on the step count.
"""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from savar.errors import ArgumentError
from savar.numerics.arrays import Floats, Ints
from savar.numerics.jit import index, inlined, kernel, part
from savar.numerics.vectors import WIDTH, Vector, as_float, load, store

Word = Any  # an unsigned 64-bit integer
Seed = int | np.random.SeedSequence

_ALL_WORDS = math.nextafter(2.0**64, 0.0)  # the largest float that a word can hold
_TAIL = 3.6541528853610088  # where it must begin for the 256 layers of `normal` to reach the top
_ROW = np.dtype([("first", np.uint32), ("size", np.uint32)], align=True)


def as_seed(rng: Any) -> Seed:
    """What repeats a simulation. None takes fresh entropy, and a Generator is drawn from."""
    if isinstance(rng, np.random.SeedSequence):
        return rng
    if rng is None or isinstance(rng, np.random.Generator):
        return int.from_bytes(np.random.default_rng(rng).bytes(16))
    if isinstance(rng, numbers.Integral) and not isinstance(rng, bool) and int(rng) >= 0:
        return int(rng)
    raise ArgumentError(
        f"rng must be a whole number from 0 up, None, a SeedSequence or a Generator, not {rng!r}."
    )


def child_seed(seed: Seed, key: int) -> np.random.SeedSequence:
    """A seed whose runs are unrelated to those of `seed`, and of any other key."""
    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, key))


def streams(seed: Seed, first: int, count: int) -> np.ndarray:
    """[group, 4 × WIDTH] the states of the streams `first`, `first` + 1, …, in whole groups.

    Stream i starts from block i of the counter-based Philox generator, so it depends only on the
    seed and on i.
    """
    groups = -(-count // WIDTH)
    states = np.random.Philox(seed, counter=first).random_raw((groups, WIDTH, 4))
    return states.transpose(0, 2, 1).reshape(groups, -1)


@inlined
def _rotate(word: Word, bits: int) -> Word:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@inlined
def coming_word(group: np.ndarray, lane: int, like: Vector) -> Word:
    """What `next_word` will give."""
    a, d = load(group, lane, like), load(group, 3 * WIDTH + lane, like)
    return _rotate(a + d, 23) + a


@inlined
def next_word(group: np.ndarray, lane: int, like: Vector) -> Word:
    """Advance one stream of a group or, if `like` is a vector, those from `lane` on."""
    word = coming_word(group, lane, like)
    a, b = load(group, lane, like), load(group, WIDTH + lane, like)
    c, d = load(group, 2 * WIDTH + lane, like) ^ a, load(group, 3 * WIDTH + lane, like) ^ b
    store(group, lane, a ^ d)
    store(group, WIDTH + lane, b ^ c)
    store(group, 2 * WIDTH + lane, c ^ (b << np.uint64(17)))
    store(group, 3 * WIDTH + lane, _rotate(d, 45))
    return word


@inlined
def split(word: Word, number: int) -> Word:
    """Another word: output `number` (from 1) of SplitMix64, seeded with this one."""
    word = word + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def stir(word: Word) -> Word:
    """Another word, sooner than `split` gives one. Its last few bits are not to be relied on.

    A word and its stirrings are successive outputs of a congruential generator, with a multiplier
    of Steele and Vigna's, so together they lie on an even lattice of 2⁶⁴ points.
    """
    return word * np.uint64(0xD1342543DE82EF95)


@inlined
def uniform(word: Word) -> float:
    """In [0, 1), on a grid of 2⁻⁵³."""
    return as_float(word >> np.uint64(11)) * 2.0**-53


def _ziggurat() -> tuple[Floats, Floats]:
    """The right edges of 256 layers of equal area under exp(−x²/2), and the curve's heights there.

    The lowest layer's edge is stretched to take in the tail.
    """
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < 256:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.append(edges, 0.0), np.exp(-(np.append(edges, 0.0) ** 2) / 2)


_EDGES, _HEIGHTS = _ziggurat()


@inlined
def normal(word: Word) -> float:
    """A standard Gaussian, by Marsaglia and Tsang's ziggurat."""
    while True:
        layer = word & np.uint64(255)
        x = (np.int64(word) >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) < _EDGES[layer + np.uint64(1)]:
            return x
        while layer == 0:
            beyond = -math.log(1.0 - uniform(split(word, 1))) / _TAIL
            if -2 * math.log(1.0 - uniform(split(word, 2))) > beyond**2:
                return math.copysign(_TAIL + beyond, x)
            word = split(word, 3)
        low, high = _HEIGHTS[layer], _HEIGHTS[layer + np.uint64(1)]
        if low + uniform(split(word, 1)) * (high - low) < math.exp(-x * x / 2):
            return x
        word = split(word, 2)


@inlined
def poisson(word: Word, mean: float) -> int:
    """By inversion, which suits a small mean."""
    left = uniform(word)
    if left < 1 - mean:
        return 0
    count, probability = 0, math.exp(-mean)
    while left >= probability > 0:
        left -= probability
        count += 1
        probability *= mean / count
    return count


@intrinsic
def _high_product(_: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product of two words."""

    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in words))
        return builder.trunc(builder.lshr(product, wide(64)), words[0].type)

    return types.uint64(types.uint64, types.uint64), generate


@inlined
def below(word: Word, count: int) -> tuple[int, Word]:
    """A uniform integer in [0, count), and the fraction left over, as an independent word."""
    whole: Word = _high_product(word, np.uint64(count))  # type: ignore[call-arg]
    return index(whole), word * np.uint64(count)


@part
class AliasTable(NamedTuple):
    """Walker's method: draw from any one of many finite laws in constant time.

    Each probability is met to within rounding plus 2⁻⁶⁴, and an item of weight 0 is never drawn.
    """

    rows: np.ndarray  # [row] its first cell, and how many it has
    cells: np.ndarray  # [cell] a threshold beside an item and its alias, so a draw reads one place
    even: bool = False  # whether row r is known to be the r-th block of `row_size` cells
    row_size: int = 0

    def locate(self, row: int, word: Word) -> tuple[int, int]:
        """A cell, and 0 for its own item or 1 for its alias."""
        if self.even:
            first, size = row * self.row_size, self.row_size
        else:
            first, size = index(self.rows[row].first), index(self.rows[row].size)
        column, fraction = below(word, size)
        cell = first + column
        return cell, index(fraction >= self.cells[np.uint64(cell)].threshold)

    def draw(self, row: int, word: Word) -> Any:
        cell, side = self.locate(row, word)
        return self.cells[np.uint64(cell)].items[side]

    def holding(self, items: np.ndarray) -> "AliasTable":
        """The same laws, giving items[i] in place of i."""
        thresholds, aliases = self.cells["threshold"], self.cells["items"][:, 1]
        cells = np.empty(len(items), _cell_of(items.dtype))
        _fill(cells, thresholds, aliases, items)
        return self._replace(cells=cells)

    def up_to(self, n_rows: int) -> "AliasTable":
        """For draws from the first rows alone, which need no look-up if they are equally long."""
        rows, size = self.rows[:n_rows], int(self.rows["size"][0])
        even = (rows["size"] == size) & (rows["first"] == size * np.arange(len(rows)))
        return self._replace(even=bool(even.all()), row_size=size)


def alias_table(weights: Floats, row_start: Ints) -> AliasTable:
    """Row r draws an index of `row_start[r]:row_start[r + 1]`, in proportion to its weight."""
    sizes = np.diff(row_start)
    totals = np.add.reduceat(weights, row_start[:-1])
    heights = weights / np.repeat(totals / sizes, sizes)
    cells = np.empty(len(weights), _cell_of(np.uint32))
    own, aliases = cells["items"].T
    own[:] = aliases[:] = np.arange(len(weights))
    _level_columns(heights, aliases, row_start.astype(np.intp))
    cells["threshold"] = np.minimum(heights * 2.0**64, _ALL_WORDS)
    rows = np.empty(len(sizes), _ROW)
    rows["first"], rows["size"] = row_start[:-1], sizes
    return AliasTable(rows, cells)


def _cell_of(item: Any) -> np.dtype:
    return np.dtype([("threshold", np.uint64), ("items", item, 2)], align=True)


@kernel
def _fill(cells: np.ndarray, thresholds: np.ndarray, aliases: Ints, items: np.ndarray) -> None:
    """NumPy copies records a field at a time, which is several times slower."""
    for own in range(len(cells)):
        cell = cells[own]
        cell.threshold = thresholds[own]
        cell.items[0], cell.items[1] = items[own], items[aliases[own]]


@kernel
def _level_columns(heights: Floats, aliases: Ints, row_start: Ints) -> None:
    """Top up each column lower than 1 from a taller one of its row, which becomes its alias."""
    for row in range(len(row_start) - 1):
        tall, end = row_start[row], row_start[row + 1]
        for item in range(tall, end):
            short = item
            # A donor that drops below 1 behind the scan is topped up at once.
            while short <= item and heights[short] < 1:
                while tall < end and heights[tall] < 1:
                    tall += 1
                if tall == end:
                    break
                aliases[short] = tall
                heights[tall] -= 1 - heights[short]
                short = tall
