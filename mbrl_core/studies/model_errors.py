"""How wrong the cart-pole model is: after one step (§2), and along rollouts (§3)."""

import math

import numpy as np
import torch
from pydantic import PositiveInt

from mbrl_core.cartpole import STATE_NAMES, CartPoleSimulator, cartpole_ends
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.rollouts import blind, informed, trajectories
from mbrl_core.seeding import derive_seed
from mbrl_core.studies.offline import (
    DataSettings,
    ModelSettings,
    PolicySettings,
    data_set,
    named_policy,
    world_model,
)

QUALITIES = {"1": 1, "10": 10, "100": 100, "best": None}
"""The four models, and the epochs after which each is saved."""


class RolloutSettings(ModelSettings, PolicySettings):
    horizon: PositiveInt = 1000
    """Steps in each model rollout (K)."""
    starts: PositiveInt = 500
    """Rollouts, each from a state drawn by Gymnasium's reset."""


def one_step_errors(task: str, settings: ModelSettings, seed: int, progress: Progress) -> Arrays:
    """Fig. 1a: learning curves, and each snapshot's error on episodes it has never seen."""
    data = data_set(settings, seed)
    unseen = data_set(DataSettings(), derive_seed(seed, "unseen"))
    names = (*STATE_NAMES, "reward")
    progress.log(0, {"episode_length": len(data) / max(1, int(data.terminated.sum()))})
    for quality, epochs in QUALITIES.items():
        model = world_model(data, settings, seed, epochs)
        next_states, rewards, _ = model.step(unseen.states, unseen.actions)
        errors = torch.column_stack([next_states - unseen.next_states, rewards - unseen.rewards])
        for name, error in zip(names, errors.square().mean(0).sqrt().tolist(), strict=True):
            progress.log(0, {f"one_step_rmse/{name}/{quality}": error})
    fits = zip(names, [*model.change_fits, model.reward_fit], strict=True)
    return {f"validation/{name}": np.array(fit.validation_errors, np.float32) for name, fit in fits}


def rollout_errors(task: str, settings: RolloutSettings, seed: int, progress: Progress) -> Arrays:
    """Fig. 1b: each model's blind and informed rollouts against the true trajectories."""
    data, simulator = data_set(settings, seed), CartPoleSimulator()
    policy = informed(named_policy(settings.policy, seed))
    starts = simulator.reset_states(settings.starts, derive_seed(seed, "starts"))
    truth, true_actions = trajectories(simulator, policy, starts, settings.horizon)
    truth = truth.float()
    tensors = {
        "angle/true": truth[:, 0, 2],
        "true_angle_size": truth[..., 2].abs().median(1).values,
    }
    for quality, epochs in QUALITIES.items():
        model = world_model(data, settings, seed, epochs)
        for mode, actor in {"blind": blind(true_actions), "informed": policy}.items():
            states, _ = trajectories(model, actor, starts, settings.horizon)
            # A blind rollout can overflow float32. Its error then counts as infinite.
            errors = (states - truth).abs().nan_to_num(math.inf, math.inf).median(1).values
            fallen = cartpole_ends(states.flatten(0, 1)).view(states.shape[:2])
            steps_upright = (fallen[1:].cumsum(0) == 0).sum(0)
            tensors[f"angle/{mode}/{quality}"] = states[:, 0, 2]
            tensors[f"position_error/{mode}/{quality}"] = errors[:, 0]
            tensors[f"angle_error/{mode}/{quality}"] = errors[:, 2]
            progress.log(0, {f"steps_in_bounds/{mode}/{quality}": float(steps_upright.median())})
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
