"""The commands about one algorithm's step size: analyze, validate, recommend and audit."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import savar
from savar.errors import ArgumentError, Finding, NoTheoryError
from savar.numerics.arrays import require_memory
from savar.numerics.progress import progress_bar
from savar.presentation.analysis import Analysis, audit_json, entry_table
from savar.presentation.cli import choices, inputs, options as o
from savar.presentation.cli.options import Given
from savar.presentation.cli.publish import taking
from savar.presentation.sections import Answer, Section, members, setting_section
from savar.problem.measures import require_sum_of_squares
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.theory.linearization import Linearization

if TYPE_CHECKING:
    from savar.presentation.outlook import Outlook

DISAGREES = 3
DEFAULT_BUDGET = 10**6
_AT_BUDGET = o.BUDGET | o.EPISODES | o.START | o.FORECAST
_OF_THE_LIMIT = ("reaches_one_over_n", "min_gain", "min_gain_is_bound", "optimal_gain", "amse")
_OF_A_CHECK = (
    *("verdict", "explanation", "predicted", "observed", "standard_error"),
    *("predicted_error", "expected", "expected_error", "late", "late_error", "slope_from"),
    *("bias", "variance", "bias_share", "predicted_bias", "shape_distance", "shape_p_value"),
    *("coverage", "coverage_error", "slope", "slope_error", "predicted_slope", "seed"),
)


@taking(o.PROBLEM | o.SCHEDULE | o.ERROR | _AT_BUDGET | o.SKIP | o.FILES | o.MATRIX)
@progress_bar("Analysing")
def analyze(given: Given) -> Answer:
    """Does this step size reach the rate 1/n, what is its error at a budget, and which is best?"""
    if limit_alone := given.take("no_forecast"):
        given.refuse_unused(_AT_BUDGET, "with --no-forecast")
    problem, error, theta0 = choices.setting(given)

    def outlook_under(schedule: Schedule | None) -> "Outlook":
        from savar.presentation.outlook import Outlook  # which loads numba

        return Outlook(problem, schedule, error, theta0, **_forecast_options(given))

    try:
        analysis = _analysis(given, problem, error)
    except NoTheoryError as failure:
        if limit_alone or given.take("matrix"):
            raise
        return _without_a_limit(failure, outlook_under(choices.named_step(given, problem, error)))
    return _in_the_limit(analysis, None if limit_alone else outlook_under(analysis.schedule))


@taking(o.PROBLEM | o.SCHEDULE | o.ERROR | o.CHECK | o.FILES | o.MATRIX)
def validate(given: Given) -> Answer:
    """The analysis, held against a Monte Carlo simulation or your own iterates."""
    iterates = inputs.read_array(given, "iterates")
    if iterates is not None and "steps" not in given.values:
        raise ArgumentError("--iterates needs the number of steps that made them.", "Give --steps.")
    problem, error, theta0 = choices.setting(given)
    if iterates is not None and not choices.names_a_step(given, problem):
        raise ArgumentError("--iterates needs the step that made them.", "Give --gain or --alpha.")
    analysis = _analysis(given, problem, error)
    options = given.keywords("steps", "runs", "workers")
    options |= {"theta0": theta0, "iterates": iterates, "rng": given.seed()}
    check = savar.validate(analysis.lin, schedule=analysis.schedule, error=error, **options)
    answer = _in_the_limit(analysis, None)
    rows = [row for row in check.rows() if row[0] != "step"]
    section = Section(f"Monte Carlo: {check.verdict}", (check.explanation,), rows)
    data = members(check, *_OF_A_CHECK) | {"steps": check.steps[-1], "runs": check.n_runs}
    return replace(
        answer,
        verdicts=[*answer.verdicts, section],
        data=lambda: data | answer.data(),
        drawings={"The runs beside the theory": check.plot} | answer.drawings,
        status=DISAGREES if check.verdict == "disagrees" else 0,
    )


@taking(o.PROBLEM | _AT_BUDGET | o.ERROR | o.OBJECTIVE | o.JSON | o.REPORT)
def recommend(given: Given) -> Answer:
    """The best step size for a budget of steps or episodes."""
    problem, error, theta0 = choices.setting(given)
    options = _forecast_options(given) | given.keywords("objective")
    advice = savar.recommend(problem.mdp, problem.algorithm, error=error, theta0=theta0, **options)
    rows = [row for row in advice.rows() if row[0] != "formula"]
    drawings, appendix = {"The forecast": advice.plot}, []
    if given.take("report") and advice.linearization:
        with suppress(NoTheoryError):  # The best step for the budget may have no limit law.
            analysis = Analysis(advice.linearization, advice.schedule, error)
            appendix = [Section("In the limit", (analysis.verdict(),)), *analysis.sections()]
            drawings |= analysis.drawings()
    return Answer(
        problem.mdp,
        [Section("", (advice.headline(), *problem.mdp.notes), rows, code=advice.formula)],
        data=lambda: {
            **members(advice, "schedule", "formula", "budget", "asymptotic_from", "findings"),
            **members(advice, "mse", "mse_standard_error", "p_optimal", "p_optimal_standard_error"),
            **members(advice, "value_loss", "value_loss_standard_error"),
            "budget_unit": advice.forecast.unit,
            "method": advice.forecast.method,
        },
        appendix=appendix,
        drawings=drawings,
        algorithm=problem.algorithm.name,
    )


@taking(o.PROBLEM | o.JSON)
def audit(given: Given) -> Answer:
    """Does the theory apply to this model? This answers even where analyze refuses."""
    mdp = inputs.read_model(given)
    found = savar.audit(mdp, choices.one_algorithm(given, mdp))
    verdict = Section("", (found.headline(), *mdp.notes), found.rows())
    return Answer(mdp, [verdict], data=lambda: audit_json(found))


def _forecast_options(given: Given) -> dict[str, Any]:
    budget = given.keywords("budget", "episodes") or {"budget": DEFAULT_BUDGET}
    return budget | given.keywords("runs", "effort", "workers") | {"rng": given.seed()}


@progress_bar("Analysing")
def _analysis(given: Given, problem: Problem, error: Any) -> Analysis:
    lin = Linearization.of(problem)
    if matrix := given.take("matrix", False):
        require_sum_of_squares(error)
        require_memory(lin.system.size**2, "The covariance matrix", "Leave out --matrix.")
    return Analysis(lin, choices.schedule(given, lin, error), error, matrix)


def _in_the_limit(analysis: Analysis, outlook: "Outlook | None") -> Answer:
    """Where the limit would mislead, the outlook at the budget comes first."""
    verdicts, sections, figures = [analysis.verdict()], [], {"mse_at_budget": None}
    if outlook:
        verdicts.insert(0 if outlook.is_far else 1, outlook.verdict())
        sections, figures = [outlook.section()], outlook.as_json()
        analysis.note(outlook.forecast.findings if outlook.forecast else ())
    return Answer(
        analysis.problem.mdp,
        [Section("", (verdict,)) for verdict in verdicts],
        data=lambda: analysis.as_json() | figures,
        sections=lambda: [*sections, *analysis.sections()],
        table=analysis.entries,
        drawings=analysis.drawings(),
        algorithm=analysis.problem.algorithm.name,
    )


def _without_a_limit(reason: NoTheoryError, outlook: "Outlook") -> Answer:
    """The finite-n answer alone."""
    if (ahead := outlook.forecast) is None:
        raise outlook.failure or reason
    problem, mdp = ahead.problem, ahead.problem.mdp
    verdicts = outlook.verdict(), f"There is no limit law to go with it. {reason.cause}"
    findings = Section("Findings", (*map(str, ahead.findings), *mdp.notes))
    return Answer(
        mdp,
        [Section("", (verdict,)) for verdict in verdicts],
        data=lambda: {
            "algorithm": problem.algorithm.name,
            "schedule": ahead.schedule,
            **dict.fromkeys(_OF_THE_LIMIT),
            **outlook.as_json(),
            "findings": [Finding("no limit law", reason.cause, reason.remedy), *ahead.findings],
            "model_hash": mdp.fingerprint,
        },
        sections=lambda: [outlook.section(), findings, setting_section(problem, ahead.error)],
        table=lambda: entry_table(problem, None),
        algorithm=problem.algorithm.name,
    )
