"""Steps that lengthen into the past, for few ties and any spread of time scales.

The present depends on the past at lag s only through modes slower than about 1/s, so steps in
proportion to the lag are enough, and their number grows as the logarithm of the stiffness. Only
the differences within the ties are simulated: their Gaussian part is drawn exactly, and their
response to u is a sum over the grid. Stationarity gives all moments from E[u] and Cov(Z, u):

    F·E[Z] + B·E[u] = 0,    F·Cov(Z) + B·Cov(u, Z) + (their transposes) + g²Σ_Δ = 0.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy import special

from savar.errors import PrecisionError
from savar.numerics.arrays import Floats
from savar.problem.measures import Measure
from savar.theory.ties.diffusion import (
    BLAS_FLOP,
    INTERPRETED_STEP,
    SCALAR_OPERATION,
    Diffusion,
    PathBatch,
)
from savar.theory.ties.frozen import FrozenPart, Grid
from savar.theory.ties.kernels import sweep
from savar.theory.ties.structure import ties_are_copies

_PATHS = 256  # in a batch, and as many mirror images
_ROUNDING_SHARE = 2e-3  # of the AMSE
_MAX_ROWS = 5000
_MOST_POLICIES = 30
_MAX_STEPS_PER_OCTAVE = 512


@dataclass(frozen=True, eq=False, repr=False)
class GradedSampler:
    frozen: FrozenPart
    count: int = 4  # steps each time the lag doubles
    whole_past: bool = False  # moments need only the past that the ties remember

    name: ClassVar[str] = "graded time steps"
    replicates: ClassVar[int] = 1
    least_error: ClassVar[float] = 1e-5  # rounding
    extrapolation: ClassVar[float] = 2 / 3  # 1/3 at order two, and 1 at order one

    @classmethod
    def of(cls, diffusion: Diffusion, measure: Measure) -> "GradedSampler":
        return cls(FrozenPart(diffusion, measure))

    def refined(self) -> "GradedSampler":
        return replace(self, count=2 * self.count)

    @cached_property
    def _copies(self) -> bool:
        return ties_are_copies(self.frozen.diffusion.system)

    @cached_property
    def _least_memory(self) -> int:
        diffusion = self.frozen.diffusion
        own = diffusion.gain * diffusion.system.rates[diffusion.ties.pairs].min() - diffusion.growth
        return self.frozen.octaves_to_span(
            12 / (own if self._copies else diffusion.relaxation_rate)
        )

    def _octaves(self, memory: int) -> list[int]:
        spanned = self.count.bit_length() - 1
        finest = max(0, 6 - spanned)
        return [*range(memory - spanned - 1, finest - 1, -1), finest]

    @cached_property
    def _grid(self) -> Grid:
        frozen = self.frozen
        decays = [step.decay for step in frozen.propagators]
        if self.whole_past:
            norms = np.array([decay.norm for decay in decays])
        else:
            norms = np.array([np.abs(frozen.differences(d.columns)).sum(1).max() for d in decays])
        memory = max(self._least_memory, int(np.flatnonzero(norms > 1e-3)[-1]) + 1)
        return Grid(frozen, self._octaves(memory), self.count)

    @cached_property
    def _coarse_grid(self) -> Grid:
        return Grid(self.frozen, [j + 1 for j in self._grid.octaves], self.count // 2)

    def forecast(self) -> tuple[float, float]:
        """A batch is taken to need three sweeps at each node."""
        ties = self.frozen.diffusion.ties
        nodes = self.count * len(self._octaves(self._least_memory))
        rows = nodes * int(ties.later.sum())
        if rows > _MAX_ROWS or self.count > _MAX_STEPS_PER_OCTAVE:
            return math.inf, math.inf
        sweeps = 6 * _PATHS * len(ties.pairs) * (len(ties.states) + 3)
        passes = 1 if self._copies else 2
        batch = passes * (2 * BLAS_FLOP * rows**2 * _PATHS + nodes * (sweeps + INTERPRETED_STEP))
        octaves = self.frozen.octaves_to_span(12 / self.frozen.diffusion.relaxation_rate) + 2
        return self._setup_work(octaves, rows) + batch / passes, batch

    def _setup_work(self, octaves: int, rows: int) -> float:
        size, core = self.frozen.diffusion.system.size, len(self.frozen.core)
        dense = octaves * size * (2 * core**2 + size * (8 * core + 1000))
        return BLAS_FLOP * (dense + 3 * rows**3 + 6 * self.count * rows * size * core)

    def prepare(self) -> None:
        frozen = self.frozen
        rows = len(self._grid.steps) * int(frozen.diffusion.ties.later.sum())
        frozen.diffusion.work.add(self._setup_work(len(frozen.propagators), rows))
        _ = self._control

    @cached_property
    def _to_deviations(self) -> Floats:
        """The map from the differences to each tied pair's deviation from its tie's mean."""
        ties = self.frozen.diffusion.ties
        same_tie = ties.owner[:, None] == ties.owner
        return (np.eye(len(same_tie)) - same_tie / same_tie.sum(axis=0))[:, ties.later]

    def _shortfalls(self, grid: Grid, noise: Floats, offsets: Floats | None = None) -> Floats:
        """u, as [node, tie, path], with `offsets` added where it acts on Z."""
        start, feedback = self.frozen.diffusion.ties.start, grid.response[0]
        nodes, ties, work = len(noise), len(start) - 1, self.frozen.diffusion.work
        u = np.empty((nodes, ties, noise.shape[2]))
        if offsets is not None:
            noise = noise + (feedback @ offsets.ravel())[..., None]
        for node, differences in enumerate(noise):
            past, own = feedback[node, :, : node * ties], feedback[node, :, node * ties :][:, :ties]
            if not self._copies:
                differences = differences + past @ u[:node].reshape(-1, u.shape[2])
            deviations, response = self._to_deviations @ differences, self._to_deviations @ own
            solved, operations = sweep(deviations.copy(), response, start, u[node])
            products = 2 * (past.size + self._to_deviations.size) * u.shape[2]
            work.add(operations + BLAS_FLOP * products + INTERPRETED_STEP)
            if not solved:
                u[node] = _by_policy_iteration(deviations, response, self.frozen.diffusion)
        return u

    def _paths(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Standard normals, and the Gaussian differences that they and their negatives give."""
        factor = self._grid.noise[0]
        self.frozen.diffusion.work.add(2 * BLAS_FLOP * factor.size * _PATHS)
        normals = rng.standard_normal((factor.shape[2], _PATHS))
        noise = (factor.reshape(len(normals), -1) @ normals).reshape(*factor.shape[:2], _PATHS)
        return normals, np.concatenate([noise, -noise], axis=2)

    @cached_property
    def _control(self) -> "_GaussianControl":
        grid, (_, noise) = self._grid, self._paths(np.random.default_rng(0))
        shift = grid.response[0][-1] @ self._shortfalls(grid, noise).mean(axis=2).ravel()
        return _GaussianControl(self.frozen, self._to_deviations, shift)

    def _stationary(self, grid: Grid, noise: Floats) -> tuple[Floats, Floats]:
        """u, and E[u] with the control variate.

        A long step misjudges E[u] at a fast tie. The truth is the same at all times, so a second
        pass shifts each node's mean to the present's, where the steps are short.
        """
        u = self._shortfalls(grid, noise)
        if self._copies:
            return u, u[-1].mean(axis=1) - self._control.error(noise[-1])
        errors = np.array([self._control.error(differences) for differences in noise])
        means = u.mean(axis=2) - errors
        u = self._shortfalls(grid, noise, means[-1] - means)
        return u, u[-1].mean(axis=1) - errors[-1]

    def batch(self, seed: int, coarse: bool = False) -> PathBatch:
        frozen, grid = self.frozen, self._coarse_grid if coarse else self._grid
        normals, noise = self._paths(np.random.default_rng([1, seed]))
        u, mean = self._stationary(grid, noise[:: 1 + coarse])
        plus, minus = np.split(u.reshape(-1, 2 * _PATHS), 2, axis=1)
        even, odd = (plus + minus) / 2, (plus - minus) / 2
        even -= even.mean(axis=1, keepdims=True)
        now = slice(-len(mean), None)
        lagged = even @ even[now].T / (_PATHS - 1) + odd @ odd[now].T / _PATHS
        cross = grid.response[1] @ lagged + self._grid.noise[1] @ (normals @ odd[now].T) / _PATHS
        variance = frozen.variance + float(np.sum(frozen.sensitivity * cross))
        # A slow mode magnifies E[u], and with it any spread that rounding gave the differences.
        bias, blur = (
            frozen.measure(frozen.propagators[-1].held @ v) for v in (mean, self._grid.noise[2])
        )
        if abs(bias @ blur) + blur @ blur > _ROUNDING_SHARE * (abs(variance) + bias @ bias):
            raise PrecisionError("rounding swamps the differences between the tied actions")
        return PathBatch(bias, variance, cross, scatter=np.zeros(1))

    def covariance(self, batches: list[PathBatch], diagonal: bool) -> Floats:
        frozen = self.frozen
        source = frozen.B @ np.mean([batch.detail for batch in batches], axis=0).T
        added = frozen.lyapunov(source + source.T)
        covariance = frozen.measure.of_covariance(frozen.covariance + added)
        return covariance.diagonal() if diagonal else covariance

    @cached_property
    def _with_whole_past(self) -> "GradedSampler":
        return replace(self, count=max(self.count, 8), whole_past=True)

    def sample(self, batches: list[PathBatch], count: int, rng: np.random.Generator) -> Floats:
        mean = np.mean([batch.mean for batch in batches], axis=0)
        blocks = [self._with_whole_past._centred(rng) for _ in range(math.ceil(count / _PATHS))]
        return mean + self.frozen.measure(np.vstack(blocks)[:count])

    def _centred(self, rng: np.random.Generator) -> Floats:
        """[path, entry] draws of Z − E[Z]. The mirror images serve only to centre u."""
        grid, (normals, noise) = self._grid, self._paths(rng)
        u, _ = self._stationary(grid, noise)
        u = (u[..., :_PATHS] - u.mean(axis=2, keepdims=True)) * self._averaging[..., None]
        unseen = self._unseen @ rng.standard_normal((len(self._unseen), _PATHS))
        return (grid.noise[1] @ normals + unseen + grid.response[1] @ u.reshape(-1, _PATHS)).T

    @cached_property
    def _unseen(self) -> Floats:
        """A root of the covariance of X, given the differences on the grid."""
        covariance, present = self.frozen.covariance, self._grid.noise[1]
        scale = np.sqrt(covariance.diagonal().clip(1e-300))[:, None]
        values, vectors = np.linalg.eigh((covariance - present @ present.T) / scale / scale.T)
        return scale * vectors * np.sqrt(values.clip(0))

    @cached_property
    def _averaging(self) -> Floats:
        """[node, tie]: how much less u varies as a mean over a step than as one value held for it.

        The correlation of u over time is taken as the square of that of the differences.
        """
        ties, factor = self.frozen.diffusion.ties, self._grid.noise[0]
        steps = self._grid.steps[::-1]
        lags = np.append(0, np.cumsum(steps))
        widths = np.gradient(lags)
        members = ties.owner[ties.later][:, None] == np.arange(len(ties.states))
        covariances = np.einsum("ndk,dk->nd", factor[::-1], factor[-1]) @ members
        squared = (covariances / covariances[0].clip(1e-300)) ** 2
        areas = np.cumsum(steps[:, None] * (squared[1:] + squared[:-1]), axis=0)
        near = np.array([np.interp(widths / 2, lags, np.append(0, area)) for area in areas.T]).T
        return np.sqrt(areas[-1] / (widths[:, None] + areas[-1] - near).clip(1e-300))[::-1]


def _by_policy_iteration(deviations: Floats, response: Floats, diffusion: Diffusion) -> Floats:
    """The u of `sweep`, more slowly, but unharmed by strong feedback."""
    ties, paths = diffusion.ties, np.arange(deviations.shape[1])
    first, identity = ties.start[:-1], np.eye(len(ties.states))
    u = np.zeros((len(first), len(paths)))
    with suppress(np.linalg.LinAlgError):
        for attempt in range(_MOST_POLICIES):
            diffusion.work.add(SCALAR_OPERATION * len(paths) * (response.size + len(u) ** 3 // 2))
            values = deviations[:, paths] + response @ u[:, paths]
            chosen = np.lexsort(np.broadcast_arrays(values, ties.owner[:, None]), axis=0)[first]
            least = np.take_along_axis(values, chosen, axis=0)
            improves = ~np.isclose(u[:, paths], least, 1e-6, 0).all(axis=0) | (attempt == 0)
            if not improves.any():
                return u
            paths, chosen = paths[improves], chosen.T[improves]
            forcing = deviations[chosen, paths[:, None], None]
            u[:, paths] = np.linalg.solve(identity - response[chosen], forcing)[..., 0].T
    raise PrecisionError("the ties feed back on each other too strongly for long steps")


class _GaussianControl:
    """A stand-in for u whose mean is known: a sum of |differences| of X, shifted by E[Z].

    It is exact for ties of two or three copies.
    """

    def __init__(self, frozen: FrozenPart, to_deviations: Floats, shift: Floats) -> None:
        ties = frozen.diffusion.ties
        groups = np.split(np.arange(len(ties.pairs)), ties.start[1:-1])
        a, b = np.array([pair for group in groups for pair in combinations(group[:8], 2)]).T
        self._contrasts = to_deviations[a] - to_deviations[b]
        self._shift = np.abs(self._contrasts @ shift)
        members = ties.owner[a] == np.arange(len(groups))[:, None]
        ratio = _mean_maximum(np.diff(ties.start)) * math.sqrt(math.pi) / 2
        self._weights = -(ratio / members.sum(axis=1))[:, None] * members
        covariance = frozen.differences(frozen.differences(frozen.covariance).T)
        spread = np.sqrt(np.sum(self._contrasts @ covariance * self._contrasts, axis=1).clip(0))
        z = self._shift / np.maximum(spread, 1e-9 * self._shift + 1e-300) / math.sqrt(2)
        from_spread = spread * math.sqrt(2 / math.pi) * np.exp(-(z**2))
        self._mean = from_spread + self._shift * special.erf(z)

    def error(self, differences: Floats) -> Floats:
        """[tie] the stand-in's mean over these mirrored paths, less its expectation."""
        sizes = np.abs(self._contrasts @ differences[:, :_PATHS])
        return self._weights @ (np.maximum(sizes, self._shift[:, None]).mean(axis=1) - self._mean)


def _mean_maximum(counts: np.ndarray) -> Floats:
    """E[max] of that many independent standard normals."""
    x = np.linspace(0, 9, 181)[:, None]
    return np.trapezoid(1 - special.ndtr(x) ** counts - special.ndtr(-x) ** counts, x, axis=0)
