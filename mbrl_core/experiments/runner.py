"""The one way to get a result: load the stored run, or compute it and store it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path

import gymnasium
import joblib

from mbrl_core import places
from mbrl_core.errors import BookError
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.jobs import Job, Outcome, attempt
from mbrl_core.experiments.runs import Run
from mbrl_core.experiments.store import Store

Say = Callable[[str], object]


def get_runs(
    experiment: Experiment,
    seeds: Sequence[int],
    *,
    recompute: bool = False,
    store: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    say: Say = print,
) -> list[Run]:
    """One run for each seed, loaded where it is stored and computed where it is not.

    The published runs are tried first, then the reader's own, and new runs join the reader's.
    Given ``store``, that folder alone is read and written. ``jobs`` seeds run at once, by default
    one on each core. An interrupted run resumes from its checkpoint, with ``recompute`` too.
    Given the address of a Dask ``scheduler``, its workers do the computing.
    """
    (runs,) = get_sweep(
        [experiment],
        seeds,
        recompute=recompute,
        store=store,
        jobs=jobs,
        scheduler=scheduler,
        say=say,
    )
    return runs


def get_sweep(
    experiments: Sequence[Experiment],
    seeds: Sequence[int],
    *,
    recompute: bool = False,
    store: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    say: Say = print,
) -> list[list[Run]]:
    """``get_runs`` for each experiment, with all their missing runs in one queue."""
    check_seeds(seeds)
    stores = readable_stores(store)
    if len({stores[-1].path(experiment, 0) for experiment in experiments}) < len(experiments):
        raise BookError("Two of these experiments count as the same run; sweep different values.")
    if jobs is not None and scheduler is not None:
        raise BookError("Give jobs or a scheduler, not both: a cluster's size is set on it.")
    for experiment in experiments if scheduler is None else []:
        experiment.hardware.check()
    found = [
        [None if recompute else find_run(stores, experiment, seed) for seed in seeds]
        for experiment in experiments
    ]
    missing = []
    for experiment, runs in zip(experiments, found, strict=True):
        if loaded := len(runs) - runs.count(None):
            say(f"Loaded {_count(loaded, 'stored run')} of {experiment}.")
        spec = gymnasium.registry.get(experiment.task)
        missing += [Job(experiment, s, spec) for s, run in zip(seeds, runs, strict=True) if not run]

    outcomes: list[Outcome] = []
    if missing and scheduler is not None:
        from mbrl_core.experiments.cluster import attempt_on_cluster  # Dask is optional

        say(f"Computing {_describe(missing)} on {scheduler}.")
        outcomes = attempt_on_cluster(missing, stores[-1], scheduler, say)
    elif missing:
        outcomes = _attempt_here(missing, stores[-1], recompute, jobs, say)
    if failures := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise BookError(" ".join(failures))
    computed = (outcome for outcome in outcomes if isinstance(outcome, Run))
    return [[run or next(computed) for run in runs] for runs in found]


def check_seeds(seeds: Sequence[int]) -> None:
    valid = isinstance(seeds, list | tuple | range) and all(
        type(s) is int and s >= 0 for s in seeds
    )
    if not valid or not seeds or len(set(seeds)) != len(seeds):
        raise BookError(
            f"Seeds must be a list of different whole numbers from 0 up, not {seeds!r}."
        )


def readable_stores(store: Path | str | None) -> list[Store]:
    """The stores to look in, in order. New runs go to the last."""
    if store is not None:
        return [Store(Path(store).resolve())]
    return [Store(places.published_runs()), Store(places.own_runs())]


def find_run(stores: Sequence[Store], experiment: Experiment, seed: int) -> Run | None:
    return next(filter(None, (store.find(experiment, seed) for store in stores)), None)


def _attempt_here(
    jobs: Sequence[Job], store: Store, recompute: bool, at_once: int | None, say: Say
) -> list[Outcome]:
    at_once = min(at_once or joblib.cpu_count(only_physical_cores=True), len(jobs))
    seconds = [ALGORITHMS[each.algorithm].seconds(each.settings) for each, *_ in jobs]
    estimate = _duration(sum(sorted(seconds, reverse=True)[::at_once]))
    say(f"Computing {_describe(jobs)}: roughly {estimate}.")
    try:
        outcomes: list[Outcome] = joblib.Parallel(at_once, batch_size=1)(
            joblib.delayed(attempt)(job, store, recompute, os.getpid()) for job in jobs
        )
    except BrokenExecutor as error:
        raise BookError(
            "One of the processes was killed, perhaps for lack of memory. Finished runs and "
            "checkpoints are kept; try again with fewer jobs."
        ) from error
    return outcomes


def _describe(jobs: Sequence[Job]) -> str:
    first = jobs[0].experiment
    alike = all(job.experiment == first for job in jobs)
    return f"{_count(len(jobs), 'run')} of {first if alike else 'the sweep'}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _duration(seconds: float) -> str:
    for unit, size in {"hour": 3600, "minute": 60}.items():
        if seconds >= 1.5 * size:
            return _count(round(seconds / size), unit)
    return _count(max(1, round(seconds)), "second")
