import pytest
import torch

from mbrl_core.data.transitions import Transitions
from mbrl_core.episodes import Episodes, episode_returns
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.progress import Progress
from mbrl_core.tasks import load_task


def test_a_time_limit_resets_but_is_not_stored_as_termination():
    episodes = Episodes(load_task("PointMass-v0"), seed=0)
    still = Transitions.join(episodes.step(torch.zeros(1, 1)) for _ in range(45))
    assert episodes.number == 2
    assert not still.terminated.any()
    assert torch.equal(still.next_states, still.states)  # no row spans a reset
    assert Transitions.join(episodes.step(torch.ones(1, 1)) for _ in range(10)).terminated.any()


def test_an_evaluation_that_never_falls_ends_at_the_time_limit():
    task = load_task("PointMass-v0")
    returns = episode_returns(task, lambda states: (-states[:, :1] / 0.3).clamp(-1, 1), 5, seed=0)
    assert all(18 < value <= 20 for value in returns)


def test_evaluations_and_refits_do_not_disturb_the_episodes(tiny):
    task, data = load_task("HalfCheetah-v4"), []
    for period in (75, 150):
        settings = Experiment.of(
            "mbpo", task.id, "fast", **tiny | {"evaluation_period": period}
        ).settings
        learner = ALGORITHMS["mbpo"].learner(task, settings, torch.Generator())
        training = Training(learner, task, settings, seed=0)
        training.run(Progress())
        data.append(training.real.newest())
    assert torch.equal(data[0].states, data[1].states)
    assert torch.equal(data[0].states[1:], data[0].next_states[:-1])


class KilledError(Exception):
    pass


def outcome(experiment, progress):
    run = ALGORITHMS[experiment.algorithm].run
    arrays = run(experiment.task, experiment.settings, 100, progress)
    del progress.metrics["cpu_seconds"]
    return progress.metrics, {name: array.tolist() for name, array in arrays.items()}


@pytest.mark.parametrize(
    ("algorithm", "task", "preset", "changes"),
    [
        ("mbpo", "Hopper-v4", "fast", {}),
        ("mbpo", "Walker2d-v5", "paper", {"elites": 1}),
        (
            "mbpo",
            "PointMass-v0",
            "fast",
            {"precision": "bfloat16", "buffer_size": 110, "width": 32},
        ),
        ("sac", "InvertedPendulum-v5", "fast", {"steps": 150, "warmup_steps": 100, "width": 8}),
        ("dhmbpo", "Hopper-v4", "fast", {}),
        ("dhmbpo", "PointMass-v0", "paper", {}),
        ("steve", "Hopper-v4", "fast", {}),
        ("mve", "PointMass-v0", "paper", {}),
        ("slbo", "Hopper-v4", "paper", {}),
        ("slbo", "PointMass-v0", "fast", {}),
        ("fqe", "CartPole-v1", "paper", {"iterations": 6, "transitions": 500}),
        ("nfq", "CartPole-v1", "paper", {"iterations": 6, "transitions": 500, "episode_steps": 50}),
        ("bsf-nfq", "CartPole-v1", "fast", {"iterations": 6, "states": 200, "episode_steps": 50}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(
    algorithm, task, preset, changes, tiny_changes, tmp_path, monkeypatch
):
    changes = tiny_changes.get(algorithm, {}) | changes
    experiment = Experiment.of(algorithm, task, preset, **changes)
    unbroken, shown = outcome(experiment, Progress()), []
    deaths = [60, 113, 126, 150] if experiment.steps else [3, 6]

    def show(step):
        shown.append(step)
        if step == death:
            raise KilledError

    monkeypatch.setattr(Progress, "checkpoint_is_due", lambda self: (shown or [0])[-1] >= death - 3)
    for death in deaths:  # noqa: B007
        with pytest.raises(KilledError):
            outcome(experiment, Progress(tmp_path / "checkpoint", "", show))
    death = 10**6
    assert outcome(experiment, Progress(tmp_path / "checkpoint", "", show)) == unbroken
    assert shown.count(1) == 1  # it never started again


def test_another_runs_checkpoint_is_not_resumed(tmp_path):
    episodes = Episodes(load_task("PointMass-v0"), seed=0)
    episodes.number = 5
    Progress(tmp_path / "checkpoint", "old settings").save(episodes)
    episodes.number = 0
    Progress(tmp_path / "checkpoint", "new settings").resume(episodes)
    assert episodes.number == 0
