"""tr(E·X·Eᵀ), where (A + sI)X + X(A + sI)ᵀ + N = 0, from responses to a few vectors.

The trace is the mean energy of the response to N^½z, for random signs z. A few dominant directions
would make that mean converge slowly, so they are found and added exactly, as in Hutch++.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from savar.errors import PrecisionError
from savar.numerics.arrays import MAX_ARRAY_BYTES, Floats, Ints
from savar.problem.measures import Measure
from savar.theory.large.adi import ADI, Expansion
from savar.theory.tabular import TabularSystem

STANDARD_ERROR = 0.003  # relative; 1% is then more than three of them
TRUNCATION_ERROR = 0.001
ROUND = 16  # probes; so many cannot all agree by chance and hide their spread
FEW = 32  # rows of a measure, or noisy pairs, that are cheaper to add up than to sample
MAX_PROBES = 2000
_BLOCK_ENTRIES = 640_000


class TraceValue(NamedTuple):
    trace: float
    standard_error: float
    truncation: float

    def is_accurate(self, pilot: bool = False) -> bool:
        """A pilot's probes are the same at every gain, so only its truncation matters."""
        sampled = pilot or self.standard_error <= 1.1 * STANDARD_ERROR * self.trace
        return sampled and self.truncation <= TRUNCATION_ERROR * self.trace


@dataclass(eq=False)
class Trace:
    """The sum of the `exact` energies and the mean of the `sampled`, at `shift` or any below it."""

    shift: float
    exact: list[Expansion] = field(default_factory=list)
    sampled: list[Expansion] = field(default_factory=list)

    def at(self, shift: float) -> TraceValue:
        trace, truncation = sum((np.sum(e.energies(shift), 1) for e in self.exact), np.zeros(2))
        if not self.sampled:
            return TraceValue(float(trace), 0.0, float(truncation))
        energies, errors = np.hstack([e.energies(shift) for e in self.sampled])
        scale = energies.max() or 1.0  # the squares could overflow
        spread = scale * np.std(energies / scale, ddof=1) / math.sqrt(len(energies))
        return TraceValue(
            float(trace + energies.mean()), float(spread), float(truncation + errors.mean())
        )


def in_blocks(count: int, size: int) -> Iterator[slice]:
    """Split vectors of this size into blocks whose responses fit in memory."""
    width = 2 ** int(math.log2(np.clip(_BLOCK_ENTRIES / size, 1, ROUND)))
    return (slice(first, min(first + width, count)) for first in range(0, count, width))


def unit_vectors(size: int, entries: Ints) -> Floats:
    block = np.zeros((size, len(entries)))
    block[entries, np.arange(len(entries))] = 1
    return block


def variance_of(system: TabularSystem, adi: ADI, rows: Floats, level: bool) -> Expansion:
    """mᵀXm for each column m of `rows`, from the response of Aᵀ, with nothing random.

    With `level`, the first pole is the level's own rate. That step takes its whole mode at once,
    and what remains sums to zero, where A and the resolvent's matrix act alike.
    """
    resolvent, root, first_step = adi.resolvent, np.sqrt(system.noise)[:, None], None
    if level:
        rate = -float(system.row_sums[0])
        pole = adi.pole_for(rate)
        restored = resolvent.kappa * system.S[[resolvent.anchor]].toarray()[0]
        totals = rows.sum(axis=0) / (rate - adi.shift + pole)
        source = rows + np.outer(restored - system.delta * system.mu, totals)
        first_step = pole, adi.solver(pole)(source, True)
    return adi.respond(rows, lambda block: root * block, True, first_step)[0]


def variances_of(system: TabularSystem, adi: ADI, entries: Ints) -> Floats:
    """These entries of the diagonal of X."""
    variances = np.zeros(len(entries))
    for part in in_blocks(len(entries), system.size):
        rows = unit_vectors(system.size, entries[part])
        expansion = variance_of(system, adi, rows, system.has_level_mode)
        variances[part] = expansion.energies(adi.shift)[0]
    return variances


class Prober:
    """Traces for one measure E.

    Where E sees the level, its outputs are split along E·1 and across it. The first part is one
    exact variance, the second ignores the level, and the two add up with no cross term.
    """

    def __init__(self, system: TabularSystem, measure: Measure) -> None:
        self.system, self.measure = system, measure
        self.sees_level = system.has_level_mode and not measure.ignores_constants
        self._root = np.sqrt(system.noise)[:, None]

    @cached_property
    def _level(self) -> Floats:
        """E·1, normalised, as a column."""
        image = self.measure(np.ones(self.system.size))
        return image[:, None] / np.linalg.norm(image)

    def _observe(self, block: Floats) -> Floats:
        seen = self.measure(block.T).T
        return seen - self._level * (self._level.T @ seen) if self.sees_level else seen

    def _unobserve(self, seen: Floats) -> Floats:
        """Eᵀ·seen."""
        matrix, shift = self.measure.matrix, self.measure.shift
        block = seen if matrix is None else matrix.T @ seen
        return block if shift is None else block + np.outer(shift, seen.sum(axis=0))

    def _respond(self, adi: ADI, vectors: Floats) -> list[Expansion]:
        blocks = (self._root * vectors[:, part] for part in in_blocks(*vectors.shape[::-1]))
        return [adi.respond(block, self._observe)[0] for block in blocks]

    def _signs(self, rng: np.random.Generator, count: int, basis: Floats) -> Floats:
        """Random signs, less their part along the directions that are added exactly."""
        signs = 2.0 * rng.integers(2, size=(count, self.system.size), dtype=np.int8).T - 1
        return signs - basis @ (basis.T @ signs)

    def _exact_part(self, adi: ADI) -> tuple[Trace, Floats | None]:
        """What needs no sampling, and its directions; None if nothing is left to sample."""
        system, n_outputs = self.system, self.measure.n_outputs
        estimate = Trace(adi.shift)
        if n_outputs <= FEW:
            for part in in_blocks(n_outputs, system.size):
                rows = self._unobserve(np.eye(n_outputs)[:, part])
                estimate.exact.append(variance_of(system, adi, rows, self.sees_level))
            return estimate, None
        if self.sees_level:
            estimate.exact.append(variance_of(system, adi, self._unobserve(self._level), True))
        noisy = np.flatnonzero(system.noise)
        dominant = (
            noisy if len(noisy) <= FEW else np.flatnonzero(system.noise > system.noise.sum() / FEW)
        )
        basis = unit_vectors(system.size, dominant)
        estimate.exact += self._respond(adi, basis)
        return estimate, None if len(dominant) == len(noisy) else basis

    def pilot(self, adi: ADI) -> Trace:
        """From one block of probes, the same at every shift, to find the way."""
        estimate, basis = self._exact_part(adi)
        if basis is not None:
            count = max(next(in_blocks(ROUND, self.system.size)).stop, 2)
            signs = self._signs(np.random.default_rng(0), count, basis)
            estimate.sampled = self._respond(adi, signs)
        return estimate

    @np.errstate(all="ignore")
    def accurate(self, adi: ADI, shift: float) -> Trace:
        """With the promised standard error at `shift`, which is at most that of the iteration."""
        estimate, basis = self._exact_part(adi)
        rng, probes, deflating = np.random.default_rng(0), 0, False
        while basis is not None:
            signs = self._signs(rng, ROUND, basis)
            if deflating:
                basis = self._deflate(adi, estimate, signs, basis)
                estimate.sampled, probes, deflating = [], 0, False
                continue
            estimate.sampled += self._respond(adi, signs)
            probes += ROUND
            value = estimate.at(shift)
            # A spread that looks small by chance must not end the sampling.
            caution = 1 + 2 / math.sqrt(probes)
            if caution * value.standard_error <= STANDARD_ERROR * value.trace:
                break
            needed = probes * (caution * value.standard_error / STANDARD_ERROR / value.trace) ** 2
            has_room = 16 * (basis.size + signs.size) < MAX_ARRAY_BYTES
            deflating = has_room and needed - probes > max(6 * ROUND, 2 * basis.shape[1])
            if max(probes, basis.shape[1]) >= MAX_PROBES:
                raise PrecisionError(
                    f"{MAX_PROBES:,} probes, the limit, leave a standard error of "
                    f"{value.standard_error / value.trace:.1%}.",
                    "Use variances() for chosen pairs.",
                )
        return estimate

    def _deflate(self, adi: ADI, estimate: Trace, signs: Floats, basis: Floats) -> Floats:
        """Add the directions that these probes' responses excite to the exact part."""
        images = []
        for part in in_blocks(ROUND, self.system.size):
            response = adi.respond(self._root * signs[:, part], self._observe)
            images.append(self._root * adi.pull_back(*response, self._unobserve))
        new = np.hstack(images)
        for _ in range(2):  # the second pass removes what rounding left of the old directions
            new = linalg.orth(new - basis @ (basis.T @ new), rcond=1e-8)
        estimate.exact += self._respond(adi, new)
        return np.hstack([basis, new])
