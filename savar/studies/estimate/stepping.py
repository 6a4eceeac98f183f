"""Logs made by stepping a Gymnasium environment."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from savar.errors import ArgumentError, ModelError
from savar.models.labels import Labels, number_labels
from savar.models.outcomes import LARGEST_VALUE
from savar.numerics.arrays import Floats, Ints, finite_array, probabilities, require_memory
from savar.numerics.progress import progress_bar
from savar.problem.sampling import EpsilonGreedy, Softmax
from savar.studies.estimate.empirical import Log

_CHUNK = 1000  # steps between two reports of progress


def is_environment(source: Any) -> bool:
    return all(hasattr(source, name) for name in ("reset", "step", "action_space"))


def step_environment(
    env: Any,
    steps: int,
    behavior: Any,
    gamma: float,
    time_limit: int | None,
    rng: np.random.Generator,
    progress: bool | None,
) -> Log:
    """Reset the environment with a seed from `rng`, and follow the behaviour for so many steps."""
    _require_finite(env)
    require_memory(steps, "A column of the log", "Take fewer steps.")
    first = int(getattr(env.action_space, "start", 0))
    actions = range(first, first + int(env.action_space.n))
    agent = _agent(behavior, env.observation_space, actions, gamma)
    index: dict[Any, int] = {}
    moves, value = np.empty((3, steps), dtype=np.intp), np.empty(steps)
    terminated, ends = np.zeros((2, steps), dtype=bool)
    observation, age = env.reset(seed=int(rng.integers(2**31)))[0], 0
    x = index.setdefault(_label(observation), 0)
    with progress_bar("Stepping", steps, progress) as advance:
        for begin in range(0, steps, _CHUNK):
            draws = rng.random(min(_CHUNK, steps - begin)).tolist()
            for t, draw in enumerate(draws, begin):
                u = agent.act(observation, x, draw)
                observation, reward, stops, cut = _step(env, actions[u])
                y, age = index.setdefault(_label(observation), len(index)), age + 1
                agent.learn(x, u, reward, None if stops else y)
                moves[:, t], value[t], x = (x, u, y), reward, y
                if stops or cut or age == time_limit:
                    terminated[t], ends[t] = stops, True
                    observation, age = env.reset()[0], 0
                    x = index.setdefault(_label(observation), len(index))
            advance(len(draws))
    place, states = _in_order(list(index))
    state, action, next_state = place[moves[0]], moves[1], place[moves[2]]
    return Log(states, actions, state, action, next_state, value, -1, terminated, ends)


def _require_finite(env: Any) -> None:
    if not hasattr(env.action_space, "n") or np.shape(env.action_space.sample()) != ():
        raise ModelError(
            f"The actions are {env.action_space}, and savar needs a Discrete space.",
            "Number them with a wrapper, such as gymnasium.wrappers.TransformAction.",
        )
    if not _is_finite(space := getattr(env, "observation_space", None)):
        raise ModelError(
            f"The observations are {space}, which is not a finite set.",
            "Group them into bins, with gymnasium.wrappers.DiscretizeObservation.",
        )


def _is_finite(space: Any) -> bool:
    if (parts := getattr(space, "spaces", None)) is not None:
        return all(map(_is_finite, parts.values() if isinstance(parts, Mapping) else parts))
    return getattr(getattr(space, "dtype", None), "kind", "f") in "biuU"


def _step(env: Any, action: int) -> tuple[Any, float, bool, bool]:
    result = env.step(action)
    try:
        observation, reward, terminated, truncated, _ = result
        if abs(reward := float(reward)) <= LARGEST_VALUE:
            return observation, reward, bool(terminated), bool(truncated)
    except (TypeError, ValueError):
        pass
    raise ModelError(
        f"The environment's step gave {result!r}.",
        "Return (observation, a finite reward, terminated, truncated, info), as Gymnasium does.",
    )


def _label(observation: Any) -> Any:
    """An observation as a number, a string or a tuple of them. A dict goes by its sorted keys."""
    if isinstance(observation, int | str):
        return observation
    if isinstance(observation, np.ndarray | np.generic):
        return _label(observation.tolist())
    if isinstance(observation, Mapping):
        observation = [observation[key] for key in sorted(observation)]
    return tuple(map(_label, observation)) if np.iterable(observation) else observation


def _in_order(seen: list[Any]) -> tuple[Ints, Labels]:
    """The place of each label among them all, sorted. Whole numbers go as they do in a file."""
    if all(isinstance(label, int) for label in seen):
        return number_labels(np.array(seen, dtype=np.int64))
    order = sorted(range(len(seen)), key=seen.__getitem__)
    return np.argsort(order), tuple(seen[i] for i in order)


class _Uniform:
    def __init__(self, actions: range) -> None:
        self.actions = actions

    def act(self, observation: Any, state: int, draw: float) -> int:
        """The index of an action, from a uniform draw."""
        return int(draw * len(self.actions))

    def learn(self, state: int, action: int, reward: float, next_state: int | None) -> None:
        pass


def _drawn(weights: Floats, draw: float) -> int:
    totals = weights.cumsum()
    return int(totals.searchsorted(draw * totals[-1], side="right"))


class _Policy(_Uniform):
    """A function from an observation to an action, or to the probability of each."""

    def __init__(self, actions: range, policy: Callable[[Any], Any]) -> None:
        self.actions, self.policy = actions, policy

    def act(self, observation: Any, state: int, draw: float) -> int:
        choice = self.policy(observation)
        if isinstance(choice, Integral | np.bool_) and int(choice) in self.actions:
            return self.actions.index(int(choice))
        if np.iterable(choice) and len(choice := list(choice)) == len(self.actions):
            return _drawn(probabilities(finite_array(choice, "behavior"), "behavior"), draw)
        raise ArgumentError(
            f"For the observation {observation!r}, behavior gave {choice!r}.",
            f"Give an action in {self.actions}, or a probability for each.",
        )


class _Learner(_Uniform):
    """Explores around the values of Q-learning, which it runs with the step 1/n(x, u)^0.6."""

    def __init__(self, actions: range, exploration: EpsilonGreedy | Softmax, gamma: float) -> None:
        self.actions, self.exploration, self.gamma = actions, exploration, gamma
        self.q: dict[int | None, Floats] = {}
        self.visits: dict[int, Floats] = {}

    def act(self, observation: Any, state: int, draw: float) -> int:
        if state not in self.q:
            self.q[state], self.visits[state] = np.zeros((2, len(self.actions)))
        gaps, exploration = self.q[state].max() - self.q[state], self.exploration
        if isinstance(exploration, Softmax):
            return _drawn(np.exp(-gaps / exploration.temperature), draw)
        epsilon = exploration.at(self.visits[state].sum() + 1)
        best = gaps == 0
        return _drawn(epsilon / len(gaps) + (1 - epsilon) * best / best.sum(), draw)

    def learn(self, state: int, action: int, reward: float, next_state: int | None) -> None:
        ahead = self.q[next_state].max() if next_state in self.q else 0.0
        self.visits[state][action] += 1
        step = math.pow(self.visits[state][action], -0.6)
        self.q[state][action] += step * (reward + self.gamma * ahead - self.q[state][action])


def _agent(behavior: Any, space: Any, actions: range, gamma: float) -> _Uniform:
    if behavior is None:
        return _Uniform(actions)
    if isinstance(behavior, EpsilonGreedy | Softmax):
        return _Learner(actions, behavior, gamma)
    if callable(behavior):
        return _Policy(actions, behavior)
    table = finite_array(behavior, "behavior")
    if table.shape != (getattr(space, "n", None), len(actions)) or not hasattr(space, "start"):
        raise ArgumentError(
            f"behavior has shape {table.shape}, for the observations {space}.",
            "Give a function of the observation, EpsilonGreedy, Softmax or, if the observations "
            f"are Discrete, a row of {len(actions)} probabilities for each.",
        )
    return _Policy(actions, lambda observation: table[observation - space.start])
