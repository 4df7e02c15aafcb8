"""Everything that can be run by name: its settings, presets, revision and cost."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from mbrl_core.cartpole import CARTPOLE
from mbrl_core.errors import BookError
from mbrl_core.experiments import costs, presets
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.presets import Changes
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.learners.dhmbpo import Dhmbpo, DhmbpoSettings
from mbrl_core.learners.mbpo import Mbpo, MbpoSettings
from mbrl_core.learners.online import OnlineLearner, OnlineSettings
from mbrl_core.learners.sac import Sac, SacSettings
from mbrl_core.learners.slbo import Slbo, SlboSettings
from mbrl_core.learners.steve import Steve, SteveSettings
from mbrl_core.saving import prefixed
from mbrl_core.seeding import generator_for
from mbrl_core.settings import Settings
from mbrl_core.studies import (
    model_errors,
    model_recipes,
    policy_learning,
    testbeds,
    track_record,
    trust,
    value_estimates,
)
from mbrl_core.studies.offline import ModelSettings
from mbrl_core.tasks import Task, load_task

Learner = Callable[[Task, Any, torch.Generator], OnlineLearner]
Presets = Callable[[str], Mapping[str, Changes]]


@dataclass(frozen=True)
class Algorithm:
    revision: int
    """Raised when its results change by more than rounding. Older runs are then stale."""
    settings: type[Settings]
    presets: Presets
    """The presets for a task. Refuses a task that the algorithm cannot run."""
    run: Callable[[str, Any, int, Progress], Arrays]
    """Runs (task, settings, seed), logs its metrics, and returns the arrays to store."""
    seconds: Callable[[Any], float]
    """A rough estimate of one seed's CPU time."""
    learner: Learner | None = None
    """Builds the learner, for the algorithms that act in a task."""


def _train(
    learner: Learner, task_id: str, settings: OnlineSettings, seed: int, progress: Progress
) -> Arrays:
    task = load_task(task_id)
    agent = learner(task, settings, generator_for(seed, "learner"))
    Training(agent, task, settings, seed).run(progress)
    return {name: value.numpy() for name, value in prefixed("actor", agent.actor.state()).items()}


def _checked(presets_for: Presets, task: str) -> Mapping[str, Changes]:
    load_task(task)
    return presets_for(task)


def _online(
    revision: int,
    learner: Learner,
    settings: type[Settings],
    presets_for: Presets,
    step_seconds: Callable[[Any], float],
) -> Algorithm:
    def seconds(s: OnlineSettings) -> float:
        return 5e-4 * s.steps + max(0, s.steps - s.warmup_steps) * step_seconds(s)

    checked = partial(_checked, presets_for)
    return Algorithm(revision, settings, checked, partial(_train, learner), seconds, learner)


def _study(tasks: Collection[str], hopper: Changes, task: str) -> Mapping[str, Changes]:
    """A study of a few tasks, with no paper behind it. Its two presets are the same."""
    if task not in tasks:
        raise BookError(f"This study runs on {', '.join(tasks)} only, not on {task}.")
    return dict.fromkeys(("paper", "fast"), hopper if task == "Hopper-v4" else {})


def _cartpole(
    revision: int,
    run: Callable[[str, Any, int, Progress], Arrays],
    settings: type[Settings],
    fast: Changes,
    seconds: Callable[[Any], float],
) -> Algorithm:
    def checked(task: str) -> Mapping[str, Changes]:
        if task != CARTPOLE:
            raise BookError(f"This algorithm runs on {CARTPOLE} only, not on {task}.")
        return {"paper": {}, "fast": fast}

    return Algorithm(revision, settings, checked, run, seconds)


ALGORITHMS: dict[str, Algorithm] = {
    "world-model": _cartpole(
        1, model_errors.one_step_errors, ModelSettings, {"model_patience": 20}, lambda s: 2
    ),
    "rollouts": _cartpole(
        1, model_errors.rollout_errors, model_errors.RolloutSettings, {"starts": 100}, lambda s: 3
    ),
    "mbro": _cartpole(
        2,
        value_estimates.run_mbro,
        value_estimates.MbroSettings,
        {"members": 5},
        lambda s: 1 + 2 * s.members,
    ),
    "fqe": _cartpole(
        2,
        value_estimates.run_fqe,
        value_estimates.FqeSettings,
        {"iterations": 400},
        lambda s: 1 + 0.06 * s.iterations,
    ),
    "nfq": _cartpole(
        2,
        policy_learning.run_nfq,
        policy_learning.NfqSettings,
        {"iterations": 200},
        lambda s: 0.13 * s.iterations,
    ),
    "bsf-nfq": _cartpole(
        3,
        policy_learning.run_bsf_nfq,
        policy_learning.BsfNfqSettings,
        {"iterations": 40, "horizon": 200, "both_actions": True},
        lambda s: (0.6 + (0 if s.both_actions else 8e-4) * s.horizon) * s.iterations,
    ),
    "sac": _online(2, Sac, SacSettings, presets.sac, costs.sac_step),
    "mbpo": _online(4, Mbpo, MbpoSettings, presets.mbpo, costs.mbpo_step),
    "dhmbpo": _online(3, Dhmbpo, DhmbpoSettings, presets.dhmbpo, costs.dhmbpo_step),
    "model-recipes": Algorithm(
        1,
        model_recipes.RecipeSettings,
        partial(_checked, lambda task: {"paper": {}, "fast": {"members": 4, "model_width": 128}}),
        model_recipes.compare_recipes,
        lambda s: 8e-8 * s.transitions * s.fits * s.members * s.model_width**2,
    ),
    # On Hopper these two judge the published policies of mbpo, so their revisions rise with its.
    "trust": Algorithm(
        1,
        trust.TrustSettings,
        partial(_study, trust.SCENES, {"transitions": 100_000, "fit_steps": 12_000, "starts": 30}),
        trust.run_trust,
        lambda s: 3.5e-3 * s.transitions + 0.2 * s.starts,
    ),
    "track-record": Algorithm(
        1,
        track_record.TrackRecordSettings,
        partial(_study, testbeds.TESTBEDS, {"transitions": 100_000}),
        track_record.run_track_record,
        lambda s: 2e-3 * s.transitions,
    ),
    "mve": _online(1, Steve, SteveSettings, presets.mve, costs.steve_step),
    "steve": _online(1, Steve, SteveSettings, presets.steve, costs.steve_step),
    "slbo": _online(2, Slbo, SlboSettings, presets.slbo, costs.slbo_step),
}
