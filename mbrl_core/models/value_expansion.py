"""STEVE's model: deterministic ensembles for the next state, the ending and the reward."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mbrl_core.data.transitions import Transitions
from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import Hardware
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Scaler
from mbrl_core.saving import Stateful
from mbrl_core.tasks import never_ends


class ExpansionModelSettings(Hardware):
    members: PositiveInt = 4
    """Networks in each ensemble: transitions, endings, rewards and critics."""
    model_width: PositiveInt = 512
    """Units in each hidden layer of a transition network."""
    model_depth: PositiveInt = 7
    """Hidden layers of a transition network."""
    head_width: PositiveInt = 128
    """Units in each hidden layer of the networks for rewards and endings."""
    head_depth: PositiveInt = 3
    """Hidden layers of the networks for rewards and endings."""
    model_learning_rate: PositiveFloat = 3e-4
    """Adam's step size for the model."""
    model_batch_size: PositiveInt = 128
    """Rows for each member in one gradient step."""
    model_penalty: NonNegativeFloat = 4e-4
    """The weight of ½ Σ weight² beside the sum of the members' losses."""


class ExpansionModel(Stateful):
    """As a world, it splits the rows into equal parts, and each member moves one part.

    That keeps a member for a whole rollout. Steps pay nothing and never end, because STEVE wants
    every member's reward and a probability of ending: see ``rewards`` and ``ending_logits``.
    """

    saved = (
        *("transition", "ending", "reward", "state_scaler", "change_scaler"),
        *("transition_optimiser", "ending_optimiser", "reward_optimiser"),
    )

    def __init__(
        self,
        state_size: int,
        action_size: int,
        settings: ExpansionModelSettings,
        generator: torch.Generator,
    ) -> None:
        self.members = settings.members

        def learnable(sizes: list[int]) -> tuple[Mlp, Adam]:
            network = Mlp(sizes, generator, members=self.members, hardware=settings)
            decay = torch.full_like(network.weights, settings.model_penalty)
            return network, Adam(network, settings.model_learning_rate, decay)

        body = [settings.model_width] * settings.model_depth
        head = [2 * state_size + action_size, *[settings.head_width] * settings.head_depth, 1]
        self.transition, self.transition_optimiser = learnable(
            [state_size + action_size, *body, state_size]
        )
        self.ending, self.ending_optimiser = learnable(head)
        self.reward, self.reward_optimiser = learnable(head)
        self.state_scaler, self.change_scaler = Scaler(state_size), Scaler(state_size)

    def standardise(self, data: Transitions) -> None:
        self.state_scaler.fit(data.states)
        self.change_scaler.fit(data.next_states - data.states)

    def update(self, batch: Transitions) -> float:
        """One gradient step, in which each member gets an equal part of the batch."""
        states, actions, rewards, next_states, terminated = map(self._parts, batch.columns())
        changes = self._changes(states, actions, learn=True)
        rows = self._describe(states, actions, next_states)
        loss = (
            0.5 * (changes - self.change_scaler(next_states - states)).square().sum()
            + 0.5 * (self.reward(rows, learn=True).squeeze(2) - rewards).square().sum()
            + binary_cross_entropy_with_logits(
                self.ending(rows, learn=True).squeeze(2), terminated.float(), reduction="sum"
            )
        ) / states.shape[1]
        loss.backward()
        for optimiser in (self.transition_optimiser, self.ending_optimiser, self.reward_optimiser):
            optimiser.step()
        return loss.item() / self.members

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        changes = self._changes(self._parts(states), self._parts(actions), learn=False)
        next_states = states + self.change_scaler.undo(changes).flatten(0, 1)
        return next_states, torch.zeros(len(states)), never_ends(states)

    def rewards(self, step: Transitions) -> Tensor:
        """Every member's reward for every row. Shape (members, rows)."""
        return self.reward(self._describe(step.states, step.actions, step.next_states)).squeeze(2)

    def ending_logits(self, step: Transitions) -> Tensor:
        """The log-odds that each row ends its episode, by the member that moved it. (rows,)"""
        rows = self._describe(step.states, step.actions, step.next_states)
        return self.ending(self._parts(rows)).flatten()

    def _parts(self, rows: Tensor) -> Tensor:
        return torch.unflatten(rows, 0, (self.members, -1))

    def _changes(self, states: Tensor, actions: Tensor, *, learn: bool) -> Tensor:
        return self.transition(torch.cat([self.state_scaler(states), actions], -1), learn=learn)

    def _describe(self, states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor:
        return torch.cat([self.state_scaler(next_states), self.state_scaler(states), actions], -1)
