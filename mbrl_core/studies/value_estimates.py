"""FQE, MBRO and fitted MBRO against returns measured in Gymnasium (§4)."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor

from mbrl_core.cartpole import CartPoleSimulator
from mbrl_core.evaluation.intervals import prediction_interval
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.learners.fitted_q import Controller, FittedQ, QSettings, fqe_target, possible
from mbrl_core.models.regression import Regression
from mbrl_core.rollouts import informed, rollout_value
from mbrl_core.seeding import generator_for
from mbrl_core.studies.offline import (
    DataSettings,
    ModelSettings,
    PolicySettings,
    data_set,
    named_policy,
    world_models,
)

PLOTTED_STATES = 2000


class MbroSettings(ModelSettings, PolicySettings, QSettings):
    horizon: PositiveInt = 1000
    """Steps in each model rollout (K)."""
    members: PositiveInt = 1
    """Models whose values are averaged. Two or more also give an interval."""


class FqeSettings(DataSettings, PolicySettings, QSettings):
    iterations: PositiveInt = 1000
    """Fitted iterations."""


def true_values(policy: Controller, starts: Tensor, discount: float) -> Tensor:
    """Returns in Gymnasium over 1,000 steps, or longer if the rest would weigh over 0.01%."""
    horizon = max(1000, math.ceil(math.log(1e-4, max(discount, 0.5))))
    return rollout_value(CartPoleSimulator(), informed(policy), starts, horizon, discount)


def accuracy(estimates: Tensor, truth: Tensor, prefix: str = "") -> dict[str, float]:
    """Table 1's two measures, and the mean error."""
    errors = (estimates - truth).double()
    return {
        f"{prefix}rmse": float(errors.square().mean().sqrt()),
        f"{prefix}correlation": float(torch.stack([estimates, truth]).double().corrcoef()[0, 1]),
        f"{prefix}bias": float(errors.mean()),
    }


def _for_plots(**values: Tensor) -> Arrays:
    return {name: tensor[:PLOTTED_STATES].numpy() for name, tensor in values.items()}


def run_mbro(task: str, settings: MbroSettings, seed: int, progress: Progress) -> Arrays:
    data, policy = data_set(settings, seed), named_policy(settings.policy, seed)
    truth = true_values(policy, data.states, settings.discount)
    opinions = torch.stack(
        [
            rollout_value(model, informed(policy), data.states, settings.horizon, settings.discount)
            for model in world_models(data, settings, seed, settings.members)
        ]
    )
    values = opinions.mean(0)
    # Fitted MBRO: the layout and recipe of FQE's network, given the rollouts' values as targets.
    inputs = torch.cat([data.states, policy(data.states)], 1)
    regression = Regression(inputs, settings, generator_for(seed, "q"))
    fitted = regression.fit(values, settings.q_width, settings.q_patience).network(inputs).view(-1)
    spread = {"true_mean": float(truth.mean()), "true_deviation": float(truth.std())}
    progress.log(0, accuracy(values, truth) | accuracy(fitted, truth, "fitted_") | spread)
    if settings.members == 1:
        return _for_plots(truth=truth, values=values, fitted_values=fitted)
    (low, high), (mean_low, mean_high) = map(prediction_interval, (opinions, opinions.mean(1)))
    interval = {
        "coverage": ((low <= truth) & (truth <= high)).float().mean(),
        "median_width": (high - low).median(),
        "mean_low": mean_low,
        "mean_high": mean_high,
    }
    progress.log(0, {name: float(value) for name, value in interval.items()})
    return _for_plots(truth=truth, values=values, fitted_values=fitted, low=low, high=high)


def run_fqe(task: str, settings: FqeSettings, seed: int, progress: Progress) -> Arrays:
    data, policy = data_set(settings, seed), named_policy(settings.policy, seed)
    truth, actions = true_values(policy, data.states, settings.discount), policy(data.states)
    learner = FittedQ(data, settings, generator_for(seed, "q"))

    def values() -> Tensor:
        return possible(learner.q(data.states, actions), data, settings.discount)

    progress.resume(learner)
    while learner.iterations < settings.iterations:
        learner.fit(fqe_target(data, learner.q, policy, settings.discount))
        progress.log(learner.iterations, accuracy(values(), truth))
        if progress.checkpoint_is_due():
            progress.save(learner)
        progress.show(learner.iterations)
    return _for_plots(truth=truth, values=values())
