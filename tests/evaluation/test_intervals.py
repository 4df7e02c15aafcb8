import pytest
import torch

from mbrl_core.evaluation.intervals import prediction_interval
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.runner import get_runs


@pytest.mark.parametrize("members", [2, 5, 20])
def test_one_more_member_falls_inside_nineteen_times_in_twenty(members, generator):
    truth, *values = 7 + 3 * torch.randn(members + 1, 40_000, generator=generator)
    low, high = prediction_interval(torch.stack(values))
    assert float(((low < truth) & (truth < high)).float().mean()) == pytest.approx(0.95, abs=0.005)


def test_ensemble_mbro_is_accurate_and_its_intervals_hold_most_true_values():
    experiment = Experiment.of("mbro", "CartPole-v1", "fast", horizon=700, members=4)
    (run,) = get_runs(experiment, [100])
    assert run.final("rmse") < 3.9
    assert run.final("coverage") > 0.7
    assert 0 < run.final("median_width") < 10
    assert (run.arrays["low"] <= run.arrays["high"]).all()
