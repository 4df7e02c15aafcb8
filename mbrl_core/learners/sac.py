"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature and no value network."""

import math
from collections import Counter
from typing import ClassVar, Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, float64

from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.data.transitions import Transitions
from mbrl_core.learners.actor import Actor
from mbrl_core.learners.online import OnlineLearner, OnlineSettings
from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import Hardware
from mbrl_core.models.networks import Activation, Mlp
from mbrl_core.models.recording import Recording
from mbrl_core.settings import Share
from mbrl_core.tasks import Task

RESCALING_PERIOD = 250


class SacSettings(Hardware, OnlineSettings):
    width: PositiveInt = 256
    """Units in each hidden layer of the actor and the critics."""
    depth: PositiveInt = 2
    """Hidden layers of the actor and the critics."""
    actor_activation: Activation = "relu"
    """What follows each hidden layer of the actor."""
    averaged_updates: PositiveInt = 1
    """The policy that is evaluated and stored is a moving average of the actor's weights, over
    about this many of its updates."""
    critics: PositiveInt = 2
    """How many critics there are."""
    critic_activation: Activation = "relu"
    """What follows each hidden layer of the critics."""
    batch_size: PositiveInt = 256
    """Rows in one update."""
    updates_per_step: PositiveInt = 1
    """Updates of the critics after each real step (G)."""
    actor_period: PositiveInt = 1
    """The actor, the temperature and the target critics move after this many updates, and after
    the last of each real step."""
    learning_rate: PositiveFloat = 3e-4
    """Adam's step size for the actor, the critics and the temperature."""
    anneal_steps: PositiveInt | None = None
    """Over this many real steps after the warm-up, the step size falls in a straight line to
    ``annealed_share`` of itself. None keeps it constant."""
    annealed_share: Share = 0.25
    """With ``anneal_steps``, the share of the step size that is left at the end."""
    discount: Share = 0.99
    """The discount factor γ."""
    target_rate: Share = 0.005
    """How far the target critics move towards the critics in each update (τ)."""
    target_entropy: float | None = None
    """The entropy that the temperature steers towards. None is minus the action size."""
    annealed_entropy: float | None = None
    """With ``anneal_steps``, that entropy moves in a straight line to this. None keeps it."""
    initial_temperature: PositiveFloat = 1.0
    """The temperature α at the start."""
    standardise_states: bool = False
    """Standardise states for the actor and the critics, with statistics renewed every 250 steps."""

    @model_validator(mode="after")
    def _check_the_schedule(self) -> Self:
        if self.anneal_steps is None and self.annealed_entropy is not None:
            raise ValueError("annealed_entropy needs anneal_steps")
        return self


class Sac(OnlineLearner):
    """An actor, its critics and their slowly moving targets."""

    actor: Actor
    saved: ClassVar[tuple[str, ...]] = (
        *("generator", "actor", "critics", "target_critics", "log_temperature"),
        *("actor_optimiser", "critic_optimiser", "temperature_optimiser"),
        *("steps", "critic_loss", "mean_q", "entropy"),
    )

    def __init__(self, task: Task, settings: SacSettings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator

        def network(inputs: int, outputs: int, members: int, activation: Activation) -> Mlp:
            sizes = [inputs, *[settings.width] * settings.depth, outputs]
            return Mlp(sizes, generator, members=members, activation=activation, hardware=settings)

        actor = task.state_size, 2 * task.action_size, 1, settings.actor_activation
        self.actor = Actor(network(*actor), generator)
        critic = task.state_size + task.action_size, 1, settings.critics, settings.critic_activation
        self.critics, self.target_critics = network(*critic), network(*critic)
        self.target_critics.restore(self.critics.state())
        if settings.averaged_updates > 1:
            self.actor.average = network(*actor)
        device = self.critics.device
        self.log_temperature = torch.full(
            (1,), math.log(settings.initial_temperature), device=device
        )
        entropy = settings.target_entropy
        self._first_entropy = -task.action_size if entropy is None else entropy
        self.target_entropy = torch.full((1,), self._first_entropy, dtype=float64, device=device)

        self.actor_optimiser = Adam(self.actor.network, settings.learning_rate)
        self.critic_optimiser = Adam(self.critics, settings.learning_rate)
        self.temperature_optimiser = Adam(self.log_temperature, settings.learning_rate)
        self.steps = 0
        self.critic_loss = self.mean_q = self.entropy = 0.0
        self._recording = Recording(device)

    @property
    def temperature(self) -> Tensor:
        return self.log_temperature[0].double().exp()

    def learn(self, real: ReplayBuffer) -> None:
        settings = self.settings
        if settings.standardise_states and self.steps % RESCALING_PERIOD == 0:
            self.actor.scaler.fit(real.newest().states)
        if settings.anneal_steps:
            self._anneal(min(self.steps / settings.anneal_steps, 1))
        self.update(real)
        self.steps += 1

    def update(self, real: ReplayBuffer) -> None:
        """The turns of one real step. A GPU takes all those of one length in a single call."""
        updates, period = self.settings.updates_per_step, self.settings.actor_period
        lengths = [min(left, period) for left in range(updates, 0, -period)]
        if self.log_temperature.is_cpu:
            for length in lengths:
                measures = self.turn(*self._draw(real, length, 1))
        else:
            for length, turns in Counter(lengths).items():
                inputs = self._draw(real, length, turns)
                measures = self._recording.play(self.turn, inputs, self, turns)
        self.critic_loss, self.mean_q, self.entropy = measures.cpu().tolist()

    def draw_batches(self, real: ReplayBuffer, count: int) -> Transitions:
        return real.sample(count * self.settings.batch_size, self.generator)

    def turn(self, next_noise: Tensor, noise: Tensor, *columns: Tensor) -> Tensor:
        """The critics learn from some batches, and then the actor from the last of them."""
        batches = Transitions(*columns)
        critic_loss = self.update_critics(batches, next_noise)
        mean_q, entropy = self.update_actor(batches.states[-self.settings.batch_size :], noise)
        return torch.stack([critic_loss, mean_q, entropy])

    @torch.no_grad()
    def critic_targets(self, batch: Transitions, noise: Tensor) -> Tensor:
        """The reward plus the soft value of the next state. Shape (rows,)."""
        actions, log_densities = self.actor.sample(batch.next_states, noise)
        next_q = q_values(self.target_critics, batch.next_states, actions).amin(0)
        next_values = next_q - self.temperature * log_densities
        return batch.rewards + self.settings.discount * next_values.masked_fill(batch.terminated, 0)

    def update_critics(self, batches: Transitions, noise: Tensor) -> Tensor:
        """One gradient step for each batch, towards targets that stand still meanwhile."""
        targets = self.critic_targets(batches, noise)
        table = torch.column_stack([batches.states, batches.actions, targets])
        loss = self.critic_optimiser.least_squares(table, self.settings.batch_size)
        kept = (1 - self.settings.target_rate) ** (len(batches) / self.settings.batch_size)
        self.target_critics.follow(self.critics, 1 - kept)
        return loss

    def update_actor(self, states: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions, log_densities = self.actor.sample(states, noise, learn=True)
        mean_q = q_values(self.critics, states, actions).min(0).values.mean()
        return self.climb(mean_q, -log_densities.mean())

    def climb(self, mean_q: Tensor, entropy: Tensor) -> tuple[Tensor, Tensor]:
        """Move the actor up a batch's value and entropy, and the temperature after it."""
        (-mean_q - self.temperature.float() * entropy).backward()
        self.actor_optimiser.step()
        if self.actor.average is not None:
            share = self.actor_optimiser.newest_share(self.settings.averaged_updates)
            self.actor.average.follow(self.actor.network, share)
        # The temperature's loss is log α · (entropy - target), so the bracket is its slope.
        self.log_temperature.grad = (entropy.detach() - self.target_entropy).float()
        self.temperature_optimiser.step()
        return mean_q.detach(), entropy.detach()

    def diagnostics(self) -> dict[str, float]:
        return {
            "critic_loss": self.critic_loss,
            "mean_q": self.mean_q,
            "entropy": self.entropy,
            "temperature": self.temperature.item(),
            "updates": self.critic_optimiser.steps,
        }

    def _draw(self, real: ReplayBuffer, length: int, turns: int) -> tuple[Tensor, ...]:
        """The inputs of ``turn``, with standardised states, for some turns end to end."""
        rows, scale = self.draw_batches(real, length * turns), self.actor.scaler
        noises = self.actor.noise(len(rows)), self.actor.noise(turns * self.settings.batch_size)
        states, next_states = scale(rows.states), scale(rows.next_states)
        return *noises, states, rows.actions, rows.rewards, next_states, rows.terminated

    def _anneal(self, done: float) -> None:
        def between(first: float, last: float | None) -> float:
            return first if last is None else first * (1 - done) + last * done

        settings = self.settings
        rate = settings.learning_rate * between(1, settings.annealed_share)
        for optimiser in (self.actor_optimiser, self.critic_optimiser, self.temperature_optimiser):
            optimiser.rate = rate
        self.target_entropy.fill_(between(self._first_entropy, settings.annealed_entropy))


def q_values(critics: Mlp, states: Tensor, actions: Tensor) -> Tensor:
    """Every critic's value of each row. Shape (critics, rows)."""
    return critics(torch.cat([states, actions], 1)).squeeze(2)
