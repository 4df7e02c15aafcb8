"""Tasks with policies of unequal quality and a log of some of them, where the truth is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mbrl_core.learners.fitted_q import Controller
from mbrl_core.studies.simulators import Array, Plant, Simulators, disturb

Rule = Callable[[Array], Array]
"""Maps states to one action, or one row of them, for each."""


@dataclass(frozen=True)
class Testbed:
    """Each policy is a rule, and the noise that ``disturb`` adds to its actions."""

    plant: Plant
    logged: dict[str, tuple[Rule, float]]
    """These policies make the log, so it supports them."""
    others: dict[str, tuple[Rule, float]]
    exploration: float
    """More noise, while the log is made."""
    episodes: int
    """Episodes behind a true value."""


def controller(
    rule: Rule, noise: float, simulators: Simulators, random: np.random.Generator
) -> Controller:
    def act(states: Tensor) -> Tensor:
        actions = np.asarray(rule(states.numpy()), float).reshape(len(states), -1)
        return torch.from_numpy(disturb(actions, simulators.actions, noise, random))

    return act


def push(*gains: float, offset: float = 0) -> Rule:
    """The cart-pole rule that pushes right when ``gains`` · state + ``offset`` > 0."""
    return lambda states: (states @ np.array(gains) + offset > 0).astype(float)


def _cartpole() -> Testbed:
    steady = push(0.1, 0.5, 10, 2)
    logged = {
        "steady": (steady, 0.0),
        "half random": (steady, 0.6),
        "by angle": (push(0, 0, 1, 0), 0.0),
        "random": (steady, 1.0),
    }
    others = {"by spin": (push(0, 0, 0, 1), 0.0), "runaway": (push(0, 0, 10, 2, offset=0.8), 0.0)}
    return Testbed(Plant("CartPole-v1"), logged, others, 0.2, 1600)


def _pendulum() -> Testbed:
    def swing_up(pump: float, hold: float) -> Rule:
        def rule(states: Array) -> Array:
            cosine, sine, speed = states.T
            shortfall = 15 * (1 - cosine) - speed**2 / 2
            balance = -hold * (10 * np.arctan2(sine, cosine) + 2 * speed)
            swing = pump * np.sign(speed) * shortfall.clip(-1, 1)
            return np.asarray(np.where(cosine > 0.85, balance, swing))

        return rule

    logged = {
        "strong": (swing_up(2, 1), 0.0),
        "gentle": (swing_up(0.6, 1), 0.0),
        "limp": (swing_up(2, 0.1), 0.0),
        "random": (swing_up(0, 0), 0.7),
    }
    others = {
        "brake": (lambda states: -states[:, 2], 0.0),
        "spin": (lambda states: 2 * np.sign(states[:, 2]), 0.0),
    }
    return Testbed(Plant("Pendulum-v1", noise=0.4), logged, others, 0.25, 400)


def stored_hopper(seed: int, strength: float = 1) -> Rule:
    """The final policy of a published MBPO run, with its actions scaled."""
    # These import the table of algorithms, which imports this module.
    from mbrl_core.experiments.experiment import Experiment
    from mbrl_core.experiments.replay import run_to_replay, stored_actor

    experiment = Experiment.of("mbpo", "Hopper-v4", "fast")
    actor = stored_actor(run_to_replay(experiment, seed, None, any_length=False))
    return lambda states: strength * actor.exploit(torch.from_numpy(states).float()).numpy()


def _hopper() -> Testbed:
    first, second = stored_hopper(0), stored_hopper(1)
    logged = {
        "first": (first, 0.0),
        "second": (second, 0.0),
        "shaky": (first, 0.5),
        "weak": (stored_hopper(1, 0.5), 0.0),
    }
    others = {"very shaky": (second, 0.9), "random": (stored_hopper(0, 0), 0.6)}
    return Testbed(Plant("Hopper-v4"), logged, others, 0.15, 60)


def _acrobot() -> Testbed:
    def pump(first: float, second: float) -> Rule:
        return lambda states: 1 + np.sign(first * states[:, 4] + second * states[:, 5])

    logged = {
        "against the upper link": (pump(-1, 0), 0.0),
        "with the lower link": (pump(0, 1), 0.2),
        "half random": (pump(-1, 0), 0.5),
        "mostly random": (pump(0, 1), 0.75),
    }
    others = {"both links": (pump(-1, 0.3), 0.0), "damping": (pump(1, 0), 0.0)}
    return Testbed(Plant("Acrobot-v1"), logged, others, 0.1, 150)


def _mountain_car() -> Testbed:
    def rock(force: float) -> Rule:
        return lambda states: force * np.where(states[:, 1] > 0, 1.0, -1.0)

    logged = {
        "full": (rock(1), 0.0),
        "half": (rock(0.5), 0.0),
        "quarter": (rock(0.25), 0.0),
        "shaky": (rock(0.5), 0.8),
    }
    others = {"uphill": (lambda states: np.ones(len(states)), 0.0), "faint": (rock(0.1), 0.0)}
    return Testbed(Plant("MountainCarContinuous-v0"), logged, others, 0.2, 200)


TESTBEDS: dict[str, Callable[[], Testbed]] = {
    "CartPole-v1": _cartpole,
    "Pendulum-v1": _pendulum,
    "Hopper-v4": _hopper,
    "Acrobot-v1": _acrobot,
    "MountainCarContinuous-v0": _mountain_car,
}
NEVER_TUNED = ("Acrobot-v1", "MountainCarContinuous-v0")
