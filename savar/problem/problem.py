"""An algorithm applied to a model: where θ converges, how it is sampled, and how errors read."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from scipy import sparse

from savar.errors import ArgumentError, SavarError
from savar.models.dynamics import ActionValues
from savar.models.mdp import MDP
from savar.models.soft import epsilon_greedy
from savar.numerics.arrays import Floats
from savar.problem import named_measures, visiting
from savar.problem.algorithms import Algorithm, FixedPoint
from savar.problem.layout import Layout
from savar.problem.measures import NORMS, Measure, require_sum_of_squares
from savar.problem.sampling import Trajectory
from savar.problem.schedules import Harmonic, Polynomial, Schedule, as_schedule

LONG_LAG = 300  # updates of the most visited entry, between two of an entry drawn from μ


class Problem(Layout):
    """The facts that theory and simulation share. Every array here is in the sign of costs.

    Nothing is solved until it is asked for, so a rule with no limit can still be simulated.
    """

    def __init__(self, mdp: MDP, algorithm: Algorithm, theta0: Any = None) -> None:
        if not isinstance(mdp, MDP):
            raise ArgumentError(f"mdp must be a savar.MDP, not {type(mdp).__name__}.")
        if not isinstance(algorithm, Algorithm):
            raise ArgumentError(
                f"algorithm must be a value such as savar.QLearning(), not {algorithm!r}."
            )
        if logged := getattr(mdp, "sampling", None):  # an estimate brings that of its log
            algorithm = visiting.sampled_by_default(algorithm, mdp, logged)
        super().__init__(mdp, algorithm.rule)
        self.algorithm = algorithm
        self.start = self.initial_thetas(theta0)[0]  # It decides the limit, if there are several.
        self.time_limit = visiting.time_limit_of(self)
        if self.rule.clock == "episodes":
            self.require_episodes("use another clock")
        self.rule.check(self)
        if algorithm is not self.rule:
            algorithm.check(self)

    def require_episodes(self, otherwise: str) -> None:
        """Raise unless the sampling has episodes to count."""
        if not isinstance(self.rule.sampling, Trajectory):
            behavior = "fit.behavior" if hasattr(self.mdp, "sampling") else ""
            raise ArgumentError(
                "Only a trajectory has episodes.", f"Use Trajectory({behavior}), or {otherwise}."
            )
        if not (self.dynamics.episodic or self.time_limit):
            raise ArgumentError(
                "This model never ends an episode.",
                f"Use Trajectory(time_limit=...), or {otherwise}.",
            )

    @property
    def target(self) -> str:
        """What θ converges to, in words."""
        return self.rule.target

    @property
    def learns_policy(self) -> bool:
        """Whether the estimate has a value for each action, and so a greedy policy."""
        return self.rule.blocks[0].kind == "pairs"

    @cached_property
    def _limit(self) -> FixedPoint:
        return self.rule.limit(self)

    @property
    def theta_star(self) -> Floats:
        """[size] the limit."""
        return self._limit.theta

    @property
    def values(self) -> ActionValues:
        """The action values that the rule learns."""
        return self._limit.values

    @cached_property
    def greedy_policy(self) -> Floats:
        """[d] uniform over each state's best actions at θ*."""
        return self.dynamics.uniform_over(self.values.optimal)

    @cached_property
    def target_policy(self) -> Floats:
        """[d] the policy that the rule bootstraps from at θ*: greedy, or ε-greedy for SARSA."""
        if not self.rule.softness:
            return self.greedy_policy
        return epsilon_greedy(self.dynamics, self.values.optimal, self.rule.softness)

    @cached_property
    def behavior(self) -> Floats:
        """[d] the probability of each action along a trajectory, at θ*."""
        return visiting.behavior_of(self, lambda: self.values.gaps)

    @cached_property
    def pi(self) -> Floats:
        """[table_size] samples of each entry per step in the long run; 0 if it is not visited."""
        return visiting.visit_rates(self, self.behavior)

    @property
    def clock(self) -> str:
        """What the schedule's k counts: "visits", "global" or "episodes"."""
        return "global" if self.algorithm.inverts else str(self.rule.clock)

    @property
    def counts_visits(self) -> bool:
        """Whether the schedule's k counts each entry's own visits."""
        return self.clock == "visits"

    @property
    def count(self) -> str:
        """The schedule's k as the literature writes it, as in the step g/n(x,u)."""
        if self.counts_visits:
            return "n(x)" if self.evaluates_policy else "n(x,u)"
        return "k" if self.clock == "episodes" else "n"

    @property
    def has_plain_table(self) -> bool:
        """Whether θ is a table that moves with a scalar gain, and is reported as it is."""
        return self.features is None and self.algorithm.scalar_gain and not self.algorithm.averages

    @cached_property
    def step_scale(self) -> float:
        """How far a unit step can move an action value, relative to the error that drives it."""
        return float(self.algorithm.step_scale(self))

    def schedule(self, schedule: Any) -> Schedule:
        """The user's schedule, checked against the algorithm, with its offset filled in."""
        algorithm = self.algorithm
        checked = as_schedule(algorithm.default_schedule if schedule is None else schedule)
        if not algorithm.takes_step and (checked.gain, checked.exponent) != (1, 1):
            raise ArgumentError(
                f"{type(algorithm).__name__} takes no step, so not {checked}.",
                "Leave the schedule out.",
            )
        return self.with_offset(checked)

    def with_offset(self, schedule: Schedule) -> Schedule:
        if not isinstance(schedule, Harmonic | Polynomial) or schedule.offset is not None:
            return schedule
        return schedule.with_default_offset(self.step_scale * (2 if self._level_lags() else 1))

    def _level_lags(self) -> bool:
        """Whether ⟨μ,H⟩ rests on entries that the global clock leaves far behind the others.

        The level is then fed back with a long delay, and large steps make it swing.
        """
        plain = self.features is None and not self.algorithm.inverts
        if self.delta and plain and self.rule.clock == "global":
            with suppress(SavarError):  # The visit rates may be out of reach.
                pi, visited = self.pi, self.pi > 0
                return bool(self.mu[visited] @ (pi.max() / pi[visited]) > LONG_LAG)
        return False

    def measure(self, error: Any, norms: bool = False) -> Measure:
        """The measure of this name, or of a user's weights.

        "max", "max-q" and "span" are refused unless the caller says that it applies `norms`.
        """
        if not norms:
            require_sum_of_squares(error)
        if not isinstance(error, str):
            return Measure.from_weights(error, self.size)
        match error:
            case "full":
                slow = sparse.eye_array(self.size, format="csr")[self.slow]
                return Measure(error, self.size, None if self.slow.all() else slow)
            case "q":
                return named_measures.recovered_q(self)
            case "centered":
                return named_measures.centered(self)
            case "gaps":
                return named_measures.gaps(self, self.greedy_policy)
            case "table":
                return named_measures.one_table(self)
            case _ if error in NORMS:
                return named_measures.by_norm(self, error)
        raise ArgumentError(
            'error must be "full", "q", "centered", "gaps", "table", "max", "max-q", "span" or a '
            f"matrix of weights, not {error!r}."
        )
