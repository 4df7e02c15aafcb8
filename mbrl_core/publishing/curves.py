"""Summaries of a learning curve: where it ends, and how soon it gets somewhere."""

import math

import pandas as pd

from mbrl_core.experiments.runs import Run

LATE_STEPS, SMOOTHED_STEPS = 25_000, 10_000


def late_mean(curve: pd.Series, span: int = LATE_STEPS) -> float:
    """The mean over a curve's last ``span`` steps."""
    return float(curve[curve.index > curve.index[-1] - span].mean())


def final_level(run: Run) -> float:
    """The mean return over a run's last 25,000 steps."""
    return late_mean(run.series("return"))


def smoothed(run: Run) -> pd.Series:
    """At each evaluation, the mean return over the 10,000 steps up to it."""
    curve = run.series("return")
    means = [late_mean(curve.loc[:step], SMOOTHED_STEPS) for step in curve.index]
    return pd.Series(means, curve.index, name=run.seed)


def steps_to_reach(run: Run, level: float) -> float:
    """The first step whose smoothed return is ``level`` or more. Infinite if there is none."""
    curve = smoothed(run)
    return float(min(curve.index[curve >= level], default=math.inf))
