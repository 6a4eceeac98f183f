"""`savar estimate LOG`."""

import math
import warnings
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import savar
from savar.errors import Finding, SavarError
from savar.models.environments import make_environment
from savar.numerics.arrays import number_in
from savar.presentation.cli import choices, inputs, options as o
from savar.presentation.cli.options import Given
from savar.presentation.cli.publish import taking
from savar.presentation.sections import Answer, Drawing, Section, members

if TYPE_CHECKING:
    from savar.studies.estimate import Fit
    from savar.studies.estimate.gain import EstimatedGain

DEFAULT_STEPS = 10**5
MOST_STATES_FOR_GAIN = 300  # beyond this the bootstrap takes minutes, so it must be asked for
ROWS_PRINTED, ROWS_REPORTED = 50, 2000

LOG = o.group(
    "Log",
    gamma=(float, "γ", "The discount factor. Default: 0.99."),
    terminal=(list[str], "STATE", "A state that ends the episode. Repeatable."),
    untried=(str, "KIND", "Actions never tried are infeasible, or unknown."),
    time_limit=(int, "STEPS", "The step at which episodes are cut short."),
    **{name: o.MODEL[name] for name in ("encoding", "decimal", "ignore")},
)
ENVIRONMENT = o.group(
    "Environment",
    steps=(float, "N", "How many steps to take. Default: 1e5."),
    **{name: o.PROBLEM[name] for name in ("env_arg", "behavior", "epsilon", "temperature")},
)
INTERVALS = o.group(
    "Intervals",
    level=(float, "P", "The level of confidence. Default: 0.95."),
    resamples=(int, "N", "Bootstrap models. Default: 199, or 39 above 100 states."),
    seed=(int, "SEED", "Of the environment and the bootstrap. Default: 0."),
)
GAIN = o.ONE_ALGORITHM | o.ALGORITHM | o.ERROR
SAVE = o.group("Output", save=(Path, "FILE", "Save the model as .npz, .csv or .tsv."))
_SOURCE = "A .csv or .tsv file with a transition a row, or gym:ID."


@taking(LOG | ENVIRONMENT | INTERVALS | GAIN | o.FILES | SAVE, "LOG", _SOURCE)
def estimate(given: Given) -> Answer:
    """From a log or an environment, with no model: Q with error bars, and a gain."""
    level, seed = number_in(given.take("level", 0.95), "--level", "(0, 1)"), given.seed()
    fit = _fit(given, seed)
    gain = _gain(fit, given, level, seed)
    if path := given.take("save"):
        fit.mdp.save(path)
    frame = fit.table(level)
    drawings: dict[str, Drawing] = {"Q and its intervals": lambda ax: fit.plot(ax, level=level)}
    if isinstance(gain, Finding):
        step, advice, findings = Section("Step size", (str(gain),)), None, [gain]
    else:
        step, findings = Section("Step size", (gain.headline(),), gain.rows()), list(gain.findings)
        keys = ("gain", "interval", "standard_error", "min_gain", "min_gain_interval")
        advice = members(gain, *keys) | {"summary": gain.headline()}
        drawings["What each gain costs in the empirical model"] = gain.plot
    return Answer(
        fit.mdp,
        [Section("", (fit.verdict(level), *map(str, fit.findings))), step],
        data=lambda: {
            "steps": fit.n_steps,
            "level": level,
            "gain": advice,
            "pairs": frame.to_dict("records"),
            **members(fit, "gamma", "never_tried", "never_left"),
            "findings": [*fit.findings, *findings],
            "notes": fit.notes,
            "model_hash": fit.fingerprint,
        },
        sections=lambda: [_listed(f"Q, with {level * 100:g}% intervals", frame, ROWS_PRINTED)],
        table=lambda: [tuple(frame.columns), *frame.itertuples(index=False)],
        appendix=[_listed("More pairs", frame, ROWS_REPORTED)] * (len(frame) > ROWS_PRINTED),
        drawings=drawings,
    )


def _fit(given: Given, seed: int) -> "Fit":
    facts = given.keywords("terminal", "untried", "time_limit")
    facts["gamma"] = inputs.discount(given)
    if not given.model.startswith("gym:"):
        given.protect(Path(given.model).expanduser())
        given.refuse_unused(ENVIRONMENT.keys() - {"epsilon"}, "on a file")  # SARSA takes that
        facts |= given.keywords("encoding", "decimal", "ignore")
        return savar.estimate(given.model, **facts)
    given.refuse_unused(LOG, "on a Gymnasium environment")
    facts |= {"steps": given.take("steps", DEFAULT_STEPS), "behavior": choices.behavior(given)}
    with warnings.catch_warnings(record=True):  # Gymnasium would warn of what its error says
        env = make_environment(given.model[4:], inputs.assignments(given, "env_arg"))
    with closing(env):
        return savar.estimate(env, rng=seed, **facts)


def _gain(fit: "Fit", given: Given, level: float, seed: int) -> "EstimatedGain | Finding":
    """The gain, or why there is none. Only a gain that was asked for can stop the command."""
    asked = bool(given.values.keys() & {"resamples", *GAIN})
    rest = given.unused()  # so that the environment's behaviour does not become the rule's
    algorithm, error = choices.one_algorithm(rest, fit.mdp), choices.error_measure(rest)
    if not asked and fit.dynamics.n_states > MOST_STATES_FOR_GAIN:
        cause = f"The gain is left out, since it takes long above {MOST_STATES_FOR_GAIN} states."
        return Finding("left out", cause, "Ask for it with --algorithm watkins.")
    try:
        resamples = given.take("resamples")
        return fit.optimal_gain(algorithm, error, level=level, resamples=resamples, rng=seed)
    except SavarError as refusal:
        if asked:
            raise
        return Finding("left out", f"The gain is left out. {refusal.cause}", refusal.remedy)


def _listed(title: str, frame: Any, most: int) -> Section:
    table: list[Any] = [("state", "action", "visits", "Q", "low", "high", "")]
    for state, action, visits, *values, best, decided in frame.head(most).itertuples(index=False):
        numbers = (f"{value:.5g}" if math.isfinite(value) else "none" for value in values)
        rank = ("best" if decided else "best, undecided") * best
        table.append((state, action, visits, *numbers, rank))
    more = (f"The first {most:,} of {len(frame):,} pairs. --table FILE.csv writes them all.",)
    return Section(title, more * (len(frame) > most), table=table)
