"""Chapter 8: a model's errors along rollouts, where they stay small and where they do not."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from mbrl_core.cartpole import CARTPOLE, cartpole_reward
from mbrl_core.data.logs import read_log
from mbrl_core.evaluation.assessment import Assessor
from mbrl_core.evaluation.offline import EvaluationSettings, fit_assessor, judge
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.rollouts import rollout_value
from mbrl_core.seeding import derive_seed, generator_for
from mbrl_core.settings import Settings
from mbrl_core.studies.horizons import curves, play_for_real, worst_case
from mbrl_core.studies.simulators import Array, Plant, Simulators
from mbrl_core.studies.testbeds import Rule, controller, push, stored_hopper

QUALITIES = {"rough": 1 / 100, "fair": 1 / 10}
"""The worse models, and their share of the best one's gradient steps."""
TILTS = (0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5)
GENERATIONS, POPULATION, PARENTS, TRIES, TRY_STEPS = 25, 48, 8, 4, 500


class TrustSettings(Settings):
    transitions: int = Field(20_000, ge=1000)
    """Rows in each log."""
    fit_steps: int = Field(4000, ge=100)
    """Gradient steps of the best model."""
    horizon: int = Field(1000, ge=10)
    """Steps in each rollout (K)."""
    starts: int = Field(400, ge=4)
    """Real episodes for each policy."""
    discount: float = Field(0.99, gt=0, le=0.999)
    """The discount factor γ."""
    copies: PositiveInt = 4
    """Rollouts of each member for each real episode."""


@dataclass(frozen=True)
class Scene:
    """A task, the noisy rules that make its log, and three rules to judge."""

    plant: Plant
    loggers: list[tuple[Rule, float]]
    steady: Rule
    falling: Rule
    far: Rule
    noise: float
    """In the actuators of the noisy plant."""
    tilt_size: float


def _cartpole() -> Scene:
    steady, far = push(0.1, 0.5, 10, 2), push(0.6, 1, 12, 2, offset=-0.9)
    plant = Plant(CARTPOLE, reward=cartpole_reward)
    return Scene(plant, [(steady, 1.0)], steady, push(0, 0, 1, 0), far, noise=0.4, tilt_size=3)


def _hopper() -> Scene:
    steady, falling = stored_hopper(0), stored_hopper(0, strength=0.5)
    loggers = [(steady, 0.15), (steady, 0.3), (steady, 0.5), (falling, 0.3)]
    return Scene(Plant("Hopper-v4"), loggers, steady, falling, stored_hopper(1), 0.3, tilt_size=2)


SCENES: dict[str, Callable[[], Scene]] = {CARTPOLE: _cartpole, "Hopper-v4": _hopper}


class Study:
    """One plant, one log of it, and the measurements of a policy against that log's model."""

    def __init__(self, scene: Scene, settings: TrustSettings, seed: int) -> None:
        self.scene, self.settings, self.seed = scene, settings, seed
        self.random = np.random.default_rng(derive_seed(seed, "study"))
        self.generator, self.simulators = generator_for(seed, "study"), Simulators(scene.plant)
        loggers = [controller(*each, self.simulators, self.random) for each in scene.loggers]
        self.log = read_log(self.simulators.record(loggers, settings.transitions, self.random)[0])
        self.episodes = self.random.integers(2**31, size=settings.starts).tolist()
        self.starts = self.simulators.reset(self.episodes, self.random)
        self.best = self.fit(1)

    def fit(self, share: float) -> Assessor:
        settings = self.settings
        recipe = EvaluationSettings(
            fit_steps=math.ceil(share * settings.fit_steps),
            discount=settings.discount,
            rollouts=max(20, settings.copies * settings.starts),
            seed=self.seed,
        )
        return fit_assessor(self.log, self.starts, recipe)

    def measure(self, rule: Rule, models: dict[str, Assessor]) -> tuple[dict[str, float], Arrays]:
        """The best model's verdict beside the truth, and the curves of each of ``models``."""
        settings, policy = self.settings, controller(rule, 0, self.simulators, self.random)
        self.simulators.reset(self.episodes, self.random)
        real = play_for_real(self.simulators, policy, self.starts, settings.horizon)
        returns = settings.discount ** torch.arange(settings.horizon).double() @ real.rewards
        found = judge(self.best, "", policy, self.seed)
        metrics = {
            **{name: getattr(found, name) for name in ("value", "low", "high", "fqe_value")},
            **{name: getattr(found, name) for name in ("outside", "distance", "disagreement")},
            **{"trusted": found.trusted, "spread": np.std(found.opinions, ddof=1)},
            **{"truth": returns.mean(), "truth_error": returns.std() / len(returns) ** 0.5},
            **{"first_opinion": found.opinions[0], "lifetime": real.running.sum(0).double().mean()},
        }
        tensors = {"true/reward": real.rewards.mean(1), "true/trace": real.states[:, 0, 0]}
        for name, assessor in models.items():
            measured = curves(assessor.model, policy, real, settings.copies, self.generator)
            tensors |= {f"{name}/{key}": curve for key, curve in measured.items()}
        if len(models) > 1:
            metrics |= worst_case(self.best.model, real, self.generator)
        arrays = {name: tensor.float().contiguous().numpy() for name, tensor in tensors.items()}
        return metrics, arrays if models else {}

    def tilted(self, weights: Tensor) -> Rule:
        """The steady rule plus ``weights`` times the standardised state.

        Their shape is (rows, actions, state size), or (1, …) for the same in every row.
        """
        units, discrete = self.best.model.coding.states, self.log.levels is not None

        def rule(states: Array) -> Array:
            tilt = (weights @ units(torch.from_numpy(states))[..., None])[..., 0].numpy()
            actions = self.scene.steady(states).reshape(tilt.shape) + self.scene.tilt_size * tilt
            return np.asarray(actions > 0.5 if discrete else actions.clip(-1, 1), float)

        return rule

    def random_weights(self, count: int) -> Tensor:
        sizes = len(self.log.action_names), len(self.log.state_names)
        return torch.randn(count, *sizes, generator=self.generator) / math.sqrt(sizes[1])

    def optimised(self) -> Rule:
        """The tilt with the highest value in the first member, by an evolution strategy."""
        world, centre = self.best.model.worlds(self.generator)[0], 0 * self.random_weights(1)
        starts = self.starts[:TRIES].repeat(POPULATION, 1)
        for _ in range(GENERATIONS):
            tilts = centre + 0.06 * self.random_weights(POPULATION)

            def each_its_own(
                states: Tensor, step: int, rows: Tensor, tilts: Tensor = tilts
            ) -> Tensor:
                return torch.from_numpy(self.tilted(tilts[rows // TRIES])(states.numpy()))

            values = rollout_value(world, each_its_own, starts, TRY_STEPS, self.settings.discount)
            best = values.view(POPULATION, TRIES).mean(1).topk(PARENTS).indices
            centre = tilts[best].mean(0, keepdim=True)
        return self.tilted(centre)


def run_trust(task: str, settings: TrustSettings, seed: int, progress: Progress) -> Arrays:
    scene, arrays = SCENES[task](), {}

    def record(case: str, study: Study, rule: Rule, **models: Assessor) -> None:
        metrics, curves = study.measure(rule, models)
        progress.log(0, {f"{name}/{case}": value for name, value in metrics.items()})
        arrays.update({f"{case}/{name}": curve for name, curve in curves.items()})

    study = Study(scene, settings, seed)
    worse = {name: study.fit(share) for name, share in QUALITIES.items()}
    record("steady", study, scene.steady, **worse, best=study.best)
    others = {"falling": scene.falling, "far": scene.far, "optimised": study.optimised()}
    for case, rule in others.items():
        record(case, study, rule)
    for size in TILTS:
        record(f"tilt {size}", study, study.tilted(size * study.random_weights(1)))
    noisy = replace(scene, plant=replace(scene.plant, noise=scene.noise))
    record("noisy", Study(noisy, settings, seed), scene.steady)
    return arrays
