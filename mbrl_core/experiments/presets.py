"""What each preset changes, for a task, from the defaults of an algorithm's settings.

Changing a value here changes what a stored run means: raise the algorithm's revision with it.
"""

from typing import Any

Changes = dict[str, Any]

# Janner et al.'s own settings. Tasks that they did not run keep the defaults.
_AUTHORS_MBPO: dict[str, Changes] = {
    "Hopper": {"target_entropy": -1, "rollout_lengths": (1, 15), "ramp_epochs": (20, 150)},
    "Walker2d": {"target_entropy": -3},
    "HalfCheetah": {"target_entropy": -3, "updates_per_step": 40},
    "InvertedPendulum": {"target_entropy": -0.05, "updates_per_step": 10, "retained_refits": 1},
}

# Uncapped, a fit makes at least seven passes over all the data, and the fits outlast the rest.
_CAPPED_FIT: Changes = {"fit_steps": 1000, "first_fit_steps": 4000}

_BUDGETS: dict[str, Changes] = {
    "Hopper": {"steps": 125_000},
    "Walker2d": {"steps": 300_000},
    "HalfCheetah": {"steps": 400_000},
    "InvertedPendulum": {"steps": 20_000},
}

# Liu et al. say that SAC needs this long.
_SAC_BUDGETS = _BUDGETS | {"Hopper": {"steps": 650_000}, "Walker2d": {"steps": 650_000}}

_SHORT_WARMUP: dict[str, Changes] = {
    "InvertedPendulum": {"warmup_steps": 500, "evaluation_period": 250}
}

_FAST_SAC: Changes = {
    "width": 128,
    "actor_period": 2,
    "learning_rate": 1e-3,
    "standardise_states": True,
}

FAST_MODEL: Changes = {
    "members": 4,
    "elites": None,
    "model_width": 128,
    "model_depth": 4,
    "model_learning_rate": 2e-3,
    "model_decay": 0.1,
    "standardise_targets": True,
    "beta": 0.5,
    "learn_variance_bounds": False,
    "early_stopping": False,
    "fit_steps": 250,
    "first_fit_steps": 2000,
    "recent_share": 0.125,
    "anneal_fit": True,
}

_FAST_MBPO: Changes = {
    **_FAST_SAC,
    **FAST_MODEL,
    "updates_per_step": 8,
    "actor_period": 4,
    "target_rate": 0.02,
    "critic_activation": "normalised_relu",
    # With a shorter view, a sprint that ends in a fall pays about as well as a steady gait.
    "discount": 0.995,
    "anneal_steps": 90_000,
    "annealed_share": 0.4,
    "rollouts_per_step": 80,
    "retained_refits": 4,
    "rollout_lengths": (3, 10),
    "ramp_epochs": (5, 40),
}

_TUNED_MBPO: dict[str, Changes] = {
    # With the authors' entropy the hopper keeps the first gait that it finds.
    "Hopper": {"annealed_entropy": 0.7},
    "Walker2d": {
        "anneal_steps": 250_000,
        "annealed_share": 0.25,
        # The walker's model overfits its first data unless it is held back.
        "model_decay": 2,
        "model_learning_rate": 4e-3,
        "model_batch_size": 128,
        "noise_scale": 0.7,
    },
}

DIFFERENCES: dict[str, Changes] = {
    "variance in the loss": {"loss_gets_variance": True},
    "tenfold step size": {"model_learning_rate": 1e-2},
    "raw inputs": {"standardise_inputs": False},
    "one pass in a fit": {"max_passes": 1},
    "no holdout": {"holdout": False},
    "no weight decay": {"model_decay": 0},
    "no bootstrap": {"bootstrap": False},
    "last weights kept": {"restore_best": False},
    "frozen variance bounds": {"learn_variance_bounds": False},
    "torch's first weights": {"model_initialisation": "uniform"},
}
"""What the replication's PyTorch model does differently from the authors' model."""

REPLICATION_MODEL: Changes = {
    **{"elites": 3, "standardise_targets": False, "beta": 0, "early_stopping": True},
    **{"fit_steps": None, "first_fit_steps": 0, "recent_share": 0, "anneal_fit": False},
    **{name: value for changes in DIFFERENCES.values() for name, value in changes.items()},
}
"""Gives MBPO's ``fast`` preset the replication's recipe for its model, at the preset's size."""


def _for_task(task: str, *tables: dict[str, Changes]) -> Changes:
    family = task.rpartition("-v")[0]
    return {name: value for table in tables for name, value in table.get(family, {}).items()}


def sac(task: str) -> dict[str, Changes]:
    fast = _FAST_SAC | {"updates_per_step": 2, "target_rate": 0.01}
    return {
        "paper": _for_task(task, _SAC_BUDGETS),
        "fast": _for_task(task, _BUDGETS, _SHORT_WARMUP) | fast,
    }


def mbpo(task: str) -> dict[str, Changes]:
    paper = _for_task(task, _BUDGETS, _SHORT_WARMUP, _AUTHORS_MBPO)
    return {"paper": paper | _CAPPED_FIT, "fast": paper | _FAST_MBPO | _for_task(task, _TUNED_MBPO)}


_DHMBPO: Changes = {
    "depth": 3,
    "actor_activation": "silu",
    "critics": 5,
    "critic_activation": "normalised_relu",
    "discount": 0.995,
    "initial_temperature": 0.1,
    "standardise_states": True,
    "members": 8,
    "elites": None,
    "model_width": 256,
    "model_depth": 3,
    "model_batch_size": 2048,
    "standardise_targets": True,
    "shared_noise": True,
    "learn_variance_bounds": False,
    "refit_period": 1000,
}

_FAST_DHMBPO: Changes = {
    **FAST_MODEL,
    "warmup_steps": 2000,
    "first_updates": 1000,
    "width": 128,
    "depth": 2,
    "critics": 2,
    "learning_rate": 5e-4,
    "target_rate": 0.02,
    "averaged_updates": 400,
    "model_depth": 3,
    "model_learning_rate": 4e-3,
    "model_decay": 2,
    "model_batch_size": 128,
    "beta": 0,
    "refit_period": 250,
    "fit_steps": 200,
    "first_fit_steps": 800,
    "recent_share": 0.25,
    # With all of a small model's error as noise, the walker settles for a slow shuffle.
    "noise_scale": 0.7,
    "distribution_horizon": 50,
    "distribution_period": 50,
    "opening_share": 0.06,
}

_DHMBPO_BUDGETS = _BUDGETS | {
    "Hopper": {"steps": 50_000},
    "Walker2d": {"steps": 100_000},
    "HalfCheetah": {"steps": 50_000},
}


def dhmbpo(task: str) -> dict[str, Changes]:
    paper = _for_task(task, _DHMBPO_BUDGETS) | _DHMBPO
    fast = paper | _FAST_DHMBPO
    return {
        "paper": paper | _for_task(task, _SHORT_WARMUP),
        "fast": fast | _for_task(task, _SHORT_WARMUP),
    }


_FAST_STEVE: Changes = {
    "warmup_steps": 5000,
    "depth": 2,
    "batch_size": 128,
    "updates_per_step": 2,
    "learning_rate": 1e-3,
    "target_period": 100,
    "exploration": 0.2,
    "standardise_states": True,
    "model_width": 128,
    "model_depth": 4,
    "head_width": 64,
    "head_depth": 2,
    "model_learning_rate": 1e-3,
    "model_penalty": 4e-5,
    "fit_steps": 125,
    "first_fit_steps": 2000,
}

_MVE: Changes = {"members": 1, "weighting": "longest", "td_k": True}

_FAST_SLBO: Changes = {
    # The authors' TRPO steps for each real step, in shorter stages.
    **{"stage_steps": 2500, "rounds": 10, "policy_steps": 20},
    # With their share of model steps, the hopper learns the model's errors and stays near 400.
    **{"fit_steps": 400, "model_width": 256},
}

# Many TRPO steps on an early, poor model shrink the policy's noise, and learning then crawls.
_SHORT_STAGES: dict[str, Changes] = {
    "InvertedPendulum": {"stage_steps": 500, "evaluation_period": 250}
    | {"rounds": 2, "fit_steps": 300, "policy_steps": 5}
}

_BASELINE_BUDGETS = _BUDGETS | {"Hopper": {"steps": 150_000}}


def steve(task: str) -> dict[str, Changes]:
    paper = _for_task(task, _BASELINE_BUDGETS)
    return {"paper": paper, "fast": paper | _FAST_STEVE | _for_task(task, _SHORT_WARMUP)}


def mve(task: str) -> dict[str, Changes]:
    return {name: changes | _MVE for name, changes in steve(task).items()}


def slbo(task: str) -> dict[str, Changes]:
    paper = _for_task(task, _BASELINE_BUDGETS)
    return {"paper": paper, "fast": paper | _FAST_SLBO | _for_task(task, _SHORT_STAGES)}
