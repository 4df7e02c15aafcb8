"""The arms of chapter 7: MBPO's ``fast`` preset, each with one thing changed."""

from mbrl_core.errors import unknown_name
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.presets import REPLICATION_MODEL, Changes

# The model takes as many gradient steps as before, and its buffer holds as many rows.
_RARE_FITS: Changes = {"refit_period": 1000, "fit_steps": 1000, "retained_refits": 1}

ARMS: dict[str, Changes] = {
    "rare fits": _RARE_FITS,
    "no real rows": {"real_ratio": 0},
    "the pseudocode": _RARE_FITS | {"real_ratio": 0},
    "ten times the rollouts": {"rollouts_per_step": 800, "steps": 40_000},
    "the printed schedule": {"rollout_lengths": (1, 1)},
    "the authors' schedule": {"rollout_lengths": (1, 15), "ramp_epochs": (20, 150)},
    "the replication's model": REPLICATION_MODEL,
    "the control": {},
}


def arm(name: str, task: str, steps: int = 0) -> Experiment:
    """One arm on a task. Without ``steps``, it is as long as the published one."""
    if name not in ARMS:
        raise unknown_name("arm", name, ARMS)
    changes = {"steps": 100_000 if task.startswith("Walker2d") else 70_000} | ARMS[name]
    return Experiment.of("mbpo", task, "fast", **changes | ({"steps": steps} if steps else {}))
