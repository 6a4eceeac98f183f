"""Calls and commands on a model of 60 states and on one of 600. The ratio shows how they scale."""

import io
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from commands import command
from harness import Row, best_time, fresh
from logs import log_of
from matplotlib.figure import Figure

import savar
from savar import QLearning, RelativeQLearning, plots

STATES, GAIN, STEPS = 60, 30.0, 10**6
WATKINS = QLearning()


def maze(states: int) -> savar.MDP:
    """An episodic model with uneven action sets and noisy rewards, unlike any example."""
    rng, outcomes = np.random.default_rng(states), []
    for state in range(states):
        for action in range(rng.integers(2, 6)):
            reward, ends = rng.random(), rng.random() < 0.1
            successors = (state + 1) % states, *rng.integers(states, size=2)
            for k, probability in enumerate(rng.dirichlet([4, 4, 4])):
                outcomes.append(
                    (state, action, probability, successors[k], reward, ends and k == 2, 0.5)
                )
    return savar.MDP.from_outcomes(outcomes, gamma=0.95, maximize=True)


def saved_and_loaded(mdp: savar.MDP) -> savar.MDP:
    with tempfile.TemporaryDirectory() as folder:
        mdp.save(path := Path(folder, "model.csv"))
        return savar.load(path)


def gain_of(algorithm: Any, error: str = "full") -> Callable[[savar.MDP], Any]:
    return lambda mdp: savar.linearize(mdp, algorithm).optimal_gain(error)


def amse_of(algorithm: Any, *arguments: Any) -> Callable[[savar.MDP], float]:
    return lambda mdp: savar.linearize(mdp, algorithm).amse(*arguments)


def estimated(mdp: savar.MDP) -> Any:
    return savar.estimate(log_of(mdp, 1000 * mdp.n_states, noise=0.5), mdp.gamma)


def drawing(plot: Callable[..., Any], result_of: Any = savar.linearize) -> Any:
    return lambda mdp: plot(result_of(mdp), ax=Figure().subplots()).figure.savefig(io.BytesIO())


def short_runs(mdp: savar.MDP) -> Any:
    return savar.simulate(mdp, WATKINS, GAIN, steps=10**4, runs=500)


@cache
def files_of(states: int) -> tempfile.TemporaryDirectory:
    mdp, folder = maze(states), tempfile.TemporaryDirectory()
    mdp.save(Path(folder.name, "model.csv"))
    log_of(mdp, 1000 * states, noise=0.5).to_csv(Path(folder.name, "log.csv"), index=False)
    return folder


def on_file(words: str, mdp: savar.MDP) -> str:
    return command(words, files_of(mdp.n_states).name)


COMMANDS = [
    "solve model.csv",
    "audit model.csv",
    "simulate model.csv",
    "analyze model.csv",
    "analyze model.csv --no-forecast --report report.html",
    "validate model.csv",
    "recommend model.csv",
    "compare model.csv",
    "explore model.csv",
    "estimate log.csv --gamma 0.95",
]
CALLS: dict[str, Callable[[savar.MDP], Any]] = {
    "`solve`": savar.MDP.solve,
    "`save` and `load`": saved_and_loaded,
    "`eigenvalues`": lambda mdp: savar.linearize(mdp).eigenvalues,
    "`rho_star`": lambda mdp: savar.linearize(mdp).rho_star,
    "`covariance`": lambda mdp: savar.linearize(mdp).covariance(GAIN),
    "`optimal_covariance`": lambda mdp: savar.linearize(mdp).optimal_covariance(),
    "`amse` of the maximum": amse_of(WATKINS, GAIN, "max"),
    "`amse`, averaged with a burn-in": amse_of(savar.Averaged(WATKINS, 0.1), GAIN),
    "`amse`, Zap": amse_of(savar.Zap(WATKINS)),
    "`amse`, Speedy": amse_of(savar.Speedy(QLearning(sampling=savar.Synchronous()))),
    "`stationary`": lambda mdp: savar.linearize(mdp, savar.TD()).stationary(0.1).mse,
    "`optimal_gain`": gain_of(WATKINS),
    "`optimal_gain`, global clock": gain_of(QLearning(clock="global")),
    "`optimal_gain`, relative": gain_of(RelativeQLearning(), "q"),
    "`optimal_gain`, SARSA": gain_of(savar.SARSA(0.3)),
    "`optimal_gain`, TD(0.5)": gain_of(savar.TD(lam=0.5)),
    "`optimal_gain`, `soft_q`": gain_of(savar.rules.soft_q()),
    "`audit`": lambda mdp: str(savar.audit(mdp, WATKINS)),
    "`sweep` over 10 values of γ": partial(
        savar.sweep, algorithm=WATKINS, gamma=np.linspace(0.5, 0.99, 10)
    ),
    "`optimal_behavior`": lambda mdp: savar.optimal_behavior(mdp, WATKINS),
    "`compare` in the limit": lambda mdp: savar.compare(
        mdp, [WATKINS, savar.DoubleQLearning(), savar.Zap(WATKINS)]
    ),
    "`simulate`, 100 runs": lambda mdp: str(
        savar.simulate(mdp, WATKINS, GAIN, steps=STEPS, runs=100)
    ),
    "`validate`": lambda mdp: str(savar.validate(mdp, WATKINS)),
    "`forecast`, 10⁶ steps": lambda mdp: str(savar.forecast(mdp, WATKINS, GAIN, steps=STEPS)),
    "`forecast`, 10⁹ steps": lambda mdp: str(savar.forecast(mdp, WATKINS, GAIN, steps=10**9)),
    "`samples_needed`": lambda mdp: savar.samples_needed(mdp, WATKINS, GAIN, mse=0.1),
    "`recommend`, 10⁶ steps": lambda mdp: str(savar.recommend(mdp, WATKINS, budget=STEPS)),
    "`estimate` and `interval`, 1,000 rows a state": lambda mdp: estimated(mdp).interval(),
    "the same with `optimal_gain`": lambda mdp: str(estimated(mdp).optimal_gain(WATKINS)),
    "`plots.eigenvalues`": drawing(plots.eigenvalues),
    "`plots.chain_eigenvalues`": drawing(plots.chain_eigenvalues),
    "`plots.gain_curve`": drawing(plots.gain_curve),
    "`plots.variance_by_pair`": drawing(plots.variance_by_pair),
    "`plots.learning_curve`": drawing(plots.learning_curve, short_runs),
    "`plots.histogram`": drawing(plots.histogram, short_runs),
    **{f"`savar {words}`": partial(on_file, words) for words in COMMANDS},
}


def timed(call: Callable[[savar.MDP], Any], mdp: savar.MDP) -> tuple[float, str]:
    def outcome() -> str:
        try:
            call(fresh(mdp))
        except savar.TooLargeError:
            return f"{mdp.n_states} states, refused"
        return f"{mdp.n_states} states"

    return best_time(outcome, budget=0.3)


def run() -> Iterator[Row]:
    tiny, usual, large = maze(6), maze(STATES), maze(10 * STATES)
    files_of(usual.n_states), files_of(large.n_states)  # Writing them is not timed.
    for name, call in CALLS.items():
        call(tiny)  # This compiles.
        (seconds, size), (more_seconds, larger_size) = timed(call, usual), timed(call, large)
        yield Row(f"{name}, {size}", seconds, larger_size, more_seconds)
