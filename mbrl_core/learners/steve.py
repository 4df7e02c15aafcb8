"""Value expansion on DDPG: STEVE (Buckman et al., 2018), and MVE (Feinberg et al., 2018).

Both improve the critic's target with a short rollout. MVE always uses the whole rollout. STEVE
mixes every length, and trusts those on which its ensembles agree.
"""

from typing import Literal, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.data.transitions import Transitions
from mbrl_core.learners.actor import DeterministicActor
from mbrl_core.learners.online import OnlineLearner, OnlineSettings
from mbrl_core.learners.sac import q_values
from mbrl_core.models.adam import Adam
from mbrl_core.models.networks import Mlp
from mbrl_core.models.value_expansion import ExpansionModel, ExpansionModelSettings
from mbrl_core.rollouts import informed, rollout
from mbrl_core.settings import Share
from mbrl_core.tasks import Task


class SteveSettings(ExpansionModelSettings, OnlineSettings):
    warmup_steps: PositiveInt = 10_000
    """Real steps of uniformly random actions before any learning (T)."""
    width: PositiveInt = 128
    """Units in each hidden layer of the actor and the critics."""
    depth: PositiveInt = 3
    """Hidden layers of the actor and the critics."""
    batch_size: PositiveInt = 512
    """Rows in one update, shared out among the critics."""
    updates_per_step: PositiveInt = 4
    """Updates of the critics after each real step (G)."""
    learning_rate: PositiveFloat = 3e-4
    """Adam's step size for the actor and the critics."""
    discount: Share = 0.99
    """The discount factor γ."""
    target_period: PositiveInt = 500
    """Updates between copies of the critics into their targets."""
    exploration: Share = 0.05
    """The chance that a coordinate of an action gets noise."""
    horizon: NonNegativeInt = 3
    """Imagined steps after the real one (H). With 0, the learner is DDPG."""
    weighting: Literal["inverse_variance", "longest"] = "inverse_variance"
    """How the candidate targets are mixed: as in STEVE, or as in MVE."""
    td_k: bool = False
    """Also train the critics on the imagined steps."""
    refit_period: PositiveInt = 125
    """Real steps between fits of the model."""
    fit_steps: PositiveInt = 500
    """Gradient steps of one fit."""
    first_fit_steps: int = Field(10_000, ge=0)
    """Added to ``fit_steps`` for the first fit."""
    standardise_states: bool = False
    """Standardise states and their changes, with statistics renewed at each fit."""

    @model_validator(mode="after")
    def _check_the_batch(self) -> Self:
        if self.batch_size % self.members:
            raise ValueError("batch_size must be a multiple of members")
        return self


def inverse_variance_mix(candidates: Tensor) -> tuple[Tensor, Tensor]:
    """STEVE's target (rows,) and weights (lengths, rows), from (lengths, opinions, rows)."""
    means = candidates.mean(1, keepdim=True)
    precisions = 1 / ((candidates - means).square().mean(1) + 1e-8)
    weights = precisions / precisions.sum(0)
    return (weights * means.squeeze(1)).sum(0), weights


class Expansion(NamedTuple):
    """One real step and H imagined ones from each row, by each of the M transition members."""

    imagined: list[Transitions]
    """H steps of M × rows rows."""
    rewards: Tensor
    """(H + 1, reward members, M × rows)"""
    discounts: Tensor
    """(H + 1, 1, M × rows): γ times the chance that the episode goes on after each step."""
    values: Tensor
    """(H + 1, critics, M × rows): the target critics' values of the state after each step."""

    def candidates(self) -> Tensor:
        """Each length's target, by every reward member and critic: (H + 1, N, L, M × rows)."""
        reach = self.discounts.cumprod(0)
        collected = (torch.cat([torch.ones_like(reach[:1]), reach[:-1]]) * self.rewards).cumsum(0)
        return collected[:, :, None] + (reach * self.values)[:, None]

    def tails(self) -> Tensor:
        """The mean return from each step to the end of the rollout. Shape (H + 1, M × rows)."""
        rewards, tails = self.rewards.mean(1), [self.values[-1].mean(0)]
        for step in reversed(range(len(rewards))):
            tails.insert(0, rewards[step] + self.discounts[step, 0] * tails[0])
        return torch.stack(tails[:-1])


class Steve(OnlineLearner):
    """A deterministic actor, an ensemble of critics with frozen copies, and a model."""

    actor: DeterministicActor
    saved = (
        *("generator", "actor", "critics", "target_critics", "model"),
        *("actor_optimiser", "critic_optimiser"),
        *("steps", "critic_loss", "mean_q", "model_loss", "model_use"),
    )

    def __init__(self, task: Task, settings: SteveSettings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator

        def network(inputs: int, outputs: int, members: int) -> Mlp:
            sizes = [inputs, *[settings.width] * settings.depth, outputs]
            return Mlp(sizes, generator, members=members, hardware=settings)

        policy = network(task.state_size, task.action_size, 1)
        self.actor = DeterministicActor(policy, settings.exploration, generator)
        self.critics = network(task.state_size + task.action_size, 1, settings.members)
        self.target_critics = network(task.state_size + task.action_size, 1, settings.members)
        self.target_critics.follow(self.critics, 1)
        self.model = ExpansionModel(task.state_size, task.action_size, settings, generator)
        self.actor_optimiser = Adam(policy, settings.learning_rate)
        self.critic_optimiser = Adam(self.critics, settings.learning_rate)
        self.steps = 0
        self.critic_loss = self.mean_q = self.model_loss = self.model_use = 0.0

    def learn(self, real: ReplayBuffer) -> None:
        if self.steps % self.settings.refit_period == 0:
            self.refit(real)
        for _ in range(self.settings.updates_per_step):
            self.update(real.sample(self.settings.batch_size, self.generator))
        self.steps += 1

    def refit(self, real: ReplayBuffer) -> None:
        settings = self.settings
        if settings.standardise_states:
            self.model.standardise(real.newest())
            self.actor.scaler.restore(self.model.state_scaler.state())
        steps = settings.fit_steps + (settings.first_fit_steps if self.steps == 0 else 0)
        for _ in range(steps if settings.horizon else 0):
            batch = real.sample(settings.members * settings.model_batch_size, self.generator)
            self.model_loss = self.model.update(batch)

    @torch.no_grad()
    def expand(self, batch: Transitions) -> Expansion:
        """Roll every transition member out from each row's real next state."""
        members, horizon = self.settings.members, self.settings.horizon
        starts = batch.next_states.repeat(members, 1)
        policy = informed(self.actor.exploit)
        imagined = [step for _, step in rollout(self.model, policy, starts, horizon)]
        rewards = [batch.rewards.repeat(members, members), *map(self.model.rewards, imagined)]
        going_on = [(~batch.terminated).repeat(members)]
        going_on += [torch.sigmoid(-self.model.ending_logits(step)) for step in imagined]

        last = imagined[-1].next_states if imagined else starts
        states = torch.cat([*(step.states for step in imagined), last])
        actions = torch.cat([*(step.actions for step in imagined), self.actor.exploit(last)])
        values = q_values(self.target_critics, self.actor.scaler(states), actions)
        discounts = self.settings.discount * torch.stack(going_on)[:, None]
        values = values.view(members, horizon + 1, -1).transpose(0, 1)
        return Expansion(imagined, torch.stack(rewards), discounts, values)

    def critic_targets(self, expansion: Expansion) -> Tensor:
        """One target for each real row. Shape (rows,)."""
        opinions, horizon = self.settings.members**3, self.settings.horizon
        candidates = expansion.candidates().reshape(horizon + 1, opinions, -1)
        if self.settings.weighting == "longest":
            self.model_use = float(horizon > 0)
            return candidates[-1].mean(0)
        targets, weights = inverse_variance_mix(candidates)
        self.model_use = 1 - weights[0].mean().item()
        return targets

    def update(self, batch: Transitions) -> None:
        """One gradient step for the critics and one for the actor."""
        settings, expansion = self.settings, self.expand(batch)
        states = self.actor.scaler(batch.states)
        critic_loss = self._errors(states, batch.actions, self.critic_targets(expansion)).mean()
        if settings.td_k and settings.horizon:
            imagined, tails = Transitions.join(expansion.imagined), expansion.tails()[1:].flatten()
            errors = self._errors(self.actor.scaler(imagined.states), imagined.actions, tails)
            alive = (expansion.discounts[:-1] / max(settings.discount, 1e-12)).cumprod(0).flatten()
            critic_loss = critic_loss + settings.horizon * (alive * errors).mean()
            critic_loss = critic_loss / (settings.horizon + 1)

        unsquashed = self.actor.network(states, learn=True)[0]
        mean_q = q_values(self.critics, states, unsquashed.tanh()).mean()
        (critic_loss - mean_q + 0.001 * unsquashed.square().mean()).backward()
        self.critic_optimiser.step()
        self.actor_optimiser.step()
        if self.critic_optimiser.steps % settings.target_period == 0:
            self.target_critics.follow(self.critics, 1)
        self.critic_loss, self.mean_q = critic_loss.item(), mean_q.item()

    def _errors(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """Half squared errors (rows,). Each critic gets its own rows, which keeps them apart."""
        inputs = torch.cat([states, actions], 1).unflatten(0, (self.settings.members, -1))
        return 0.5 * (self.critics(inputs, learn=True).flatten() - targets).square()

    def diagnostics(self) -> dict[str, float]:
        return {
            "critic_loss": self.critic_loss,
            "mean_q": self.mean_q,
            "model_loss": self.model_loss,
            "model_use": self.model_use,
            "updates": self.critic_optimiser.steps,
        }
