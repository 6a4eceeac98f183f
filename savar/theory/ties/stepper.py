"""Paths of the diffusion in sparse steps of one length, and how long they take to settle."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import exprel, ndtri

from savar.errors import PrecisionError
from savar.numerics.arrays import Floats
from savar.numerics.jit import specialize
from savar.theory.tabular import TabularSystem
from savar.theory.ties.diffusion import INTERPRETED_STEP, Diffusion
from savar.theory.ties.kernels import SparseModel, advance
from savar.theory.ties.structure import distinct_rows

_POOL = 2**14

# The sign of a copy's noise, and whether its policy is frozen.
Kind = tuple[int, bool]
PLAIN, MIRRORED, FROZEN = (1, False), (-1, False), (1, True)


@cache
def _normal_quantiles() -> Floats:
    quantiles = ndtri((np.arange(_POOL) + 0.5) / _POOL)
    return quantiles / quantiles.std()


@dataclass(frozen=True, eq=False, repr=False)
class Stepper:
    """Steps Y, where Z = Y + ℓ·1. A free level is split off as ℓ, and otherwise ℓ = 0.

    Y then has δ = 1, and dℓ = (κ⟨μ,Y⟩ − λℓ)dt. The moments of ℓ follow from those of Y and from
    Cov(Y, ℓ), which settle as fast as Y does, however small λ is.
    """

    diffusion: Diffusion

    @cached_property
    def system(self) -> TabularSystem:
        system = self.diffusion.system
        if not system.has_level_mode:
            return system
        mu = system.mu if system.delta > 0 else system.S.sum(axis=0) / system.S.shape[0]
        return system.without_level(delta=1.0, mu=mu)

    @cached_property
    def coupling(self) -> float:
        """κ."""
        return self.diffusion.fastest * (self.system.delta - self.diffusion.system.delta)

    @cached_property
    def level_rate(self) -> float:
        """λ."""
        diffusion = self.diffusion
        rate = -diffusion.gain * diffusion.system.row_sums[0] - diffusion.growth
        return float(rate) if self.coupling else 1.0

    @cached_property
    def longest_step(self) -> float:
        relative = self.system.delta * self.diffusion.gain * self.system.mu @ self.system.rates
        return 0.4 / max(self.diffusion.fastest, float(relative))

    @cached_property
    def paths(self) -> int:
        return int(np.clip(1024 // self.system.size, 2, 16)) * 16 if self.system.size < 4096 else 16

    def _step_work(self, model: SparseModel) -> float:
        terms = np.sum(np.diff(model.row_start)[np.unique(model.first_equal[model.order])] + 1)
        bootstrap = len(model.optimal) + np.count_nonzero(model.mu)
        return float(self.paths * (4 * len(model.order) + 2 * terms + 2 * bootstrap))

    @cached_property
    def _phases(self) -> tuple[list[SparseModel], Floats, float]:
        """The core and the whole model, their work a step, and the memory of the other pairs.

        Nothing reads those, so they need to move only just before they are observed.
        """
        whole = self._model
        is_read = self.system.S.sum(axis=0) + whole.mu > 0
        models = [whole._replace(order=whole.order[is_read[whole.order]]), whole]
        rates = self.diffusion.gain * self.system.rates[~is_read] - self.diffusion.growth
        return models, np.array([*map(self._step_work, models)]), 8 / rates.min(initial=math.inf)

    def _split(self, step: float, steps: int) -> tuple[int, int]:
        """The steps of each phase."""
        last = min(steps, 2 * math.ceil(self._phases[2] / step / 2))
        return steps - last, last

    def work(self, step: float, steps: int) -> float:
        """The operations to `run` one copy."""
        return float(self._phases[1] @ self._split(step, steps)) + 10 * INTERPRETED_STEP

    @cached_property
    def _model(self) -> SparseModel:
        system, P, S = self.system, self.system.P, self.system.S
        first_equal = distinct_rows(P)
        return SparseModel(
            row_start=P.indptr.astype(np.intp),
            next_state=P.indices.astype(np.intp),
            discounted=system.gamma * P.data,
            optimal_start=S.indptr.astype(np.intp),
            optimal=S.indices.astype(np.intp),
            mu=system.mu * (system.delta > 0),
            delta=float(system.delta),
            order=np.argsort(first_equal, kind="stable"),
            first_equal=first_equal,
        )

    def _weights(self, step: float, draws: int) -> Floats:
        gain, system = self.diffusion.gain, self.system
        pull = np.append(gain * system.rates, self.coupling)
        rates = np.append(gain * system.rates - self.diffusion.growth, self.level_rate)
        x = -rates * step * draws
        ramp = np.divide(exprel(x) - 1, x, out=0.5 + x / 6, where=np.abs(x) > 1e-5)
        spread = gain * np.sqrt(np.append(system.noise, 0) * step * exprel(-2 * rates * step))
        spreads = [spread * np.exp(-rates * step * age) for age in reversed(range(draws))]
        return np.array([np.exp(x), *(pull * step * draws * [exprel(x), ramp]), *spreads])

    def at_rest(self, copies: int) -> Floats:
        return np.zeros((copies, self.system.size + 1, self.paths))

    def run(
        self,
        copies: Floats,
        kinds: list[Kind],
        step: float,
        steps: int,
        rng: np.random.Generator,
        draws: int = 1,
    ) -> None:
        """Advance each copy under the same noise. With two `draws`, steps are taken in pairs."""
        self.diffusion.work.add(len(kinds) * self.work(step, steps) / draws)
        # Reading a pool at random places is several times faster than drawing fresh normals.
        pool = rng.permutation(_normal_quantiles())
        pool = np.append(pool, pool[: self.paths])
        weights, size = self._weights(step, draws), self.system.size
        scratch = np.empty((3, self.system.S.shape[0] + 1, self.paths))
        chunk = 2 * max(1, 2**18 // size)
        for model, count in zip(self._phases[0], self._split(step, steps), strict=True):
            for done in range(0, count, chunk):
                windows = rng.integers(_POOL, size=(min(chunk, count - done) // draws, draws, size))
                for Z, (sign, frozen) in zip(copies, kinds, strict=True):
                    arguments = Z, model, weights, sign * pool, windows, frozen, scratch
                    specialize(advance, *arguments)(*arguments)

    @cached_property
    def least_burn_in(self) -> float:
        return 4 / min(self.diffusion.relaxation_rate, self.diffusion.fastest)

    @cached_property
    def burn_in(self) -> float:
        """A time after which paths from rest have met older ones under the same noise."""
        rng, step, span = np.random.default_rng(0), self.longest_step, self.least_burn_in
        old, new = copies = self.at_rest(2)
        self.run(copies[:1], [PLAIN], step, math.ceil(span / step), rng)
        time = 0.0
        while True:
            # A batch follows two copies for three times as long.
            self.diffusion.work.foresee(6 * self.work(step, math.ceil((time + span) / step)))
            self.run(copies, [PLAIN, PLAIN], step, math.ceil(span / step), rng)
            time += span
            span = time / 4
            apart, size = np.sum((old - new)[:-1] ** 2, axis=1), np.sum(old[:-1] ** 2, axis=1)
            if not np.isfinite(size.sum()):
                raise PrecisionError("its paths overflow")
            if (apart <= 1e-4 * size + 1e-24 * size.max()).all():
                return time
