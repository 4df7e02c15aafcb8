"""A real scheduler and two worker processes on loopback, each worker with a folder of its own."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest
from typer.testing import CliRunner

from mbrl_core.cli import app
from mbrl_core.errors import BookError
from mbrl_core.experiments import cluster
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.jobs import Job
from mbrl_core.experiments.runner import get_runs, get_sweep
from mbrl_core.experiments.store import Store

QUICK = {"steps": 60, "warmup_steps": 20, "evaluation_period": 20, "width": 8, "batch_size": 8}


def quick(**changes):
    return Experiment.of("sac", "Pendulum-v1", "paper", **QUICK | changes)


def numbers(run):
    metrics = {name: series for name, series in run.metrics.items() if name != "cpu_seconds"}
    return run.variant, run.seed, metrics, {name: a.tolist() for name, a in run.arrays.items()}


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("workers"),
    ) as started:
        yield started


def test_a_sweep_on_a_cluster_equals_the_local_one(workers, tmp_path):
    words = ["train", "sac", "--task", "Pendulum-v1", "--preset", "paper", "--seeds", "0,1"]
    words += [*(f"--set={k}={v}" for k, v in QUICK.items()), "--sweep", "discount=0.5,0.9"]
    words += ["--scheduler", workers.scheduler_address, "--store", str(tmp_path / "far")]
    said = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    assert "discount=0.9, seed 1: return" in said
    local = get_sweep([quick(discount=0.5), quick(discount=0.9)], [0, 1], jobs=1)
    far = sorted(map(numbers, Store(tmp_path / "far").runs()), key=lambda found: found[:2])
    assert far == [numbers(run) for runs in local for run in runs]


def test_a_failed_seed_is_named_and_the_others_are_stored(workers, tmp_path):
    with pytest.raises(BookError, match=r"Seed 0 .*learning_rate.* diverged"):
        get_sweep(
            [quick(learning_rate=1e30), quick()],
            [0],
            store=tmp_path,
            scheduler=workers.scheduler_address,
        )
    assert [run.variant for run in Store(tmp_path).runs()] == [quick().variant]


def test_a_killed_worker_loses_no_run(workers, tmp_path):
    experiment, seeds = quick(steps=700, evaluation_period=700), range(5)
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(
            get_runs, experiment, seeds, store=tmp_path, scheduler=workers.scheduler_address
        )
        while not (early := list(tmp_path.rglob("*.safetensors"))) and not pending.done():
            time.sleep(0.01)
        before = early[0].read_bytes()
        assert len(early) < len(seeds)
        os.kill(workers.workers[0].pid, 9)
        runs = pending.result()
    assert early[0].read_bytes() == before
    assert list(map(numbers, runs)) == list(map(numbers, get_runs(experiment, seeds, jobs=1)))


def test_a_worker_with_other_code_is_refused():
    experiment = quick()
    outcome = cluster._on_worker(Job(experiment, 0, None), experiment.revision + 1)
    assert "install the same mbrl-book" in outcome


def test_an_address_with_no_scheduler(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECTION_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(BookError, match="No Dask scheduler answers"):
            get_runs(quick(), [0], scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
