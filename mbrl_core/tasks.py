"""Gymnasium's tasks as the learners see them, with their termination rules."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import mujoco
import torch
from gymnasium.spaces import Box
from gymnasium.wrappers import FlattenObservation, TimeLimit, TransformAction
from torch import Tensor

from mbrl_core.errors import BookError, unknown_name

Termination = Callable[[Tensor], Tensor]
"""Says which next states end an episode: (rows, state size) to boolean (rows,)."""

Environment = gymnasium.Env[Any, Any]

DEFAULT_TIME_LIMIT = 1000


# Each rule describes the living states and negates that, so that NaN ends an episode.
def hopper_ends(states: Tensor) -> Tensor:
    height, angle = states[:, 0], states[:, 1]
    bounded = (states[:, 1:].abs() < 100).all(1)
    return ~(bounded & height.isfinite() & (height > 0.7) & (angle.abs() < 0.2))


def walker_ends(states: Tensor) -> Tensor:
    height, angle = states[:, 0], states[:, 1]
    return ~((height > 0.8) & (height < 2.0) & (angle.abs() < 1.0))


def inverted_pendulum_ends(states: Tensor) -> Tensor:
    return ~(states.isfinite().all(1) & (states[:, 1].abs() <= 0.2))


def never_ends(states: Tensor) -> Tensor:
    return torch.zeros(len(states), dtype=torch.bool)


TERMINATION_RULES: dict[str, Termination] = {
    f"{name}-{version}": rule
    for version in ("v4", "v5")
    for name, rule in {
        "Hopper": hopper_ends,
        "Walker2d": walker_ends,
        "HalfCheetah": never_ends,
        "InvertedPendulum": inverted_pendulum_ends,
    }.items()
}


@dataclass(frozen=True)
class Task:
    """A Gymnasium task with box spaces."""

    id: str
    state_size: int
    action_size: int
    ends: Termination | None
    """The termination rule, where it is known."""


def load_task(task_id: str) -> Task:
    with make_environment(task_id) as environment:
        state_size = gymnasium.spaces.flatdim(environment.observation_space)
        action_size = gymnasium.spaces.flatdim(environment.action_space)
    return Task(task_id, state_size, action_size, TERMINATION_RULES.get(task_id))


def make_plain_environment(task_id: str) -> Environment:
    """The task as Gymnasium has it."""
    if ":" not in task_id and task_id not in gymnasium.registry:
        raise unknown_name("Gymnasium task", task_id, gymnasium.registry)
    mujoco.set_mju_user_warning(warnings.warn)  # or it writes a log into the working directory
    try:
        with warnings.catch_warnings():  # v4 is deliberate: the published curves use it
            warnings.filterwarnings("ignore", message=".*is out of date|compiler attribute")
            return gymnasium.make(task_id, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise BookError(f"Gymnasium cannot make {task_id}: {error}") from error


def make_environment(task_id: str) -> Environment:
    """The task with flat states, flat actions in [-1, 1] and a time limit."""
    environment = make_plain_environment(task_id)
    states, actions = environment.observation_space, environment.action_space
    if not (isinstance(states, Box) and isinstance(actions, Box) and actions.is_bounded()):
        raise BookError(
            f"This learner needs box states and bounded box actions, but {task_id} has "
            f"{type(states).__name__} states and the actions {actions}."
        )
    if environment.spec is None or environment.spec.max_episode_steps is None:
        environment = TimeLimit(environment, DEFAULT_TIME_LIMIT)
    centre, radius = (actions.high + actions.low) / 2, (actions.high - actions.low) / 2
    return TransformAction(
        FlattenObservation(environment),
        lambda action: (centre + radius * action.reshape(actions.shape)).astype(actions.dtype),
        Box(-1, 1, (centre.size,)),
    )
