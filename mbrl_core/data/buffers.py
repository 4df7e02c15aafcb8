"""A ring of transitions. Each is packed into one row, so that sampling is a single gather."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.saving import Stateful


class ReplayBuffer(Stateful):
    """The newest ``capacity`` transitions."""

    saved = ("added",)

    def __init__(self, capacity: int, state_size: int, action_size: int) -> None:
        self._widths = [state_size, action_size, 1, state_size, 1]
        self._rows = torch.empty(capacity, sum(self._widths))
        self.added = 0

    @property
    def capacity(self) -> int:
        return self._rows.shape[0]

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, batch: Transitions) -> None:
        rows = torch.column_stack(batch.columns())[-self.capacity :]
        start = (self.added + len(batch) - len(rows)) % self.capacity
        before_the_end = min(len(rows), self.capacity - start)
        self._rows[start : start + before_the_end] = rows[:before_the_end]
        self._rows[: len(rows) - before_the_end] = rows[before_the_end:]
        self.added += len(batch)

    def newest(self, count: int | None = None) -> Transitions:
        """A copy of the last ``count`` transitions, or of all of them, oldest first."""
        count = len(self) if count is None else min(count, len(self))
        places = torch.arange(self.added - count, self.added) % self.capacity
        return self._unpack(self._rows.index_select(0, places))

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        """``count`` transitions, drawn uniformly with replacement."""
        return self._unpack(self._draw(count, generator))

    def clear(self) -> None:
        self.added = 0

    def grow(self, capacity: int) -> None:
        """Make room for ``capacity`` transitions, and keep those already held."""
        if capacity > self.capacity:
            old, held, oldest = self._rows, len(self), self.added % self.capacity
            self._rows = torch.empty(capacity, old.shape[1])
            torch.cat([old[oldest:held], old[:oldest]], out=self._rows[:held])
            self.added = held

    def state(self) -> dict[str, Tensor]:
        held = {"rows": self._rows[: len(self)], "capacity": torch.tensor(self.capacity)}
        return super().state() | held

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._rows = torch.empty(int(state["capacity"]), self._rows.shape[1])
        self._rows[: len(self)] = state["rows"]

    def _draw(self, count: int, generator: torch.Generator) -> Tensor:
        return self._rows.index_select(0, torch.randint(len(self), (count,), generator=generator))

    def _unpack(self, rows: Tensor) -> Transitions:
        states, actions, rewards, next_states, terminated = rows.split_with_sizes(self._widths, 1)
        return Transitions(
            states, actions, rewards.squeeze(1), next_states, terminated.squeeze(1).bool()
        )


def sample_mixture(
    shares: Sequence[tuple[ReplayBuffer, int]], batches: int, generator: torch.Generator
) -> Transitions:
    """Batches laid end to end, each with a fixed number of rows from each buffer."""
    parts = [
        buffer._draw(batches * count, generator).unflatten(0, (batches, count))
        for buffer, count in shares
    ]
    return shares[0][0]._unpack(torch.cat(parts, 1).flatten(0, 1))
