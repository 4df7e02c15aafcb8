"""FQE, NFQ and BSF-NFQ (Wissmann et al., 2024): one fitted iteration with three targets."""

from collections.abc import Callable

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from mbrl_core.cartpole import push_right_if_positive
from mbrl_core.data.transitions import Transitions
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.models.networks import Mlp
from mbrl_core.models.regression import FitSettings, Regression
from mbrl_core.rollouts import World, informed, rollout_value
from mbrl_core.saving import Stateful

Controller = Callable[[Tensor], Tensor]
"""Maps states (rows, state size) to actions (rows, 1)."""


class QSettings(FitSettings):
    q_width: PositiveInt = 64
    """Hidden units in the Q-network."""
    q_patience: PositiveInt = 10
    """Epochs without a better validation error before one fit of the Q-network stops."""
    discount: float = Field(0.99, ge=0, lt=1)
    """The discount factor γ."""


class QFunction:
    """A network's values of the actions -1 and +1."""

    def __init__(self, network: Mlp) -> None:
        self._network = network
        # Q(s, +1) - Q(s, -1) as one network of the state alone: greedy rollouts call it often.
        (matrix, bias), (head, _) = network.layers
        from_state, from_action = matrix[:, :, :-1], matrix[:, :, -1:]
        sizes = from_state.shape[2], 2 * from_state.shape[1], 1
        self.advantage = Mlp(sizes, torch.Generator(), hardware=FLOAT32)
        hidden, last = self.advantage.layers
        torch.cat([from_state, from_state], 1, out=hidden.matrix)
        torch.cat([bias + from_action, bias - from_action], 1, out=hidden.bias)
        torch.cat([head, -head], 2, out=last.matrix)

    def __call__(self, states: Tensor, actions: Tensor) -> Tensor:
        """Q(s, a). Shape (rows,)."""
        return self._network(torch.cat([states.T, actions.T]).T).view(-1)

    def greedy(self, states: Tensor) -> Tensor:
        """The action with the larger value. Shape (rows, 1)."""
        return push_right_if_positive(self.advantage(states))


def one_step_target(data: Transitions, next_values: Tensor, discount: float) -> Tensor:
    """The logged reward, plus the next state's discounted value unless the episode ended."""
    return data.rewards + discount * next_values.masked_fill(data.terminated, 0)


def possible(values: Tensor, data: Transitions, discount: float) -> Tensor:
    """Clip values to what the logged rewards could ever add up to."""
    lowest, highest = min(0, float(data.rewards.min())), max(0, float(data.rewards.max()))
    return values.clamp(lowest / (1 - discount), highest / (1 - discount))


def fqe_target(data: Transitions, q: QFunction, policy: Controller, discount: float) -> Tensor:
    """The paper's Eq. 2: bootstrap from the action that ``policy`` would take."""
    next_values = q(data.next_states, policy(data.next_states))
    return one_step_target(data, possible(next_values, data, discount), discount)


def nfq_target(data: Transitions, q: QFunction, discount: float) -> Tensor:
    """The paper's Eq. 4: bootstrap from the best action."""
    return fqe_target(data, q, q.greedy, discount)


def bsf_nfq_target(
    data: Transitions, q: QFunction, world: World, horizon: int, discount: float
) -> Tensor:
    """The paper's Eq. 5: no bootstrap. Roll the greedy policy out in the model."""
    values = rollout_value(world, informed(q.greedy), data.next_states, horizon, discount)
    return one_step_target(data, values, discount)


class FittedQ(Stateful):
    """Fits a new Q-network to each round of targets. The first Q is a random network."""

    saved = ("network", "generator", "iterations")

    def __init__(self, data: Transitions, settings: QSettings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        inputs = torch.cat([data.states, data.actions], 1)
        self._regression = Regression(inputs, settings, generator)
        self.network = self._regression.new_network(settings.q_width)
        self.iterations = 0

    @property
    def q(self) -> QFunction:
        return QFunction(self.network)

    def fit(self, targets: Tensor, inputs: Tensor | None = None) -> QFunction:
        """One iteration: regress Q(s, a) on ``targets``, of shape (rows,).

        The rows are the data's, unless ``inputs`` holds other states with their actions.
        """
        settings = self.settings
        rows = self._regression if inputs is None else Regression(inputs, settings, self.generator)
        fit = rows.fit(targets, settings.q_width, settings.q_patience)
        self.network = fit.network
        self.iterations += 1
        return self.q
