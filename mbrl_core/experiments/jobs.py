"""Computing one seed of one experiment, in this process."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import gymnasium
from filelock import FileLock, Timeout
from gymnasium.envs.registration import EnvSpec
from tqdm import tqdm

from mbrl_core.cores import one_core
from mbrl_core.errors import BookError, interruptible
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.machine import describe_machine
from mbrl_core.experiments.progress import Progress
from mbrl_core.experiments.runs import Run
from mbrl_core.experiments.store import Store
from mbrl_core.memory import within_memory

Outcome = Run | str
"""A run, or why it failed. One seed's failure does not stop the others."""


class Job(NamedTuple):
    experiment: Experiment
    seed: int
    spec: EnvSpec | None
    """The task's registration, which another process may not have seen."""

    def failure(self, cause: object) -> str:
        return f"Seed {self.seed} of {self.experiment} failed: {str(cause).rstrip('.')}."


@contextmanager
def claim(job: Job, store: Store) -> Iterator[None]:
    """Be the only process that works on this run."""
    lock = FileLock(store.unfinished(job.experiment, job.seed, ".lock"))
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another process that is running seed {job.seed}.", file=sys.stderr)
            lock.acquire()
        yield
    finally:
        lock.release()


@interruptible()
def attempt(job: Job, store: Store, recompute: bool, caller: int) -> Outcome:
    """Compute and store a run, for as long as the process ``caller`` lives."""
    if job.spec is not None:
        gymnasium.registry.setdefault(job.spec.id, job.spec)
    try:
        with claim(job, store):
            finished = None if recompute else store.find(job.experiment, job.seed)
            return finished or _compute(job.experiment, job.seed, store, caller)
    except (BookError, OSError) as error:
        return job.failure(error)


@contextmanager
def _progress_bar(experiment: Experiment, seed: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that shows a step. The time left comes from the mean pace, since fits
    come in bursts. Steps that cost next to nothing do not count: the warm-up's and a checkpoint's.
    """
    total = experiment.steps or getattr(experiment.settings, "iterations", None)
    warmup = getattr(experiment.settings, "warmup_steps", 0)
    pause = 0.5 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    with tqdm(
        desc=f"seed {seed}", total=total, mininterval=pause, miniters=1, delay=1, smoothing=0
    ) as bar:

        def advance(step: int) -> None:
            if bar.n == 0:
                bar.initial = step - 1
            if step <= warmup:
                bar.initial = step
            bar.update(step - bar.n)

        yield advance


def _compute(experiment: Experiment, seed: int, store: Store, caller: int) -> Run:
    settings, checkpoint = experiment.settings, store.unfinished(experiment, seed, ".checkpoint")
    hardware = experiment.hardware
    with _progress_bar(experiment, seed) as advance, one_core(), hardware.in_use(), within_memory():

        def show(step: int) -> None:
            if caller not in (os.getpid(), os.getppid()):
                os._exit(1)  # the caller was killed, so do not run on and hold the lock
            advance(step)

        progress = Progress(checkpoint, json.dumps(experiment.keyed_settings), show)
        arrays = ALGORITHMS[experiment.algorithm].run(experiment.task, settings, seed, progress)
    run = Run(
        *(experiment.algorithm, experiment.task, experiment.preset, experiment.variant),
        seed=seed,
        revision=experiment.revision,
        settings=settings.model_dump(mode="json"),
        machine=describe_machine() | {"device": hardware.name, "precision": hardware.number_format},
        cpu_seconds=progress.cpu_seconds,
        metrics=progress.metrics,
        arrays=arrays,
    )
    run.write(store.path(experiment, seed))
    checkpoint.unlink(missing_ok=True)
    return run
