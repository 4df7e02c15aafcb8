"""Adam (Kingma and Ba, 2015) as one pass over a flat array of weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mbrl_core.models.kernels.epochs import adam_step, train_epoch
from mbrl_core.models.kernels.lanes import Integers
from mbrl_core.models.networks import Mlp
from mbrl_core.saving import Stateful


class Adam(Stateful):
    """Adam for a network or a flat tensor. ``decay`` adds ½ Σ decay · weight² to the loss."""

    saved = ("moments", "steps")

    def __init__(self, subject: Mlp | Tensor, rate: float, decay: Tensor | None = None) -> None:
        self._network = subject if isinstance(subject, Mlp) else None
        self._weights = subject.weights if isinstance(subject, Mlp) else subject
        self._decay = decay
        self.moments = self._weights.new_zeros(2, len(self._weights))
        # On a GPU these two lie beside the weights, where a recorded step can reach them.
        self._steps: Any = self._weights.new_zeros((), dtype=torch.float64)
        self._rate: Any = self._weights.new_full((), rate, dtype=torch.float64)
        if self._weights.is_cpu:
            self._arrays = self._weights.detach().numpy(), self.moments.numpy()
            self._steps, self._rate = self._steps.numpy(), self._rate.numpy()

    @property
    def steps(self) -> int:
        return int(self._steps)

    @steps.setter
    def steps(self, steps: int) -> None:
        self._steps[...] = steps

    @property
    def rate(self) -> float:
        return float(self._rate)

    @rate.setter
    def rate(self, rate: float) -> None:
        self._rate[...] = rate

    def newest_share(self, span: int) -> Tensor:
        """The latest step's weight in an average over all steps, or about the last ``span``."""
        return (1 / torch.as_tensor(self._steps).clamp(max=span)).float()

    def step(self) -> None:
        """Apply the gradient, then clear it."""
        gradient, self._weights.grad = self._weights.grad, None
        assert gradient is not None, "call backward() on a loss first"
        self._steps += 1
        if gradient.is_cpu:
            weights, moments = self._arrays
            decay = None if self._decay is None else self._decay.numpy()
            adam_step(weights, gradient.numpy(), moments, self.steps, self.rate, decay)
        else:
            self._plain_step(self._weights.detach(), gradient)

    def least_squares(
        self, table: Tensor, batch_size: int, order: Integers | None = None
    ) -> Tensor:
        """One pass over a table of inputs and then a target, with one step for each batch.

        Every member learns from every row, without decay. Returns their mean squared error.
        """
        network = self._network
        if network is None or (table.shape[1], network.sizes[-1]) != (network.sizes[0] + 1, 1):
            raise ValueError("Least squares needs one output, and a table of inputs and a target.")
        if not self._weights.is_cpu:
            ordered = table if order is None else table[order]
            return self._plain_epoch(network, ordered.split(batch_size))
        order = np.arange(len(table)) if order is None else order
        rows, moments, done = table.numpy(), self._arrays[1], self.steps
        self.steps += -(-len(order) // batch_size)
        error = train_epoch(network.for_kernels, rows, order, batch_size, moments, done, self.rate)
        return torch.scalar_tensor(error, dtype=torch.float64)

    def _plain_step(self, weights: Tensor, gradient: Tensor) -> None:
        slopes = gradient if self._decay is None else gradient.addcmul(self._decay, weights)
        means = self.moments[0].lerp_(slopes, 0.1) / (1 - 0.9**self._steps)
        squares = self.moments[1].lerp_(slopes.square(), 0.001) / (1 - 0.999**self._steps)
        weights.sub_(self._rate * means / (squares.sqrt() + 1e-8))

    def _plain_epoch(self, network: Mlp, batches: Sequence[Tensor]) -> Tensor:
        errors = []
        for rows in batches:
            errors.append((network(rows[:, :-1], learn=True) - rows[:, -1:]).square())
            errors[-1].mean(1).sum().backward()
            self.step()
        return torch.cat(errors, 1).detach().mean().double()
