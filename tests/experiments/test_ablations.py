import pytest

from mbrl_core.errors import BookError
from mbrl_core.experiments.ablations import ARMS, arm
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.learners.mbpo import rollout_length

TASK = "Hopper-v4"
CONTROL = arm("the control", TASK).settings


def test_the_control_is_the_start_of_the_default_run():
    default = Experiment.of("mbpo", TASK, "fast")
    assert arm("the control", TASK).keyed_settings == default.keyed_settings
    assert CONTROL.steps < default.steps


def test_no_two_arms_are_the_same_run():
    assert len({str(arm(name, TASK).keyed_settings) for name in ARMS}) == len(ARMS)


@pytest.mark.parametrize("name", ["rare fits", "the pseudocode"])
def test_rare_fits_keep_the_models_training_and_its_buffer(name):
    rare = arm(name, TASK).settings
    assert rare.refit_period == 4 * CONTROL.refit_period
    assert rare.fit_steps / rare.refit_period == CONTROL.fit_steps / CONTROL.refit_period
    assert (
        rare.retained_refits * rare.refit_period == CONTROL.retained_refits * CONTROL.refit_period
    )


def test_ten_times_the_rollouts_is_ten_times_the_controls():
    more = arm("ten times the rollouts", TASK).settings
    assert more.rollouts_per_step == 10 * CONTROL.rollouts_per_step


def test_the_schedules_are_as_the_chapter_describes_them():
    def lengths(settings, *steps):
        return [rollout_length(step - settings.warmup_steps, settings) for step in steps]

    steps = 34_999, 35_000, 70_000
    assert lengths(arm("the printed schedule", TASK).settings, *steps) == [1, 1, 1]
    assert lengths(arm("the authors' schedule", TASK).settings, *steps) == [1, 2, 5]
    assert lengths(Experiment.of("mbpo", TASK, "paper").settings, *steps) == [1, 2, 5]
    assert lengths(CONTROL, 5000, 44_999, 45_000) == [3, 9, 10]


def test_asked_steps_replace_an_arms_own():
    assert {arm(name, TASK, steps=6000).steps for name in ARMS} == {6000}


def test_an_unknown_arm_is_named():
    with pytest.raises(BookError, match="rare fit"):
        arm("rare fit", TASK)
