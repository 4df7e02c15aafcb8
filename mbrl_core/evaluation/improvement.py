"""Learning a policy from a log with discrete actions: chapter 4's BSF-NFQ on advantages."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from mbrl_core.cores import one_core
from mbrl_core.data.logs import Log, read_log
from mbrl_core.errors import BookError
from mbrl_core.evaluation.functions import ArrayFunction
from mbrl_core.evaluation.offline import EvaluationSettings, evaluate, fit_assessor, start_states
from mbrl_core.evaluation.report import Report
from mbrl_core.learners.fitted_q import possible
from mbrl_core.learners.rollout_advantages import (
    AdvantageSettings,
    action_values,
    preferences,
    states_to_fit,
)
from mbrl_core.memory import within_memory
from mbrl_core.models.log_model import Member
from mbrl_core.models.networks import Mlp
from mbrl_core.models.regression import Regression, stack
from mbrl_core.models.scaling import Units
from mbrl_core.seeding import derive_seed, generator_for

ROLLOUTS_IN_AN_ITERATION, FEWEST_STATES, AUDITIONS = 5000, 500, 100


@dataclass(frozen=True)
class GreedyPolicy:
    """Takes the logged action that its networks prefer. Call it on states (n, state size)."""

    units: Units
    networks: Mlp
    actions: Tensor
    """The log's different actions, one in each row."""

    def __call__(self, states: ArrayLike) -> NDArray[Any]:
        rows = np.array(states, float)
        if rows.shape[1:] != self.units.mean.shape:
            raise BookError(
                f"States must have shape (n, {len(self.units.mean)}), not {rows.shape}."
            )
        actions = self.act(torch.from_numpy(rows)).squeeze(1).numpy()
        return actions.astype(int) if torch.equal(self.actions, self.actions.round()) else actions

    def act(self, states: Tensor) -> Tensor:
        return self.actions[self.preferences(states).numpy().argmax(0)]

    def preferences(self, states: Tensor) -> Tensor:
        """Shape (actions, rows)."""
        return self.networks(self.units(states)).squeeze(2)


class Learned(NamedTuple):
    policy: GreedyPolicy
    report: Report
    """Its evaluation by a second model, which played no part in learning or choosing it."""


@dataclass(frozen=True)
class Cautious:
    """A world in which leaving the logged range is the worst that can happen."""

    world: Member
    worst_value: float

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        next_states, rewards, terminated = self.world.step(states, actions)
        lost = self.world.model.coding.unlogged_states(next_states).any(1) & ~terminated
        return next_states, rewards + lost * self.worst_value, terminated | lost


def learn_policy(
    log: Any,
    *,
    iterations: int = 12,
    starts: Any = None,
    reward: ArrayFunction | None = None,
    termination: ArrayFunction | None = None,
    **changes: Any,
) -> Learned:
    """Learn a policy in the log's model. The other arguments are those of ``evaluate``.

    Of the iterations' policies whose estimates are trusted, it picks the one whose interval has
    the highest lower end.
    """
    settings = EvaluationSettings().replace(**changes)
    log = log if isinstance(log, Log) else read_log(log)
    if log.levels is None:
        raise BookError("BSF-NFQ needs discrete actions, and this log's are continuous.")
    if type(iterations) is not int or iterations < 1:
        raise BookError(f"'iterations' must be a whole number from 1 up, not {iterations!r}.")
    first_states, generator = start_states(log, starts), generator_for(settings.seed, "q")
    with one_core(), within_memory():
        own = settings.replace(seed=derive_seed(settings.seed, "learning"), rollouts=AUDITIONS)
        assessor = fit_assessor(log, first_states, own, reward, termination)
        worlds, actions = assessor.model.worlds(generator), log.steps.actions.unique(dim=0)
        recipe = AdvantageSettings(
            discount=settings.discount,
            horizon=-(-assessor.horizon // 3),
            states=max(ROLLOUTS_IN_AN_ITERATION // len(actions), FEWEST_STATES),
        )
        worst = float(possible(torch.tensor(-torch.inf), log.steps, settings.discount))
        policies: list[GreedyPolicy] = []
        for iteration in range(iterations):
            world = Cautious(worlds[iteration % len(worlds)], worst)
            last = policies[-1] if policies else None
            policies.append(_improve(last, world, actions, recipe, generator))
        scores = [assessor.assess(policy.act, generator) for policy in policies]
    best = policies[max(range(iterations), key=lambda i: (not scores[i].doubts, scores[i].low))]
    functions = {"reward": reward, "termination": termination}
    return Learned(best, evaluate(log, {"learned": best}, starts=starts, **functions, **changes))


def _improve(
    last: GreedyPolicy | None,
    world: Cautious,
    actions: Tensor,
    recipe: AdvantageSettings,
    generator: torch.Generator,
) -> GreedyPolicy:
    """One iteration. The first improves on random actions."""

    def at_random(states: Tensor) -> Tensor:
        return actions[torch.randint(len(actions), (len(states),), generator=generator)]

    model, act = world.world.model, last.act if last else at_random
    states = states_to_fit(model.log.steps.states, world, act, recipe, generator)
    values = action_values(world, act, states, actions, recipe)
    gains = (values - values.mean(0)).float()
    targets = preferences(gains, last.preferences(states) if last else 0, recipe)
    regression = Regression(model.coding.states(states), recipe, generator)
    fits = [regression.fit(target, recipe.q_width, recipe.q_patience) for target in targets]
    return GreedyPolicy(model.coding.states, stack([fit.network for fit in fits]), actions)
