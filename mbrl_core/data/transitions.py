"""A batch of transitions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, slots=True)
class Transitions:
    """Rows of (s, a, r, s'), and whether s' ended the episode. A time limit is not an ending."""

    states: Tensor
    """(rows, state size)"""
    actions: Tensor
    """(rows, action size)"""
    rewards: Tensor
    """(rows,)"""
    next_states: Tensor
    """(rows, state size)"""
    terminated: Tensor
    """(rows,), boolean"""

    def __post_init__(self) -> None:
        # A (rows, 1) column would broadcast against (rows,) values and corrupt every target.
        if not self.rewards.shape == self.terminated.shape == self.states.shape[:1]:
            raise ValueError(
                f"Rewards and terminations must have shape ({len(self.states)},), "
                f"not {tuple(self.rewards.shape)} and {tuple(self.terminated.shape)}."
            )

    def columns(self) -> tuple[Tensor, ...]:
        return self.states, self.actions, self.rewards, self.next_states, self.terminated

    def follows(self, earlier: Self) -> Tensor:
        """Whether each row goes on from the same row of ``earlier``. Shape (rows,)."""
        return (self.states == earlier.next_states).all(1) & ~earlier.terminated

    def first_states(self) -> Tensor:
        """The state at which each episode begins, given that the rows are in order."""
        return self.states[self._begins()]

    def episode_numbers(self) -> Tensor:
        """Each row's episode, counted from 0, given that the rows are in order."""
        return self._begins().cumsum(0) - 1

    def _begins(self) -> Tensor:
        return torch.cat([torch.tensor([True]), ~self[1:].follows(self[:-1])])

    def __len__(self) -> int:
        return self.states.shape[0]

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(column[rows] for column in self.columns()))

    @classmethod
    def join(cls, batches: Iterable[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(batch.columns() for batch in batches), strict=True)))
