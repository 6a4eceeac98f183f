"""The options that commands share, each declared once, and those that the user gave."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from savar.errors import ArgumentError
from savar.numerics.arrays import whole_number


class Option(NamedTuple):
    kind: Any
    metavar: str
    help: str
    panel: str  # of --help


Group = dict[str, Option]


def group(panel: str, **options: tuple[Any, ...]) -> Group:
    """Options by name, each as its type, its metavar and its help."""
    return {name: Option._make([*option[:3], panel]) for name, option in options.items()}


MODEL = group(
    "Model",
    gamma=(float, "γ", "The discount factor. Default: the model's own, or 0.99."),
    param=(list[str], "NAME=VALUE", "A parameter of an example. Repeat it for more."),
    env_arg=(list[str], "NAME=VALUE", "An option of a gym: environment. Repeat it for more."),
    terminal=(list[str], "STATE", "A state of a file that ends the episode. Repeatable."),
    start=(str, "STATE", "The state of a file or environment in which episodes start."),
    axes=(str, "ORDER", "The axes of P in an array file, such as action,state,next_state."),
    encoding=(str, "NAME", "The encoding of a text file. Default: UTF-8."),
    decimal=(str, "MARK", "The decimal mark of a text file, where it is ambiguous."),
    select=(str, "ID", "The idoutcome of one model, in a file that holds several."),
    ignore=(list[str], "NAME", "A column or array that is no part of the model. Repeatable."),
)
_RULES = (
    "watkins (default), relative, double, sarsa, expected-sarsa, td, lstd, lspi or q-iteration; "
    "a published rule, such as soft-q or tdc; or FILE.py:NAME for a rule of your own. "
    "Put a method before a name: averaged-, zap-, newton-, momentum-, matrix-momentum-, speedy- or "
    "variance-reduced-."
)
ONE_ALGORITHM = group("Algorithm", algorithm=(str, "NAME", _RULES))
MANY_ALGORITHMS = group(
    "Algorithm",
    algorithm=(list[str], "NAMES", f"all, published, or several, separated by commas: {_RULES}"),
)
ALGORITHM = group(
    "Algorithm",
    option=(list[str], "NAME=VALUE", "An option of a published or own rule. Repeatable."),
    fast=(list[str], "TABLE=B,ρ", "Give one of its tables the faster step B/k^ρ. Repeatable."),
    clock=(str, "CLOCK", "What k counts: visits (default) to the pair, global or episodes."),
    delta=(float, "δ", "The weight of the relative term. Default: 1 for relative, else 0."),
    mu=(Path, "FILE", "The pmf of the relative term. Default: uniform."),
    n_step=(int, "N", "How many steps SARSA looks ahead."),
    lam=(float, "λ", "The trace of TD and LSTD."),
    policy=(str, "POLICY", "The policy to evaluate: uniform (default), optimal or a file."),
    features=(str, "FILE", "A row for each pair (each state, for TD); none for a table."),
    eligibility=(Path, "FILE", "The eligibility vectors. Default: the features."),
    matrix_gain=(Path, "FILE", "A fixed matrix G that multiplies the step."),
    zap_exponent=(float, "ρ", "Zap estimates A with the step 1/n^ρ. Default: 0.85."),
    burn_in=(float, "SHARE", "The share of the steps that an average leaves out."),
    beta=(float, "β", "How much of its last move momentum repeats. Default: 0.9."),
    eta=(float, "η", "The step of speedy and matrix-momentum. Default: 1."),
)
SAMPLING = group(
    "Sampling",
    sampling=(str, "SCHEME", "trajectory (default), iid or synchronous."),
    behavior=(str, "POLICY", "uniform (default), epsilon-greedy, softmax or a file."),
    epsilon=(float, "ε", "How often SARSA or epsilon-greedy explores. Default: 0.1."),
    epsilon_decay=(float, "RATE", "Multiply ε by this at each tick of the clock."),
    epsilon_floor=(float, "ε", "Where that decay stops. Default: 0."),
    temperature=(float, "T", "That of softmax. Default: 1."),
    time_limit=(int, "STEPS", "Restart a trajectory after this many steps."),
    pi=(Path, "FILE", "The law of iid pairs. Default: uniform."),
)
SCHEDULE = group(
    "Step size",
    gain=(float, "G", "g in the step g/(k + offset)^ρ. Default: the optimal gain."),
    offset=(float, "K", "The offset. Default: one that keeps every step below 1."),
    exponent=(float, "ρ", "The exponent. Default: 1, or 0.7 under averaging."),
    alpha=(float, "α", "A constant step, instead."),
    alpha_decay=(float, "RATE", "Multiply that step by this at each tick of the clock."),
    alpha_floor=(float, "α", "Where that decay stops. Default: 0."),
)
_MEASURES = "full (default), q, centered, gaps, table, max, max-q, span or a file of weights."
ERROR = group("Error", error=(str, "MEASURE", _MEASURES))
START = group("Runs", theta0=(str, "VALUE", "The first iterate: a number or a file."))
ITERATES = group(
    "Runs",
    steps=(float, "N", "The length of a run. Default: 1e6, or fewer if steps are costly."),
    iterates=(Path, "FILE", "Check your own iterates, with a row for each run."),
)
LENGTH = group(
    "Runs",
    steps=(float, "N", "The length of a run. Default: 1e5."),
    episodes=(float, "N", "Its length in episodes, instead."),
)
WORKERS = group("Runs", workers=(int, "N", "How many threads. Default: one for each core."))
EFFORT = group("Runs", effort=(float, "FACTOR", "Multiplies a forecast's work. Default: 1."))
SAMPLES = group(
    "Runs",
    runs=(float, "N", "How many runs. Default: as many as take seconds."),
    seed=(int, "SEED", "Default: 0."),
)
RANKING = group(
    "Error", error=(str, "MEASURE", "Tune for q (default), centered, gaps, max or span.")
)
BUDGET = group("Budget", budget=(float, "N", "How many samples there are, such as 1e6."))
EPISODES = group("Budget", episodes=(float, "N", "How many episodes there are, instead."))
SKIP = group("Budget", no_forecast=(bool, "", "Give the limit alone, which is quicker."))
OBJECTIVE = group(
    "Error",
    objective=(str, "GOAL", "mse or value_loss. Default: the least MSE among good policies."),
)
JSON = group("Output", json=(bool, "", "Print strict JSON."))
REPORT = group("Output", report=(Path, "FILE.html", "Also write a self-contained page."))
TABLE = group("Output", table=(Path, "FILE.csv", "Also write the results, a row for each."))
MATRIX = group("Output", matrix=(bool, "", "Print all of Σ∞. JSON has it up to 50 entries."))

PROBLEM = MODEL | ONE_ALGORITHM | ALGORITHM | SAMPLING
FORECAST = SAMPLES | WORKERS | EFFORT
CHECK = ITERATES | SAMPLES | WORKERS | START
FILES = JSON | REPORT | TABLE


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass
class Given:
    """The options that the user gave. Reading one marks it as used."""

    model: str
    values: dict[str, Any]
    targets: list[Path]  # the files that will be written
    used: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)  # of what was assumed in their place

    def take(self, name: str, default: Any = None) -> Any:
        self.used.add(name)
        return self.values.get(name, default)

    def keywords(self, *names: str) -> dict[str, Any]:
        """Those of these options that were given."""
        return {name: self.take(name) for name in names if name in self.values}

    def seed(self) -> int:
        return whole_number(self.take("seed", 0), "--seed", least=0)

    def unused(self) -> "Given":
        """The options that nothing has read yet."""
        rest = {name: value for name, value in self.values.items() if name not in self.used}
        return replace(self, values=rest, used=set())

    def refuse_unused(self, group: Iterable[str], context: str) -> None:
        for name in group:
            if name in self.values and name not in self.used:
                raise ArgumentError(f"{flag(name)} has no effect {context}.", "Leave it out.")

    def protect(self, source: Path) -> None:
        """Refuse to read a file that the command would then write over."""
        for path in self.targets:
            if path.exists() and source.exists() and path.samefile(source):
                cause = f"{path} is an input, and would be overwritten."
                raise ArgumentError(cause, "Name another file.")
