"""The limiting diffusion at one gain, and what a sampler of it provides."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from savar.numerics.arrays import Floats
from savar.problem.measures import Measure
from savar.theory.gaussian import GaussianLaw
from savar.theory.tabular import TabularSystem
from savar.theory.ties.structure import Ties

BLAS_FLOP = 1 / 8  # matrix products keep their operands in registers
SCALAR_OPERATION = 4  # in a loop that cannot use vector instructions
INTERPRETED_STEP = 1.5e5  # a few calls from Python


class Overrun(Exception):
    """A step would take the count to `needed`, past its ceiling."""

    def __init__(self, needed: float) -> None:
        self.needed = needed


class Work:
    """A count of multiply-adds on one path of a compiled loop, so that no result needs a clock."""

    def __init__(self) -> None:
        self.done, self.ceiling = 0.0, math.inf

    def foresee(self, operations: float) -> None:
        if self.done + operations > self.ceiling:
            raise Overrun(self.done + operations)

    def add(self, operations: float) -> None:
        self.foresee(operations)
        self.done += operations


@dataclass(frozen=True, eq=False, repr=False)
class Diffusion:
    """dZ = [g·C(γP·m(Z) − Z − δ⟨μ,Z⟩1) + growth·Z]dt + g·Σ_Δ^½ dW.

    m(Z)(x) is the least Z(x, u) over the optimal u. `growth` is ½ for the step g/n, and 0 for
    steps that fall more slowly. `rate` is the noise-free flow's, a level mode aside.
    """

    system: TabularSystem
    gain: float
    growth: float
    rate: float
    gaussian: GaussianLaw  # with m(Z) frozen at SZ, the even mix of the tied actions
    work: Work = field(default_factory=Work)

    @cached_property
    def ties(self) -> Ties:
        return Ties.of(self.system)

    @property
    def relaxation_rate(self) -> float:
        """The rate at which the ties forget the past."""
        return self.gain * self.rate - self.growth

    @property
    def is_near_threshold(self) -> bool:
        return self.relaxation_rate < self.growth

    @property
    def fastest(self) -> float:
        return self.gain * float(self.system.rates.max())

    def frozen_amse(self, measure: Measure) -> float:
        return self.gaussian.amse(self.gain, measure)[0]

    def frozen_covariance(self, measure: Measure, diagonal: bool) -> Floats:
        if diagonal and measure.is_identity:
            return self.gaussian.variances(self.gain)
        covariance = self.gaussian.covariance(self.gain, measure)
        return covariance.diagonal() if diagonal else covariance


@dataclass(frozen=True, eq=False, repr=False)
class PathBatch:
    """One independent estimate of the measured limit."""

    mean: Floats
    variance: float  # the trace of the covariance
    detail: Any  # what the sampler needs for the whole covariance
    scatter: Floats  # [replicates] how far each one's AMSE lies from the batch's


class Sampler(Protocol):
    """Draws the measured limit at one resolution in time."""

    name: ClassVar[str]
    least_error: ClassVar[float]  # relative, which neither batches nor shorter steps remove
    extrapolation: ClassVar[float]  # what still shorter steps add, as a share of the last halving

    @property
    def replicates(self) -> int:
        """The independent values of the AMSE in a batch."""

    def forecast(self) -> tuple[float, float]:
        """The operations to `prepare`, and for a batch, as far as they are known so far."""

    def prepare(self) -> None:
        """Do the work that all batches share."""

    def refined(self) -> "Sampler":
        """The same with half the time steps."""

    def batch(self, seed: int, coarse: bool = False) -> PathBatch:
        """With `coarse`, the same noise is followed in steps twice as long."""

    def covariance(self, batches: list[PathBatch], diagonal: bool) -> Floats:
        """The covariance about the mean, or its diagonal. Its trace is the batches' variance."""

    def sample(self, batches: list[PathBatch], count: int, rng: np.random.Generator) -> Floats: ...
