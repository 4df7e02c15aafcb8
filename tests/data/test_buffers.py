import pytest
import torch

from mbrl_core.data.buffers import ReplayBuffer, sample_mixture
from mbrl_core.data.transitions import Transitions


def numbered(start, stop):
    n = torch.arange(start, stop).float()
    states = torch.stack([n, -n], 1)
    return Transitions(states, n[:, None] + 0.25, n, states + 0.5, n % 3 == 0)


@pytest.mark.parametrize("seed", range(5))
def test_the_buffer_always_holds_the_newest_rows_in_order(seed):
    generator, buffer = torch.Generator().manual_seed(seed), ReplayBuffer(7, 2, 1)
    added = held = 0
    for size, growth in torch.randint(12, (30, 2), generator=generator).tolist():
        buffer.add(numbered(added, added + size))
        added, held = added + size, min(held + size, buffer.capacity)
        if growth < 2:
            buffer.grow(buffer.capacity + 3)
        if growth == 2:
            state, buffer = buffer.state(), ReplayBuffer(1, 2, 1)
            buffer.restore(state)
        expected = numbered(added - held, added)
        assert all(map(torch.equal, buffer.newest().columns(), expected.columns(), strict=True))


def test_samples_are_whole_rows_from_the_filled_part(generator):
    buffer = ReplayBuffer(100, 2, 1)
    buffer.add(numbered(0, 10))
    batch = buffer.sample(500, generator)
    assert set(batch.rewards.tolist()) == set(range(10))
    expected = numbered(0, 10)[batch.rewards.long()]
    assert all(map(torch.equal, batch.columns(), expected.columns(), strict=True))


def test_a_mixture_has_exact_shares(generator):
    first, second = ReplayBuffer(10, 2, 1), ReplayBuffer(10, 2, 1)
    first.add(numbered(0, 10))
    second.add(numbered(10, 20))
    batch = sample_mixture([(first, 12), (second, 244)], 1, generator)
    assert (len(batch), int((batch.rewards < 10).sum())) == (256, 12)


def test_a_column_of_rewards_is_refused():
    rows = numbered(0, 4)
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        Transitions(rows.states, rows.actions, rows.rewards[:, None], rows.states, rows.terminated)
