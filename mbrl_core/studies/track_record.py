"""How ``evaluate`` fares on a testbed, with its default settings, against true returns."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from pydantic import Field

from mbrl_core.data.logs import read_log
from mbrl_core.evaluation.offline import EvaluationSettings, fit_assessor, judge, start_states
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.learners.fitted_q import Controller
from mbrl_core.rollouts import informed, rollout_value
from mbrl_core.seeding import derive_seed
from mbrl_core.settings import Settings
from mbrl_core.studies.simulators import Array, Simulators
from mbrl_core.studies.testbeds import TESTBEDS, controller


class TrackRecordSettings(Settings):
    transitions: int = Field(20_000, ge=100)
    """Rows in each log."""


@dataclass(frozen=True)
class Trial:
    """A testbed's log for one seed, and its policies."""

    columns: dict[str, Any]
    episode_seeds: list[int]
    policies: dict[str, Controller]
    simulators: Simulators
    random: np.random.Generator


def make_trial(task: str, seed: int, rows: int) -> Trial:
    testbed, random = TESTBEDS[task](), np.random.default_rng(derive_seed(seed, "trial"))
    simulators = Simulators(testbed.plant)
    loggers = [
        controller(rule, math.hypot(noise, testbed.exploration), simulators, random)
        for rule, noise in testbed.logged.values()
    ]
    columns, seeds = simulators.record(loggers, rows, random)
    policies = {
        name: controller(*policy, simulators, random)
        for name, policy in (testbed.logged | testbed.others).items()
    }
    return Trial(columns, seeds, policies, simulators, random)


def true_value(trial: Trial, name: str, episodes: int, discount: float) -> tuple[float, float]:
    """The mean return from the log's own first states, and its standard error at most."""
    seeds = trial.random.permutation(trial.episode_seeds).tolist()[:episodes]
    starts = trial.simulators.reset(seeds * round(episodes / len(seeds)), trial.random)
    policy, horizon = informed(trial.policies[name]), math.ceil(math.log(5e-4, discount))
    returns = rollout_value(trial.simulators, policy, starts, horizon, discount)
    return float(returns.mean()), float(returns.std()) / math.sqrt(len(returns))


def run_track_record(
    task: str, settings: TrackRecordSettings, seed: int, progress: Progress
) -> Arrays:
    trial, testbed = make_trial(task, seed, settings.transitions), TESTBEDS[task]()
    began, defaults = time.process_time(), EvaluationSettings(seed=seed)
    log = read_log(trial.columns)
    assessor = fit_assessor(log, start_states(log), defaults)
    estimates = [judge(assessor, *named, seed) for named in trial.policies.items()]
    progress.log(0, {"evaluation_seconds": time.process_time() - began})
    for estimate in estimates:
        truth, error = true_value(trial, estimate.name, testbed.episodes, defaults.discount)
        found = {"truth": truth, "truth_error": error, "logged": estimate.name in testbed.logged}
        for field in ("value", "low", "high", "fqe_value", "outside", "trusted"):
            found[field] = getattr(estimate, field)
        progress.log(0, {f"{field}/{estimate.name}": value for field, value in found.items()})
    return {}


def scores(estimates: Array, truth: Array) -> dict[str, float]:
    """Three measures over several policies, with the true values' range as the unit."""
    span = np.ptp(truth)
    return {
        "error": float(np.abs(estimates - truth).mean() / span),
        "rank correlation": float(scipy.stats.spearmanr(estimates, truth).statistic),
        "regret": float((truth.max() - truth[estimates.argmax()]) / span),
    }
