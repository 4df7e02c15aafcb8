"""A world learned from a log: an ensemble whose members are each a whole world."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from mbrl_core.data.logs import Log
from mbrl_core.models.bags import Bags
from mbrl_core.models.coding import Coding
from mbrl_core.models.dynamics import BATCH, Dynamics
from mbrl_core.models.endings import Endings
from mbrl_core.models.ensemble import inputs_and_targets
from mbrl_core.models.local_noise import LocalNoise
from mbrl_core.models.scaling import Units
from mbrl_core.settings import Settings
from mbrl_core.tasks import Termination, never_ends

Reward = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Maps states, actions and next states to rewards (rows,)."""

PASSES = 60
SMALL_TASK = 8  # state variables
KEPT_ERRORS = 20_000


class LogModelSettings(Settings):
    members: int = Field(5, ge=3)
    """Models, each fitted to its own bootstrap sample of the log."""
    model_width: PositiveInt | None = None
    """Units in each of three hidden layers. None is 64 up to 8 state variables, and else 128."""
    fit_steps: PositiveInt | None = None
    """Gradient steps. None makes 60 passes over the log, in at most 4,000 steps up to 8 state
    variables, and else 12,000."""


class LogModel:
    """Predicts whether a step ends its episode and, if it does not, its reward and next state.

    Functions for the reward and the termination replace what would be learned.
    """

    def __init__(
        self,
        log: Log,
        settings: LogModelSettings,
        generator: torch.Generator,
        reward: Reward | None = None,
        ends: Termination | None = None,
    ) -> None:
        self.log, self.coding, self.reward, self.ends = log, Coding(log), reward, ends
        data, members = log.steps, settings.members
        self.inputs = self.coding(data.states, data.actions)
        # With a function, a rollout must be able to reach the states that end an episode.
        modelled = log.complete if ends else log.complete & ~data.terminated
        self.rows = modelled.nonzero()[:, 0]
        targets = inputs_and_targets(data)[1]
        self.units = Units(targets[modelled])
        self.targets = self.units(targets)

        state_size = data.states.shape[1]
        width, most_steps = (64, 4000) if state_size <= SMALL_TASK else (128, 12_000)
        steps = settings.fit_steps or min(max(PASSES * len(self.rows) // BATCH, 400), most_steps)
        self.bags = Bags(len(data), members, generator)
        examples = self.inputs, self.targets, self.rows
        width = settings.model_width or width
        self.predict = Dynamics(*examples, self.bags, width, steps, generator)

        self.endings = None
        if data.terminated.any():
            outcomes = data.rewards, data.terminated
            self.endings = Endings(self.inputs, *outcomes, self.bags, -(-steps // 3), generator)
        self.noises = [self._noise(member) for member in range(members)]

    def worlds(self, generator: torch.Generator) -> list[Member]:
        return [Member(self, member, generator) for member in range(len(self.noises))]

    def _noise(self, member: int) -> LocalNoise:
        rows = self.bags.unseen(member, self.rows, KEPT_ERRORS)
        means, deviations = self.predict(self.inputs[rows], member)
        errors = ((self.targets[rows] - means) / deviations)[0]
        whole = torch.cat([torch.tensor([False]), self.coding.whole])
        return LocalNoise(self.inputs[rows], errors, exact=whole)


@dataclass(frozen=True)
class Member:
    """One member as a world, in the log's own units."""

    model: LogModel
    index: int
    generator: torch.Generator

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        model, generator = self.model, self.generator
        inputs = model.coding(states, actions)
        means, deviations = model.predict(inputs, self.index)
        noise = model.noises[self.index].draw(inputs, generator)
        sample = model.units.undo(torch.addcmul(means[0], deviations[0], noise))
        rewards, next_states = sample[:, 0], model.coding.allowed(states + sample[:, 1:], generator)
        terminated = model.ends(next_states) if model.ends else never_ends(states)
        if model.endings:
            chances, last_rewards = model.endings(inputs, self.index)
            if not model.ends:
                terminated = torch.rand(len(states), generator=generator) < chances
            rewards = torch.where(terminated, last_rewards, rewards)
        if model.reward:
            rewards = model.reward(states, actions, next_states)
        return next_states, rewards, terminated
