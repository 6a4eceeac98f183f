"""The Lyapunov equation in exact arithmetic, as a rational function of the gain.

Write A = F/c − shift·I with F and c polynomial, and T(X) = FX + XFᵀ. Then

    Σ∞ = g·c·(w − T)⁻¹N,    w = c·(2·shift − 1/g).

If p(T) = 0, then p(w)·(w − T)⁻¹ is the polynomial part of p(w)·Σ_k Tᵏ/w^(k+1), so only products
of polynomials are needed. The roots of p are the sums of two roots of F's minimal polynomial.
Because PS has the eigenvalues of SP and zeros, their number depends on the states, not the pairs.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

from sympy.polys.matrices import DomainMatrix
from sympy.polys.rings import PolyElement

from savar.errors import TooLargeError
from savar.studies.closed_form.algebra import (
    Ratio,
    as_integers_if_constant,
    characteristic_factors,
    clear_denominators,
    coefficients,
    from_coefficients,
    homogenized,
    split,
)

MAX_OPERATIONS = 3e7
MAX_DIGITS = 4000  # Python prints no integer of more than 4,300


def _power_sums(monic: PolyElement, count: int) -> list[PolyElement]:
    """Σλᵏ over the roots, for k = 0, …, count, by Newton's identities."""
    a, degree = coefficients(monic), monic.degree()
    sums = [monic.ring(degree)]
    for k in range(1, count + 1):
        first = k * a[k] if k <= degree else monic.ring.zero
        sums.append(-sum((a[j] * sums[k - j] for j in range(1, min(k, degree + 1))), first))
    return sums


def _count_sums(f: PolyElement, h: PolyElement) -> int:
    return math.comb(f.degree() + 1, 2) if f == h else f.degree() * h.degree()


def root_sums(f: PolyElement, h: PolyElement) -> PolyElement:
    """The monic polynomial whose roots are a root of f plus one of h; each pair once if f = h."""
    ring, degree = f.ring, _count_sums(f, h)
    left, right = _power_sums(f, degree), _power_sums(h, degree)
    sums, a = [ring(degree)], [ring.one]
    for k in range(1, degree + 1):
        total = sum(math.comb(k, j) * left[j] * right[k - j] for j in range(k + 1))
        sums.append((total + 2**k * left[k]).quo_ground(2) if f == h else total)
        a.append(-sum((a[j] * sums[k - j] for j in range(k)), ring.zero).quo_ground(k))
    return from_coefficients(a, ring)


class ExactLyapunov:
    """(gA + ½I)Σ + Σ(gA + ½I)ᵀ + g²N = 0, for matrices of rational functions.

    The ring's first variable, g, which A and N do not contain, also serves as w.
    """

    def __init__(self, A: DomainMatrix, noise: DomainMatrix, shift: Any) -> None:
        self.size, self.shift = A.shape[0], shift
        self.ring = shift.numer.ring
        shifted = A + DomainMatrix.eye(self.size, A.domain) * shift
        self.F, self.scale = clear_denominators(shifted)
        self.noise, self.noise_scale = clear_denominators(noise)
        self.factors = characteristic_factors(self.F)

    @cached_property
    def _jordan_size(self) -> int:
        """The size of F's largest Jordan block."""
        if max(self.factors.values(), default=1) == 1:
            return 1
        (F,) = as_integers_if_constant(self.F)
        identity = DomainMatrix.eye(self.size, F.domain)
        nilpotent = identity * F.domain.zero
        for coefficient in coefficients(math.prod(self.factors)):
            nilpotent = F * nilpotent + identity * F.domain.convert(coefficient)
        size, power = 1, nilpotent
        while not power.is_zero_matrix:
            size, power = size + 1, power * nilpotent
        return size

    def _factor_pairs(self, jordan_size: int) -> Iterator[tuple[PolyElement, PolyElement, int]]:
        sizes = [(f, min(count, jordan_size)) for f, count in self.factors.items()]
        for (f, i), (h, j) in combinations_with_replacement(sizes, 2):
            yield f, h, i + j - 1

    @cached_property
    def _annihilator(self) -> Counter[PolyElement]:
        """The factors of p."""
        factors: Counter[PolyElement] = Counter()
        for f, h, power in self._factor_pairs(self._jordan_size):
            factors |= Counter({root_sums(f, h): power})
        return factors

    def _cost(self, outputs: int, jordan_size: int) -> tuple[float, float]:
        """Roughly, the products of coefficients that `outputs` results take, and their digits."""
        pairs = list(self._factor_pairs(jordan_size))
        degree = sum(_count_sums(f, h) * power for f, h, power in pairs)
        entries, noises = list(self.F.iter_values()), list(self.noise.iter_values())
        terms = 1.0
        for k in range(1, self.ring.ngens):
            in_p = sum(
                power * _count_sums(f, h) * max(f.degree(k) / f.degree(), h.degree(k) / h.degree())
                for f, h, power in pairs
            )
            terms *= 1 + in_p + max((noise.degree(k) for noise in noises), default=0)
        bits = degree * max((entry.max_norm().bit_length() for entry in entries), default=0)
        bits += max((noise.max_norm().bit_length() for noise in noises), default=0)
        stepping = self.size * len(entries) * (1 + bits / 5000)
        combining = outputs * (100 + degree * (1 + (bits / 1000) ** 1.6))
        terms *= (sum(map(len, entries)) / max(len(entries), 1)) ** 2
        return degree * terms * (stepping / 4 + combining), bits * math.log10(2)

    def require_affordable(self, outputs: int) -> None:
        """Refuse a request from its expected cost; the estimate that is quicker comes first."""
        operations, digits = self._cost(outputs, 1)
        if operations <= MAX_OPERATIONS and digits <= MAX_DIGITS:
            operations, digits = self._cost(outputs, self._jordan_size)
        if digits > MAX_DIGITS:
            raise TooLargeError(
                f"This formula would hold integers of about {digits:,.0f} digits, and the limit "
                f"is {MAX_DIGITS:,}.",
                "Give the model simpler fractions, or use linearize() for numbers.",
            )
        if operations > MAX_OPERATIONS:
            raise TooLargeError(
                f"This formula would take about {operations:.0e} exact operations, and the limit "
                f"is {MAX_OPERATIONS:.0e}.",
                'Keep fewer symbols (symbolic="g"), ask for fewer entries (amse(), or '
                "error=weights), or use linearize() for numbers.",
            )

    def stability_conditions(self, inverse_gain: Any) -> Iterator[tuple[PolyElement, ...]]:
        """Products that are all positive exactly when gA + ½I is Hurwitz.

        A real polynomial is Hurwitz if and only if that of its roots' sums has positive
        coefficients.
        """
        w = 2 * self.shift - inverse_gain
        for f in self.factors:
            sums = root_sums(f, f)
            for k in range(sums.degree()):
                value = homogenized(sums, w.numer * self.scale, w.denom, sums.degree())
                yield (value, w.denom * self.scale) if sums.degree() % 2 else (value,)
                sums = sums.diff(0).quo_ground(k + 1)

    def solve(self, weights: DomainMatrix, gain: Any, trace: bool) -> list[Ratio]:
        """The upper triangle of EΣ∞Eᵀ by rows, or its trace alone, where E is `weights`."""
        E, weight_scale = clear_denominators(weights)
        p = math.prod((f**power for f, power in self._annihilator.items()), start=self.ring.one)
        degree = p.degree()
        w = (2 * self.shift - 1 / gain) * self.scale
        denominator = split(
            [(gain.denom, 1), (self.noise_scale, 1), (weight_scale, 2)]
            + [
                (homogenized(f, w.numer, w.denom, f.degree()), power)
                for f, power in self._annihilator.items()
            ]
        )
        ratios = []
        for moments in zip(*self._moments(E, max(degree, 1), trace), strict=True):
            product = p * from_coefficients(moments, self.ring)
            whole = p.new({(k - degree, *m): c for (k, *m), c in product.items() if k >= degree})
            numerator = homogenized(whole, w.numer, w.denom, degree) * gain.numer * self.scale
            ratios.append(Ratio(numerator, denominator))
        return ratios

    def _moments(self, E: DomainMatrix, count: int, trace: bool) -> Iterator[list[Any]]:
        """E·Tᵏ(N)·Eᵀ for k < count: its upper triangle, or its trace."""
        F, X, E = as_integers_if_constant(self.F, self.noise, E)
        gram = (E.transpose() * E).to_dok()
        for _ in range(count):
            if trace:
                entries = X.to_dok()
                yield [sum(gram[place] * entries[place] for place in gram.keys() & entries.keys())]
            else:
                rows = (E * X * E.transpose()).to_list()
                yield [entry for i, row in enumerate(rows) for entry in row[i:]]
            X = F * X
            X += X.transpose()
