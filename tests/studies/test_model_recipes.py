import pytest
import torch

from mbrl_core.data.transitions import Transitions
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.presets import DIFFERENCES, REPLICATION_MODEL
from mbrl_core.experiments.runner import get_runs
from mbrl_core.models.ensemble import Ensemble, EnsembleSettings
from mbrl_core.studies.model_recipes import (
    RecipeSettings,
    error_and_coverage,
    recipes,
)
from mbrl_core.tasks import never_ends


def test_each_arm_differs_from_its_recipe_in_one_setting():
    arms = recipes(RecipeSettings())

    def differences(first, second):
        return len(set(arms[first]) - set(arms[second]))

    assert differences("authors", "replication") == len(DIFFERENCES) == 10
    for name in DIFFERENCES:
        assert differences(f"only/{name}", "authors") == 1
        assert differences(f"all but/{name}", "replication") == 1


def test_mbpos_ablation_has_the_replications_recipe_at_the_presets_size():
    settings = Experiment.of("mbpo", "Hopper-v4", "fast", **REPLICATION_MODEL).settings
    sizes = RecipeSettings(members=settings.members, model_width=settings.model_width)
    assert set(recipes(sizes)["replication"]) <= set(settings)


@pytest.mark.parametrize(("noise", "coverage"), [(1, 0.9), (2, 0.589), (0.5, 0.999)])
def test_error_and_coverage_of_a_model_that_predicts_standard_noise(noise, coverage, generator):
    ensemble = Ensemble(1, 1, never_ends, EnsembleSettings(), generator)
    ensemble.predict = lambda inputs: (torch.zeros(5, len(inputs), 2), torch.ones(1))
    zeros, draws = torch.zeros(20_000, 1), noise * torch.randn(2, 20_000, generator=generator)
    unseen = Transitions(zeros, zeros, draws[0], draws[1, :, None], never_ends(zeros))
    assert error_and_coverage(ensemble, unseen) == pytest.approx((1, coverage), abs=0.01)


def test_the_study_scores_every_recipe():
    small = {"transitions": 500, "fits": 1, "members": 2, "model_width": 8}
    (run,) = get_runs(Experiment.of("model-recipes", "Hopper-v4", "fast", **small), [100])
    assert {f"coverage/{name}" for name in recipes(RecipeSettings())} < run.metrics.keys()
    assert run.final("error/fast") < min(0.7, run.final("error/replication"))
