"""Double-horizon model-based policy optimisation (Kubo, Parmas and Ishii, 2025).

Long rollouts find the states that the policy would visit. Short ones, from those states, give the
critics their targets and the actor its gradient.
"""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.learners.model_based import ModelBasedSac, ModelBasedSettings, finite
from mbrl_core.learners.sac import q_values
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Scaler
from mbrl_core.rollouts import Confined, informed, rollout
from mbrl_core.settings import Share
from mbrl_core.tasks import Task

KEPT_BATCHES = 5  # of long rollouts
RECENT_STEPS = 20_000  # in which episodes' first states are looked for
DEVIATIONS = 20  # how far from the data's mean an imagined state may stray
RANGE_RATE = 3e-4  # how fast the critics' scale follows the rewards


class DhmbpoSettings(ModelBasedSettings):
    actor_period: Literal[1] = 1
    """The actor moves in every update."""
    distribution_horizon: NonNegativeInt = 20
    """Steps in a long rollout (D). With 0, updates start from real states."""
    training_horizon: PositiveInt = 5
    """Steps in a short rollout (T)."""
    distribution_starts: PositiveInt = 256
    """Long rollouts that are made at once."""
    distribution_period: PositiveInt = 20
    """Updates between batches of long rollouts."""
    opening_share: Share = 0.0
    """The share of long rollouts that start where a recent real episode started."""
    first_updates: NonNegativeInt = 5000
    """Extra updates at the end of the warm-up."""


class Dhmbpo(ModelBasedSac):
    """SAC's actor and critics, trained on returns that are differentiated through the model."""

    settings: DhmbpoSettings
    saved = (*ModelBasedSac.saved, "extent", "visited", "value_range", "wanted_range")

    def __init__(self, task: Task, settings: DhmbpoSettings, generator: torch.Generator) -> None:
        super().__init__(task, settings, generator)
        self.extent = Scaler(task.state_size)
        self.world = Confined(self.ensemble, self.extent, DEVIATIONS)
        rows = KEPT_BATCHES * settings.distribution_starts * max(1, settings.distribution_horizon)
        self.visited = ReplayBuffer(rows, task.state_size, task.action_size)
        self.value_range, self.wanted_range = torch.zeros(2), torch.zeros(2)
        for critics in (self.critics, self.target_critics):
            critics.layers[-1].matrix.zero_()

    def update(self, real: ReplayBuffer) -> None:
        settings = self.settings
        if self.steps % settings.refit_period == 0:
            self.refit(real)
        for _ in range(settings.updates_per_step + (0 if self.steps else settings.first_updates)):
            self.improve(self.draw_starts(real))

    def draw_starts(self, real: ReplayBuffer) -> Tensor:
        """A batch of states from the latest long rollouts, which are renewed when due."""
        settings = self.settings
        if settings.distribution_horizon == 0:
            return real.sample(settings.batch_size, self.generator).states
        if not self.visited or self.actor_optimiser.steps % settings.distribution_period == 0:
            self.distribution_rollout(real)
        return self.visited.sample(settings.batch_size, self.generator).states

    def refit(self, real: ReplayBuffer) -> None:
        """Also drop the old model's states, and measure the range of states and of values."""
        super().refit(real)
        self.visited.clear()
        data = real.newest()
        self.extent.fit(data.next_states)
        rewards = data.rewards.quantile(torch.tensor([0.01, 0.99]))
        # An episode that ends earns nothing more, so the range always holds 0.
        self.wanted_range = torch.stack([rewards[0].clamp(max=0), rewards[1].clamp(min=0)])
        self.wanted_range /= max(1 - self.settings.discount, 1e-3)
        if self.steps == 0:
            self.value_range.copy_(self.wanted_range)

    @torch.no_grad()
    def distribution_rollout(self, real: ReplayBuffer) -> None:
        """Follow the policy from real states for D steps, and keep the states that it visits."""
        settings, added_before = self.settings, self.visited.added
        starts = real.sample(settings.distribution_starts, self.generator).states
        if count := round(settings.opening_share * len(starts)):
            firsts = real.newest(RECENT_STEPS).first_states()
            starts[:count] = firsts[torch.randint(len(firsts), (count,), generator=self.generator)]
        policy = informed(self.actor.explore)
        for _, transitions in rollout(self.world, policy, starts, settings.distribution_horizon):
            self.visited.add(finite(transitions))
        self.mean_rollout_length = (self.visited.added - added_before) / len(starts)

    def training_rollout(self, starts: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns by the live and by the target critics, first actions and their log-densities."""
        discount, temperature, drawn = self.settings.discount, self.temperature.item(), []

        def act(states: Tensor) -> Tensor:
            drawn.append(self.actor.sample(self.actor.scaler(states), learn=True))
            return drawn[-1][0]

        returns = torch.zeros(len(starts))
        steps = rollout(self.world, informed(act), starts, self.settings.training_horizon)
        for k, (rows, step) in enumerate(steps):
            rewards = step.rewards - temperature * drawn[k][1] if k else step.rewards
            returns = returns.index_add(0, rows, rewards, alpha=discount**k)

        last, weights = step.next_states, discount ** (k + 1) * ~step.terminated
        actions, bonus = act(last), -temperature * drawn[-1][1]
        live = self.values(self.critics, last, actions).mean(0)
        with torch.no_grad():
            target = (
                self.values(self.target_critics, last, actions).amin(0).clamp(*self.value_range)
            )
        return (
            returns.index_add(0, rows, weights * (live + bonus)),
            returns.index_add(0, rows, weights * (target + bonus)).detach(),
            *drawn[0],
        )

    def improve(self, starts: Tensor) -> None:
        """One gradient step for the actor, the temperature and the critics."""
        returns, targets, actions, log_densities = self.training_rollout(starts)
        self.mean_q, self.entropy = map(float, self.climb(returns.mean(), -log_densities.mean()))
        centre, radius = self._centre_and_radius()
        columns = [self.actor.scaler(starts), actions.detach(), (targets - centre) / radius]
        self.critic_loss = self.critic_optimiser.least_squares(
            torch.column_stack(columns), len(starts)
        ).item()
        self.target_critics.follow(self.critics, self.settings.target_rate)
        self.value_range.lerp_(self.wanted_range, RANGE_RATE)

    def values(self, critics: Mlp, states: Tensor, actions: Tensor) -> Tensor:
        """Outputs of -1 and 1 stand for the ends of the values' range. Shape (critics, rows)."""
        centre, radius = self._centre_and_radius()
        return centre + radius * q_values(critics, self.actor.scaler(states), actions)

    def _centre_and_radius(self) -> tuple[float, float]:
        low, high = self.value_range.tolist()
        return (low + high) / 2, max((high - low) / 2, 1e-6)
