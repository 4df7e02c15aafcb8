"""Playing a real task: step by step for training, or in whole episodes for evaluation."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.saving import Stateful
from mbrl_core.seeding import derive_seed
from mbrl_core.tasks import Task, make_environment


def _as_row(observation: np.ndarray) -> Tensor:
    return torch.from_numpy(observation.astype(np.float32)[None])


class Episodes(Stateful):
    """A task played one episode after another. It is restored by replaying the current one."""

    saved = ("number",)
    current: Tensor
    """The state now. Shape (1, state size)."""

    def __init__(self, task: Task, seed: int) -> None:
        self._environment, self._seed = make_environment(task.id), seed
        self.number = 0
        self._begin()

    def step(self, action: Tensor) -> Transitions:
        """Take one action, of shape (1, action size), and start a new episode if this one ends."""
        observation, reward, terminated, truncated, _ = self._environment.step(action.numpy()[0])
        transition = Transitions(
            self.current,
            action,
            torch.tensor([float(reward)]),
            _as_row(observation),
            torch.tensor([bool(terminated)]),  # a time limit is not stored as an ending
        )
        self.current = transition.next_states
        self._actions.append(action)
        if terminated or truncated:
            self.number += 1
            self._begin()
        return transition

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"actions": torch.cat([torch.empty(0), *self._actions])}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._begin()
        for action in state["actions"].clone():
            self.step(action[None])

    def _begin(self) -> None:
        seed = derive_seed(self._seed, "episode", self.number)
        self.current = _as_row(self._environment.reset(seed=seed)[0])
        self._actions: list[Tensor] = []


@torch.no_grad()
def episode_returns(
    task: Task, controller: Callable[[Tensor], Tensor], episodes: int, seed: int
) -> list[float]:
    """Undiscounted returns of whole episodes, in an environment that training never touches."""
    returns = []
    with make_environment(task.id) as environment:
        for episode in range(episodes):
            observation, _ = environment.reset(seed=derive_seed(seed, "evaluation", episode))
            total, over = 0.0, False
            while not over:
                action = controller(_as_row(observation)).numpy()[0]
                observation, reward, terminated, truncated, _ = environment.step(action)
                total, over = total + float(reward), terminated or truncated
            returns.append(total)
    return returns
