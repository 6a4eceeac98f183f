"""A rule that is written as a function: `savar.rule`."""

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from savar.algorithms.custom.source import SHARED_OPTIONS, Signature, frozen, thawed
from savar.algorithms.custom.trial import first_run
from savar.errors import ArgumentError
from savar.numerics.arrays import Floats, finite_array, read_only
from savar.problem.algorithms import Block, FixedPoint, Rule
from savar.problem.printing import brief
from savar.problem.problem import Problem
from savar.problem.sampling import EpsilonGreedy, Softmax
from savar.problem.schedules import Schedule

WORK = 4  # about how many steps of a built-in rule one step costs
_KNOWN: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def rule(function: Callable[..., None] | None = None, **defaults: Any) -> Any:
    """Make an algorithm of a function that takes the steps of one transition.

    savar compiles it into the simulation loop, and derives from it θ*, the root of the mean
    update f̄ that the flow dθ/dt = f̄(θ) reaches; A = ∂f̄(θ*); and Σ_Δ, with its Markov lags.

    Parameters
    ----------
    function
        `function(t, *tables, **options)`, written for rewards. `t` has `state`, `action`,
        `reward`, `next_state`, `terminated`, `gamma`, `discount`, `ratio` and `pick(n)`. Each
        table is a `PairTable`, or by its annotation a `StateTable` or a `Scalar`. The first is the
        estimate. Options are keyword-only.
    **defaults
        For the options that every rule has, as in `@savar.rule(clock="global")`.

    Returns
    -------
    RuleFamily
        Call it for an algorithm, with the function's options and any of `clock`, `sampling`,
        `features`, `policy` (the target of `t.ratio`) and `fast` (a schedule for each table named).

    Examples
    --------
    >>> import savar
    >>> @savar.rule
    ... def watkins(t, Q):
    ...     target = t.reward + t.discount * Q.max(t.next_state)
    ...     Q.step(t.state, t.action, target - Q[t.state, t.action])
    >>> lin = savar.linearize(savar.examples.six_state(gamma=0.8), watkins(clock="global"))
    >>> round(lin.min_gain, 6)
    45.0
    """
    if unknown := defaults.keys() - SHARED_OPTIONS:
        raise ArgumentError(
            f"savar.rule has no option {min(unknown)}.", "Make it a keyword of the function."
        )
    if function is None and defaults:
        return functools.partial(RuleFamily, defaults=defaults)
    return RuleFamily(function, defaults)


class RuleFamily:
    """What `@savar.rule` makes. Call it, with any options, for an algorithm."""

    def __init__(self, function: Any, defaults: dict[str, Any]) -> None:
        self._defaults = defaults
        self._function, self._signature = function, Signature.of(function)
        functools.update_wrapper(self, function)
        self.tables, self.options = tuple(self._signature.tables), tuple(self._signature.options)
        options = self._signature.options | dict.fromkeys(SHARED_OPTIONS) | defaults
        keyword = inspect.Parameter.KEYWORD_ONLY
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, keyword, default=value) for name, value in options.items()]
        )

    def __call__(self, *positional: Any, **options: Any) -> "CustomRule":
        name = self._function.__name__
        if positional:
            raise ArgumentError(
                f"{name}(…) takes only named options. savar hands it the transition and tables.",
                f"Call {name}(), or name each option, as in {name}(clock='global').",
            )
        given = {k: v for k, v in options.items() if not (k in SHARED_OPTIONS and v is None)}
        shared = {option: given.pop(option) for option in SHARED_OPTIONS if option in given}
        shared = self._defaults | shared
        return CustomRule(name, frozen(self._function), self._signature, given, **shared)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": frozen(self._function), "__wrapped__": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = thawed(state["_function"])
        vars(self).update(state, _function=function, __wrapped__=function)

    def __repr__(self) -> str:
        name = self._function.__name__
        return f"<the rule {name}: call {name}() for an algorithm>"


@dataclass(frozen=True, eq=False, repr=False)
class CustomRule(Rule):
    """A user's function, with its options."""

    title: str
    copy: bytes  # of the function
    signature: Signature
    options: dict[str, Any]
    _: KW_ONLY
    features: Any = None
    policy: Any = None
    fast: Mapping[str, Schedule] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("options", self._checked_options())
        self._set("fast", self._checked_fast())
        if self.policy is not None:
            self._set("policy", finite_array(self.policy, "policy"))
        estimate, kind = next(iter(self.signature.tables.items()))
        if self.adapts and self.policy is not None:
            raise ArgumentError(
                "t.ratio needs a behavior that is fixed, and this one follows θ.",
                "Give the behavior as a table [x, u], or leave policy= out.",
            )
        if kind != "pairs" and (self.adapts or (kind == "scalar" and self.features is not None)):
            needs = "a behavior to follow" if self.adapts else "features to describe"
            raise ArgumentError(
                f"The first table, {estimate}, has no action values for {needs}.",
                "Put a PairTable first, or leave that option out.",
            )

    def _checked_options(self) -> dict[str, Any]:
        defaults = self.signature.options
        if unknown := [name for name in self.options if name not in defaults]:
            raise ArgumentError(
                f"{self.title} has no option {unknown[0]}.",
                f"Use {', '.join([*defaults, *SHARED_OPTIONS])}.",
            )
        options = defaults | self.options
        for name, value in options.items():
            if value is inspect.Parameter.empty:
                raise ArgumentError(f"{self.title} needs its option {name}.", f"Give {name}=….")
        return {name: _option(name, value, defaults[name]) for name, value in options.items()}

    def _checked_fast(self) -> dict[str, Schedule]:
        estimate, *others = self.signature.tables
        if not isinstance(self.fast, Mapping) or not all(
            name in others and isinstance(schedule, Schedule)
            for name, schedule in self.fast.items()
        ):
            raise ArgumentError(
                f"fast is {self.fast!r}. It gives schedules to tables other than the estimate, "
                f"{estimate}, and {self.title} has {', '.join(others) or 'none'}.",
                f'Write it as {{"{[*others, "W"][0]}": Polynomial(1.0, 0.6)}}.',
            )
        if set(others[len(others) - len(self.fast) :]) != set(self.fast):
            raise ArgumentError(
                f"In {self.title}, a slow table comes after a fast one.",
                f"Make {', '.join(self.fast)} the last of the function's tables.",
            )
        return dict(self.fast)

    def __repr__(self) -> str:
        return f"{self.title}({self._changes(SHARED_OPTIONS)})"

    def _changes(self, shared: tuple[str, ...]) -> str:
        """The function's options, and these of the shared ones, where they are not the default."""
        defaults: dict[str, Any] = self.signature.options | self._implied() | {"fast": {}}
        given = self.options | {name: getattr(self, name) for name in shared}
        changed = (name for name in given if brief(given[name]) != brief(defaults.get(name)))
        return ", ".join(f"{name}={brief(given[name])}" for name in changed)

    @property
    def name(self) -> str:
        name = f"{self.title}({changes})" if (changes := self._changes(())) else self.title
        return name if self.features is None else f"{name} with features"

    def with_options(self, **options: Any) -> "CustomRule":
        shared = {name: options.pop(name) for name in SHARED_OPTIONS if name in options}
        return replace(self, options=self.options | options, **shared)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(
            Block(name, kind, reported=place == 0, schedule=self.fast.get(name))
            for place, (name, kind) in enumerate(self.signature.tables.items())
        )

    @property
    def adapts(self) -> bool:
        """Whether the behaviour follows θ."""
        return isinstance(self.exploration, EpsilonGreedy | Softmax)

    def check(self, problem: Problem) -> None:
        if self.fast and not problem.algorithm.scalar_gain:
            raise ArgumentError(
                f"{problem.algorithm.name} moves all of θ on one time scale.", "Leave fast= out."
            )
        self._once(problem, first_run)

    def reach(self, problem: Problem, G: Floats | None = None) -> float:
        return self._once(problem, first_run) * problem.overlap(G)

    def work(self, problem: Problem) -> float:
        return WORK * super().work(problem)

    def limit(self, problem: Problem) -> FixedPoint:
        from savar.algorithms.custom.theory import limit

        return self._once(problem, limit)

    def _once(self, problem: Problem, find: Callable[[Problem], Any]) -> Any:
        """A study makes many problems of one rule, one model and one start."""
        known = _KNOWN.setdefault(self, WeakKeyDictionary()).setdefault(problem.mdp, {})
        if (key := (find, problem.start.tobytes())) not in known:
            known[key] = find(problem)
        return known[key]

    def system(self, problem: Problem) -> Any:
        from savar.algorithms.custom.theory import system

        return system(problem)

    def increments(self, problem: Problem) -> Any:
        from savar.algorithms.custom.increments import increments

        return increments(problem)

    def watched(self, problem: Problem, iterates: Callable[[], Floats]) -> Any:
        from savar.algorithms.custom.sweep import watched

        return watched(problem, iterates)

    def leap_plan(self, problem: Problem) -> Any:
        from savar.algorithms.custom.leaps import leap_plan

        return leap_plan(problem)

    def kernel(self, parts: Any) -> Any:
        from savar.algorithms.custom.kernel import kernel

        return kernel(parts)


def _option(name: str, value: Any, default: Any) -> Any:
    """As a type that numba takes: a number stays a float if its default is one."""
    if isinstance(value, bool | np.bool_) and not isinstance(default, float):
        return bool(value)
    if isinstance(value, numbers.Real):
        if value != value or (isinstance(value, numbers.Rational) and abs(value) > 1e308):  # type: ignore[operator]
            raise ArgumentError(f"{name} is not a number that a float can hold.", "Give one.")
        whole = isinstance(value, numbers.Integral) or float(value).is_integer()
        as_int = isinstance(default, int) or (
            isinstance(value, numbers.Integral) and not isinstance(default, float)
        )
        return int(value) if whole and as_int else float(value)  # type: ignore[call-overload]
    if isinstance(value, list | np.ndarray):
        floats = finite_array(value, name)
        return read_only(np.array(value)) if np.asarray(value).dtype.kind in "biu" else floats
    if isinstance(default, numbers.Real) and value is not None:
        raise ArgumentError(f"{name} is {value!r}, and its default is {default}.", "Give a number.")
    return value
