"""Model-based policy optimisation (Janner et al., 2019): Algorithm 2 of Liu et al. (2020)."""

from typing import Self

import torch
from pydantic import NonNegativeInt, PositiveInt, model_validator

from mbrl_core.data.buffers import ReplayBuffer, sample_mixture
from mbrl_core.data.transitions import Transitions
from mbrl_core.learners.model_based import ModelBasedSac, ModelBasedSettings, finite
from mbrl_core.rollouts import informed, rollout
from mbrl_core.settings import Share
from mbrl_core.tasks import Task

EPOCH = 1000
STARTS_AT_ONCE = 20_000


class MbpoSettings(ModelBasedSettings):
    updates_per_step: PositiveInt = 20
    """Updates of the critics after each real step (G)."""
    rollouts_per_step: PositiveInt = 400
    """Branched rollouts for each real step (M)."""
    rollout_lengths: tuple[PositiveInt, PositiveInt] = (1, 1)
    """The rollout length k before and after its ramp."""
    ramp_epochs: tuple[NonNegativeInt, NonNegativeInt] = (20, 100)
    """Where the ramp of k starts and ends, in epochs of 1,000 real steps after the warm-up."""
    retained_refits: PositiveInt = 4
    """The model buffer has room for the rollouts of this many fits."""
    real_ratio: Share = 0.05
    """The share of real rows in each of SAC's batches (r)."""

    @model_validator(mode="after")
    def _check_the_ramp(self) -> Self:
        if self.ramp_epochs[0] >= self.ramp_epochs[1]:
            raise ValueError("ramp_epochs must end after it starts")
        if self.rollout_lengths[0] > self.rollout_lengths[1]:
            raise ValueError("rollout_lengths must not fall")
        return self


def rollout_length(steps_after_warmup: int, settings: MbpoSettings) -> int:
    """The schedule for k: constant, a linear ramp rounded down, then constant again."""
    (shortest, longest), (start, end) = settings.rollout_lengths, settings.ramp_epochs
    epoch = min(max(steps_after_warmup // EPOCH, start), end)
    return shortest + (longest - shortest) * (epoch - start) // (end - start)


class Mbpo(ModelBasedSac):
    """SAC, trained mostly on short model rollouts that branch from real states."""

    settings: MbpoSettings
    saved = (*ModelBasedSac.saved, "imagined")

    def __init__(self, task: Task, settings: MbpoSettings, generator: torch.Generator) -> None:
        super().__init__(task, settings, generator)
        self.imagined = ReplayBuffer(1, task.state_size, task.action_size)

    def learn(self, real: ReplayBuffer) -> None:
        if self.steps % self.settings.refit_period == 0:
            self.refit(real)
            self.branch(real)
        super().learn(real)

    @torch.no_grad()
    def branch(self, real: ReplayBuffer) -> None:
        """Lines 8 to 10 of Algorithm 2, for all the real steps until the next fit at once."""
        settings = self.settings
        length = rollout_length(self.steps, settings)
        count = settings.rollouts_per_step * settings.refit_period
        self.imagined.grow(settings.retained_refits * count * length)
        policy, added_before = informed(self.actor.explore), self.imagined.added
        for starts in real.sample(count, self.generator).states.split(STARTS_AT_ONCE):
            for _, transitions in rollout(self.ensemble, policy, starts, length):
                self.imagined.add(finite(transitions))
        self.mean_rollout_length = (self.imagined.added - added_before) / count

    def draw_batches(self, real: ReplayBuffer, count: int) -> Transitions:
        """Line 12 of Algorithm 2: every batch mixes real and imagined rows in a fixed ratio."""
        real_rows = int(self.settings.real_ratio * self.settings.batch_size)
        shares = [(real, real_rows), (self.imagined, self.settings.batch_size - real_rows)]
        return sample_mixture(shares, count, self.generator)
