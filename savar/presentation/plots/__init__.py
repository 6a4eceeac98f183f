"""Matplotlib views of savar's results.

Each function draws on `ax`, or on new axes, and returns them. None changes rcParams or the
backend. Bands and error bars reach two standard errors to each side.
"""

from savar.presentation.plots.curves import forecast, learning_curve, validation
from savar.presentation.plots.distributions import histogram, qq
from savar.presentation.plots.gains import gain_curve
from savar.presentation.plots.spectra import chain_eigenvalues, eigenvalues
from savar.presentation.plots.variances import variance_by_pair, variance_map
from savar.presentation.plots.visits import visit_map, visit_shares

__all__ = [
    "chain_eigenvalues",
    "eigenvalues",
    "forecast",
    "gain_curve",
    "histogram",
    "learning_curve",
    "qq",
    "validation",
    "variance_by_pair",
    "variance_map",
    "visit_map",
    "visit_shares",
]
