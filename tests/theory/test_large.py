import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import savar
from savar import IID, MDP, QLearning, RelativeQLearning, examples
from savar.problem.measures import Measure
from savar.theory import selection
from savar.theory.gaussian import GaussianLaw
from savar.theory.large import ProbedLaw, resolvent

RULES = [QLearning, RelativeQLearning]


def from_successors(successors, gamma, probability=None, **options):
    """`successors[x, u]` lists the next states; costs, and by default probabilities, are random."""
    rng, (n, actions, branching) = np.random.default_rng(0), successors.shape
    if probability is None:
        probability = rng.dirichlet(np.full(branching, 3), (n, actions))
    weights = np.broadcast_to(probability, successors.shape).ravel()
    pairs = np.arange(n * actions).repeat(branching)
    P = sparse.csr_array((weights, (pairs, successors.ravel())), (n * actions, n))
    return MDP(P, cost=rng.random((n, actions)), gamma=gamma, **options)


def random_successors(n, below=None):
    return np.random.default_rng(1).integers(below or n, size=(n, 2, 4))


def steps(n, *moves):
    return np.arange(n)[:, None, None] + np.zeros((2, 1), dtype=int) + moves


def two_classes(n=60, gamma=0.999):
    return from_successors(random_successors(n, n // 2) + steps(n, 0) // (n // 2) * (n // 2), gamma)


def periodic(n=60):
    return from_successors(random_successors(n) // 2 * 2 + 1 - steps(n, 0) % 2, 0.99)


def rarely_ending(n=60):
    successors = random_successors(n, n - 1)
    successors[::10, :, 0] = n - 1
    return from_successors(successors, 1.0, [0.001, 0.3, 0.3, 0.399], terminal=[n - 1])


def ring(n=60):
    return from_successors(steps(n, 0, 1, 2) % n, 0.99)


def pair_of_laws(mdp, rule):
    lin = savar.linearize(mdp, rule(sampling=IID()))
    return lin, ProbedLaw(lin.system)


def assert_estimates(estimate, truth):
    value, standard_error = estimate
    assert standard_error <= 0.0034 * truth
    assert abs(value - truth) <= 4 * standard_error + 2e-4 * truth


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "model",
    [
        lambda: examples.garnet(60),
        lambda: examples.garnet(60, gamma=1 - 1e-10),
        lambda: examples.gridworld(8),
        lambda: examples.queue(60),
        two_classes,
        periodic,
        rarely_ending,
        ring,
    ],
    ids=["random", "gamma near 1", "grid", "queue", "two classes", "periodic", "episodic", "ring"],
)
def test_agrees_with_the_dense_path(model, rule):
    lin, law = pair_of_laws(model(), rule)
    low, width = law.rate(lin.measure())
    assert low * (1 - 1e-9) <= 0.5 / lin.min_gain <= (low + width) * (1 + 1e-9)
    low, width = law.chain_gap()
    assert low - 1e-9 <= 1 - lin.rho_star <= low + width + 1e-9

    gain, on_boundary = law.best_gain(lin.measure())
    assert not on_boundary
    assert_estimates(law.amse(gain, lin.measure()), lin.amse(gain))
    assert lin.amse(gain) <= 1.001 * lin.optimal_gain().amse
    assert_estimates(law.optimal_amse(lin.measure()), lin.optimal_amse())
    pairs = np.array([0, 7, lin.system.size - 2])
    assert law.variances(gain, pairs) == pytest.approx(lin.variances(gain, pairs), rel=1e-8)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("error", ["q", "centered", "gaps", "few rows", "many rows"])
def test_every_measure(rule, error):
    lin, law = pair_of_laws(examples.garnet(40, gamma=0.9), rule)
    if error.endswith("rows"):
        error = np.random.default_rng(0).random((3 if error == "few rows" else 50, 160))
    for gain in (8.0, 9.0, 200.0):  # the first estimate serves the others only if it is accurate
        assert_estimates(law.amse(gain, lin.measure(error)), lin.amse(gain, error))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "model", [lambda: examples.garnet(120), lambda: two_classes(120, 1 - 1e-6)], ids=["one", "two"]
)
def test_krylov_solves_agree_with_the_dense_path(model, rule, monkeypatch):
    monkeypatch.setattr(resolvent, "ALWAYS_FACTORED_STATES", 0)
    lin, law = pair_of_laws(model(), rule)
    assert "Krylov solves (fast mixing)" in law.method
    gain = 3 * lin.min_gain
    assert_estimates(law.amse(gain, lin.measure()), lin.amse(gain))
    assert law.variances(gain, np.array([3])) == pytest.approx(lin.variances(gain, [3]), rel=1e-7)


@pytest.mark.parametrize("exponent", [1.0, 0.7])
def test_any_even_rate_and_any_exponent(exponent):
    lin = savar.linearize(examples.garnet(40), RelativeQLearning(clock="global", sampling=IID()))
    system, full = lin.system.at_exponent(exponent), lin.measure()
    law, exact, pairs = ProbedLaw(system, exponent), GaussianLaw(system, exponent), np.array([5])
    assert_estimates(law.amse(900.0, full), exact.amse(900.0, full)[0])
    assert law.variances(900.0, pairs) == pytest.approx(exact.variances(900.0, pairs), rel=1e-7)
    if exponent == 1:
        assert law.best_gain(full)[0] == pytest.approx(lin.optimal_gain().gain, rel=0.02)


def test_a_bound_on_the_threshold_is_never_shown_as_its_value(monkeypatch):
    """The chain mostly alternates between even and odd states, which bounds take for slowness."""
    successors = random_successors(60) // 2 * 2 + steps(60, 1, 1, 1, 0) % 2
    mdp = from_successors(successors, 0.99, [0.3, 0.3, 0.32, 0.08])
    rule = RelativeQLearning(sampling=IID())
    exact = savar.linearize(mdp, rule)
    threshold = exact.min_gain
    assert not exact.threshold_is_bound()
    assert "at most" not in str(exact)
    monkeypatch.setattr(selection, "DENSE_STATES", 50)
    lin = savar.linearize(mdp, rule)
    best = lin.optimal_gain()
    assert lin.threshold_is_bound()
    assert threshold < best.min_gain < best.gain < lin.min_gain
    assert "threshold gain, at most" in str(lin)
    assert "threshold, at most" in str(best)
    assert lin.decay_rate(best.gain) == 1
    names = [finding.name for finding in lin.diagnose(best.gain)]
    assert names == ["bounded threshold", "uncertain rho_star"]


def test_1501_states_give_the_threshold_or_say_at_most():
    mdp = examples.garnet(1501)
    assert "threshold gain, at most" in str(savar.linearize(mdp, RelativeQLearning()))
    watkins = savar.linearize(mdp)
    assert watkins.min_gain == pytest.approx(50)
    assert "threshold gain, at most" not in str(watkins)


def test_estimates_repeat():
    lin, law = pair_of_laws(examples.garnet(40), QLearning)
    first = law.amse(80.0, lin.measure())
    law.amse(60.0, lin.measure())
    assert law.amse(80.0, lin.measure()) == first == ProbedLaw(lin.system).amse(80.0, lin.measure())


@pytest.mark.parametrize("rare", [2, 12, 40])
def test_noise_on_a_few_rare_pairs_does_not_fool_the_standard_error(rare):
    system = savar.linearize(examples.gridworld(8), QLearning(sampling=IID())).system
    full, scores = Measure("full", system.size), []
    for seed in range(6):
        pi = system.pi.copy()
        pi[np.random.default_rng(seed).choice(system.S.indices, rare, replace=False)] = 1e-12
        uneven = replace(system, pi=pi)
        truth = GaussianLaw(uneven).amse(10.0, full)[0]
        value, standard_error = ProbedLaw(uneven).amse(10.0, full)
        scores.append((value - truth) / (standard_error + 1e-5 * truth))
    assert np.abs(scores).max() < 4


def test_gains_at_or_below_a_known_threshold_are_infinite():
    lin, law = pair_of_laws(examples.garnet(40, gamma=0.95), QLearning)
    assert law.amse(10.0, lin.measure()) == law.amse(3.0, lin.measure()) == (math.inf, 0.0)
    assert_estimates(law.amse(3.0, lin.measure("gaps")), lin.amse(3.0, "gaps"))
    with pytest.raises(savar.InfiniteVarianceError):
        law.variances(10.0, np.array([0]))


def test_between_the_bounds_a_gain_is_certified_or_refused():
    lin, law = pair_of_laws(examples.queue(60), RelativeQLearning)
    gain = 1.2 * lin.min_gain
    assert gain < 0.5 / law.rate(lin.measure()).value
    assert_estimates(law.amse(gain, lin.measure()), lin.amse(gain))
    with pytest.raises(savar.PrecisionError, match="is safe"):
        law.amse(0.99 * lin.min_gain, lin.measure())


def test_an_unexcited_slow_mode_puts_the_optimum_on_the_threshold():
    successors = random_successors(60)
    successors[:, :, 0] = successors[0] = 0
    lin, law = pair_of_laws(from_successors(successors, 0.99), QLearning)
    system = replace(lin.system, sigma2=lin.system.sigma2 * (lin.system.pair_state > 0))
    unexcited = ProbedLaw(system)
    gain, on_boundary = unexcited.best_gain(lin.measure())
    assert on_boundary
    assert gain == pytest.approx(2 * 0.5 / law.rate(lin.measure()).value)
    assert_estimates(unexcited.amse(gain, lin.measure()), lin.amse(gain))


def test_a_large_model_needs_no_dense_matrix():
    states = 5000
    lin = savar.linearize(examples.garnet(states))
    tracemalloc.start()
    optimum = lin.optimal_gain()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "fast mixing" in optimum.method
    assert 0 < optimum.standard_error < 0.0034 * optimum.amse
    assert peak < 8 * states**2 / 2
    with pytest.raises(savar.TooLargeError, match="limit"):
        lin.variances(100.0, np.arange(3 * states))


def test_a_slow_chain_without_sparse_lu_is_refused():
    layers, width = 500, 50
    successors = (steps(layers * width, 0) // width + 1) % layers * width
    successors = successors + random_successors(layers * width, width)
    # Rare jumps to anywhere leave the chain slow, and make its elimination dense.
    successors[:, :, 0] = random_successors(layers * width)[:, :, 0]
    mdp = from_successors(successors, 0.5, [1e-6, 0.3, 0.3, 0.4 - 1e-6])
    system = replace(savar.linearize(mdp, QLearning(sampling=IID())).system, gamma=1 - 1e-7)
    with pytest.raises(savar.TooLargeError, match="limit is 5e"):
        ProbedLaw(system).best_gain(Measure("full", system.size))


def test_the_optimal_trace_of_a_large_model_needs_no_dense_matrix():
    lin = savar.linearize(savar.examples.garnet(5000), savar.RelativeQLearning())
    assert lin.system.noise.sum() / 4 < lin.optimal_amse() < lin.amse(2.0)
    with pytest.raises(savar.TooLargeError, match="2 GiB"):
        lin.optimal_covariance()
