"""Exact numbers and polynomials: reading them in, and writing them out in lowest terms."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import sympy
from sympy.polys.matrices import DomainMatrix
from sympy.polys.rings import PolyElement

from savar.numerics.arrays import EPS

G, GAMMA, DELTA = sympy.symbols("g gamma delta")

SIMPLE_DENOMINATOR = 10**6
MAX_FACTORED_DEGREE = 16
MAX_FACTORED_TERMS = 60


def exact(value: Any) -> sympy.Expr:
    """A number or an expression, with each float read as the fraction that it rounds from.

    >>> exact(1 / 3), exact(0.1 + 0.2), exact(1 - 1e-10)
    (1/3, 3/10, 9999999999/10000000000)
    """
    if not isinstance(value, float):
        expression = sympy.sympify(value, strict=True)
        return expression.xreplace({x: exact(float(x)) for x in expression.atoms(sympy.Float)})
    simple = Fraction(value).limit_denominator(SIMPLE_DENOMINATOR)
    if not math.isclose(simple, value, rel_tol=4 * EPS):
        simple = Fraction(f"{value:.15g}")
    return sympy.Rational(simple)


def coefficients(polynomial: PolyElement) -> list[PolyElement]:
    """The coefficients in the ring's first variable, from the highest power down."""
    return [polynomial.coeff_wrt(0, k) for k in range(max(polynomial.degree(), 0), -1, -1)]


def from_coefficients(highest_first: Sequence[Any], ring: Any) -> PolyElement:
    return sum(ring(c) * ring.gens[0] ** k for k, c in enumerate(reversed(highest_first)))


def homogenized(
    polynomial: PolyElement, top: PolyElement, bottom: PolyElement, degree: int
) -> PolyElement:
    """bottom^degree·polynomial(top/bottom), in the ring's first variable."""
    terms = coefficients(polynomial)
    value, power = polynomial.ring.zero, bottom ** (degree + 1 - len(terms))
    for term in terms:
        value, power = value * top + term * power, power * bottom
    return value


def clear_denominators(matrix: DomainMatrix) -> tuple[DomainMatrix, PolyElement]:
    """A matrix of rational functions, as a polynomial matrix and one denominator."""
    denominator, numerators = matrix.clear_denoms(convert=True)
    return numerators, denominator.element


def as_integers_if_constant(*matrices: DomainMatrix) -> tuple[DomainMatrix, ...]:
    """Plain integers multiply many times faster than constant polynomials."""
    if all(entry.is_ground for matrix in matrices for entry in matrix.iter_values()):
        return tuple(matrix.convert_to(sympy.ZZ) for matrix in matrices)
    return matrices


def characteristic_factors(matrix: DomainMatrix) -> Counter[PolyElement]:
    """The irreducible factors of det(xI − matrix), with x the ring's first variable."""
    factors: Counter[PolyElement] = Counter()
    if matrix.shape[0]:
        for factor, count in as_integers_if_constant(matrix)[0].charpoly_factor_list():
            monic = from_coefficients(factor, matrix.domain.ring)
            factors[monic if monic.LC > 0 else -monic] += count
    return factors


def split(polynomials: Iterable[tuple[PolyElement, int]]) -> Counter[PolyElement]:
    """A product of powers, with each base factored as far as is quick."""
    factors: Counter[PolyElement] = Counter()
    for base, power in polynomials:
        content, rest = base.primitive()
        monomial = base.ring({tuple(map(min, zip(*rest, strict=True))): 1})
        for part in (monomial, rest.quo_term(monomial.LT)):
            quick = len(part) <= MAX_FACTORED_TERMS and max(map(sum, part)) <= MAX_FACTORED_DEGREE
            unit, parts = part.factor_list() if quick or len(part) == 1 else (1, [(part, 1)])
            content *= unit
            for factor, count in parts:
                # 1 − γ and 2g − 1 read better than their negatives.
                sign = 1 if factor[min(factor, key=lambda m: (-m[0], sum(m)))] > 0 else -1
                factors[sign * factor] += count * power
                content *= sign**count
        factors[base.ring(content)] += power
    return factors


@dataclass(frozen=True, eq=False)
class Ratio:
    """A polynomial over a product of known factors, which cancel without a polynomial gcd."""

    numerator: PolyElement
    denominator: Counter[PolyElement]

    def as_expr(self) -> sympy.Expr:
        numerator, powers = self.numerator, []
        if not numerator:
            return sympy.S.Zero
        # Division is slow and rarely exact, so the integers at one point are tried first.
        point = [1009 + 102 * k**3 for k in range(numerator.ring.ngens)]
        value = numerator(*point)
        for factor, power in self.denominator.items():
            divisor = 0 if factor.is_ground else factor(*point)
            while power and divisor and value % divisor == 0:
                quotient, remainder = numerator.div(factor)
                if remainder:
                    break
                numerator, value, power = quotient, value // divisor, power - 1
            powers.append((factor, -power))
        powers += split([(numerator, 1)]).items()
        return sympy.Mul(*(factor.as_expr() ** power for factor, power in powers))


def tidy(fraction: Any) -> sympy.Expr:
    """A rational function, factored."""
    return Ratio(fraction.numer, split([(fraction.denom, 1)])).as_expr()


def first_term_near_one(polynomial: PolyElement) -> tuple[PolyElement, int]:
    """(c, k) such that a non-zero polynomial is c·(1 − γ)^k to leading order as γ → 1."""
    gamma = polynomial.ring(GAMMA)
    order = 0
    while not (coefficient := polynomial.subs(gamma, 1)):
        order += 1
        polynomial = (-polynomial.diff(gamma)).quo_ground(order)
    return coefficient, order
