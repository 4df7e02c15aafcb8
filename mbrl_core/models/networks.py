"""The one network class behind every model, actor and critic.

To autograd it is an ordinary multilayer perceptron, so losses are written in plain torch. Inside,
all weights lie in one flat tensor, and the whole network is one node with its own backward pass.
On a GPU, plain torch takes the place of that node.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mbrl_core.models.hardware import AUTO, Hardware
from mbrl_core.models.kernels import passes, products
from mbrl_core.models.kernels.lanes import Floats
from mbrl_core.models.recording import Recording
from mbrl_core.saving import Stateful

Initialisation = Literal["glorot", "uniform", "truncated_normal"]
"""The defaults of Keras, of torch and of PETS."""
Activation = Literal["relu", "normalised_relu", "silu", "tanh"]
"""``normalised_relu`` is layer normalisation, then ReLU."""

_ACTIVATIONS = {
    "relu": products.RELU,
    "normalised_relu": passes.NORMALISED_RELU,
    "silu": products.SILU,
    "tanh": products.TANH,
}


class Layer(NamedTuple):
    matrix: Tensor
    """(members, outputs, inputs)"""
    bias: Tensor
    """(members, outputs, 1)"""


def _initialise(layer: Layer, rule: Initialisation, generator: torch.Generator) -> None:
    _, outputs, inputs = layer.matrix.shape
    limit = math.sqrt(6 / (inputs + outputs)) if rule == "glorot" else 1 / math.sqrt(inputs)
    if rule == "truncated_normal":
        torch.nn.init.trunc_normal_(layer.matrix, 0, limit / 2, -limit, limit, generator)
    else:
        layer.matrix.uniform_(-limit, limit, generator=generator)
    if rule == "uniform":
        layer.bias.uniform_(-limit, limit, generator=generator)


class Mlp(Stateful):
    """``members`` perceptrons with the same layer sizes, evaluated together."""

    saved = ("weights",)

    def __init__(
        self,
        sizes: Sequence[int],
        generator: torch.Generator,
        *,
        members: int = 1,
        activation: Activation = "relu",
        initialisation: Initialisation = "glorot",
        hardware: Hardware = AUTO,
    ) -> None:
        hardware.check()
        self.sizes, self.members, self.activation = tuple(sizes), members, activation
        weights = torch.zeros(members * sum((i + 1) * o for i, o in pairwise(sizes)))
        for layer in self.split(weights):
            _initialise(layer, initialisation, generator)
        placed = weights.to(hardware.device)
        self.weights, self.layers = placed.detach().requires_grad_(), self.split(placed)
        self.device = placed.device
        if not placed.is_cpu:
            self._one_row = Recording(self.device)
            return
        self._gradient = torch.zeros_like(weights)
        code, bfloat16 = _ACTIVATIONS[activation], hardware.number_format == "bfloat16"
        self.for_kernels = weights.numpy(), np.array(sizes, np.int64), members, code, bfloat16
        shallow = len(sizes) == 3 and sizes[0] <= 16 and sizes[2] == 1 and activation == "relu"
        self._each_input = (0,) * sizes[0] if shallow else None

    def split(self, flat: Tensor) -> list[Layer]:
        """View a tensor shaped like ``weights`` as layers: matrices, then biases, in turn."""
        shapes = [
            (self.members, outputs, columns)
            for inputs, outputs in pairwise(self.sizes)
            for columns in (inputs, 1)
        ]
        parts = list(map(Tensor.view, flat.split([*map(math.prod, shapes)]), shapes, strict=True))
        return list(map(Layer, parts[::2], parts[1::2], strict=True))

    def __call__(self, inputs: Tensor, *, learn: bool = False, member: int | None = None) -> Tensor:
        """Map (rows, inputs) or (members, rows, inputs) to (members, rows, outputs).

        Gradients flow to the inputs as usual, and to the weights only with ``learn``.
        With ``member``, that member alone is evaluated. The outputs lie where the inputs do.
        """
        members = (
            range(self.members) if member is None else range(self.members)[member : member + 1]
        )
        shape = inputs.shape
        if not members or shape[-1] != self.sizes[0] or shape[:-2] not in ((), (len(members),)):
            raise ValueError(f"{len(members)} members of {self.sizes} cannot read {tuple(shape)}.")
        if not self.weights.is_cpu:
            weights = self.weights if learn else self.weights.detach()
            acting = inputs.is_cpu and shape[:-1] == (1,) and member is None
            if acting and not (learn or inputs.requires_grad):
                return self._one_row.play(partial(self.plain, weights), [inputs.float()]).cpu()
            chosen = None if member is None else slice(members.start, members.stop)
            return self.plain(weights, inputs.to(weights), chosen).to(inputs.device)
        if torch.is_grad_enabled() and (learn or inputs.requires_grad):
            outputs: Tensor = _Pass.apply(inputs, self.weights if learn else None, self, members)
            return outputs
        batch = _as_batch(inputs)
        if self._each_input and len(batch) == 1 and member is None:
            return torch.from_numpy(
                passes.forward_shallow(self.for_kernels, batch, self._each_input)
            )
        return torch.from_numpy(
            passes.forward(self.for_kernels, members[0], len(members), batch, False)[0]
        )

    def plain(self, weights: Tensor, inputs: Tensor, members: slice | None = None) -> Tensor:
        """What the kernels compute, in plain torch and with any ``weights``."""
        for depth, (matrix, bias) in enumerate(self.split(weights)):
            if depth and self.activation == "normalised_relu":
                inputs = functional.layer_norm(inputs, inputs.shape[-1:]).relu()
            elif depth:
                inputs = getattr(functional, self.activation)(inputs)
            if members is not None:
                matrix, bias = matrix[members], bias[members]
            inputs = inputs.expand(len(matrix), -1, -1).bmm(matrix.mT) + bias.mT
        return inputs

    def follow(self, leader: Mlp, rate: float | Tensor) -> None:
        """Move a share ``rate`` of the way to another network's weights (a Polyak step)."""
        self.weights.detach().lerp_(leader.weights.detach(), rate)


def _as_batch(inputs: Tensor) -> Floats:
    batch = np.asarray(inputs.numpy(force=inputs.requires_grad), np.float32)
    return batch[None] if batch.ndim == 2 else batch


class _Pass(torch.autograd.Function):
    """A whole network as one node of the autograd graph."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weights: Tensor | None, network: Mlp, members: range
    ) -> Tensor:
        outputs, tape = passes.forward(
            network.for_kernels, members[0], len(members), _as_batch(inputs), True
        )
        context.parts = network, members, tape
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor | None, None, None, None]:
        if context.parts is None:
            raise RuntimeError("A network's pass can be differentiated only once.")
        (network, members, tape), context.parts = context.parts, None
        to_inputs, to_weights = context.needs_input_grad[:2]
        if to_weights and network.weights.grad is None:
            network.weights.grad = network._gradient.zero_()
        # Autograd sums the inputs' slopes over the members when they shared their inputs.
        gradient = network._gradient.numpy()[: None if to_weights else 0]
        input_slopes = passes.backward(
            network.for_kernels, members[0], tape, slopes[0].numpy(), gradient, to_inputs
        )
        return torch.from_numpy(input_slopes) if to_inputs else None, None, None, None
