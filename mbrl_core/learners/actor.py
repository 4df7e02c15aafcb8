"""The policies of the actor-critic learners: SAC's Gaussian one, and DDPG's deterministic one."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mbrl_core.learners.online import Behaviour
from mbrl_core.models.kernels.squashing import HIGHEST, LOWEST, squash, squash_slopes
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Scaler


class Actor(Behaviour):
    """Acts with tanh(u), where u is Gaussian with a mean and deviation that depend on the state.

    With an ``average``, a network that trails the first, the deterministic actions are its.
    """

    saved = ("network", "average", "scaler")

    def __init__(self, network: Mlp, generator: torch.Generator) -> None:
        self.network, self._generator = network, generator
        self.average: Mlp | None = None
        self.scaler = Scaler(network.sizes[0])

    def noise(self, rows: int) -> Tensor:
        """Standard normal numbers for ``sample``. Shape (rows, action size)."""
        return torch.randn(self.network.sizes[-1] // 2, rows, generator=self._generator).T

    def sample(
        self, scaled_states: Tensor, noise: Tensor | None = None, *, learn: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Reparameterised actions (rows, action size) and their log-densities (rows,)."""
        outputs = self.network(scaled_states, learn=learn).squeeze(0)
        noise = self.noise(len(outputs)) if noise is None else noise
        if not outputs.is_cpu:
            return _plainly_squashed(outputs, noise)
        if outputs.requires_grad:
            differentiable: tuple[Tensor, Tensor] = _Squash.apply(outputs, noise)
            return differentiable
        return _squashed(outputs, noise)

    def explore(self, states: Tensor) -> Tensor:
        return self.sample(self.scaler(states))[0]

    def exploit(self, states: Tensor) -> Tensor:
        means, _ = (self.average or self.network)(self.scaler(states))[0].chunk(2, 1)
        return means.tanh()


def _plainly_squashed(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """What the kernel computes, in plain torch for a GPU."""
    means, log_deviations = outputs.chunk(2, 1)
    log_deviations = log_deviations.clamp(float(LOWEST), float(HIGHEST))
    u = means + log_deviations.exp() * noise
    gaussian = -0.5 * noise.square() - log_deviations - 0.5 * math.log(2 * math.pi)
    return u.tanh(), (gaussian - 2 * (math.log(2) - u - softplus(-2 * u))).sum(1)


def _squashed(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    actions, log_densities = squash(outputs.numpy().T, noise.numpy().T)
    return torch.from_numpy(actions.T), torch.from_numpy(log_densities)


class _Squash(torch.autograd.Function):
    """From a network's outputs to actions and log-densities, as one node of the autograd graph."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions, log_densities = _squashed(outputs, noise)
        context.arrays = outputs.numpy().T, noise.numpy().T, actions.numpy().T
        return actions, log_densities

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        arrays = (slope.numpy().T for slope in slopes)
        return torch.from_numpy(squash_slopes(*context.arrays, *arrays).T), None


class DeterministicActor(Behaviour):
    """Acts with tanh(u). To explore, it adds standard normal noise to a share of u's entries."""

    saved = ("network", "scaler")

    def __init__(self, network: Mlp, noisy_share: float, generator: torch.Generator) -> None:
        self.network, self._noisy_share, self._generator = network, noisy_share, generator
        self.scaler = Scaler(network.sizes[0])

    def explore(self, states: Tensor) -> Tensor:
        unsquashed = self.network(self.scaler(states))[0]
        noisy = torch.rand(unsquashed.shape, generator=self._generator) < self._noisy_share
        return (unsquashed + noisy * torch.randn(noisy.shape, generator=self._generator)).tanh()

    def exploit(self, states: Tensor) -> Tensor:
        return self.network(self.scaler(states))[0].tanh()
