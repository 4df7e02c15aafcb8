"""NFQ and BSF-NFQ, with every iteration's policy judged in Gymnasium (§5)."""

from collections.abc import Callable, Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor

from mbrl_core.cartpole import CartPoleSimulator, push_right_if_positive
from mbrl_core.data.transitions import Transitions
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.learners.fitted_q import (
    FittedQ,
    QFunction,
    QSettings,
    bsf_nfq_target,
    nfq_target,
)
from mbrl_core.learners.rollout_advantages import AdvantageSettings, fit_advantages
from mbrl_core.rollouts import World, play
from mbrl_core.seeding import derive_seed, generator_for
from mbrl_core.studies.offline import DataSettings, ModelSettings, data_set, world_model

JUDGED_TOGETHER = 100
AUDITIONS, STRETCH = 200, 3


class NfqSettings(DataSettings, QSettings):
    iterations: PositiveInt = 1000
    """Fitted iterations."""
    episodes: PositiveInt = 1000
    """Episodes on which each iteration's policy is judged."""
    episode_steps: PositiveInt = 5000
    """An episode survives if it lasts this many steps."""


class BsfNfqSettings(NfqSettings, ModelSettings, AdvantageSettings):
    iterations: PositiveInt = 100
    """Fitted iterations."""
    both_actions: bool = False
    """Roll out both actions from each state and fit their difference, not the logged action."""


def judge(
    world: World, qs: Sequence[QFunction], starts: Tensor, steps: int, discount: float
) -> list[dict[str, float]]:
    """Each greedy policy's mean return, share of surviving episodes, and whether all survived.

    They share one batch, since a step of a few survivors costs as much as a step of thousands.
    """
    firsts = torch.arange(len(qs) + 1) * len(starts)

    def each_its_own(states: Tensor, step: int, rows: Tensor) -> Tensor:
        parts = states.float().split(torch.searchsorted(rows, firsts).diff().tolist())
        advantages = [q.advantage(part) for q, part in zip(qs, parts, strict=True) if part.shape[0]]
        return push_right_if_positive(torch.cat(advantages, 1))

    outcome = play(world, each_its_own, starts.repeat(len(qs), 1), steps, discount)
    return [
        {
            "discounted_return": float(returns.mean()),
            "survival": int(survived.sum()) / len(starts),
            "perfect": float(survived.all()),
        }
        for returns, survived in zip(*(part.split(len(starts)) for part in outcome), strict=True)
    ]


def run_nfq(task: str, settings: NfqSettings, seed: int, progress: Progress) -> Arrays:
    data = data_set(settings, seed)

    def improve(learner: FittedQ) -> QFunction:
        return learner.fit(nfq_target(data, learner.q, settings.discount))

    _iterate(data, improve, None, settings, seed, progress)
    return {}


def run_bsf_nfq(task: str, settings: BsfNfqSettings, seed: int, progress: Progress) -> Arrays:
    data = data_set(settings, seed)
    model = world_model(data, settings, seed)

    def improve(learner: FittedQ) -> QFunction:
        if settings.both_actions:
            return fit_advantages(learner, data, model, settings)
        targets = bsf_nfq_target(data, learner.q, model, settings.horizon, settings.discount)
        return learner.fit(targets)

    _iterate(data, improve, model, settings, seed, progress)
    returns, perfect = progress.metrics["model_return"], progress.metrics["perfect"]
    selected = max(returns, key=returns.__getitem__)
    progress.log(settings.iterations, {"selected": selected, "selected_perfect": perfect[selected]})
    return {}


def audition(model: World, qs: Sequence[QFunction], data: Transitions, steps: int) -> list[float]:
    """Each policy's undiscounted return in the model, from harder starts than the logged ones."""
    logged = data.first_states()[:AUDITIONS]
    starts = logged.mean(0) + STRETCH * (logged - logged.mean(0))
    scores = judge(model, qs, starts, steps, discount=1)
    return [score["discounted_return"] for score in scores]


def _iterate(
    data: Transitions,
    improve: Callable[[FittedQ], QFunction],
    model: World | None,
    settings: NfqSettings,
    seed: int,
    progress: Progress,
) -> None:
    learner, simulator = FittedQ(data, settings, generator_for(seed, "q")), CartPoleSimulator()
    starts = simulator.reset_states(settings.episodes, derive_seed(seed, "starts"))
    progress.resume(learner)
    waiting: list[QFunction] = []
    while learner.iterations < settings.iterations:
        waiting.append(improve(learner))
        progress.show(learner.iterations)
        last = learner.iterations == settings.iterations
        if last or len(waiting) == JUDGED_TOGETHER or progress.checkpoint_is_due():
            first = learner.iterations - len(waiting) + 1
            scores = judge(simulator, waiting, starts, settings.episode_steps, settings.discount)
            for iteration, score in enumerate(scores, first):
                progress.log(iteration, score)
            returns = audition(model, waiting, data, settings.episode_steps) if model else []
            for iteration, value in enumerate(returns, first):
                progress.log(iteration, {"model_return": value})
            progress.save(learner)
            waiting.clear()
