"""A model's rollouts beside real episodes, step by step."""

from typing import NamedTuple

import torch
from torch import Tensor

from mbrl_core.learners.fitted_q import Controller
from mbrl_core.models.log_model import LogModel
from mbrl_core.rollouts import Policy, World, blind, informed, rollout

PROBES, NUDGE = 2000, 0.01


class Played(NamedTuple):
    """Tensors of shape (steps, starts, …). After an ending, states stay and rewards are 0."""

    starts: Tensor
    states: Tensor
    """Those that each step reached."""
    actions: Tensor
    rewards: Tensor
    running: Tensor


def _play(world: World, policy: Policy, starts: Tensor, horizon: int) -> Played:
    steps, states = list(rollout(world, policy, starts, horizon)), starts.repeat(horizon, 1, 1)
    actions = torch.zeros(horizon, len(starts), steps[0][1].actions.shape[1]).double()
    rewards, running = states[..., 0] * 0, torch.zeros(states.shape[:2], dtype=torch.bool)
    for k in range(horizon):
        states[k] = states[k - 1]
        if k < len(steps):
            rows, step = steps[k]
            states[k, rows], actions[k, rows] = step.next_states, step.actions
            rewards[k, rows], running[k, rows] = step.rewards, True
    return Played(starts, states, actions, rewards, running)


def play_for_real(world: World, policy: Controller, starts: Tensor, horizon: int) -> Played:
    return _play(world, informed(policy), starts, horizon)


def curves(
    model: LogModel, policy: Controller, real: Played, copies: int, generator: torch.Generator
) -> dict[str, Tensor]:
    """Blind and informed: the mean reward and the median state error at each step.

    A state's error is its root mean square over the variables, in deviations of the log.
    """
    starts, units, found = real.starts.repeat(copies, 1), model.coding.states, {}
    modes = {"blind": blind(real.actions.repeat(1, copies, 1)), "informed": informed(policy)}
    for mode, actor in modes.items():
        played = [_play(each, actor, starts, len(real.states)) for each in model.worlds(generator)]
        states = torch.stack([units(each.states) for each in played], 1)
        misses = states - units(real.states).repeat(1, copies, 1)[:, None]
        found[f"{mode}/error"] = misses.square().mean(3).sqrt().flatten(1).median(1).values
        found[f"{mode}/reward"] = torch.stack([each.rewards.mean(1) for each in played]).mean(0)
    return found | {"trace": played[0].states[:, 0, 0]}


def worst_case(model: LogModel, real: Played, generator: torch.Generator) -> dict[str, float]:
    """The constants of the worst-case bound, from the first member along the real episodes.

    They are its mean one-step errors, and the most that one step magnifies a small change of
    state in the next state and in the reward. All but the rewards are in deviations of the log.
    """
    going = real.running[1:]
    states, actions = real.states[:-1][going], real.actions[1:][going]
    reached, rewards = real.states[1:][going], real.rewards[1:][going]
    rows = torch.randint(len(states), (PROBES,), generator=generator)
    states, actions, units = states[rows], actions[rows], model.coding.states

    def predict(states: Tensor) -> tuple[Tensor, Tensor]:
        outcomes = model.units.undo(model.predict(model.coding(states, actions), 0)[0][0])
        return units(states + outcomes[:, 1:]), outcomes[:, 0]

    def size(changes: Tensor) -> Tensor:
        return changes.square().mean(1).sqrt()

    nudges = torch.randn(states.shape, generator=generator)
    nudges *= NUDGE / size(nudges)[:, None]
    (there, earned), (nearby, earned_nearby) = map(
        predict, (states, states + nudges * units.deviation)
    )
    return {
        "state_error": float(size(there - units(reached[rows])).mean()),
        "reward_error": float((earned - rewards[rows]).abs().mean()),
        "state_growth": float(size(nearby - there).max()) / NUDGE,
        "reward_growth": float((earned_nearby - earned).abs().max()) / NUDGE,
        "reward_range": float(
            model.log.steps.rewards.max() - model.log.steps.rewards.min().clamp(max=0)
        ),
    }
