"""The values of policies, from a log alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from mbrl_core.cores import one_core
from mbrl_core.data.logs import Log, read_log
from mbrl_core.errors import BookError
from mbrl_core.evaluation.assessment import Assessor
from mbrl_core.evaluation.functions import ArrayFunction, checked
from mbrl_core.evaluation.report import PolicyValue, Report
from mbrl_core.evaluation.second_opinion import fqe_value
from mbrl_core.learners.fitted_q import Controller
from mbrl_core.memory import within_memory
from mbrl_core.models.log_model import LogModel, LogModelSettings
from mbrl_core.seeding import generator_for

Policies = ArrayFunction | Sequence[ArrayFunction] | Mapping[str, ArrayFunction]


class EvaluationSettings(LogModelSettings):
    discount: float = Field(0.99, ge=0, le=0.9999)
    """The discount factor γ. Rollouts take about 7 / (1 - γ) steps."""
    rollouts: int = Field(400, ge=20)
    """Rollouts in each member, shared among the start states."""
    seed: NonNegativeInt = 0
    """Seeds the models and their rollouts. A stochastic policy brings its own randomness."""


def evaluate(
    log: Any,
    policies: Policies,
    *,
    starts: Any = None,
    reward: ArrayFunction | None = None,
    termination: ArrayFunction | None = None,
    **changes: Any,
) -> Report:
    """Estimate each policy's mean discounted return, and say whether to trust the estimate.

    ``log`` is a ``Log``, or anything that ``read_log`` takes. ``policies`` is a function from
    states (n, state size) to actions, or a list of them, or a mapping from names to them.
    ``starts`` replaces the episodes' first states. ``reward(states, actions, next_states)`` and
    ``termination(next_states)`` replace what would be learned. The other keywords are settings,
    such as ``discount``.
    """
    settings = EvaluationSettings().replace(**changes)
    log = log if isinstance(log, Log) else read_log(log)
    first_states = start_states(log, starts)
    controllers = {
        name: checked(policy, f"The policy {name!r}", len(log.action_names))
        for name, policy in _named(policies).items()
    }
    for controller in controllers.values():  # a faulty one fails before the long fit
        controller(log.steps.states[: len(log.state_names) + len(log.action_names) + 1])
    with one_core(), within_memory():
        assessor = fit_assessor(log, first_states, settings, reward, termination)
        values = [judge(assessor, *named, settings.seed) for named in controllers.items()]
    notes = [*log.notes]
    if reward or termination:
        notes.append("FQE uses the logged rewards and terminations, not the given functions.")
    return Report(values, settings.discount, len(log.steps), len(first_states), notes)


def fit_assessor(
    log: Log,
    starts: Tensor,
    settings: EvaluationSettings,
    reward: ArrayFunction | None = None,
    termination: ArrayFunction | None = None,
) -> Assessor:
    """Fit a model to the log, ready to judge any number of policies."""
    rewards = ends = None
    sample = log.steps[: len(log.state_names) + 1]
    if reward:
        earn = checked(reward, "The reward function", 1)
        rewards = lambda *step: earn(*step)[:, 0]  # noqa: E731
        rewards(sample.states, sample.actions, sample.next_states)
    if termination:
        stop = checked(termination, "The termination function", 1)
        ends = lambda states: stop(states)[:, 0] != 0  # noqa: E731
        ends(sample.next_states)
    generator = generator_for(settings.seed, "model")
    model = LogModel(log, settings, generator, rewards, ends)
    return Assessor(model, starts, settings.rollouts, settings.discount, generator)


def judge(assessor: Assessor, name: str, policy: Controller, seed: int) -> PolicyValue:
    """Both opinions of one policy. They do not depend on which other policies are judged."""
    model, generator = assessor.model, generator_for(seed, "policy")
    assessment = assessor.assess(policy, generator)
    fqe = fqe_value(model.log, model.coding, policy, assessor.starts, assessor.discount, generator)
    return PolicyValue(**vars(assessment), name=name, fqe_value=fqe)


def start_states(log: Log, starts: Any = None) -> Tensor:
    """The given states, checked, or else the first of each episode."""
    if starts is None:
        if log.first is None:
            raise BookError(
                "Most rows do not go on from the row before, so the episodes' first states are "
                "unknown; put the rows in order, or give the start states."
            )
        return log.steps.states[log.first]
    size = len(log.state_names)
    try:
        states = np.array(starts() if callable(starts) else starts, float, ndmin=2)
    except Exception as error:
        raise BookError(f"The start states are not an array of numbers: {error}") from None
    if states.shape[1:] != (size,) or not len(states):
        raise BookError(f"The start states have shape {states.shape}, not (n, {size}).")
    for row, column in np.argwhere(~np.isfinite(states))[:1]:
        raise BookError(f"Start state {row} holds {states[row, column]} in column {column}.")
    return torch.from_numpy(states)


def _named(policies: Policies) -> Mapping[str, ArrayFunction]:
    if not isinstance(policies, Mapping):
        listed = list(policies) if isinstance(policies, list | tuple) else [policies]
        names = [getattr(policy, "__name__", "policy") for policy in listed]
        if len(set(names)) < len(names):
            names = [f"{name} {number}" for number, name in enumerate(names, 1)]
        policies = dict(zip(names, listed, strict=True))  # type: ignore[arg-type]
    if not policies or not all(map(callable, policies.values())):
        raise BookError("Give one or more policies, each a function from states to actions.")
    return policies
