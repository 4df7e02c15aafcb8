"""Fitting a small network to one target, with the recipe of Wissmann et al. (§2.1)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from mbrl_core.errors import BookError
from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.models.kernels.epochs import shuffle
from mbrl_core.models.networks import Initialisation, Mlp
from mbrl_core.models.scaling import Scaler
from mbrl_core.settings import Settings


class FitSettings(Settings):
    learning_rate: PositiveFloat = 0.01
    """Adam's step size."""
    batch_size: PositiveInt = 100
    """Rows in one gradient step."""
    training_share: float = Field(0.7, ge=0.1, le=0.9)
    """The share of rows that train a network. The rest validate it."""
    initialisation: Initialisation = "uniform"
    """How weights start: as in torch (uniform), Keras (glorot) or PETS (truncated_normal)."""


class Fit(NamedTuple):
    network: Mlp
    """Reads and predicts in the data's own units."""
    training_errors: list[float]
    """Mean squared error during each epoch, in the target's units."""
    validation_errors: list[float]
    """Mean squared error after each epoch, in the target's units."""


class Regression:
    """One table of inputs, split and scaled once, to which any target can be fitted."""

    def __init__(
        self,
        inputs: Tensor,
        settings: FitSettings,
        generator: torch.Generator,
        *,
        standardise: bool = True,
    ) -> None:
        self._settings, self._generator = settings, generator
        order = torch.randperm(len(inputs), generator=generator)
        self.training, self.validation = order.tensor_split(
            [round(settings.training_share * len(inputs))]
        )
        self._scaler = Scaler(inputs.shape[1])
        if standardise:
            self._scaler.fit(inputs[self.training])
        self._table = torch.column_stack(
            [self._scaler(inputs[self.training]), torch.empty(len(self.training))]
        )
        self._validation_inputs = self._scaler(inputs[self.validation]).T.contiguous().T

    def new_network(self, width: int) -> Mlp:
        sizes, rule = [self._table.shape[1] - 1, width, 1], self._settings.initialisation
        return Mlp(sizes, self._generator, initialisation=rule, hardware=FLOAT32)

    def fit(self, targets: Tensor, width: int, patience: int, epochs: int | None = None) -> Fit:
        """Fit a new network with one hidden layer to ``targets``, of shape (rows,).

        Training stops after ``patience`` epochs without a better validation error, and the best
        weights are kept. Given ``epochs``, it stops after exactly that many and keeps the last.
        """
        rows = len(self.training) + len(self.validation)
        if targets.shape != (rows,):
            raise ValueError(f"Targets must have shape ({rows},), not {tuple(targets.shape)}.")
        scaler = Scaler(1).fit(targets[self.training, None])
        targets, variance = scaler(targets), float(scaler.deviation) ** 2
        self._table[:, -1], held_out = targets[self.training], targets[self.validation]

        network = self.new_network(width)
        seeds = np.random.default_rng(int(torch.randint(2**62, (), generator=self._generator)))
        weights, table = network.weights.detach(), self._table
        order, optimiser = np.arange(len(table)), Adam(network, self._settings.learning_rate)
        fit, best_error, best_epoch, best = Fit(network, [], []), math.inf, 0, weights.clone()
        epoch = 0
        while epoch < (epochs or best_epoch + patience):
            shuffle(order, seeds.integers(2**62))
            loss = optimiser.least_squares(table, self._settings.batch_size, order).item()
            error = float((network(self._validation_inputs).view(-1) - held_out).square().mean())
            if not math.isfinite(error):
                raise BookError(f"The fit diverged: its validation error is {error}.")
            fit.training_errors.append(loss * variance)
            fit.validation_errors.append(error * variance)
            epoch += 1
            if error < best_error or epochs:
                best_error, best_epoch, best = error, epoch, weights.clone()
        weights.copy_(best)
        _absorb(network, self._scaler, scaler)
        return fit


def _absorb(network: Mlp, inputs: Scaler, outputs: Scaler) -> None:
    """Fold both scalers into the weights, which saves rollouts four operations a step."""
    first, last = network.layers
    first.matrix.div_(inputs.deviation)
    first.bias.sub_(first.matrix @ inputs.mean[:, None])
    last.matrix.mul_(outputs.deviation)
    last.bias.copy_(outputs.undo(last.bias))


def stack(networks: Sequence[Mlp]) -> Mlp:
    """Fitted networks of one layout as the members of a single network."""
    stacked = Mlp(networks[0].sizes, torch.Generator(), members=len(networks), hardware=FLOAT32)
    for index, layer in enumerate(stacked.layers):
        torch.cat([network.layers[index].matrix for network in networks], out=layer.matrix)
        torch.cat([network.layers[index].bias for network in networks], out=layer.bias)
    return stacked
