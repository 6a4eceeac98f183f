"""The work that the tie law does, by its own count, and what happens at the limit."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, sparse, stats
from scipy.sparse.linalg import spsolve
from tied_models import duplicated, grid, plateau

import savar
from savar.theory.ties import sampling
from savar.theory.ties.graded import GradedSampler

GLOBAL = savar.QLearning(clock="global")


@pytest.fixture
def works(monkeypatch):
    """The count of each sampling that the test starts."""
    counts, race = [], sampling.race

    def recorded(samplers, diffusion, goal):
        counts.append(diffusion.work)
        return race(samplers, diffusion, goal)

    monkeypatch.setattr(sampling, "race", recorded)
    return counts


@pytest.mark.parametrize(
    ("side", "algorithm", "operations"),
    [
        (7, None, 5e9),
        (7, GLOBAL, 1e10),
        (9, None, 5e9),
        pytest.param(40, None, 5e10, marks=pytest.mark.slow),
    ],
)
def test_grids_with_ties_throughout_take_little_work(works, side, algorithm, operations):
    optimum = savar.linearize(grid(side), algorithm).optimal_gain()
    assert 0 < optimum.standard_error < 0.004 * optimum.amse
    assert sum(work.done for work in works) < operations


@pytest.mark.slow
def test_a_small_grid_near_its_threshold_does_not_stay_with_the_slower_sampler(works):
    limit = savar.linearize(grid(7)).limit(1.0)
    assert limit.standard_error < 0.004 * limit.amse
    assert works[0].done < 3e10


@pytest.mark.slow
@pytest.mark.parametrize(("side", "operations"), [(25, 5e10), (40, 2e11)])
def test_large_slippery_grids_have_an_optimal_gain(works, side, operations):
    optimum = savar.linearize(savar.examples.gridworld(side, symmetric=True)).optimal_gain()
    assert optimum.standard_error < 0.004 * optimum.amse
    assert sum(work.done for work in works) < operations


@pytest.mark.parametrize("hidden", [1e9, 1e15])
def test_a_sampler_that_overruns_its_forecast_gives_way_to_the_other(monkeypatch, works, hidden):
    @dataclass(frozen=True, eq=False)
    class Laborious(GradedSampler):
        def batch(self, seed, coarse=False):
            self.frozen.diffusion.work.add(hidden)
            return super().batch(seed, coarse)

    usual = savar.linearize(plateau(1)).limit(9.0)
    monkeypatch.setattr(sampling, "GradedSampler", Laborious)
    limit = savar.linearize(plateau(1)).limit(9.0)
    assert works[1].done < 4e9
    assert (
        0
        < abs(limit.amse - usual.amse)
        < 4 * math.hypot(limit.standard_error, usual.standard_error)
    )


def test_past_the_work_limit_the_standard_error_is_wider(monkeypatch, works):
    accurate = savar.linearize(grid(7)).limit(2.0)
    monkeypatch.setattr(sampling, "WORK_LIMIT", works[0].done / 5)
    wide = savar.linearize(grid(7)).limit(2.0)
    assert works[1].done <= sampling.WORK_LIMIT
    assert 2 * accurate.standard_error < wide.standard_error < 0.03 * wide.amse
    assert abs(wide.amse - accurate.amse) < 4 * wide.standard_error


def test_hopeless_work_is_refused_before_it_starts(works):
    lin = savar.linearize(grid(20), GLOBAL)
    with pytest.raises(savar.TooLargeError, match=r"361 tied states.*visits clock.*frozen\(\)"):
        lin.amse(1.0002 * lin.min_gain)
    assert works[0].done == 0


def test_a_refusal_advises_nothing_that_is_in_use(monkeypatch):
    monkeypatch.setattr(sampling, "WORK_LIMIT", 1e6)
    with pytest.raises(savar.TooLargeError) as refusal:
        savar.linearize(grid(7)).amse(6.0)
    assert "clock" not in refusal.value.remedy
    assert "threshold" not in refusal.value.remedy


def bias_of_copies(system, gain, copies):
    """Copies differ by independent Gaussians, so the mean of their minimum is known."""
    least, _ = integrate.quad(
        lambda x: x * copies * stats.norm.pdf(x) * stats.norm.sf(x) ** (copies - 1), -9, 9
    )
    spread = gain * np.sqrt(system.S @ (system.noise / (2 * gain * system.rates - 1)))
    # On the states, where copies share one row.
    pull, P = gain * system.S @ system.rates, system.gamma * system.S @ system.P
    drift = sparse.diags_array(pull) @ P - sparse.diags_array(pull - 0.5)
    return spsolve(drift.tocsc(), -pull * (P @ (least * spread))).repeat(copies)


@pytest.mark.parametrize(
    ("states", "ending"), [(90, 0.0), (90, 1.0), pytest.param(700, 1.0, marks=pytest.mark.slow)]
)
def test_many_duplicated_actions_get_the_right_gain(states, ending):
    lin = savar.linearize(duplicated(states, 25, ending))
    optimum = lin.optimal_gain()

    def nearly_exact(gain):
        bias = bias_of_copies(lin.system, gain, 25)
        return bias @ bias + lin.frozen().amse(gain)

    assert abs(optimum.amse - nearly_exact(optimum.gain)) < 4 * optimum.standard_error
    assert optimum.standard_error < 0.004 * optimum.amse
    assert nearly_exact(optimum.gain) < min(
        map(nearly_exact, optimum.gain * np.array([0.93, 1.07]))
    )


@pytest.mark.parametrize("rule", [savar.QLearning, savar.RelativeQLearning])
@pytest.mark.parametrize("clock", ["visits", "global"])
@pytest.mark.parametrize("states", [100, pytest.param(700, marks=pytest.mark.slow)])
def test_25_copies_of_each_action_have_a_threshold_and_an_audit(rule, clock, states):
    algorithm = rule(clock=clock, sampling=savar.IID())
    mdp = duplicated(states, 25)
    single = savar.linearize(duplicated(states, 1), algorithm).min_gain
    assert savar.linearize(mdp, algorithm).min_gain == pytest.approx(
        single * (25 if clock == "global" else 1)
    )
    assert [finding.name for finding in savar.audit(mdp, algorithm).findings] == ["ties"]
