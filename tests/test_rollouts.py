import pytest
import torch

from mbrl_core.cartpole import CartPoleSimulator, cartpole_ends, cartpole_reward, linear_controller
from mbrl_core.rollouts import blind, informed, play, rollout, rollout_value, trajectories
from mbrl_core.studies.value_estimates import true_values


class Line:
    """Moves by the action, pays the new position, and ends at 3."""

    def step(self, states, actions):
        next_states = states + actions
        return next_states, next_states[:, 0], next_states[:, 0] >= 3


class TrueModel:
    """The cart-pole's equations, typed again, with the rule and reward that a model would use."""

    def step(self, states, actions):
        _, velocity, angle, spin = states.double().T
        push = (10 * actions[:, 0] + 0.05 * spin**2 * angle.sin()) / 1.1
        turn = (9.8 * angle.sin() - angle.cos() * push) / (2 / 3 - angle.cos() ** 2 / 22)
        rates = torch.stack([velocity, push - turn * angle.cos() / 22, spin, turn], 1)
        next_states = states + 0.02 * rates
        return next_states, cartpole_reward(next_states).float(), cartpole_ends(next_states)


def test_the_ending_step_counts_and_nothing_after_it():
    starts = torch.tensor([[2.0], [-9.0], [0.0], [1.0]])
    outcome = play(Line(), informed(torch.ones_like), starts, 3, 0.5)
    assert outcome.returns.tolist() == [3, -8 - 3.5 - 1.5, 1 + 1 + 0.75, 2 + 1.5]
    assert outcome.survived.tolist() == [False, True, False, False]


def test_blind_actions_stay_with_their_rollout_when_others_end():
    actions = torch.tensor([[[5.0], [1.0]], [[-7.0], [0.5]]])
    steps = list(rollout(Line(), blind(actions), torch.zeros(2, 1), 2))
    assert [rows.tolist() for rows, _ in steps] == [[0, 1], [1]]
    assert steps[1][1].next_states.tolist() == [[1.5]]


def test_blind_equals_informed_in_the_true_world():
    policy, starts = informed(linear_controller((0, 0, 1, 0))), torch.full((2, 4), 0.01)
    states, actions = trajectories(CartPoleSimulator(), policy, starts, 80)
    assert states.shape == (81, 2, 4)
    assert cartpole_ends(states.flatten(0, 1)).any()  # and yet it ran on
    assert torch.equal(trajectories(CartPoleSimulator(), blind(actions), starts, 80)[0], states)


def test_mbro_with_the_true_dynamics_is_the_true_return(cartpole_data):
    controller, starts = linear_controller((0.1, 0.5, 10, 2)), cartpole_data.states[:300]
    truth = true_values(controller, starts, 0.99)
    assert truth.min() < 5
    assert truth.max() > 99
    estimate = rollout_value(TrueModel(), informed(controller), starts, 1000, 0.99)
    # After hundreds of steps, rounding has grown enough to flip a push now and then.
    torch.testing.assert_close(estimate, truth, atol=0.05, rtol=0)
    early = [
        rollout_value(world, informed(controller), starts, 100, 0.99)
        for world in (TrueModel(), CartPoleSimulator())
    ]
    torch.testing.assert_close(*early)


def test_a_rollout_is_differentiable():
    speed = torch.tensor(1.0, requires_grad=True)
    policy = informed(lambda states: speed * torch.ones_like(states))
    rollout_value(Line(), policy, torch.tensor([[2.5], [0.0]]), 2, 0.5).sum().backward()
    assert float(speed.grad) == pytest.approx(1 + (1 + 0.5 * 2))


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_of_rollouts_equals_each_alone(seed):
    generator = torch.Generator().manual_seed(seed)
    rows, horizon = torch.randint(1, 30, (2,), generator=generator).tolist()
    starts = torch.randint(-3, 3, (rows, 1), generator=generator).float()
    actions = torch.randint(-1, 3, (horizon, rows, 1), generator=generator).float()
    outcome = play(Line(), blind(actions), starts, horizon, discount=0.9)
    for row in range(rows):
        position, total, alive = float(starts[row]), 0, True
        for step in range(horizon):
            position += float(actions[step, row])
            total += 0.9**step * position
            if not (alive := position < 3):
                break
        assert float(outcome.returns[row]) == pytest.approx(total, abs=1e-4)
        assert bool(outcome.survived[row]) == alive
