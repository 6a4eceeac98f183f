"""From the command line to an algorithm, a step and an error measure."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from savar import algorithms as rules, examples
from savar.errors import ArgumentError, NoTheoryError
from savar.models.mdp import MDP
from savar.presentation.cli import options, own_rules
from savar.presentation.cli.inputs import did_you_mean, example_name, read_array, read_model
from savar.presentation.cli.options import Given
from savar.problem.algorithms import Algorithm, Rule
from savar.problem.problem import Problem
from savar.problem.sampling import IID, EpsilonGreedy, Softmax, Synchronous, Trajectory
from savar.problem.schedules import Constant, Geometric, Harmonic, Polynomial, Schedule
from savar.rules import CATALOG
from savar.studies import defaults
from savar.theory.linearization import Linearization

RULES = (
    *("watkins", "relative", "double", "sarsa", "expected-sarsa", "td", "lstd", "lspi"),
    "q-iteration",
)
# Each method's class, and which option of the command sets which of its own.
METHODS: dict[str, tuple[Any, dict[str, str]]] = {
    "averaged": (rules.Averaged, {"burn_in": "burn_in"}),
    "zap": (rules.Zap, {"zap_exponent": "exponent"}),
    "newton": (partial(rules.Zap, exponent=1.0), {}),
    "momentum": (rules.Momentum, {"beta": "beta"}),
    "matrix-momentum": (rules.MatrixMomentum, {"eta": "step"}),
    "speedy": (rules.Speedy, {"eta": "step"}),
    "variance-reduced": (rules.VarianceReduced, {}),
}
_ALL = ("watkins", "relative", "double", *METHODS, "lspi")
_ALWAYS_GLOBAL = {"zap", "newton", "matrix-momentum", "speedy", "lstd", "lspi", "q-iteration"}
ERRORS = ("full", "q", "centered", "gaps", "table", "max", "max-q", "span")
_SYNONYMS = {"q": "watkins", "q-learning": "watkins", "qlearning": "watkins", "": "watkins"}

# These examples are about evaluating a policy, and two of them about particular features.
_EVALUATED = ("random-walk", "boyan-chain", "baird")
_FEATURES = {"boyan-chain": examples.boyan_features, "baird": examples.baird_features}
_BAIRD_START = (1, 1, 1, 1, 1, 1, 10, 1)


def setting(given: Given) -> tuple[Problem, Any, Any]:
    """The problem, the error measure, and the first iterate, which may decide the limit."""
    mdp = read_model(given)
    algorithm, error = one_algorithm(given, mdp), error_measure(given)
    theta0 = _first_iterate(given, Problem(mdp, algorithm))
    return Problem(mdp, algorithm, theta0), error, theta0


def one_algorithm(given: Given, mdp: MDP) -> Algorithm:
    default = "td" if example_name(given.model) in _EVALUATED else "watkins"
    return _algorithms([given.take("algorithm", default)], given, mdp)[0]


def many_algorithms(given: Given, mdp: MDP) -> list[Algorithm]:
    evaluated = example_name(given.model) in _EVALUATED
    default = "td,lstd" if evaluated else "watkins,relative,double,averaged,zap-relative"
    names = ",".join(given.take("algorithm", [default])).split(",")
    sweeps = given.values.get("sampling") == "synchronous"  # which Zap does not take
    every = [name for name in _ALL if not (sweeps and name in ("zap", "newton"))]
    groups = {"all": every, "published": list(CATALOG)}
    names = [each for name in names for each in groups.get(name, [name])]
    return _algorithms(names, given, mdp)


def _algorithms(names: list[str], given: Given, mdp: MDP) -> list[Algorithm]:
    built = [_algorithm(name, given, mdp) for name in names]
    own_rules.refuse_unknown_options(built, given)
    context = f"with --algorithm {','.join(names)} and these other options"
    given.refuse_unused(options.ALGORITHM | options.SAMPLING, context)
    return built


def _algorithm(name: str, given: Given, mdp: MDP) -> Algorithm:
    words = name.strip().lower().replace("_", "-")
    prefix = next((each for each in METHODS if f"{words}-".startswith(f"{each}-")), "")
    inner = words.removeprefix(prefix).removeprefix("-")
    inner = _SYNONYMS.get(inner, inner)
    written: Any = CATALOG.get(inner)
    if own_rules.names_a_file(name):
        prefix = "" if own_rules.file_and_name(name.strip())[0].exists() else prefix
        written = own_rules.from_file(name.strip()[len(prefix) + bool(prefix) :], given)
    elif not (words and (written or inner in RULES)):
        names = (*RULES, *CATALOG)
        raise ArgumentError(
            f"There is no algorithm {name!r}.{did_you_mean(inner, (*names, *METHODS))}",
            f"Choose from {', '.join(names)} or FILE.py:NAME, after one of "
            f"{'-, '.join(METHODS)}- if you like.",
        )
    clocked = _ALWAYS_GLOBAL.isdisjoint([prefix, inner]) or given.values.get("clock") == "global"
    clock = given.keywords("clock") if clocked and not isinstance(written, Algorithm) else {}
    rule = _written(written, given, mdp, clock) if written else _rule(inner, given, mdp, clock)
    if prefix:
        method, flags = METHODS[prefix]
        return method(rule, **{flags[key]: value for key, value in given.keywords(*flags).items()})
    G = read_array(given, "matrix_gain", ndmin=2)
    return rule if G is None else rules.MatrixGain(rule, G)


def _written(family: Any, given: Given, mdp: MDP, clock: dict[str, Any]) -> Any:
    """A rule that is written as a function. One that a file has called keeps its own options."""
    if isinstance(family, Algorithm):
        return family
    example = example_name(given.model)
    sampling = _sampling(given, "iid" if example == "baird" else "trajectory", explores=True)
    settings = clock | {"sampling": sampling, "features": _feature_matrix(given, example)}
    if "policy" in given.values:
        policy = _policy(given, mdp)
        settings["policy"] = _even_among(mdp, np.ones(len(mdp.pairs))) if policy is None else policy
    return family(**settings, **own_rules.own_options(family, given))


def _rule(name: str, given: Given, mdp: MDP, clock: dict[str, Any]) -> Rule:
    if name == "q-iteration":
        return rules.QIteration(**_relative_term(given) | clock)
    if name in ("sarsa", "expected-sarsa"):
        sampling = _sampling(given, "trajectory", explores=False)
        settings = {"epsilon": _epsilon(given), "n": given.take("n_step", 1)} | clock
        return rules.SARSA(expected=name != "sarsa", sampling=sampling, **settings)
    if name in ("td", "lstd"):
        example = example_name(given.model)
        sampling = _sampling(given, "iid" if example == "baird" else "trajectory", explores=False)
        settings = given.keywords("lam") | _relative_term(given) | _features(given, example) | clock
        rule = rules.TD if name == "td" else rules.LSTD
        return rule(_policy(given, mdp), sampling=sampling, **settings)
    settings = clock | {"sampling": _sampling(given, "trajectory", explores=True)}
    if name == "double":
        return rules.DoubleQLearning(**_features(given) | settings)
    if name == "lspi":
        return rules.LSPI(**_relative_term(given) | _features(given) | settings)
    if name == "relative":
        return rules.RelativeQLearning(**_relative_term(given) | _features(given) | settings)
    return rules.QLearning(**_features(given) | settings)


def _relative_term(given: Given) -> dict[str, Any]:
    return given.keywords("delta") | {"mu": read_array(given, "mu")}


def _features(given: Given, example: str | None = None) -> dict[str, Any]:
    features = _feature_matrix(given, example)
    return {"features": features, "eligibility": read_array(given, "eligibility", ndmin=2)}


def _feature_matrix(given: Given, example: str | None) -> Any:
    if given.take("features") is None and example in _FEATURES:
        return _FEATURES[example]()
    is_table = given.take("features") == "none"
    return None if is_table else read_array(given, "features", "none", ndmin=2)


def _policy(given: Given, mdp: MDP) -> Any:
    name = given.take("policy", "uniform")
    if name == "optimal":
        return _even_among(mdp, mdp.optimal_values.optimal)
    return None if name == "uniform" else read_array(given, "policy", "uniform, optimal")


def _even_among(mdp: MDP, pairs: Any) -> Any:
    table = np.zeros((mdp.n_states, mdp.n_actions))
    table[tuple(mdp.pairs.T)] = mdp.dynamics.uniform_over(pairs)
    return table


def _sampling(given: Given, default: str, explores: bool) -> Any:
    match given.take("sampling", default):
        case "trajectory":
            return Trajectory(behavior(given) if explores else None, given.take("time_limit"))
        case "iid":
            return IID(read_array(given, "pi"))
        case "synchronous":
            return Synchronous()
        case name:
            remedy = "Use trajectory, iid or synchronous."
            raise ArgumentError(f"There is no sampling {name}.", remedy)


def behavior(given: Given) -> Any:
    match given.take("behavior", "uniform"):
        case "uniform":
            return None
        case "epsilon-greedy":
            return EpsilonGreedy(_epsilon(given))
        case "softmax":
            return Softmax(given.take("temperature", 1.0))
    return read_array(given, "behavior", "uniform, epsilon-greedy, softmax")


def _epsilon(given: Given) -> float | Geometric:
    start = given.take("epsilon", EpsilonGreedy.epsilon)
    return _geometric(given, "epsilon", start) or start


def _geometric(given: Given, name: str, start: float) -> Geometric | None:
    rate = given.take(f"{name}_decay")
    return None if rate is None else Geometric(start, rate, given.take(f"{name}_floor", 0.0))


def error_measure(given: Given) -> Any:
    name = given.take("error", "full").replace("centred", "centered")
    return name if name in ERRORS else read_array(given, "error", ", ".join(ERRORS))


def named_step(given: Given, problem: Problem, error: Any, lin: Linearization | None = None) -> Any:
    """The schedule that the options give, or None. A gain that is left out is the best one."""
    algorithm = problem.algorithm
    step: Schedule | None = None
    if not algorithm.takes_step:
        given.refuse_unused(options.SCHEDULE, f"on {algorithm.name}, which takes no step")
    elif (alpha := given.take("alpha")) is not None:
        step = _geometric(given, "alpha", alpha) or Constant(alpha)
        given.refuse_unused(options.SCHEDULE, "beside --alpha and these other options")
    elif given.keywords("gain", "offset", "exponent"):
        exponent, gain = given.take("exponent", algorithm.step_exponent), given.take("gain")
        family = Harmonic(1.0) if exponent == 1 else Polynomial(1.0, exponent)
        if gain is None and lin is None:
            raise ArgumentError("Without a limit law there is no default gain.", "Give --gain.")
        gain = defaults.default_gain(lin, error, exponent) if lin and gain is None else gain
        step = replace(family, gain=gain, offset=given.take("offset"))
    given.refuse_unused(options.SCHEDULE, "without --alpha")
    return step and problem.schedule(step)


def schedule(given: Given, lin: Linearization, error: Any) -> Schedule:
    """Whatever is left out takes its best value."""
    assert lin.problem is not None
    return defaults.choose_schedule(lin, named_step(given, lin.problem, error, lin), error)


def step_to_run(given: Given, problem: Problem, error: Any) -> Schedule:
    """The same, but theory is asked only for what is left out."""
    if names_a_step(given, problem):
        return problem.schedule(named_step(given, problem, error))
    try:
        return schedule(given, Linearization.of(problem), error)
    except NoTheoryError as failure:
        remedy = "So there is no default step. Give --alpha or --gain; savar recommend finds one."
        raise ArgumentError(failure.cause, remedy) from None


def names_a_step(given: Given, problem: Problem) -> bool:
    return bool(given.keywords("gain", "alpha") or problem.algorithm.default_schedule)


def _first_iterate(given: Given, problem: Problem) -> Any:
    text = given.take("theta0")
    if text is None:
        # Baird's θ* is 0, and runs that start there never move.
        is_baird = example_name(given.model) == "baird" and problem.size == len(_BAIRD_START)
        return _BAIRD_START if is_baird else None
    try:
        return float(text)
    except ValueError:
        return read_array(given, "theta0", "a number")
