import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import savar
from savar.simulation import simulate as simulation

MDP = savar.examples.six_state(gamma=0.8)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(simulation, "MIN_BATCH_UPDATES", 1)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def run(rule=None, **options):
    options = {"steps": 1000, "runs": 70} | options
    return savar.simulate(MDP, rule or savar.RelativeQLearning(), 2.0, **options)


def test_any_executor_gives_the_same_bits():
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(run(executor=pool).theta, run().theta)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_bits(client):
    """The rule and the sampler of this algorithm share state, which must survive the journey."""
    rule = savar.SARSA(0.5, expected=True, decay=0.3)
    local = run(rule, keep="last")
    for executor in (client, client.get_executor()):
        remote = run(rule, keep="last", executor=executor)
        assert np.array_equal(remote.theta, local.theta)
        assert np.array_equal(remote.mse().standard_error, local.mse().standard_error)


@pytest.mark.slow
def test_killing_a_worker_midway_changes_nothing(client):
    size = {"steps": [1_500_000], "runs": 160}
    local = run(**size)
    with ThreadPoolExecutor(1) as background:
        remote = background.submit(run, executor=client, **size)
        nanny = next(iter(client.cluster.workers.values()))
        while len(client.processing().get(nanny.worker_address, ())) == 0:
            assert not remote.done(), "the work ended before the worker could be killed"
            time.sleep(0.005)
        victim = nanny.pid
        client.sync(nanny.process.process.kill)
        assert not remote.done()
        assert np.array_equal(remote.result().theta, local.theta)
    assert nanny.pid != victim
