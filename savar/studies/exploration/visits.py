"""The visit laws that a kind of sampling can have."""

from functools import cached_property

import numpy as np
from scipy import optimize, sparse

from savar.errors import TooLargeError
from savar.models.dynamics import Dynamics
from savar.models.visits import visit_law
from savar.numerics.arrays import Floats
from savar.problem.problem import Problem
from savar.problem.sampling import IID

LONGEST_LIMIT = 10_000  # steps of an episode that the design follows one by one
_ALL_ENDED = 1e-14


class VisitLaws:
    """A set of laws π on the pairs. This one has them all, as independent draws do."""

    def law(self, odds: Floats) -> Floats:
        """π when pairs are chosen in proportion to `odds`."""
        return odds / odds.sum()

    def local_model(self, pi: Floats, slopes: Floats) -> tuple[sparse.csr_array, Floats]:
        """Near π: the F with F·π = 0, and a function's slopes in the log odds, given its slopes
        in log π. They need be right only along F's null space."""
        return sparse.csr_array((0, len(pi))), slopes

    def price_bound(self, prices: Floats, residual: Floats) -> tuple[Floats, float]:
        """Prices c ≥ 0 near these, and a number that ⟨c, π⟩ never passes.

        `residual` is what Newton's method leaves of them once F's rows are taken out.
        """
        return np.ones(len(prices)), 1.0


def laws_of(problem: Problem) -> VisitLaws:
    if isinstance(problem.rule.sampling, IID):
        return VisitLaws()
    if problem.time_limit is None:
        return Trajectories(problem.dynamics)
    return TimeLimitedTrajectories(problem.dynamics, problem.time_limit)


class Trajectories(VisitLaws):
    """The laws that balance the flow into and out of every state. They form a polytope."""

    time_limit: int | None = None

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics

    def behavior(self, odds: Floats) -> Floats:
        return odds / self.dynamics.state_sum(odds)[self.dynamics.pair_state]

    def law(self, odds: Floats) -> Floats:
        return visit_law(self.dynamics, self.behavior(odds), self.time_limit)

    def local_model(self, pi: Floats, slopes: Floats) -> tuple[sparse.csr_array, Floats]:
        return self._balance(pi, np.zeros(len(pi))), slopes

    def price_bound(self, prices: Floats, residual: Floats) -> tuple[Floats, float]:
        # prices + residual is 1 plus a combination of F's rows, so its mean is 1 under every π.
        balanced = prices + residual
        lift = max(-float(balanced.min()), 0.0)
        return balanced + lift, 1 + lift

    def _balance(self, pi: Floats, cut: Floats) -> sparse.csr_array:
        """Outflow less inflow, over the visits, for each state but the most visited.

        A share `cut` of each pair's visits is followed by a restart, whatever their outcome.
        """
        dynamics = self.dynamics
        ending = cut + (1 - cut) * dynamics.termination
        restarts = sparse.csr_array(ending[:, None]) @ sparse.csr_array(dynamics.start[None])
        moves = sparse.diags_array(1 - cut) @ dynamics.transitions + restarts
        own = dynamics.selector(np.ones(dynamics.n_pairs)).T
        moves = moves - moves * own  # without staying put, no outflow is a small difference
        net = (sparse.diags_array(moves.sum(axis=1)) @ own - moves).T
        visits = dynamics.state_sum(pi)
        rows = np.delete(np.arange(len(visits)), np.argmax(visits))
        return sparse.csr_array(sparse.diags_array(1 / visits) @ net)[rows]


class TimeLimitedTrajectories(Trajectories):
    """A table cannot see the clock, so under a time limit its laws form no convex set.

    The slopes are exact. For the curvature, the limit acts as a chance of restarting in each
    state. The bound also covers behaviours that do see the clock, so it is not tight.
    """

    time_limit: int

    def __init__(self, dynamics: Dynamics, time_limit: int) -> None:
        self.dynamics, self.time_limit = dynamics, time_limit

    def local_model(self, pi: Floats, slopes: Floats) -> tuple[sparse.csr_array, Floats]:
        dynamics, behavior = self.dynamics, self.behavior(pi)
        state, choose = dynamics.pair_state, dynamics.selector(behavior)
        forward = sparse.csr_array((choose @ dynamics.transitions).T)
        laws = [dynamics.start]
        for _ in range(self._horizon - 1):
            laws.append(forward @ laws[-1])
        visits = np.sum(laws, axis=0)
        # The policy gradient theorem, with the cost ∂/∂π of a function that ignores π's scale.
        costs, value, advantages = slopes / pi, np.zeros(dynamics.n_states), np.zeros(len(pi))
        for law in reversed(laws):
            q = costs + dynamics.transitions @ value
            value = dynamics.state_sum(behavior * q)
            advantages += law[state] * (q - value[state])
        return self._balance(pi, (laws[-1] / visits)[state]), behavior * advantages / visits.sum()

    def price_bound(self, prices: Floats, residual: Floats) -> tuple[Floats, float]:
        def best_surplus(per_step: float) -> float:
            return self._best_episode(prices - per_step)

        return prices, optimize.brentq(best_surplus, 0.0, 2 * prices.max(), rtol=1e-8, maxiter=2000)

    @cached_property
    def _horizon(self) -> int:
        """The limit, or fewer steps if by then every behaviour's episodes have ended."""
        surviving = np.ones(self.dynamics.n_states)
        for steps in range(1, LONGEST_LIMIT + 1):
            surviving = self._best_action(self.dynamics.transitions @ surviving)
            if steps == self.time_limit or surviving.max() < _ALL_ENDED:
                return steps
        raise TooLargeError(
            f"To design a behaviour, a time limit can be at most {LONGEST_LIMIT:,} steps, not "
            f"{self.time_limit:,}.",
            "Lower it, or leave it out.",
        )

    def _best_episode(self, rewards: Floats) -> float:
        value = np.zeros(self.dynamics.n_states)
        for _ in range(self._horizon):
            value = self._best_action(rewards + self.dynamics.transitions @ value)
        return float(self.dynamics.start @ value)

    def _best_action(self, per_pair: Floats) -> Floats:
        return -self.dynamics.state_minimum(-per_pair)
