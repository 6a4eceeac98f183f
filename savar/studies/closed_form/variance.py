"""The exact variance of one error measure: its value, its minimiser and its growth as γ → 1."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from sympy.polys.rings import PolyElement

from savar.errors import ArgumentError, NoTheoryError, TooLargeError
from savar.numerics.arrays import number_in
from savar.studies.closed_form.algebra import (
    GAMMA,
    G,
    Ratio,
    coefficients,
    first_term_near_one,
    split,
    tidy,
)
from savar.studies.closed_form.system import ExactSystem

MAX_DIGITS_TO_FACTOR = 8000
MAX_SYMBOLIC_DEGREE = 4


class ExactVariance:
    """`tie_breaks` lists the optimal policies where there are several. Such ties carry no noise,
    so they leave the formula alone, but each must be stable for it to hold."""

    def __init__(self, system: ExactSystem, error: Any, tie_breaks: list[np.ndarray]) -> None:
        self.system = system
        weights = system.weights(error)
        self.equation, self.weights = system.equation(weights, system.greedy)
        self._to_check = [system.equation(weights, policy)[0] for policy in tie_breaks]

    def _gain(self, gain: Any) -> Any:
        """A gain as a rational function; γ and δ take their values where they are not symbols."""
        system = self.system
        if isinstance(gain, sympy.Expr):
            gain = gain.xreplace(
                {s: v for s, v in system.values.items() if s not in system.symbols}
            )
        else:
            number_in(gain, "gain", "(-inf, inf)")
        element = system.element(gain)
        if tidy(element).is_nonpositive:
            raise ArgumentError(f"gain must be positive, not {gain}.")
        return element

    def _fails(self, inverse_gain: Any, sign: Callable[[PolyElement], int | None]) -> bool:
        """Whether gA + ½I is known not to be Hurwitz; `sign` gives None where it cannot tell."""
        verdicts = set()
        for equation in self._to_check or [self.equation]:
            signs = ([*map(sign, c)] for c in equation.stability_conditions(inverse_gain))
            verdicts.add(any(0 in s or (None not in s and s.count(-1) % 2) for s in signs))
        if len(verdicts) > 1 and (
            self.system.delta or self.equation.size < self.system.problem.size
        ):
            raise NoTheoryError(
                "At this gain, finiteness depends on how ties are broken.", "Use linearize()."
            )
        return any(verdicts)

    def is_infinite(self, gain: Any) -> bool:
        """Whether the gain is too small whatever the symbols are; for g itself, every gain."""
        element = self._gain(gain)
        self.equation.require_affordable(1)
        inverse = 0 * element if element.numer.degree() > 0 else 1 / element
        return self._fails(inverse, lambda p: int(sympy.sign(p.LC)) if p.is_ground else None)

    def _trace(self, gain: Any) -> Ratio:
        return self.equation.solve(self.weights, self._gain(gain), trace=True)[0]

    def amse(self, gain: Any) -> sympy.Expr:
        return sympy.oo if self.is_infinite(gain) else self._trace(gain).as_expr()

    def covariance(self, gain: Any) -> sympy.ImmutableMatrix:
        size = self.weights.shape[0]
        self.equation.require_affordable(math.comb(size + 1, 2))
        ratios = self.equation.solve(self.weights, self._gain(gain), trace=False)
        upper, covariance = np.triu_indices(size), np.empty((size, size), dtype=object)
        covariance[upper] = covariance.T[upper] = [ratio.as_expr() for ratio in ratios]
        return sympy.ImmutableMatrix(covariance)

    def _sign_near_one(self, polynomial: PolyElement) -> int:
        """The sign as γ → 1, for large g, at the model's other values."""
        in_gamma = self.system.at_values(polynomial, keep=[GAMMA])
        lowest = sympy.Poly(in_gamma, GAMMA, G).eject(G).shift(1).terms()[-1]
        (order,), coefficient = lowest
        return (-1) ** order * int(sympy.sign(sympy.Poly(coefficient, G).LC()))

    def leading_term(self, gain: Any) -> sympy.Expr:
        self.equation.require_affordable(1)
        if self._fails(1 / self._gain(gain), self._sign_near_one):
            return sympy.oo
        ratio = self._trace(gain)
        if not ratio.numerator:
            return sympy.S.Zero
        numerator, order = first_term_near_one(ratio.numerator)
        denominator: Counter[PolyElement] = Counter()
        for factor, power in ratio.denominator.items():
            coefficient, vanishing = first_term_near_one(factor)
            denominator += split([(coefficient, power)])
            order -= vanishing * power
        return Ratio(numerator, denominator).as_expr() * (1 - GAMMA) ** order

    def minimizer(self, threshold: float) -> sympy.Expr:
        """The stationary point above the threshold, which is unique since the AMSE is convex."""
        amse = self.amse(G)
        for point in self._stationary_points(amse):
            value = complex(point.xreplace(self.system.values).evalf(30))
            if value.imag == 0 and value.real > threshold * (1 + 1e-9):
                return point
        raise NoTheoryError(
            "The optimal gain is a root of a polynomial with symbols and a degree above two, so "
            "it has no usable closed form.",
            'symbolic="g" gives an exact number on a numeric model, and '
            "linearize().optimal_gain() its value.",
        )

    def _stationary_points(self, amse: sympy.Expr) -> list[sympy.Expr]:
        """Those that can be written down."""
        top, bottom = map(self.equation.ring, sympy.fraction(amse.as_independent(G)[1]))
        numeric = all(not any(monomial[1:]) for part in (top, bottom) for monomial in part)
        if not numeric and bottom.degree() > MAX_SYMBOLIC_DEGREE:
            return []
        digits = sum(math.log10(abs(coefficient)) + 1 for coefficient in top.values())
        if digits > MAX_DIGITS_TO_FACTOR:
            raise TooLargeError(
                f"The AMSE's numerator has {digits:,.0f} digits in all, and the limit for an "
                f"exact minimiser is {MAX_DIGITS_TO_FACTOR:,}.",
                "Use linearize().optimal_gain().",
            )
        points = []
        for factor, _ in (top.diff(0) * bottom - top * bottom.diff(0)).factor_list()[1]:
            polynomial = sympy.Poly(factor.as_expr(), G)
            if polynomial.degree() == 1:
                slope, constant = coefficients(factor)
                points.append(tidy(self.system.domain.field.new(-constant, slope)))
            elif polynomial.degree() == 2:
                points += map(sympy.factor, sympy.roots(polynomial))
            elif polynomial.free_symbols == {G}:
                points += polynomial.real_roots()[-1:]
        return points
