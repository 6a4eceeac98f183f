import os
import subprocess
import sys

import numpy as np
import pytest

from savar.numerics.elimination import reproducible_inverse

ZAP = """
import hashlib, savar
runs = savar.simulate(savar.examples.six_state(), savar.Zap(savar.QLearning()), steps=100, runs=8)
print(hashlib.sha256(runs.theta.tobytes()).hexdigest())
"""


@pytest.mark.slow
def test_seeded_zap_runs_are_equal_under_another_blas_kernel():
    first, second = (
        subprocess.check_output([sys.executable, "-c", ZAP], env=os.environ | variables)
        for variables in ({}, {"OPENBLAS_CORETYPE": "Nehalem"})
    )
    assert first == second


def test_the_reproducible_inverse_pivots():
    matrix = np.random.default_rng(0).standard_normal((9, 9)) * (1 - np.eye(9))
    assert reproducible_inverse(matrix) == pytest.approx(np.linalg.inv(matrix), rel=1e-9)
