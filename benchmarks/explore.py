"""The best behaviour: its time beside `optimal_gain`, and its AMSE beside SciPy's and simulation.

`python benchmarks/explore.py` prints the figures of docs/exploration.md.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Row, best_time, fresh
from scipy import optimize, special

import savar

RULES = {
    "Watkins": savar.QLearning(),
    "relative": savar.RelativeQLearning(),
    "averaged": savar.Averaged(savar.QLearning()),
}


def run() -> Iterator[Row]:
    mdp = savar.examples.garnet(500)
    seconds, design = best_time(lambda: savar.optimal_behavior(fresh(mdp)))
    peer, _ = best_time(lambda: savar.linearize(fresh(mdp)).optimal_gain())
    assert design.excess < 0.021
    yield Row("`optimal_behavior`, 500 × 4", seconds, "`optimal_gain`", peer)


def log_amse(mdp, rule, x):
    """Of the gain's log distance from the threshold, then each pair's log odds."""
    behavior = special.softmax(x[1:].reshape(mdp.n_states, -1), axis=1)
    lin = savar.linearize(mdp, rule.with_options(sampling=savar.Trajectory(behavior)))
    if rule.attains_optimum:
        return math.log(lin.optimal_amse())
    return math.log(lin.amse(lin.min_gain * (1 + math.exp(x[0]))))


def against_scipy(models: int = 30) -> None:
    ratios = []
    for seed in range(models):
        mdp, rule = savar.examples.garnet(5, 3, 2, 0.9, seed), list(RULES.values())[seed % 3]
        found = optimize.minimize(partial(log_amse, mdp, rule), np.zeros(16), bounds=[(-9, 9)] * 16)
        design = savar.optimal_behavior(mdp, rule)
        assert design.lower_bound <= math.exp(found.fun) * (1 + 1e-6)
        ratios.append(design.amse / math.exp(found.fun))
    print(f"AMSE ÷ L-BFGS-B's, {models} models: {min(ratios):.4f} to {max(ratios):.4f}")


def savings() -> None:
    gym = partial(savar.MDP.from_gymnasium, gamma=0.99)
    for name, mdp, steps in (
        ("six-state", savar.examples.six_state(), None),
        ("FrozenLake", gym("FrozenLake-v1"), None),
        ("slippery CliffWalking", gym("CliffWalking-v1", is_slippery=True), None),
        ("RiverSwim", savar.examples.riverswim(gamma=0.95), 10**7),
    ):
        design = savar.optimal_behavior(mdp)
        print(f"{name}: AMSE {design.present.amse:.3g} to {design.amse:.3g}", end=", ")
        print(f"saving {design.saving:.4g}, excess {design.excess:.2%}")
        for each in (design.present, design) if steps else ():
            runs = savar.simulate(mdp, each.algorithm, each.schedule, steps=steps, runs=400)
            mse = runs.mse()
            found = f"{steps * mse.mean[-1]:.3g} ± {steps * mse.standard_error[-1]:.2g}"
            print(f"  simulated n·MSE at {steps:,} steps: {found}")


if __name__ == "__main__":
    against_scipy()
    savings()
