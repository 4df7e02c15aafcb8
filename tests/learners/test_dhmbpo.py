import pytest
import torch

from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.progress import Progress
from mbrl_core.experiments.runner import get_runs
from mbrl_core.learners.dhmbpo import Dhmbpo
from mbrl_core.tasks import Task, load_task


def training(task_id, changes, preset="fast"):
    task = load_task(task_id)
    settings = Experiment.of("dhmbpo", task_id, preset, **changes).settings
    return Training(Dhmbpo(task, settings, torch.Generator()), task, settings, seed=100)


class Countdown:
    """The state falls by 1 and the episode ends at 0. A step pays 1 plus the action."""

    def step(self, states, actions):
        return states - 1, 1 + actions[:, 0], states[:, 0] <= 1


def learner_in(world, **changes):
    settings = Experiment.of("dhmbpo", "PointMass-v0", "fast", discount=0.5, **changes).settings
    learner = Dhmbpo(Task("line", 1, 1, None), settings, torch.Generator())
    learner.world = world
    learner.value_range.copy_(torch.tensor([0.0, 20]))
    return learner


def test_the_short_rollouts_returns_by_hand():
    learner = learner_in(Countdown(), training_horizon=2, initial_temperature=0.25)
    learner.actor.sample = lambda states, learn: (0 * states, torch.full((len(states),), -4.0))
    learner.critics.layers[-1].bias.copy_(torch.tensor([0.0, 0.4]).view(2, 1, 1))  # 10 and 14
    learner.target_critics.layers[-1].bias.copy_(torch.tensor([3.0, 2]).view(2, 1, 1))  # 40 and 30
    returns, targets, *_ = learner.training_rollout(torch.tensor([[1.0], [2], [3]]))
    # Every action but the first earns an entropy bonus of 1. The target's 30 is clipped to 20.
    assert returns.tolist() == pytest.approx([1, 2, 2 + 0.25 * (12 + 1)])
    assert targets.tolist() == pytest.approx([1, 2, 2 + 0.25 * (20 + 1)])
    assert learner.training_rollout(torch.tensor([[1.0]]))[0].tolist() == [1]


class Delayed:
    """An action is paid for one step later, so only a gradient through the state can see it."""

    def step(self, states, actions):
        return actions, states[:, 0], torch.zeros(len(states), dtype=torch.bool)


@pytest.mark.parametrize(("horizon", "learns"), [(2, True), (1, False)])
def test_the_actors_gradient_flows_through_the_model(horizon, learns):
    learner = learner_in(Delayed(), training_horizon=horizon, initial_temperature=1e-9)
    learner.training_rollout(torch.zeros(64, 1))[0].mean().backward()
    slope_of_the_mean = learner.actor.network.split(learner.actor.network.weights.grad)[-1].bias
    assert (slope_of_the_mean[0, 0, 0] > 0.1) == learns
    assert learner.critics.weights.grad is None


def test_the_counts_of_updates_and_that_they_leave_the_model_alone(tiny_dhmbpo):
    run = training("Hopper-v4", tiny_dhmbpo | {"steps": 160}, "paper")
    run.run(Progress())
    learner = run.learner
    assert learner.actor_optimiser.steps == learner.critic_optimiser.steps == 3 + 2 * 60
    assert learner.ensemble.bounds.grad is None
    assert learner.ensemble.network.weights.grad is None


@pytest.mark.parametrize(("horizon", "real_share"), [(0, 1), (4, 0.25)])
def test_updates_start_from_the_long_rollouts_states(tiny_dhmbpo, horizon, real_share):
    changes = {"distribution_horizon": horizon, "batch_size": 400, "distribution_starts": 100}
    run, starts = training("HalfCheetah-v4", tiny_dhmbpo | changes | {"steps": 102}), []
    run.learner.improve = starts.append
    run.run(Progress())
    is_real = (starts[-1][:, None] == run.real.newest().states).all(2).any(1)
    assert float(is_real.float().mean()) == pytest.approx(real_share, abs=0.08)


@pytest.mark.parametrize(("share", "expected"), [(0, 0.01), (0.5, 0.5)])
def test_a_share_of_long_rollouts_start_where_the_episode_did(tiny_dhmbpo, share, expected):
    changes = {"opening_share": share, "distribution_horizon": 1, "distribution_starts": 200}
    run = training("HalfCheetah-v4", tiny_dhmbpo | changes | {"steps": 101})
    run.run(Progress())
    opens = (run.learner.visited.newest().states == run.real.newest().states[0]).all(1)
    assert float(opens.float().mean()) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("preset", ["paper", "fast"])
@pytest.mark.parametrize("task", ["Walker2d-v4", "InvertedPendulum-v5", "Pendulum-v1"])
def test_both_presets_train(task, preset, tiny_dhmbpo):
    run = training(task, tiny_dhmbpo | {"steps": 103}, preset)
    before = run.learner.actor.network.weights.detach().clone()
    run.run(Progress())
    assert run.learner.actor.network.weights.isfinite().all()
    assert not torch.equal(run.learner.actor.network.weights, before)


def test_dhmbpo_learns_despite_a_constant_variable(tiny_dhmbpo):
    changes = {"steps": 400, "warmup_steps": 200, "evaluation_period": 200}
    changes |= {"evaluation_episodes": 20, "width": 32, "learning_rate": 3e-3, "discount": 0.9}
    changes |= {"refit_period": 100, "fit_steps": 300, "model_width": 32, "first_fit_steps": 500}
    experiment = Experiment.of("dhmbpo", "PointMass-v0", "fast", **tiny_dhmbpo | changes)
    (run,) = get_runs(experiment, [100])
    assert run.metrics["return"][200] < 15
    assert run.final("return") > 17.5  # the best possible is about 19.5
