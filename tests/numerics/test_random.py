from fractions import Fraction

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from savar.errors import ArgumentError
from savar.numerics.random import (
    alias_table,
    as_seed,
    below,
    next_word,
    normal,
    split,
    stir,
    streams,
)
from savar.numerics.vectors import WIDTH, spread, store

MASK = 2**64 - 1


@numba.njit
def words_of(group, lane, count):
    words = np.empty(count, np.uint64)
    for k in range(count):
        words[k] = next_word(group, lane, 0)
    return words


@numba.njit
def derived(word, count):
    return split(word, 1), below(word, count), normal(word)


@numba.njit
def draw(table, row, word):
    return table.draw(row, word)


def test_stream_is_xoshiro256_plus_plus():
    def rotated(word, bits):
        return (word << bits | word >> 64 - bits) & MASK

    group = streams(5, 0, WIDTH)[0]
    s, expected = [int(word) for word in group[3::WIDTH]], []
    for _ in range(50):
        expected.append((rotated((s[0] + s[3]) & MASK, 23) + s[0]) & MASK)
        shifted = s[1] << 17 & MASK
        for target, source in ((2, 0), (3, 1), (1, 2), (0, 3)):
            s[target] ^= s[source]
        s[2], s[3] = s[2] ^ shifted, rotated(s[3], 45)
    assert words_of(group, 3, 50).tolist() == expected


def test_a_vector_of_streams_gives_the_words_of_each():
    @numba.njit
    def in_vectors(group, count):
        words = np.empty(count * WIDTH, np.uint64)
        for k in range(count):
            store(words, k * WIDTH, next_word(group, 0, spread(0.0)))
        return words.reshape(count, WIDTH)

    alone = [words_of(streams(5, 0, WIDTH)[0], lane, 9) for lane in range(WIDTH)]
    assert np.array_equal(in_vectors(streams(5, 0, WIDTH)[0], 9).T, alone)


def test_a_word_and_its_stirrings_are_independent():
    words, cell = words_of(streams(0, 0, 1)[0], 0, 200_000), 0
    for _ in range(6):
        cell, words = 4 * cell + (words >> np.uint64(62)).astype(int), stir(words)
    assert stats.chisquare(np.bincount(cell, minlength=4**6)).pvalue > 0.01


def test_split_is_splitmix64():
    assert derived(np.uint64(0), 1)[0] == 0xE220A8397B1DCDAF


@given(st.integers(0, MASK), st.integers(1, 2**32 - 1))
def test_below_is_the_exact_product(word, count):
    assert derived(np.uint64(word), count)[1] == divmod(word * count, 2**64)


def test_normal_is_gaussian():
    words = words_of(streams(0, 0, 1)[0], 0, 20_000)
    assert stats.kstest([derived(word, 1)[2] for word in words], "norm").pvalue > 0.01


def test_a_stream_depends_only_on_the_seed_and_its_index():
    together, alone = streams(7, 0, 2 * WIDTH), streams(7, WIDTH + 5, 1)
    assert np.array_equal(together[1, 5::WIDTH], alone[0, ::WIDTH])
    assert len(np.unique([together, streams(8, 0, 2 * WIDTH)])) == 2 * together.size


@pytest.mark.parametrize("rng", [-1, 0.5, "seed", True])
def test_bad_seeds_are_refused(rng):
    with pytest.raises(ArgumentError, match="rng must be"):
        as_seed(rng)


WEIGHTS = st.lists(st.sampled_from([0, 1e-15, 1e-9, 1 / 3, 1]) | st.floats(1e-6, 1), max_size=12)


@given(st.lists(WEIGHTS.filter(any), min_size=1, max_size=3))
def test_alias_tables_keep_every_probability(rows):
    starts = np.cumsum([0, *map(len, rows)])
    table = alias_table(np.concatenate(rows).astype(float), starts)
    for first, weights in zip(starts, rows, strict=False):
        mass = dict.fromkeys(range(first, first + len(weights)), Fraction(0))
        for item in mass:
            threshold, (own, alias) = table.cells[item].item()
            mass[own] += Fraction(threshold, 2**64)
            mass[alias] += 1 - Fraction(threshold, 2**64)
        for weight, found in zip(weights, mass.values(), strict=True):
            floor = 2.0**-64 if weight else 0
            expected = pytest.approx(weight / sum(weights), rel=1e-13, abs=floor)
            assert float(found / len(weights)) == expected


def test_a_rare_item_is_drawn_on_exactly_its_share_of_the_words():
    table = alias_table(np.array([1.0, 2.0**-60, 0.0, 1.0]), np.array([0, 1, 4]))
    assert [draw(table, 1, np.uint64(word)) for word in range(20)] == [1] * 16 + [3] * 4
