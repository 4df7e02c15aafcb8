import math

from mbrl_core.experiments.runs import Run
from mbrl_core.publishing.curves import final_level, smoothed, steps_to_reach


def run_with(returns):
    metrics = {"return": {5000 * count: value for count, value in enumerate(returns, 1)}}
    return Run("sac", "Hopper-v4", "fast", "", 0, 1, {}, {}, 0.0, metrics, {})


def test_the_final_level_leaves_out_the_step_that_opens_its_span():
    assert final_level(run_with([900, 10, 20, 30, 40, 50])) == 30
    assert final_level(run_with([10, 20])) == 15


def test_smoothing_looks_only_backwards():
    assert smoothed(run_with([0, 100, 0, 300])).tolist() == [0, 50, 50, 150]


def test_one_lucky_evaluation_does_not_reach_a_level():
    run = run_with([0, 100, 0, 90, 110, 0])
    assert steps_to_reach(run, 100) == 25_000
    assert steps_to_reach(run, 101) == math.inf
