"""The linear part of the diffusion, solved exactly at every time scale.

Write m(Z) = SZ + u, where u(x) ≤ 0 is how far the least of a tie falls below the tie's mean. Then
dZ = (FZ + Bu)dt + noise, and u depends only on the differences DZ within the ties.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from savar.errors import PrecisionError
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.exponential import Exponential, Propagator, doubling_steps
from savar.problem.measures import Measure
from savar.theory.ties.diffusion import Diffusion

_LEAST_OCTAVES, _MOST_OCTAVES = 11, 400


@dataclass(frozen=True, eq=False, repr=False)
class FrozenPart:
    diffusion: Diffusion
    measure: Measure

    @cached_property
    def shortest_step(self) -> float:
        """At most about 1/(32‖F‖)."""
        return 1 / (32 * self.diffusion.fastest * (2 + self.diffusion.system.delta))

    @cached_property
    def core(self) -> Ints:
        system = self.diffusion.system
        return np.flatnonzero(system.S.sum(axis=0) + system.delta * system.mu)

    @cached_property
    def B(self) -> Floats:
        system, ties = self.diffusion.system, self.diffusion.ties
        pull = self.diffusion.gain * system.gamma * system.rates
        return pull[:, None] * system.P[:, ties.states].toarray()

    def differences(self, X: Floats) -> Floats:
        """DX: each tied row less the first of its tie."""
        ties = self.diffusion.ties
        return X[ties.pairs[ties.later]] - X[ties.first[ties.later]]

    @cached_property
    def D(self) -> Floats:
        return self.differences(np.eye(self.diffusion.system.size))

    @cached_property
    def propagators(self) -> list[Propagator]:
        """Propagator j takes the step 2ʲ·`shortest_step`. By the last, the start is forgotten."""
        diffusion, h = self.diffusion, self.shortest_step
        F = diffusion.gain * diffusion.system.A + diffusion.growth * np.eye(diffusion.system.size)
        least, steps = self.octaves_to_span(12 / diffusion.relaxation_rate), list[Propagator]()
        for step in doubling_steps(h * F, h * self.B, self.core):
            if len(steps) > _MOST_OCTAVES or step.decay.norm > 1e50:
                raise PrecisionError("the even mix of the tied actions is unstable at this gain")
            steps.append(step)
            if len(steps) > least and step.decay.norm <= 1e-6:
                break
            entries = len(steps) * step.decay.columns.size
            require_memory(entries, "The tied law's steps", "Use a smaller model.")
        return steps

    def octaves_to_span(self, time: float) -> int:
        return max(_LEAST_OCTAVES - 1, math.ceil(math.log2(time / self.shortest_step)))

    def lyapunov(
        self, source: Floats, times: Callable[[Exponential, Floats], Floats] = Exponential.times
    ) -> Floats:
        """∫e^(Fs)·source·e^(Fᵀs)ds: Simpson's rule over two shortest steps, then by doubling."""

        def moved(step: Propagator, X: Floats) -> Floats:
            return times(step.decay, times(step.decay, X).T)

        first, second = self.propagators[:2]
        X = (source + 4 * moved(first, source) + moved(second, source)) * (self.shortest_step / 3)
        for step in self.propagators[1:]:
            if step.decay.norm > 1e-8:
                X += moved(step, X)
        return (X + X.T) / 2

    @cached_property
    def covariance(self) -> Floats:
        """Of the Gaussian part X, which is Z with u = 0."""
        return self.lyapunov(np.diag(self.diffusion.gain**2 * self.diffusion.system.noise))

    @cached_property
    def variance(self) -> float:
        """The trace of X's measured covariance. The exact solver checks the doubling."""
        exact, variances = self.diffusion.frozen_amse(self.measure), self.covariance.diagonal()
        own = np.trace(self.measure.of_covariance(self.covariance))
        least = variances.min(where=variances > 0, initial=math.inf)
        if not abs(own - exact) <= 1e-3 * abs(own) + 1e-9 * least:
            raise PrecisionError("rounding swamps its slowest mode")
        return exact

    @cached_property
    def sensitivity(self) -> Floats:
        """2LB with FᵀL + LF + EᵀE = 0. Its product with Cov(Z, u) adds to the measured variance."""
        outputs = self.measure(np.eye(self.measure.size))
        weights = outputs if self.measure.is_identity else outputs @ outputs.T
        return 2 * self.lyapunov(weights, Exponential.transpose_times) @ self.B


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """The linear part in past time, on `count` steps of each of these octaves in turn.

    `count` is a power of two, and the last node is now.
    """

    frozen: FrozenPart
    octaves: list[int]
    count: int

    @cached_property
    def steps(self) -> Floats:
        return np.repeat(np.ldexp(self.frozen.shortest_step, self.octaves), self.count)

    def influence(
        self,
        at_node: Callable[[Propagator], Floats],
        at_next: Callable[[Propagator], Floats | float],
    ) -> tuple[Floats, Floats]:
        """Carry forward the columns that each node adds to Z, there and at the next node.

        Returns D times them at every node, as [node, difference, column], and their value now.
        """
        propagators, D = self.frozen.propagators, self.frozen.differences
        old = np.zeros((len(self.frozen.B), 0))
        latest = at_node(propagators[self.octaves[0]])
        nodes, width = len(self.steps) + 1, latest.shape[1]
        seen = np.zeros((nodes, len(D(latest)), nodes * width))
        seen[0, :, :width] = D(latest)
        for block, j in enumerate(self.octaves):
            step, view, recent = propagators[j], self.frozen.D.T, latest
            for node in range(block * self.count + 1, (block + 1) * self.count + 1):
                view, recent = step.decay.transpose_times(view), step.decay.times(recent)
                recent[:, -width:] += at_next(step)
                recent = np.hstack([recent, at_node(step)])
                seen[node, :, : (node + 1) * width] = np.hstack([view.T @ old, D(recent)])
            whole_block = propagators[j + self.count.bit_length() - 1].decay
            old = np.hstack([whole_block.times(old), recent[:, :-width]])
            latest = recent[:, -width:]
        return seen, np.hstack([old, latest])

    @cached_property
    def response(self) -> tuple[Floats, Floats]:
        """The influence of u, interpolated linearly between the nodes."""
        return self.influence(lambda step: step.rising, lambda step: step.held - step.rising)

    @cached_property
    def noise(self) -> tuple[Floats, Floats, Floats]:
        """The maps from standard normals ξ to DX, as [node, difference, ξ], and to E[X now | ξ].

        Also how much rounding may have added to the spread of each tie's differences.
        """
        frozen = self.frozen
        shared = frozen.differences(frozen.covariance).T
        lagged, with_present = self.influence(lambda _: shared, lambda _: 0.0)
        rows = lagged.shape[2]
        # With the present first, a seed gives similar paths at every gain.
        covariance = lagged.reshape(rows, rows)[::-1, ::-1].T
        ties, variances = frozen.diffusion.ties, frozen.covariance.diagonal()
        rounding = 1e-15 * (variances[ties.pairs] + variances[ties.first])[ties.later] + 1e-280
        own = frozen.differences(shared).diagonal().clip(0)
        floor = np.tile(rounding + 1e-9 * own, len(lagged))[::-1]
        for jitter in (1, 1e2, 1e4):
            factor, failed = linalg.lapack.dpotrf(covariance + np.diag(jitter * floor), lower=True)
            if not failed:
                present = linalg.solve_triangular(factor, with_present[:, ::-1].T, lower=True).T
                added = np.sqrt(own + jitter * rounding) - np.sqrt(own)
                blur = np.bincount(ties.owner[ties.later], added).astype(float)
                return np.ascontiguousarray(factor[::-1]).reshape(lagged.shape), present, blur
        raise PrecisionError("rounding swamps the differences between the tied actions")
