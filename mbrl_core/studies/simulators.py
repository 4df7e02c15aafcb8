"""Gymnasium's tasks in their own units: as a world for rollouts, and as a source of logs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import NDArray
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.learners.fitted_q import Controller
from mbrl_core.rollouts import informed, rollout
from mbrl_core.tasks import Environment, make_plain_environment

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Plant:
    """A task, perhaps with noise in its actuators and a reward of our own."""

    task: str
    noise: float = 0.0
    """As in ``disturb``. A log records the actions that were asked for, not the noisy ones."""
    reward: Callable[[Tensor], Tensor] | None = None
    """A function of the next states."""


def disturb(actions: Array, space: Any, noise: float, random: np.random.Generator) -> Array:
    """Add ``noise`` half-ranges of Gaussian noise, or replace that share of discrete actions."""
    if isinstance(space, Box):
        radius = (space.high - space.low) / 2
        noisy = actions + noise * radius * random.standard_normal(actions.shape)
        return np.asarray(noisy.clip(space.low, space.high))
    anything = random.integers(space.n, size=actions.shape)
    return np.where(random.random(actions.shape) < noise, anything, actions)


class Simulators:
    """One simulator for each of a plant's episodes, with no time limit. It serves one rollout."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self._all: list[Environment] = []
        with make_plain_environment(plant.task) as environment:
            self.actions, self.time_limit = environment.action_space, _time_limit(environment)

    def reset(self, seeds: Sequence[int], random: np.random.Generator) -> Tensor:
        """Start an episode for each seed. Returns their first states."""
        while len(self._all) < len(seeds):
            self._all.append(make_plain_environment(self.plant.task).unwrapped)
        self._running, self._random = self._all[: len(seeds)], random
        states = [each.reset(seed=seed)[0] for each, seed in zip(self._running, seeds, strict=True)]
        return torch.from_numpy(np.array(states, float))

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        taken = disturb(actions.numpy(), self.actions, self.plant.noise, self._random)
        orders = taken if isinstance(self.actions, Box) else taken[:, 0].astype(int).tolist()
        outcomes = [each.step(order)[:3] for each, order in zip(self._running, orders, strict=True)]
        observed, earned, ended = zip(*outcomes, strict=True)
        self._running = [each for each, over in zip(self._running, ended, strict=True) if not over]
        next_states, rewards = (torch.from_numpy(np.array(x, float)) for x in (observed, earned))
        if self.plant.reward:
            rewards = self.plant.reward(next_states)
        return next_states, rewards, torch.from_numpy(np.array(ended, bool))

    def record(
        self, policies: Sequence[Controller], rows: int, random: np.random.Generator
    ) -> tuple[dict[str, Any], list[int]]:
        """A log in which the policies share the rows equally, and the seeds of its episodes."""
        episodes: list[Transitions] = []
        seeds: list[int] = []
        for turn, policy in enumerate(policies, 1):
            while (missing := turn * rows // len(policies) - sum(map(len, episodes))) > 0:
                batch = random.integers(2**31, size=-(-missing // self.time_limit)).tolist()
                starts = self.reset(batch, random)
                owners, steps = zip(
                    *rollout(self, informed(policy), starts, self.time_limit), strict=True
                )
                data, owner = Transitions.join(steps), torch.cat(owners)
                episodes += [data[owner == episode] for episode in range(len(batch))]
                seeds += batch
        data, lengths = Transitions.join(episodes), list(map(len, episodes))
        names = "obs", "action", "reward", "next_obs", "terminated"
        columns = {name: column.numpy() for name, column in zip(names, data.columns(), strict=True)}
        return columns | {"episode": np.repeat(range(len(episodes)), lengths)}, seeds


def _time_limit(environment: gymnasium.Env[Any, Any]) -> int:
    return (environment.spec and environment.spec.max_episode_steps) or 1000
