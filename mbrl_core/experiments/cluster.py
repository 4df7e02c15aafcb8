"""Computing runs on the workers of a Dask scheduler, which share no folder with the caller."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from tempfile import TemporaryDirectory

from mbrl_core.errors import BookError
from mbrl_core.experiments.jobs import Job, Outcome, attempt, claim
from mbrl_core.experiments.store import Store

try:
    import distributed
except ImportError as error:
    raise BookError("A scheduler needs Dask; install it with `pip install distributed`.") from error

CONNECTION_SECONDS = 10


def attempt_on_cluster(
    jobs: Sequence[Job], store: Store, address: str, say: Callable[[str], object]
) -> list[Outcome]:
    """Each job's outcome, in order. A run is stored here as soon as it arrives."""
    try:
        client = distributed.Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BookError(f"No Dask scheduler answers at {address}: {error}.") from error
    with client:
        if not client.nthreads():
            say("The scheduler has no workers yet. The runs begin when one joins.")
        futures = {
            client.submit(_on_worker, job, job.experiment.revision, pure=False): job for job in jobs
        }
        outcomes = {
            future: _receive(future, futures[future], store)
            for future in distributed.as_completed(futures, loop=client.loop)
        }
    return [outcomes[future] for future in futures]


def _on_worker(job: Job, revision: int) -> Outcome:
    if job.experiment.revision != revision:
        return job.failure(
            f"A worker has revision {job.experiment.revision} of the algorithm, and this machine "
            f"{revision}; install the same mbrl-book on both"
        )
    with TemporaryDirectory(dir=distributed.get_worker().local_directory) as folder:
        return attempt(job, Store(Path(folder)), recompute=True, caller=os.getpid())


def _receive(future: distributed.Future[Outcome], job: Job, store: Store) -> Outcome:
    try:
        outcome = future.result()
        if not isinstance(outcome, str):
            with claim(job, store):
                outcome.write(store.path(job.experiment, job.seed))
    except distributed.KilledWorker:
        return job.failure("Every worker that tried it died; it may need more memory or time")
    except CancelledError:
        return job.failure("The scheduler was lost")
    except Exception as error:  # whatever one worker raises, the other runs must still be stored
        return job.failure(error if isinstance(error, BookError) else repr(error))
    return outcome
