"""What the cart-pole experiments share: a seed's data set, its model and the policies to judge."""

from typing import Literal

from pydantic import Field

from mbrl_core.cartpole import cartpole_ends, linear_controller, random_cartpole_data
from mbrl_core.data.transitions import Transitions
from mbrl_core.learners.fitted_q import Controller, FittedQ, QSettings, bsf_nfq_target
from mbrl_core.models.delta import DeltaModel, DeltaModelSettings
from mbrl_core.seeding import derive_seed, generator_for
from mbrl_core.settings import Settings

PolicyName = Literal["linear", "learned", "weak"]

GAINS = {"linear": (0.1, 0.5, 10, 2), "weak": (0, 0, 1, 0)}
LEARNED_ITERATIONS, LEARNED_HORIZON = 8, 300


class DataSettings(Settings):
    transitions: int = Field(20_000, ge=100)
    """Random transitions in the data set."""


class ModelSettings(DataSettings, DeltaModelSettings):
    pass


class PolicySettings(Settings):
    policy: PolicyName = "linear"
    """The policy under study: a balancing rule, one learned by BSF-NFQ, or a rule that falls."""


def data_set(settings: DataSettings, seed: int) -> Transitions:
    """A seed's data. Every method sees the same rows for the same seed."""
    return random_cartpole_data(settings.transitions, derive_seed(seed, "data"))


def world_model(
    data: Transitions, settings: DeltaModelSettings, seed: int, epochs: int | None = None
) -> DeltaModel:
    """A seed's model. Those with fewer ``epochs`` are snapshots of the same training."""
    return DeltaModel(data, cartpole_ends, settings, generator_for(seed, "model"), epochs)


def world_models(
    data: Transitions, settings: DeltaModelSettings, seed: int, members: int
) -> list[DeltaModel]:
    """The seed's model, and others that differ in their first weights and their split of rows."""
    seeds = [seed, *(derive_seed(seed, "member", member) for member in range(1, members))]
    return [world_model(data, settings, each) for each in seeds]


def named_policy(name: PolicyName, seed: int) -> Controller:
    if name != "learned":
        return linear_controller(GAINS[name])
    # It gets data and a model of its own, so it cannot have exploited the model that judges it.
    seed, settings = derive_seed(seed, "learned policy"), QSettings()
    data = data_set(DataSettings(), seed)
    model = world_model(data, DeltaModelSettings(), seed)
    learner = FittedQ(data, settings, generator_for(seed, "q"))
    candidates = []
    for _ in range(LEARNED_ITERATIONS):
        targets = bsf_nfq_target(data, learner.q, model, LEARNED_HORIZON, settings.discount)
        candidates.append((float(targets.mean()), learner.q))
        learner.fit(targets)
    return max(candidates, key=lambda candidate: candidate[0])[1].greedy
