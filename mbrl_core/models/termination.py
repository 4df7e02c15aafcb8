"""A termination rule learned from data, for tasks whose rule is not known."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mbrl_core.data.transitions import Transitions
from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Scaler
from mbrl_core.saving import Stateful
from mbrl_core.tasks import never_ends

LEARNING_RATE = 1e-2


class LearnedTermination(Stateful):
    """A classifier of next states. Until it has seen an episode end, it ends none."""

    saved = ("network", "optimiser", "scaler")

    def __init__(self, state_size: int, generator: torch.Generator) -> None:
        self._generator = generator
        self.network = Mlp([state_size, 64, 64, 1], generator, hardware=FLOAT32)
        self.optimiser = Adam(self.network, LEARNING_RATE)
        self.scaler = Scaler(state_size)

    def fit(self, data: Transitions, steps: int = 250) -> None:
        if not data.terminated.any():
            return
        states = self.scaler.fit(data.next_states)(data.next_states)
        endings = data.terminated.nonzero().squeeze(1)
        for step in range(steps):
            self.optimiser.rate = LEARNING_RATE * (1 - step / steps)
            # Endings are rare, so every batch is given some.
            anywhere = torch.randint(len(data), (240,), generator=self._generator)
            ending = endings[torch.randint(len(endings), (16,), generator=self._generator)]
            rows = torch.cat([anywhere, ending])
            logits = self.network(states[rows], learn=True)[0, :, 0]
            binary_cross_entropy_with_logits(logits, data.terminated[rows].float()).backward()
            self.optimiser.step()

    @torch.no_grad()
    def __call__(self, states: Tensor) -> Tensor:
        if self.optimiser.steps == 0:
            return never_ends(states)
        return ~(self.network(self.scaler(states))[0, :, 0] <= 0)
