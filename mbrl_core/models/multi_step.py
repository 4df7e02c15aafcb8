"""SLBO's model: one deterministic network, trained on its own predictions."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.models.adam import Adam
from mbrl_core.models.ensemble import inputs_and_targets
from mbrl_core.models.hardware import Hardware
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Scaler
from mbrl_core.saving import Stateful
from mbrl_core.tasks import Termination

PENALTY, GRADIENT_LIMIT, DEVIATIONS_LIMIT = 1e-5, 2.0, 100


class MultiStepSettings(Hardware):
    model_width: PositiveInt = 500
    """Units in each hidden layer of the model."""
    model_depth: PositiveInt = 2
    """Hidden layers of the model."""
    model_learning_rate: PositiveFloat = 1e-3
    """Adam's step size for the model."""
    model_batch_size: PositiveInt = 128
    """Windows in one gradient step of the model."""
    window: PositiveInt = 2
    """Steps that the model predicts in a row, in its loss."""


class MultiStepModel(Stateful):
    """Predicts the reward and the change of state, both standardised."""

    saved = ("network", "optimiser", "state_scaler", "target_scaler")

    def __init__(
        self,
        state_size: int,
        action_size: int,
        ends: Termination,
        settings: MultiStepSettings,
        generator: torch.Generator,
    ) -> None:
        self.ends, self.settings, self.generator = ends, settings, generator
        hidden = [settings.model_width] * settings.model_depth
        sizes = [state_size + action_size, *hidden, 1 + state_size]
        self.network = Mlp(sizes, generator, hardware=settings)
        for layer in self.network.layers:
            tiny = torch.empty(layer.matrix.shape)
            layer.matrix.copy_(torch.nn.init.trunc_normal_(tiny, 0, 1e-5, -2e-5, 2e-5, generator))
        decay = torch.full_like(self.network.weights, PENALTY)
        self.optimiser = Adam(self.network, settings.model_learning_rate, decay)
        self.state_scaler, self.target_scaler = Scaler(state_size), Scaler(1 + state_size)

    def standardise(self, data: Transitions) -> None:
        self.state_scaler.fit(data.states)
        self.target_scaler.fit(inputs_and_targets(data)[1])

    def predict(self, states: Tensor, actions: Tensor, *, learn: bool = False) -> Tensor:
        """The reward, then the change of state. Shape (rows, 1 + state size)."""
        inputs = torch.cat([self.state_scaler(states), actions.clamp(-1, 1)], 1)
        return self.target_scaler.undo(self.network(inputs, learn=learn)[0])

    def loss(self, window: list[Transitions]) -> Tensor:
        """The mean norm of the error along consecutive steps, each from the last prediction."""
        states, norms = window[0].states, []
        for index, step in enumerate(window):
            if index:  # where a new episode began, go on from its real state
                states = torch.where(step.follows(window[index - 1])[:, None], states, step.states)
            predicted = self.predict(states, step.actions, learn=True)
            errors = (predicted - inputs_and_targets(step)[1]) / self.target_scaler.deviation
            norms.append((errors.square().mean(1) + 1e-12).sqrt().mean())
            states = states + predicted[:, 1:]
        return torch.stack(norms).mean()

    def update(self, data: Transitions) -> float:
        """One gradient step on windows drawn from ``data``, whose rows are in order."""
        count = self.settings.model_batch_size
        firsts = torch.randint(len(data), (count,), generator=self.generator)
        loss = self.loss([data[(firsts + i) % len(data)] for i in range(self.settings.window)])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.weights, GRADIENT_LIMIT)
        self.optimiser.step()
        return loss.item()

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        predicted, scaler = self.predict(states, actions), self.state_scaler
        reach = DEVIATIONS_LIMIT * scaler.deviation
        next_states = (states + predicted[:, 1:]).clamp(scaler.mean - reach, scaler.mean + reach)
        return next_states, predicted[:, 0], self.ends(next_states)
