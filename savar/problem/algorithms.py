"""The interfaces of an algorithm: a rule makes increments to θ, and a method applies them.

The layers above ask these questions, and never test an algorithm's class. Updates are written for
costs. `problem` is a `Problem`, `laws` a `LawSelector`, and `parts` an `Assembly`.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, NamedTuple

from savar.errors import ArgumentError, NoTheoryError
from savar.models.dynamics import ActionValues, Dynamics
from savar.models.mdp import MDP
from savar.numerics.arrays import Floats, finite_array, one_of
from savar.problem.measures import Measure
from savar.problem.printing import ShortRepr
from savar.problem.sampling import Sampling, Synchronous, Trajectory
from savar.problem.schedules import Schedule


class Block(NamedTuple):
    """One part of θ. The estimate is the mean of the `reported` blocks, which come first."""

    name: str = ""
    kind: Literal["pairs", "states", "scalar"] = "pairs"
    reported: bool = True
    schedule: Schedule | None = None  # its own, on a faster time scale


class FixedPoint(NamedTuple):
    """θ*, and the action values that it stands for."""

    theta: Floats
    values: ActionValues


class Algorithm(ShortRepr):
    """A rule under a method. The answers here are the plain method's: θ += α·increment."""

    rule: "Rule"
    burn_in: float = 0.0  # the share of the steps that a mean leaves out

    default_schedule: ClassVar[Schedule | None] = None
    takes_step: ClassVar[bool] = True  # False where `default_schedule` is the only one
    step_exponent: ClassVar[float] = 1.0  # ρ, in the family g/k^ρ that suits it
    scalar_gain: ClassVar[bool] = True  # θ moves by α·increment, and in no other way
    averages: ClassVar[bool] = False  # it reports a mean of the iterates
    inverts: ClassVar[bool] = False  # it cancels A, so its gain is 1 and its clock is global
    attains_optimum: ClassVar[bool] = False  # its covariance is a multiple of Σ*
    uses_jacobian: ClassVar[bool] = False  # a kernel must `note` the gradient of each step
    has_law_under_ties: ClassVar[bool] = True
    is_recursion: ClassVar[bool] = True  # near θ* it is θ̃ += α·(Aθ̃ + Δ), with lin.A and its Σ_Δ

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    def with_options(self, **options: Any) -> Any:
        """The same, with some of its own options or its rule's changed."""
        if unknown := options.keys() - {each.name for each in fields(self)}:  # type: ignore[arg-type]
            raise ArgumentError(f"{self.name} has no option {min(unknown)}.", "Leave it out.")
        return replace(self, **options)  # type: ignore[type-var]

    def check(self, problem: Any) -> None:
        """Raise if it cannot run on this model."""

    def step_scale(self, problem: Any) -> float:
        """How far a unit step can move a value, relative to the error that drives it."""
        return 1 + problem.delta if self.inverts else self.rule.reach(problem)

    def work(self, problem: Any) -> float:
        """About how many plain updates of a table one step costs."""
        raise self._lacks("work")

    def stays_bounded(self, problem: Any) -> bool:
        """Whether no schedule with α ≤ 1 can make the iterates blow up."""
        return False

    def check_theory(self, problem: Any) -> None:
        """Raise NoTheoryError if it has no law here, although its rule has one."""

    def driven(self, system: Any) -> Any:
        """The system that the step drives, given the rule's."""
        return system

    def law(self, laws: Any, measure: Measure, exponent: float) -> tuple[Any, Measure]:
        """The law of what it reports under the step g/k^exponent, made from `laws.plain`."""
        return laws.plain(measure, exponent)

    def verdict(self, step: str, min_gain: float, ties_matter: bool) -> str:
        """When it reaches the rate 1/n under a step such as "g/n(x,u)", in a sentence."""
        if not self.takes_step:
            return f"{self.name} reaches the rate 1/n, with no gain to choose."
        return f"With the step {step}, {self.name} reaches the rate 1/n for g > {min_gain:.6g}."

    def apply(self, parts: Any) -> tuple[Any, Any]:
        """What the loop runs: a part with `learn`, and the learner that it is given."""
        return parts.kernel, parts.learner()

    def _set(self, option: str, value: Any) -> None:
        object.__setattr__(self, option, value)

    def _lacks(self, member: str) -> ArgumentError:
        return ArgumentError(
            f"{type(self).__name__} does not implement {member}().",
            "Implement it, or write the update as a function under @savar.rule.",
        )


class _Untaken:
    """The value of each of the core's options on a rule that does not take it."""

    delta: float = 0.0  # with `mu`, the relative term δ⟨μ,θ⟩
    mu: Any = None
    lam: float = 0.0  # of an eligibility trace
    features: Any = None
    eligibility: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Rule(_Untaken, Algorithm):
    """What a transition adds to θ. On its own, a rule runs under the plain method.

    The step's count k is each entry's own visits under the "visits" clock, all transitions under
    the "global" clock, and episodes under the "episodes" clock.
    """

    _: KW_ONLY
    clock: str | None = None
    sampling: Sampling = field(default_factory=Trajectory)

    def __post_init__(self) -> None:
        if not isinstance(self.sampling, Sampling):
            raise ArgumentError(
                f"sampling must be Trajectory(), IID() or Synchronous(), not {self.sampling!r}."
            )
        one_of(self.clock, "clock", ("visits", "global", "episodes", None))
        for option in ("mu", "features", "eligibility"):
            if getattr(self, option) is not None:
                self._set(option, finite_array(getattr(self, option), option))
        if self.mu is not None and self.delta == 0:
            raise ArgumentError("mu has no effect while delta = 0.", "Give delta > 0 as well.")
        self._check_features()
        self._set("clock", self.clock or self._implied()["clock"])

    def _implied(self) -> dict[str, Any]:
        return {"clock": "visits" if self.features is None else "global", "sampling": Trajectory()}

    def _check_features(self) -> None:
        if self.features is None:
            if self.eligibility is not None:
                raise ArgumentError("eligibility needs features.", "Give features= as well.")
            return
        if self.features.ndim not in (2, 3) or self.features.size == 0:
            raise ArgumentError(
                f"features has shape {self.features.shape}.",
                "Give a matrix with a row for each pair (each state, for TD) and a column for "
                "each feature, or an array [x, u, k].",
            )
        if self.eligibility is not None and self.eligibility.shape != self.features.shape:
            raise ArgumentError(
                f"eligibility has shape {self.eligibility.shape}.",
                f"Give it the shape of features, {self.features.shape}.",
            )
        if self.clock == "visits":
            raise ArgumentError("Features have no visit counts.", 'Use clock="global".')
        if isinstance(self.sampling, Synchronous):
            raise ArgumentError("Features cannot be updated synchronously.", "Use IID() sampling.")

    def _require_own_trajectory(self, reason: str) -> None:
        if not isinstance(self.sampling, Trajectory) or self.sampling.behavior is not None:
            raise ArgumentError(f"{reason} Use sampling=Trajectory(), without a behavior.")

    @property
    def rule(self) -> "Rule":  # type: ignore[override]
        return self

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The parts of θ, in order. Features serve every block of the first one's kind."""
        return (Block(),)

    @property
    def tables(self) -> int:
        return sum(block.reported for block in self.blocks)

    @property
    def exploration(self) -> Any:
        """The behaviour along a trajectory: None (uniform), a table, EpsilonGreedy or Softmax."""
        return self.sampling.behavior if isinstance(self.sampling, Trajectory) else None

    @property
    def softness(self) -> float:
        """ε in the value that the rule bootstraps from: (1 − ε)·min Q(x′,·) + ε·mean Q(x′,·)."""
        return 0.0

    @property
    def takes_minimum(self) -> bool:
        """Whether its update depends on which action is the best."""
        return False

    @property
    def noiseless(self) -> bool:
        return False

    @property
    def one_step(self) -> bool:
        """Whether its increment depends only on θ and on the latest transition."""
        return True

    @property
    def on_policy(self) -> bool:
        """Whether it bootstraps from the ε-greedy policy that it follows."""
        return False

    @property
    def looks_ahead(self) -> bool:
        """Whether it needs the next action before it learns."""
        return False

    @property
    def has_policy_chain(self) -> bool:
        """Whether θ is a table, and the spectrum of A follows from a policy's chain, as ρ* does."""
        return False

    @property
    def has_bellman_target(self) -> bool:
        """Whether it is a table that steps one entry towards c + γ·(a value ahead) − δ⟨μ,θ⟩."""
        return False

    @property
    def has_closed_form(self) -> bool:
        return False

    def dynamics(self, mdp: MDP) -> Dynamics:
        """What it samples."""
        return mdp.dynamics

    @property
    def target(self) -> str:
        """What θ converges to, in words."""
        return "the rule's own limit"

    def limit(self, problem: Any) -> FixedPoint:
        raise self._lacks("limit")

    def system(self, problem: Any) -> Any:
        """A and Σ_Δ of the slow blocks, under its own clock: a TabularSystem or a DenseSystem."""
        raise self._lacks("system")

    def increments(self, problem: Any) -> Any:
        """Its `Increments`: the step and its gradient at θ*, for each transition."""
        raise self._lacks("increments")

    def kernel(self, parts: Any) -> Any:
        """A part whose `learn(learner, run, n, move)` takes the steps of one transition."""
        raise self._lacks("kernel")

    def watched(self, problem: Any, iterates: Callable[[], Floats]) -> Any:
        """A context for its compiled code, which may explain a failure from θ[run, i]."""
        return nullcontext()

    def leap_plan(self, problem: Any) -> Any:
        """A `LeapPlan` of its own under a scalar gain, if it has one."""
        return None

    def residual(self, problem: Any, theta: Floats) -> Floats:
        """TQ − Q for the estimate of each θ[..., i], where T is the rule's own operator."""
        raise NoTheoryError(f"{self.name} has no Bellman operator.", "Use mse() or max_error().")

    def error_bound(self, problem: Any, schedule: Schedule, error: Floats, steps: Any) -> Floats:
        """A sure bound on ‖θₙ − θ*‖∞ at each of `steps`, given `error` = θ₀ − θ*."""
        raise ArgumentError(
            f"{self.name} is noisy, so no contraction bounds its error.",
            "Simulate QIteration(), or use forecast.",
        )

    def reach(self, problem: Any, G: Floats | None = None) -> float:
        """`step_scale` for the plain rule, or under the matrix gain G."""
        return (1 + problem.delta) * problem.overlap(G)

    def work(self, problem: Any) -> float:
        updates = problem.table_size if isinstance(self.sampling, Synchronous) else 1
        return updates * (1.0 if self.features is None else 1 + problem.size / 4)


@dataclass(frozen=True, eq=False, repr=False)
class Method(Algorithm):
    """Another way to apply a rule's increments. It must give its own `law` and `apply`."""

    rule: Rule

    scalar_gain: ClassVar[bool] = False
    needs_one_step: ClassVar[bool] = False

    def __post_init__(self) -> None:
        method, rule = type(self).__name__, self.rule
        if not isinstance(rule, Rule):
            raise ArgumentError(
                f"{method} takes one plain rule, such as QLearning(), not {rule!r}."
            )
        if rule.noiseless or not rule.scalar_gain:
            raise ArgumentError(
                f"{rule.name} has no noisy step for {method} to act on.",
                "Wrap TD or QLearning instead.",
            )
        if self.needs_one_step and (not rule.one_step or any(b.schedule for b in rule.blocks)):
            raise ArgumentError(
                f"{method} takes a rule that learns from one transition, with one step size, and "
                f"{rule.name} does not.",
                "Use n=1 or lam=0, and leave fast= out.",
            )

    def with_options(self, **options: Any) -> Any:
        own = {each.name: options.pop(each.name) for each in fields(self) if each.name in options}
        return replace(self, **({"rule": self.rule.with_options(**options)} | own))

    def work(self, problem: Any) -> float:
        return self.rule.work(problem)

    def law(self, laws: Any, measure: Measure, exponent: float) -> tuple[Any, Measure]:
        raise self._lacks("law")

    def apply(self, parts: Any) -> tuple[Any, Any]:
        raise self._lacks("apply")
