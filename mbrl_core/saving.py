"""The state of an object as a flat dictionary of tensors, which is what a checkpoint holds."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor


def prefixed(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{key}": value for key, value in state.items()}


def under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of ``prefixed``."""
    start = f"{prefix}."
    return {key.removeprefix(start): v for key, v in state.items() if key.startswith(start)}


class Stateful:
    """An object whose changing attributes, named in ``saved``, can be stored and restored."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name in self.saved:
            match getattr(self, name):
                case Stateful() as part:
                    state |= prefixed(name, part.state())
                case torch.Generator() as generator:
                    state[name] = generator.get_state()
                case Tensor() as tensor:
                    state[name] = tensor.detach().cpu()
                case int() | float() as number:
                    state[name] = torch.tensor(number, dtype=torch.float64)
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name in self.saved:
            match getattr(self, name):
                case Stateful() as part:
                    part.restore(under(name, state))
                case torch.Generator() as generator:
                    generator.set_state(state[name])
                case Tensor() as tensor:
                    tensor.detach().copy_(state[name])  # in place: optimisers hold views of it
                case int() | float() as number:
                    setattr(self, name, type(number)(state[name].item()))
