from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from savar.errors import ArgumentError, PrecisionError
from savar.numerics.absorbing import AbsorbingChain, subtraction_free_inverse
from savar.numerics.chains import communicating_classes, reachable, stationary_law


def birth_death(up, down):
    """The chain with these rates between neighbours, and its law by detailed balance."""
    P = sparse.diags_array([up, down], offsets=[1, -1])
    logs = np.append(0, np.cumsum(np.log(up) - np.log(down)))
    law = np.exp(logs - logs.max())
    return sparse.csr_array(P + sparse.diags_array(1 - P.sum(axis=1))), law / law.sum()


def reversible(weights):
    """The walk on symmetric weights, whose law is proportional to their row sums."""
    totals = weights.sum(axis=1)
    return sparse.diags_array(1 / totals) @ weights, totals / totals.sum()


def random_weights(n, rng):
    source = np.tile(np.arange(n), 3)
    target = np.concatenate([(np.arange(n) + 1) % n, rng.integers(n, size=2 * n)])
    weights = sparse.csr_array((rng.random(3 * n) + 0.1, (source, target)), (n, n))
    return weights + weights.T


def test_classes_and_which_are_closed():
    P = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0.5, 0, 0, 0.5], [0, 0, 0, 1]])
    labels, closed = communicating_classes(P)
    assert labels[0] == labels[1] and len(set(labels)) == 3
    assert closed[labels].tolist() == [True, True, False, True]


def test_a_stored_zero_is_no_edge():
    P = sparse.csr_array(([1.0, 0.0, 1.0], [0, 1, 1], [0, 2, 3]))
    assert communicating_classes(P)[1].tolist() == [True, True]


def test_reachable_follows_the_direction_of_edges():
    roots = np.array([False, True, False, False])
    found = reachable(np.array([0, 1, 3]), np.array([1, 2, 2]), roots)
    assert found.tolist() == [False, True, True, False]


@pytest.mark.parametrize("n", [3, 32, 150, 310])
@pytest.mark.parametrize("drift", [(0.1, 0.9), (0.9, 0.1)])
def test_tiny_probabilities_keep_their_digits(n, drift):
    P, law = birth_death(*(np.full(n - 1, rate) for rate in drift))
    order = np.random.default_rng(n).permutation(n)
    for chain in (P[order][:, order], P.toarray()[order][:, order]):
        np.testing.assert_allclose(stationary_law(chain), law[order], rtol=1e-10)


@pytest.mark.parametrize("half", [30, 600])
def test_two_wells_behind_a_high_barrier(half):
    ratio = 10 ** (-40 / half)
    up = np.append(np.full(half, 0.4 * ratio), np.full(half, 0.5))
    down = np.append(np.full(half, 0.4), np.full(half, 0.5 * ratio))
    P, law = birth_death(up, down)
    np.testing.assert_allclose(stationary_law(P), law, rtol=1e-9)


def test_wildly_scaled_chains_against_rational_elimination():
    rng = np.random.default_rng(3)
    for _ in range(150):
        n = rng.integers(2, 9)
        links = (rng.random((n, n)) < 0.2) | np.eye(n, dtype=bool)[np.roll(np.arange(n), 1)]
        order = rng.permutation(n)
        P = (links * 10.0 ** -rng.choice([1, 1, 2, 9, 17, 30], (n, n)))[order][:, order]
        exact = np.array([[Fraction(p) for p in row] for row in P])
        for k in range(n - 1, 0, -1):
            exact[:k, k] /= exact[k, :k].sum()
            exact[:k, :k] += np.outer(exact[:k, k], exact[k, :k])
        law = np.full(n, Fraction(1))
        for k in range(1, n):
            law[k] = law[:k] @ exact[:k, k]
        found = stationary_law(P + np.diag(1 - P.sum(axis=1)))
        np.testing.assert_allclose(found, (law / law.sum()).astype(float), rtol=1e-11)


def test_underflow_is_an_error():
    P, _ = birth_death(np.full(399, 0.1), np.full(399, 0.9))
    with pytest.raises(PrecisionError, match="underflow"):
        stationary_law(P)


def test_periodic_chain_with_a_transient_state():
    P = np.array([[0, 1, 0], [1, 0, 0], [0.5, 0, 0.5]])
    assert stationary_law(P).tolist() == [0.5, 0.5, 0]
    assert stationary_law(np.ones((1, 1))).tolist() == [1]


def test_two_closed_classes_are_refused():
    with pytest.raises(ArgumentError, match="2 closed classes"):
        stationary_law(np.eye(2))


def test_large_random_chain():
    P, law = reversible(random_weights(20_000, np.random.default_rng(0)))
    np.testing.assert_allclose(stationary_law(P), law, rtol=1e-9)


def test_long_queue():
    P, law = birth_death(np.full(19_999, 0.4), np.full(19_999, 0.399))
    np.testing.assert_allclose(stationary_law(P), law, rtol=1e-8)


def test_large_periodic_grid():
    path = sparse.diags_array([np.arange(1.0, 70)] * 2, offsets=[1, -1])
    P, law = reversible(sparse.kronsum(path, path, format="csr"))
    np.testing.assert_allclose(stationary_law(P), law, rtol=1e-8)


def test_weakly_linked_halves_do_not_pass_for_settled():
    rng = np.random.default_rng(1)
    weights = sparse.block_diag([random_weights(600, rng), 7 * random_weights(600, rng)], "lil")
    weights[0, 600] = weights[600, 0] = 1e-14
    P, law = reversible(weights.tocsr())
    np.testing.assert_allclose(stationary_law(P), law, rtol=1e-9)


def test_inverse_when_almost_nothing_leaks():
    a, b, absorption = 0.25, 0.5, 1e-40
    inverse = subtraction_free_inverse(np.array([[0, a], [b, 0]]), np.array([absorption, 0]))
    a, b, absorption = map(Fraction, (a, b, absorption))
    exact = np.array([[b, a], [b, a + absorption]]) / (absorption * b)
    np.testing.assert_allclose(inverse, exact.astype(float), rtol=1e-14)


@pytest.mark.parametrize(("n", "reach"), [(20, 20), (300, 3), (300, 300)])
def test_dense_banded_and_sparse_factors_solve_both_ways(n, reach):
    rng = np.random.default_rng(2)
    source = np.arange(n).repeat(3)
    target = np.clip(source + rng.integers(-reach, reach, 3 * n), 0, n - 1)
    chain = AbsorbingChain.from_moves(source, target, rng.random(3 * n) / 4, np.full(n, 0.1))
    solve, matrix, planted = chain.factors, chain.matrix.toarray(), rng.random(n)
    np.testing.assert_allclose(solve(matrix @ planted), planted, rtol=1e-10)
    np.testing.assert_allclose(solve(planted @ matrix, transpose=True), planted, rtol=1e-10)


def test_a_long_queue_that_resets_does_not_fill_in():
    """If the hub were eliminated early, the factors would have 10⁹ entries."""
    n, rng = 50_000, np.random.default_rng(4)
    source = np.arange(n).repeat(3)
    target = np.column_stack([np.arange(n) - 1, np.arange(n) + 1, np.zeros(n, int)]).clip(0).ravel()
    chain = AbsorbingChain.from_moves(source, target, rng.random(3 * n) / 4, np.full(n, 0.1))
    planted = rng.random(n)
    np.testing.assert_allclose(chain.solve(chain.matrix @ planted), planted, atol=1e-10)
    np.testing.assert_allclose(chain.solve(planted @ chain.matrix, True), planted, atol=1e-10)
