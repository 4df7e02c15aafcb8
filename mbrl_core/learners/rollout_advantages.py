"""Our variant of BSF-NFQ: roll out both actions, and fit only their difference."""

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.learners.fitted_q import FittedQ, QFunction, QSettings
from mbrl_core.rollouts import World, informed, rollout, rollout_value
from mbrl_core.settings import Share

VISITS = 300


class AdvantageSettings(QSettings):
    horizon: PositiveInt = 1000
    """Steps in each model rollout (K)."""
    states: int = Field(3000, ge=100)
    """With ``both_actions``, the states in one iteration."""
    visited_share: Share = 0.5
    """With ``both_actions``, the share of those that come from informed rollouts, not the log."""
    advantage_power: PositiveFloat = 0.5
    """With ``both_actions``, the differences keep their signs and are raised to this power."""
    memory: Share = 0.9
    """With ``both_actions``, how much of the last network's preference is added to the target."""


def advantages(world: World, q: QFunction, states: Tensor, horizon: int, discount: float) -> Tensor:
    """How much more a push to the right earns than one to the left, if ``q`` acts afterwards."""
    first_actions = torch.tensor([[1.0], [-1.0]]).repeat_interleave(len(states), 0)

    def policy(states: Tensor, step: int, rows: Tensor) -> Tensor:
        return q.greedy(states) if step else first_actions

    right, left = rollout_value(world, policy, states.repeat(2, 1), horizon, discount).chunk(2)
    return right - left


def fit_advantages(
    learner: FittedQ, data: Transitions, world: World, settings: AdvantageSettings
) -> QFunction:
    """One iteration, in which Q(s, +1) learns a preference and Q(s, -1) its negative."""
    q, states = learner.q, _states_to_fit(learner, data, world, settings)
    gains = advantages(world, q, states, settings.horizon, settings.discount)
    preferences = gains.sign() * gains.abs() ** settings.advantage_power
    if learner.iterations:  # the first network is random, and not worth remembering
        preferences += settings.memory * q.advantage(states).view(-1) / 2
    actions = torch.randint(2, (len(states),), generator=learner.generator) * 2.0 - 1
    return learner.fit(actions * preferences, torch.column_stack([states, actions]))


def _states_to_fit(
    learner: FittedQ, data: Transitions, world: World, settings: AdvantageSettings
) -> Tensor:
    def draw(states: Tensor, count: int) -> Tensor:
        return states[torch.randint(len(states), (count,), generator=learner.generator)]

    steps = rollout(world, informed(learner.q.greedy), draw(data.states, VISITS), settings.horizon)
    visited = torch.cat([transitions.states for _, transitions in steps])
    count = round(settings.visited_share * settings.states)
    return torch.cat([draw(visited, count), draw(data.states, settings.states - count)])
