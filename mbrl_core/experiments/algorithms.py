"""Everything that can be run by name: its settings, presets, revision and cost."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from mbrl_core.cartpole import CARTPOLE
from mbrl_core.errors import BookError
from mbrl_core.experiments import (
    model_errors,
    model_recipes,
    policy_learning,
    presets,
    testbeds,
    track_record,
    trust,
    value_estimates,
)
from mbrl_core.experiments.offline import ModelSettings
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.presets import Changes
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.learners.dhmbpo import Dhmbpo, DhmbpoSettings
from mbrl_core.learners.mbpo import Mbpo, MbpoSettings
from mbrl_core.learners.model_based import ModelBasedSettings
from mbrl_core.learners.online import OnlineLearner, OnlineSettings
from mbrl_core.learners.sac import Sac, SacSettings
from mbrl_core.learners.slbo import Slbo, SlboSettings
from mbrl_core.learners.steve import Steve, SteveSettings
from mbrl_core.saving import prefixed
from mbrl_core.seeding import generator_for
from mbrl_core.settings import Settings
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


_SECONDS_PER_PRODUCT = 1.5e-11  # one multiplication and addition, at 130 GFLOP/s


def _sac_step_seconds(s: SacSettings) -> float:
    products = (9 + 7 / s.actor_period) * s.batch_size * (s.depth - 0.8) * s.width**2
    return s.updates_per_step * (1.5e-3 / s.actor_period + products * _SECONDS_PER_PRODUCT)


def _model_step_seconds(s: ModelBasedSettings, imagined_rows: float) -> float:
    # Early stopping makes about ten passes over the data, which on average is half collected.
    fit_steps = s.fit_steps or 5 * s.steps / s.model_batch_size
    rows = 3 * s.members * s.model_batch_size * fit_steps / s.refit_period + imagined_rows
    return _sac_step_seconds(s) + rows * s.model_depth * s.model_width**2 * _SECONDS_PER_PRODUCT


def _mbpo_step_seconds(s: MbpoSettings) -> float:
    return _model_step_seconds(s, s.rollouts_per_step * sum(s.rollout_lengths) / 2)


def _dhmbpo_step_seconds(s: DhmbpoSettings) -> float:
    steps = s.updates_per_step * s.training_horizon
    return 1e-3 * steps + _model_step_seconds(s, 3 * steps * s.batch_size)


def _steve_step_seconds(s: SteveSettings) -> float:
    model, head = s.model_depth * s.model_width**2, s.head_depth * s.head_width**2
    imagined = s.members * s.horizon * (model + (s.members + 1) * head)
    critics = (s.members**2 * (s.horizon + 1) + 2 * s.members + 6) * (s.depth - 0.8) * s.width**2
    fit = 3 * s.members * s.model_batch_size * (model + 2 * head) * s.fit_steps / s.refit_period
    products = s.updates_per_step * s.batch_size * (imagined + critics) + fit
    return 2e-3 * s.updates_per_step + products * _SECONDS_PER_PRODUCT


def _slbo_step_seconds(s: SlboSettings) -> float:
    policy_step = 2e-5 * s.imagined_steps + s.horizon * (1e-4 + 4e-10 * s.model_width**2)
    return s.rounds * (s.policy_steps * policy_step + 3e-3 * s.fit_steps) / s.stage_steps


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
        2,
        policy_learning.run_bsf_nfq,
        policy_learning.BsfNfqSettings,
        {"iterations": 40, "horizon": 200, "both_actions": True},
        lambda s: (0.6 + (0 if s.both_actions else 8e-4) * s.horizon) * s.iterations,
    ),
    "sac": _online(2, Sac, SacSettings, presets.sac, _sac_step_seconds),
    "mbpo": _online(4, Mbpo, MbpoSettings, presets.mbpo, _mbpo_step_seconds),
    "dhmbpo": _online(2, Dhmbpo, DhmbpoSettings, presets.dhmbpo, _dhmbpo_step_seconds),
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
        partial(_study, trust.SCENES, {"transitions": 100_000, "fit_steps": 12_000}),
        trust.run_trust,
        lambda s: 3.5e-3 * s.transitions,
    ),
    "track-record": Algorithm(
        1,
        track_record.TrackRecordSettings,
        partial(_study, testbeds.TESTBEDS, {"transitions": 100_000}),
        track_record.run_track_record,
        lambda s: 2e-3 * s.transitions,
    ),
    "mve": _online(1, Steve, SteveSettings, presets.mve, _steve_step_seconds),
    "steve": _online(1, Steve, SteveSettings, presets.steve, _steve_step_seconds),
    "slbo": _online(2, Slbo, SlboSettings, presets.slbo, _slbo_step_seconds),
}
