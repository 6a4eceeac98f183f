import pytest


def quick_only(cases, *quick):
    """Parameters of which these run by default, and the rest with the slow tests."""
    assert set(quick) <= set(cases)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]
