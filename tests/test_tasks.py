import numpy as np
import pytest
import torch

from mbrl_core.errors import BookError
from mbrl_core.tasks import TERMINATION_RULES, hopper_ends, load_task, make_environment


@pytest.mark.parametrize("task", TERMINATION_RULES)
def test_termination_rules_match_gymnasium(task):
    environment, observations, ended = make_environment(task), [], []
    environment.reset(seed=0)
    environment.action_space.seed(0)
    for _ in range(1000):
        observation, _, terminated, *_ = environment.step(environment.action_space.sample())
        observations.append(observation)
        ended.append(bool(terminated))
        if terminated:
            environment.reset()
    assert load_task(task).ends(torch.tensor(np.array(observations)).float()).tolist() == ended
    assert any(ended) != task.startswith("HalfCheetah")


@pytest.mark.parametrize(("column", "value"), [(5, -101), (5, 101), (5, np.nan), (0, np.inf)])
def test_hopper_ends_on_wild_values_of_either_sign(column, value):
    states = torch.zeros(2, 11)
    states[:, 0] = 1.25
    states[1, column] = value
    assert hopper_ends(states).tolist() == [False, True]


def test_actions_are_rescaled_to_the_task():
    environment = make_environment("InvertedPendulum-v5")
    environment.reset(seed=0)
    environment.step(np.array([-0.5], np.float32))
    assert environment.unwrapped.data.ctrl[0] == -1.5


@pytest.mark.parametrize(
    ("task", "message"), [("Hoper-v4", "nearest is 'Hopper-v4'"), ("CartPole-v1", "box actions")]
)
def test_an_unusable_task_is_refused(task, message):
    with pytest.raises(BookError, match=message):
        load_task(task)


def test_making_a_task_is_silent_and_leaves_no_file(tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    make_environment("HalfCheetah-v4")
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert not list(tmp_path.iterdir())
