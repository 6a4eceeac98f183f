import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import savar
from savar import examples, plots

SIX = examples.six_state(gamma=0.8)
WATKINS = savar.QLearning()
COIN = savar.MDP([[[1.0]]], reward=[[0.0]], cost_std=1.0, gamma=0.9)
TWINS = savar.MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8)
UNSTABLE = savar.Linearization.from_matrices([[0.1]], [[1.0]])


@pytest.fixture
def ax():
    return Figure().subplots()


def words(ax):
    """All the text of the figure, which must render."""
    ax.figure.draw_without_rendering()
    return " ".join(" ".join(text.get_text().split()) for text in ax.figure.findobj(Text))


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().startswith(label))
    return found.get_xydata().T


def runs_of(mdp=SIX, schedule=5.0, runs=20, **options):
    return savar.simulate(mdp, WATKINS, schedule, steps=2000, runs=runs, **options)


DRAWINGS = {
    "eigenvalues": lambda ax: savar.linearize(SIX).plot(ax),
    "chain_eigenvalues": lambda ax: plots.chain_eigenvalues(savar.linearize(SIX), ax=ax),
    "gain_curve": lambda ax: savar.linearize(SIX).optimal_gain().plot(ax),
    "variance_by_pair": lambda ax: plots.variance_by_pair(savar.linearize(SIX), ax=ax),
    "variance_map": lambda ax: plots.variance_map(savar.linearize(examples.gridworld()), ax=ax),
    "learning_curve": lambda ax: runs_of().plot(ax),
    "histogram": lambda ax: plots.histogram(runs_of(), ax=ax),
    "qq": lambda ax: plots.qq(runs_of(), ax=ax),
    "validation": lambda ax: savar.validate(SIX, WATKINS, 5.0, steps=2000, runs=20).plot(ax),
    "forecast": lambda ax: savar.forecast(SIX, WATKINS, 5.0, steps=10**4).plot(ax),
    "visit_shares": lambda ax: plots.visit_shares(savar.optimal_behavior(SIX, WATKINS), ax=ax),
    "visit_map": lambda ax: plots.visit_map(
        savar.optimal_behavior(examples.gridworld(3), WATKINS), ax=ax
    ),
}


@pytest.mark.parametrize("name", plots.__all__)
def test_a_plot_labels_its_axes_and_leaves_global_state_alone(name, ax):
    settings, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    assert DRAWINGS[name](ax) is ax
    assert ax.has_data() and ax.get_xlabel() in words(ax) and ax.get_xlabel() and ax.get_ylabel()
    assert dict(matplotlib.rcParams) == settings
    assert pyplot.get_fignums() == figures


def test_without_axes_a_plot_makes_a_pyplot_figure():
    ax = savar.linearize(SIX).plot()
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_eigenvalues_are_scaled_by_the_gain_and_rho_star_is_marked(ax):
    lin = savar.linearize(SIX)
    plots.eigenvalues(lin, 5.0, ax=ax)
    expected = np.sort(5 * np.linalg.eigvals(lin.A).real)
    np.testing.assert_allclose(np.sort(line(ax, "eigenvalues")[0]), expected, atol=1e-6)
    assert line(ax, "slowest")[0] == pytest.approx(-1)
    assert line(ax, "−g·(1 − ρ*γ)")[0][0] == pytest.approx(expected[-2])


def test_rho_star_is_not_marked_under_the_global_clock(ax):
    assert "ρ*" not in words(savar.linearize(SIX, savar.QLearning(clock="global")).plot(ax))


def test_the_gain_curve_of_one_state(ax):
    runs = runs_of(COIN, 20.0)
    plots.gain_curve(savar.linearize(COIN), simulated=[runs], ax=ax)
    gain, amse = line(ax, "theory")
    np.testing.assert_allclose(amse, gain**2 / (0.2 * gain - 1))
    np.testing.assert_allclose(line(ax, "optimum").ravel(), [10, 100], rtol=1e-5)
    assert line(ax, "tr Σ*")[1][0] == pytest.approx(100)
    observed = 2000 * np.mean(runs.theta[:, -1] ** 2)
    np.testing.assert_allclose(ax.containers[0][0].get_xydata().astype(float), [[20, observed]])
    assert ax.get_ylim()[0] < min(100, observed) and ax.get_xlim()[0] < 5


@pytest.mark.parametrize(
    ("rule", "step"),
    [
        (savar.QLearning(), "g/n(x,u)"),
        (savar.TD(), "g/n(x)"),
        (savar.QLearning(clock="global"), "g/n"),
    ],
)
def test_the_gain_curve_and_the_headlines_say_what_the_step_counts(ax, rule, step):
    lin = savar.linearize(savar.examples.six_state(0.8), rule)
    assert savar.plots.gain_curve(lin, ax=ax).get_xlabel().endswith(step)
    assert (
        f"step {step}, " in lin.headline() and f"step {step} has" in lin.optimal_gain().headline()
    )


def test_under_ties_the_gain_curve_has_a_band_and_no_floor(ax):
    plots.gain_curve(savar.linearize(TWINS), ax=ax)
    assert ax.collections and "Σ*" not in words(ax)


@pytest.mark.parametrize(
    ("draw", "lin", "reason"),
    [
        (plots.eigenvalues, UNSTABLE, "unstable"),
        (plots.gain_curve, UNSTABLE, "no gain"),
        (plots.variance_by_pair, UNSTABLE, "no gain"),
        (plots.gain_curve, savar.linearize(examples.gridworld(slip=0)), "no noise"),
        (plots.variance_map, savar.linearize(examples.gridworld(slip=0)), "no noise"),
        (plots.gain_curve, savar.linearize(SIX, savar.Averaged(WATKINS)), "not depend on a gain"),
        (lambda lin, ax: plots.variance_by_pair(lin, 1, ax=ax), savar.linearize(SIX), "infinite"),
    ],
)
def test_a_plot_with_nothing_to_show_says_why(draw, lin, reason, ax):
    assert reason in words(draw(lin, ax=ax))


def test_the_bars_are_the_diagonal_of_the_covariance(ax):
    lin = savar.linearize(SIX)
    plots.variance_by_pair(lin, 5.0, ax=ax)
    heights = [bar.get_height() for bar in sorted(ax.patches, key=lambda bar: bar.get_x())]
    np.testing.assert_allclose(heights, np.diag(lin.covariance(5.0)))


def test_thousands_of_pairs_get_dots_and_few_ticks(ax):
    plots.variance_by_pair(savar.linearize(examples.garnet(20, 150)), 100.0, ax=ax)
    assert sum(len(each.get_xdata()) for each in ax.lines) == 3000
    assert not ax.patches and len(ax.get_xticks()) < 15


@pytest.mark.parametrize("rule", [WATKINS, savar.RelativeQLearning()])
def test_the_map_sums_each_cell_and_blanks_the_goal(rule, ax):
    lin = savar.linearize(examples.gridworld(2, 3), rule)
    cells = plots.variance_map(lin, 10.0, ax=ax).images[0].get_array()
    expected = np.diag(lin.covariance(10.0))[:20].reshape(5, 4).sum(axis=1)
    assert cells.mask.tolist() == [[False] * 3, [False, False, True]]
    np.testing.assert_allclose(cells.compressed(), expected)


def test_labels_are_never_read_as_mathtext():
    states = [r"$\broken{$", "$x^$"]
    mdp = savar.MDP(np.full((2, 1, 2), 0.5), [[0], [1]], gamma=0.5, states=states)
    bars, histogram, qq = Figure().subplots(1, 3)
    plots.variance_by_pair(savar.linearize(mdp), ax=bars)
    plots.histogram(runs_of(mdp), 0, ax=histogram)
    plots.qq(runs_of(mdp), 0, ax=qq)
    assert words(bars).count(states[0]) >= 3


def test_a_learning_curve_is_the_mean_with_a_band_of_two_standard_errors(ax):
    runs = runs_of(COIN, 10.0, runs=200)
    plots.learning_curve(runs, ax=ax, label="first")
    squares = runs.theta[:, :, 0] ** 2
    np.testing.assert_allclose(line(ax, "first"), [runs.steps, squares.mean(axis=0)])
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.ptp(y[x == 2000]) == pytest.approx(4 * squares[:, -1].std(ddof=1) / 200**0.5)
    plots.learning_curve(runs, "span", ax=ax)
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_one_run_has_no_band(ax):
    assert not runs_of(runs=1).plot(ax).collections


@pytest.mark.parametrize("draw", [plots.learning_curve, plots.histogram, plots.qq])
def test_diverged_runs_are_counted(draw, ax):
    assert "20 runs diverge" in words(draw(runs_of(schedule=savar.Constant(2.5)), ax=ax))


def test_the_histogram_has_the_gaussian_of_the_theory(ax):
    x, density = line(plots.histogram(runs_of(COIN, 10.0), ax=ax), "limit law")
    np.testing.assert_allclose(density, np.exp(-(x**2) / 200) / np.sqrt(200 * np.pi))


def test_under_ties_the_histogram_has_the_shifted_law_too(ax):
    plots.histogram(runs_of(TWINS), 0, ax=ax)
    for label, mean in (("limit law with ties", -6.02), ("textbook", 0)):
        x, density = line(ax, label)
        assert np.trapezoid(x * density, x) == pytest.approx(mean, abs=0.15)


def test_below_the_threshold_the_histogram_has_no_law(ax):
    assert "variance is infinite" in words(plots.histogram(runs_of(schedule=1.0), ax=ax))


def test_the_points_of_a_qq_plot_lie_on_the_diagonal(ax):
    predicted, observed = line(plots.qq(runs_of(COIN, 10.0, runs=2000), ax=ax), "2,000 runs")
    assert np.polyfit(predicted, observed, 1)[0] == pytest.approx(1, abs=4 / 4000**0.5)


def test_a_validation_draws_the_forecast_with_the_runs(ax):
    check = savar.validate(SIX, WATKINS, 5.0, steps=2000, runs=20)
    assert check.verdict in words(check.plot(ax))
    assert line(ax, "20 runs")[1][-1] == pytest.approx(check.observed)
    assert line(ax, "forecast")[1][-1] == pytest.approx(2000 * check.forecast.mse[-1])
    np.testing.assert_allclose(line(ax, "asymptotic")[1], check.predicted)


def test_a_validation_needs_no_forecast(ax):
    check = savar.validate(SIX, WATKINS, savar.Constant(2.5), steps=2000, runs=20)
    assert "diverge" in words(check.plot(ax)) and "forecast" not in words(ax)


@pytest.mark.parametrize("quantity", ["mse", "p_optimal", "value_loss"])
def test_a_forecast_draws_each_quantity(quantity, ax):
    ahead = savar.forecast(SIX, WATKINS, 1.0, steps=[100, 10**4])
    plots.forecast(ahead, quantity, ax=ax)
    np.testing.assert_allclose(line(ax, "forecast"), [ahead.steps, getattr(ahead, quantity)])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.variance_map(savar.linearize(SIX)), "grid="),
        (lambda: plots.chain_eigenvalues(UNSTABLE), "tabular"),
        (lambda: plots.learning_curve(runs_of(), "median"), "statistic must be"),
        (lambda: plots.histogram(runs_of(), 18), "below 18"),
        (
            lambda: plots.forecast(savar.forecast(SIX, WATKINS, 5.0, steps=10), "p"),
            "quantity must be",
        ),
    ],
)
def test_bad_arguments_are_named_before_a_figure_opens(draw, message):
    figures = pyplot.get_fignums()
    with pytest.raises(savar.ArgumentError, match=message):
        draw()
    assert pyplot.get_fignums() == figures
