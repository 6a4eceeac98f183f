"""Holding a model against the steps of an environment, on a copy of it."""

import copy
import math
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.special import gammaln

from savar.errors import ModelError, SavarError
from savar.models.labels import Labels, start_law
from savar.models.model import Model
from savar.numerics.arrays import Floats, Ints, first_few

FEWEST_STEPS, MOST_STEPS = 5_000, 50_000
LONGEST_EPISODE, RESETS = 1_000, 1_000
FALSE_ALARM = 1e-9
# Gymnasium's wrappers that only watch, draw or count steps. The copy does without them.
_BYSTANDERS = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}


def layers(env: Any) -> list[Any]:
    """Each wrapper from the outside in, and then the environment itself."""
    stack = [env]
    while getattr(env, "unwrapped", env) is not env and hasattr(env, "env"):
        stack.append(env := env.env)
    return stack


def is_bystander(layer: Any) -> bool:
    return type(layer).__name__ in _BYSTANDERS and type(layer).__module__.startswith("gymnasium.")


def _departure(name: str, evidence: str) -> ModelError:
    return ModelError(
        f"{name} does not follow its table P. {evidence}.",
        "Correct P, use savar.estimate on the environment, or pass env.unwrapped.P itself to "
        "take the table as it is.",
    )


def _reset(trial: Any) -> Any:
    observation, _ = trial.reset()
    return _label(observation)


def _label(observation: Any) -> Any:
    if isinstance(observation, np.ndarray):
        return observation.item() if observation.size == 1 else tuple(observation.ravel().tolist())
    return observation


@contextmanager
def trial_copy(stack: list[Any], name: str) -> Iterator[Any]:
    """A seeded copy of an environment, whose failures are ModelErrors.

    The global generators, which some environments draw from, are seeded and then put back.
    """
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    try:
        with warnings.catch_warnings(action="ignore"):
            (trial := _copied(stack)).reset(seed=0)
            yield trial
    except SavarError:
        raise
    except Exception as error:
        raise ModelError(
            f"The table of {name} could not be checked: running a copy gave {error!r}.",
            "Pass env.unwrapped.P itself, with start=, to take the table as it is.",
        ) from error
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def _copied(stack: list[Any]) -> Any:
    """Attribute by attribute, so that a window or a lock, which has no copy, can be left out."""
    twins: dict[int, Any] = {}
    kept: list[tuple[Any, Any]] = []
    for layer in reversed(stack):
        if not is_bystander(layer):
            kept.append((layer, layer.__new__(type(layer))))
        twins[id(layer)] = kept[-1][1]
    for layer, twin in kept:
        for key, value in getattr(layer, "__dict__", {}).items():
            try:
                vars(twin)[key] = None if key == "render_mode" else copy.deepcopy(value, twins)
            except Exception:
                vars(twin)[key] = None
    return kept[-1][1]


def checked_start(trial: Any, states: Labels, declared: Any, name: str) -> Floats:
    """The declared law if `reset` follows it, or else the one state that `reset` always gives."""
    index = {label: x for x, label in enumerate(states)}
    counts = np.zeros(len(states))
    for _ in range(RESETS):
        if (state := _reset(trial)) not in index:
            raise _departure(name, f"It starts in {state!r}, which P does not list")
        counts[index[state]] += 1
    if declared is not None:
        law = start_law(declared, states)
        possible = law > 0
        groups = np.zeros(np.count_nonzero(possible), dtype=np.intp)
        if not counts[~possible].any() and not is_rejected(counts[possible], law[possible], groups):
            return law
    if counts.max() == RESETS:
        return counts / RESETS
    seen = [f"{states[x]} ({counts[x] / RESETS:.0%})" for x in np.flatnonzero(counts).tolist()]
    raise ModelError(
        f"{name} starts at random, in {first_few(seen)} over {RESETS:,} resets, and has no "
        "initial_state_distrib that says so.",
        "Pass the exact law as start=, such as {state: probability}.",
    )


def check_steps(trial: Any, mdp: Model, name: str) -> int:
    """Refuse a model that the steps contradict. Returns how many pairs were never tried."""
    explorer = _Explorer(mdp, name)
    explorer.run(trial)
    live, counts = mdp.dynamics, np.array(explorer.counts, dtype=float)
    law = np.array(explorer.probability)
    distinct = law > 0
    if is_rejected(counts[distinct], law[distinct], live.outcome_pair[distinct]):
        tries = np.bincount(live.outcome_pair, counts)[live.outcome_pair]
        k = int(np.argmax((counts - tries * law) ** 2 / (tries * law + 1)))
        raise _departure(
            name,
            f"{explorer.name_pair(live.outcome_pair[k])} gave {_describe(*explorer.results[k])} in "
            f"{counts[k]:.0f} of {tries[k]:.0f} steps, and P says {law[k]:.3g}",
        )
    return int(np.count_nonzero(np.bincount(live.outcome_pair, counts) == 0))


def is_rejected(counts: Floats, law: Floats, group: Ints) -> bool:
    """Whether counts refute the law within their groups, wrongly with probability FALSE_ALARM.

    The likelihood ratio of a Dirichlet mixture around the law is a martingale of mean 1, however
    the groups were chosen. So is a mean of such ratios: of all groups together, and of each alone.
    """
    totals, evidence = np.bincount(group, counts), []
    for weight in (2, 20, 200):
        cells = gammaln(weight * law + counts) - gammaln(weight * law) - counts * np.log(law)
        ratios = np.bincount(group, cells) + gammaln(weight) - gammaln(weight + totals)
        evidence += [ratios.sum(), ratios.max() - math.log(len(ratios))]
    return bool(max(evidence) > math.log(len(evidence) / FALSE_ALARM))


class _Explorer:
    """Real episodes, steered to the nearest unseen outcome by real-time dynamic programming."""

    def __init__(self, mdp: Model, name: str) -> None:
        live = mdp.dynamics
        self.mdp, self.name = mdp, name
        self.index = {mdp.states[x]: i for i, x in enumerate(live.states.tolist())}
        self.pairs = _ranges(live.pair_start)
        self.outcomes = _ranges(live.outcome_start)
        self.next_state = live.next_state.tolist()
        self.results = list(
            zip(
                [mdp.states[y] for y in mdp.outcomes.next_state[live.outcome_rows].tolist()],
                (0.0 - live.cost).tolist(),
                live.terminated.tolist(),
                strict=True,
            )
        )
        self.probability = [0.0] * len(self.results)  # outcomes that look alike go to the first
        first: dict[Any, int] = {}
        for k, look in enumerate(zip(live.outcome_pair.tolist(), self.results, strict=True)):
            self.probability[first.setdefault(look, k)] += float(live.probability[k])
        self.counts, self.unseen = [0] * len(self.results), len(first)
        self.distance = [0.0] * (live.n_states + 1)  # to an unseen outcome; the last is a restart

    def run(self, trial: Any) -> None:
        actions = [self.mdp.actions[u] for u in self.mdp.dynamics.pair_action.tolist()]
        distance, rng = self.distance, random.Random(0)
        x, age = None, 0
        for step in range(MOST_STEPS):
            if step >= FEWEST_STEPS and not self.unseen:
                return
            if x is None:
                x, age = self.index.get(_reset(trial)), 0
                if x is None:
                    continue
                distance[-1] += (distance[x] - distance[-1]) / 4
            if self.unseen:
                distance[x], _, pair = min((self._cost(i), rng.random(), i) for i in self.pairs[x])
            else:
                pair = rng.choice(self.pairs[x])
            observation, reward, terminated, truncated, _ = trial.step(actions[pair])
            k = self._outcome(pair, _label(observation), float(reward), bool(terminated))
            self.unseen -= not self.counts[k]
            self.counts[k] += 1
            age += 1
            x = None if terminated or truncated or age == LONGEST_EPISODE else self.next_state[k]

    def _cost(self, pair: int) -> float:
        cost = 1.0
        for k in self.outcomes[pair]:
            if self.counts[k]:
                cost += self.probability[k] * self.distance[self.next_state[k]]
        return cost

    def _outcome(self, pair: int, state: Any, reward: float, terminated: bool) -> int:
        listed = [k for k in self.outcomes[pair] if self.probability[k]]
        alike = [k for k in listed if self.results[k][::2] == (state, terminated)]
        if alike:
            k = min(alike, key=lambda k: abs(self.results[k][1] - reward))
            if math.isclose(self.results[k][1], reward, rel_tol=1e-6):  # float32 rewards pass
                return k
        promised = first_few([_describe(*self.results[k]) for k in alike or listed])
        seen = _describe(state, reward, terminated)
        raise _departure(self.name, f"{self.name_pair(pair)} gave {seen}, and P lists {promised}")

    def name_pair(self, pair: int) -> str:
        x, u = self.mdp.pairs[pair]
        return f"In state {self.mdp.states[x]}, action {self.mdp.actions[u]}"


def _ranges(starts: Ints) -> list[range]:
    return list(map(range, starts[:-1].tolist(), starts[1:].tolist()))


def _describe(state: Any, reward: float, terminated: bool) -> str:
    return f"(state {state}, reward {reward:.7g}{', terminated' * terminated})"
