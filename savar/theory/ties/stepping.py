"""Averages over paths in equal steps, for many ties and time scales that are not far apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg

from savar.numerics.arrays import Floats
from savar.problem.measures import Measure
from savar.theory.ties.diffusion import Diffusion, PathBatch
from savar.theory.ties.stepper import FROZEN, MIRRORED, PLAIN, Stepper

_SNAPSHOTS = 12  # a sixth of the burn-in apart
_SETTLING = 8  # such intervals before the first
_MAX_CONTROL_PAIRS = 2000  # optimal ones: the frozen law takes a dense solve on them


class _Averages(NamedTuple):
    """[path, output] over the snapshots of one batch."""

    mean: Floats
    variance: Floats
    frozen_variance: Floats

    def scatter(self, controlled: bool) -> Floats:
        variance = self.variance - controlled * self.frozen_variance
        shares = variance.sum(axis=1) + 2 * self.mean @ self.mean.mean(axis=0)
        return shares - shares.mean()


@dataclass(frozen=True, eq=False, repr=False)
class SteppingSampler:
    """Averages snapshots of antithetic paths, with paths of the frozen law as a control variate."""

    stepper: Stepper
    measure: Measure
    refinement: int = 1

    name: ClassVar[str] = "equal time steps"
    least_error: ClassVar[float] = 5e-4  # what the snapshots keep of their start
    extrapolation: ClassVar[float] = 0.4  # 1/3 at order two, and 0.55 at order 1.5

    @classmethod
    def of(cls, diffusion: Diffusion, measure: Measure) -> "SteppingSampler":
        return cls(Stepper(diffusion), measure)

    def refined(self) -> "SteppingSampler":
        return replace(self, refinement=2 * self.refinement)

    @property
    def replicates(self) -> int:
        return self.stepper.paths

    def forecast(self) -> tuple[float, float]:
        stepper = self.stepper
        is_known = "burn_in" in vars(stepper)
        step, between = self._grid(stepper.burn_in if is_known else 2 * stepper.least_burn_in)
        settling = stepper.work(step, between * _SETTLING)
        batch = 2 * (settling + (_SNAPSHOTS - 1) * stepper.work(step, between))
        return 0.0 if is_known else 3 * settling, batch

    def prepare(self) -> None:
        _ = self.stepper.burn_in

    def _grid(self, burn_in: float) -> tuple[float, int]:
        """The step, and the even number of steps between snapshots."""
        step = self.stepper.longest_step / self.refinement
        return step, 2 * math.ceil(burn_in / (12 * step))

    def _snapshots(self, seed: int, control: bool, coarse: bool = False) -> Iterator[list[Floats]]:
        """[entry, path]: the even part of paths and their mirror images, and three centred parts.

        Those are the even, the odd, and the frozen paths if they are wanted.
        """
        rng, (step, between) = np.random.default_rng([1, seed]), self._grid(self.stepper.burn_in)
        kinds, paths = [PLAIN, MIRRORED, FROZEN][: 2 + control], self.stepper.paths
        plus, minus, *frozen = copies = self.stepper.at_rest(len(kinds))
        for snapshot in range(_SNAPSHOTS):
            steps = between * (1 if snapshot else _SETTLING)
            self.stepper.run(copies, kinds, step, steps, rng, draws=1 + coarse)
            even = (plus + minus) / 2
            centred = (even - even.mean(axis=1, keepdims=True)) * math.sqrt(paths / (paths - 1))
            yield [even, centred, plus - even, *frozen]

    def _averages(self, seed: int, control: bool, coarse: bool = False) -> _Averages:
        sums = np.zeros((3, self.stepper.paths, self.measure.n_outputs))
        for even, *parts in self._snapshots(seed, control, coarse):
            sums[0] += self._with_level(even[:-1], 1.0)
            for total, part in zip((1, 1, 2), parts, strict=False):
                sums[total] += self.measure(part[:-1].T) ** 2
                if self.stepper.coupling:
                    sums[total] += 2 * self._with_level(part[:-1] * part[-1], 0.5) * self._ones
        return _Averages(*sums / _SNAPSHOTS)

    def _with_level(self, Y: Floats, share: float) -> Floats:
        """E(Y + share·ℓ·1) by path, for the steady ℓ = κ⟨μ,Y⟩/λ.

        That gives E[ℓ] from E[Y], and equally Var(ℓ) from Cov(Y, ℓ). So the measured
        Cov(Y + ℓ·1) is Cov(Y) + w·1ᵀ + 1·wᵀ, with w = Cov(Y, ℓ) + Var(ℓ)/2.
        """
        stepper = self.stepper
        level = share * stepper.coupling / stepper.level_rate * (stepper.system.mu @ Y)
        return self.measure((Y + level).T)

    @cached_property
    def _ones(self) -> Floats:
        return self.measure(np.ones(self.measure.size))

    @cached_property
    def _first(self) -> _Averages:
        """The first batch tries the control, where its law is cheap and settles as soon."""
        diffusion = self.stepper.diffusion
        if diffusion.system.S.nnz > _MAX_CONTROL_PAIRS:
            return self._averages(0, control=False)
        rate = diffusion.gain * diffusion.gaussian.decay(ignore_level=True) - diffusion.growth
        return self._averages(0, control=rate > 0.75 * diffusion.relaxation_rate)

    @cached_property
    def _controlled(self) -> bool:
        """Whether the frozen paths follow the others closely enough to pay for themselves."""
        plain, controlled = (linalg.norm(self._first.scatter(each)) for each in (False, True))
        return bool(controlled < 0.75 * plain)

    @cached_property
    def _frozen_amse(self) -> float:
        return self.stepper.diffusion.frozen_amse(self.measure) if self._controlled else 0.0

    def batch(self, seed: int, coarse: bool = False) -> PathBatch:
        controlled = self._controlled
        paths = self._averages(seed, controlled, coarse) if seed or coarse else self._first
        variances = np.mean(paths.variance - controlled * paths.frozen_variance, axis=0)
        variance = float(variances.sum()) + self._frozen_amse
        return PathBatch(paths.mean.mean(axis=0), variance, variances, paths.scatter(controlled))

    def covariance(self, batches: list[PathBatch], diagonal: bool) -> Floats:
        if diagonal:
            covariance = np.mean([batch.detail for batch in batches], axis=0)
        else:  # too large to keep for each batch, so their paths are followed again
            covariance = np.zeros((self.measure.n_outputs,) * 2)
            for seed in range(len(batches)):
                for _, *parts in self._snapshots(seed, self._controlled):
                    for sign, part in zip((1, 1, -1), parts, strict=False):
                        covariance += sign * self._outer_products(part)
            covariance /= len(batches) * _SNAPSHOTS * self.stepper.paths
        if self._controlled:
            covariance += self.stepper.diffusion.frozen_covariance(self.measure, diagonal)
        return covariance

    def _outer_products(self, part: Floats) -> Floats:
        Y, w = self.measure(part[:-1].T), self._with_level(part[:-1] * part[-1], 0.5).sum(axis=0)
        return np.vstack([Y, w, self._ones]).T @ np.vstack([Y, self._ones, w])

    def sample(self, batches: list[PathBatch], count: int, rng: np.random.Generator) -> Floats:
        stepper, (step, between) = self.stepper, self._grid(self.stepper.burn_in)
        steps = between * (_SETTLING + 1)
        blocks = []
        for _ in range(math.ceil(max(count, 4 * stepper.paths) / stepper.paths)):
            copies = stepper.at_rest(1)
            stepper.run(copies, [PLAIN], step, steps, rng)
            blocks.append(copies[0].T)
        states = np.vstack(blocks)
        draws = self.measure(states[:, :-1] + states[:, -1:])
        if stepper.coupling and stepper.level_rate * step * steps < 6 and self._ones.any():
            draws += np.outer(self._older_level(batches, draws, step * steps, rng), self._ones)
        return draws[:count]

    def _older_level(
        self, batches: list[PathBatch], draws: Floats, time: float, rng: np.random.Generator
    ) -> Floats:
        """What a slow level keeps of the past before the paths began, taken as Gaussian."""
        ones, stepper = self._ones, self.stepper
        mean = np.mean([batch.mean for batch in batches], axis=0)
        variance = np.mean([batch.variance for batch in batches])
        missing = (variance - draws.var(axis=0, ddof=1).sum()) / (ones @ ones)
        kept = math.exp(-2 * stepper.level_rate * time) * variance / (ones @ ones)
        spread = math.sqrt(np.clip(missing, 0, 4 * kept))
        return rng.normal((mean - draws.mean(axis=0)) @ ones / (ones @ ones), spread, len(draws))
