"""The limit law of the scaled error at one gain."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from savar.errors import SavarError
from savar.numerics.arrays import Floats, generator, read_only, require_memory, whole_number
from savar.numerics.display import Summary
from savar.problem.measures import Measure
from savar.theory.law import Law
from savar.theory.norms import method_of


@dataclass(frozen=True, eq=False, repr=False)
class Limit(Summary):
    """The law that n^(rate/2)·E·θ̃ converges to, so that the MSE tends to amse/n^rate.

    `rate` is 1, or ρ for the step g/n^ρ. `standard_error` is that of `amse`, and 0 if exact.
    For "max" and "span", `mean`, `covariance` and `sample` are of the vector that the norm reads.
    """

    gain: float
    amse: float
    standard_error: float
    _law: Law
    _measure: Measure
    _sign: int
    _find_least: Callable[[], tuple[float, float]] | None = None

    @property
    def rate(self) -> float:
        return self._law.exponent

    @property
    def method(self) -> str:
        return method_of(self._law, self._measure)

    @cached_property
    def _least(self) -> tuple[float | None, float | None]:
        with suppress(SavarError):  # Σ* may not exist.
            if self._find_least:
                return self._find_least()
        return None, None

    @property
    def lower_bound(self) -> float | None:
        """For "max" and "span": that norm under Σ*, at the worst optimal policy.

        None for other measures, and where the MSE falls more slowly than 1/n.
        """
        return self._least[0]

    @property
    def lower_bound_standard_error(self) -> float | None:
        return self._least[1]

    @cached_property
    def mean(self) -> Floats:
        """Zero, unless optimal actions tie."""
        return read_only(self._sign * self._law.mean(self.gain, self._measure) + 0.0)

    @cached_property
    def covariance(self) -> Floats:
        """Σ∞ = lim n^rate·E[θ̃θ̃ᵀ]: the second moment, with the mean included."""
        return read_only(self._law.covariance(self.gain, self._measure))

    def sample(self, k: int, *, rng: Any = 0) -> Floats:
        """[k, d] independent draws."""
        k = whole_number(k, "k")
        require_memory(k * self._measure.size, "The samples", "Draw fewer.")
        return self._sign * self._law.sample(self.gain, self._measure, k, generator(rng))

    def headline(self) -> str:
        mse = f"{self.amse:.6g}/n" + (f"^{self.rate:.3g}" if self.rate < 1 else "")
        return f"At gain {self.gain:.6g}, the {self._measure.name} MSE tends to {mse}."

    def rows(self) -> list[tuple[str, Any]]:
        sampled: list[tuple[str, Any]] = []
        if self.standard_error:
            sampled.append(("standard error", self.standard_error))
        if self.lower_bound is not None:
            sampled += [("lower bound", self.lower_bound), ("its standard error", self._least[1])]
        return [("AMSE", self.amse), *sampled, ("method", self.method)]
