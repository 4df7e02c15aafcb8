"""Adam (Kingma and Ba, 2015) as one pass over a flat array of weights."""

from collections.abc import Sequence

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
        self.rate = rate
        self._network = subject if isinstance(subject, Mlp) else None
        self._weights = subject.weights if isinstance(subject, Mlp) else subject
        self._decay = decay
        self.moments = self._weights.new_zeros(2, len(self._weights))
        self.steps = 0
        if self._weights.is_cpu:
            self._arrays = self._weights.detach().numpy(), self.moments.numpy()

    def step(self) -> None:
        """Apply the gradient, then clear it."""
        gradient, self._weights.grad = self._weights.grad, None
        assert gradient is not None, "call backward() on a loss first"
        self.steps += 1
        if gradient.is_cpu:
            weights, moments = self._arrays
            decay = None if self._decay is None else self._decay.numpy()
            adam_step(weights, gradient.numpy(), moments, self.steps, self.rate, decay)
        else:
            self._plain_step(self._weights.detach(), gradient)

    def least_squares(self, table: Tensor, batch_size: int, order: Integers | None = None) -> float:
        """One pass over a table of inputs and then a target, with one step for each batch.

        Every member learns from every row, without decay. Returns their mean squared error.
        """
        network = self._network
        if network is None or (table.shape[1], network.sizes[-1]) != (network.sizes[0] + 1, 1):
            raise ValueError("Least squares needs one output, and a table of inputs and a target.")
        order = np.arange(len(table)) if order is None else order
        if not self._weights.is_cpu:
            return self._plain_epoch(network, table[order].split(batch_size))
        rows, moments, done = table.numpy(), self._arrays[1], self.steps
        self.steps += -(-len(order) // batch_size)
        return float(
            train_epoch(network.for_kernels, rows, order, batch_size, moments, done, self.rate)
        )

    def _plain_step(self, weights: Tensor, gradient: Tensor) -> None:
        slopes = gradient if self._decay is None else gradient.addcmul(self._decay, weights)
        means = self.moments[0].lerp_(slopes, 0.1) / (1 - 0.9**self.steps)
        squares = self.moments[1].lerp_(slopes.square(), 0.001) / (1 - 0.999**self.steps)
        weights.addcdiv_(means, squares.sqrt() + 1e-8, value=-self.rate)

    def _plain_epoch(self, network: Mlp, batches: Sequence[Tensor]) -> float:
        errors = []
        for rows in batches:
            errors.append((network(rows[:, :-1], learn=True) - rows[:, -1:]).square())
            errors[-1].mean(1).sum().backward()
            self.step()
        return torch.cat(errors, 1).mean().item()
