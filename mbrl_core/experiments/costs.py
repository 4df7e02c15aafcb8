"""Rough CPU seconds for one real step of each online learner, to tell a reader what to expect."""

from mbrl_core.learners.dhmbpo import DhmbpoSettings
from mbrl_core.learners.mbpo import MbpoSettings
from mbrl_core.learners.model_based import ModelBasedSettings
from mbrl_core.learners.sac import SacSettings
from mbrl_core.learners.slbo import SlboSettings
from mbrl_core.learners.steve import SteveSettings

_SECONDS_PER_PRODUCT = 1.5e-11  # one multiplication and addition, at 130 GFLOP/s


def sac_step(s: SacSettings) -> float:
    products = (9 + 7 / s.actor_period) * s.batch_size * (s.depth - 0.8) * s.width**2
    return s.updates_per_step * (1.5e-3 / s.actor_period + products * _SECONDS_PER_PRODUCT)


def _model_step(s: ModelBasedSettings, imagined_rows: float) -> float:
    # Early stopping makes about ten passes over the data, which on average is half collected.
    fit_steps = s.fit_steps or 5 * s.steps / s.model_batch_size
    rows = 3 * s.members * s.model_batch_size * fit_steps / s.refit_period + imagined_rows
    return sac_step(s) + rows * s.model_depth * s.model_width**2 * _SECONDS_PER_PRODUCT


def mbpo_step(s: MbpoSettings) -> float:
    return _model_step(s, s.rollouts_per_step * sum(s.rollout_lengths) / 2)


def dhmbpo_step(s: DhmbpoSettings) -> float:
    steps = s.updates_per_step * s.training_horizon
    return 1e-3 * steps + _model_step(s, 3 * steps * s.batch_size)


def steve_step(s: SteveSettings) -> float:
    model, head = s.model_depth * s.model_width**2, s.head_depth * s.head_width**2
    imagined = s.members * s.horizon * (model + (s.members + 1) * head)
    critics = (s.members**2 * (s.horizon + 1) + 2 * s.members + 6) * (s.depth - 0.8) * s.width**2
    fit = 3 * s.members * s.model_batch_size * (model + 2 * head) * s.fit_steps / s.refit_period
    products = s.updates_per_step * s.batch_size * (imagined + critics) + fit
    return 2e-3 * s.updates_per_step + products * _SECONDS_PER_PRODUCT


def slbo_step(s: SlboSettings) -> float:
    policy_step = 2e-5 * s.imagined_steps + s.horizon * (1e-4 + 4e-10 * s.model_width**2)
    return s.rounds * (s.policy_steps * policy_step + 3e-3 * s.fit_steps) / s.stage_steps
