import numba
import numpy as np

from savar.numerics.vectors import (
    WIDTH,
    anywhere,
    exp2,
    item,
    load,
    spread,
    store,
    where,
    width,
    with_item,
)


@numba.njit
def powers_of_two(x):
    one_by_one, in_vectors = np.empty_like(x), np.empty_like(x)
    for at in range(len(x)):
        one_by_one[at] = exp2(x[at])
    for at in range(0, len(x), WIDTH):
        store(in_vectors, at, exp2(load(x, at, spread(0.0))))
    return one_by_one, in_vectors


def test_exp2_keeps_ten_digits_and_has_the_same_bits_in_a_vector():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.arange(-1000, 1000, 0.5), rng.uniform(-1000, 1000, 10_000 * WIDTH)])
    one_by_one, in_vectors = powers_of_two(x)
    np.testing.assert_allclose(one_by_one, np.exp2(x), rtol=1e-10)
    assert np.array_equal(in_vectors, one_by_one)


def test_vectors_act_as_arrays_do():
    @numba.njit
    def combined(x):
        vector = backwards = load(x, 1, spread(0.0))
        for i in range(width(vector)):
            backwards = with_item(backwards, i, item(vector, WIDTH - 1 - i))
        result = np.zeros(WIDTH)
        store(result, 0, where(vector <= backwards, 2.0 - vector * backwards, -1.0))
        return result, anywhere(vector > x[WIDTH - 1]), anywhere(vector < 0)

    x = np.arange(WIDTH + 1.0)
    x[2] = np.nan
    result, last_is_greater, some_are_negative = combined(x)
    vector, backwards = x[1:], x[:0:-1]
    assert np.array_equal(result, np.where(vector <= backwards, 2 - vector * backwards, -1))
    assert (last_is_greater, some_are_negative) == (True, False)
