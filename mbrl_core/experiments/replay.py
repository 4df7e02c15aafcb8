"""Playing the policy that a finished run stored."""

from pathlib import Path

import torch

from mbrl_core.episodes import episode_returns
from mbrl_core.errors import BookError
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.runner import readable_stores
from mbrl_core.experiments.runs import Run
from mbrl_core.learners.online import Behaviour
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.saving import under
from mbrl_core.seeding import derive_seed
from mbrl_core.tasks import load_task


def run_to_replay(
    experiment: Experiment, seed: int, store: Path | None, *, any_length: bool
) -> Run:
    """The stored run of the experiment's length or, with ``any_length``, the longest."""
    runs = [run for place in readable_stores(store) for run in place.matching(experiment, seed)]
    runs = [run for run in runs if any_length or run.settings.get("steps") == experiment.steps]
    if not runs:
        raise BookError(
            f"No stored run of {experiment} holds that policy; make one with "
            f"`{experiment.command([seed])} --recompute`."
        )
    return max(runs, key=lambda run: run.settings.get("steps", 0))


def stored_actor(run: Run) -> Behaviour:
    """The run's final policy, with its scaler."""
    algorithm = ALGORITHMS[run.algorithm]
    state = under("actor", {name: torch.tensor(array) for name, array in run.arrays.items()})
    if algorithm.learner is None or not state:
        raise BookError(f"This run of {run.algorithm} holds no policy to replay.")
    settings = algorithm.settings().replace(**run.settings | dict(FLOAT32))
    actor = algorithm.learner(load_task(run.task), settings, torch.Generator()).actor
    actor.restore(state)
    return actor


def replay_returns(run: Run, episodes: int) -> list[float]:
    """Returns of the stored policy on episodes that the run's own evaluations did not use."""
    actor, seed = stored_actor(run), derive_seed(run.seed, "replay")
    return episode_returns(load_task(run.task), actor.exploit, episodes, seed)
