import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.data.transitions import Transitions
from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.runner import get_runs
from mbrl_core.learners.sac import Sac, SacSettings, q_values
from mbrl_core.tasks import Task

TASK = Task("test", 3, 2, None)
SMALL = SacSettings(width=16, batch_size=32, precision="float32", initial_temperature=0.5)


def random_batch(generator, rows=32):
    states, next_states = torch.randn(2, rows, 3, generator=generator)
    actions, rewards = states[:, :2].tanh(), torch.randn(rows, generator=generator)
    return Transitions(states, actions, rewards, next_states, torch.arange(rows) % 4 == 0)


def test_the_paper_preset():
    settings = Experiment.of("sac", "Walker2d-v4", "paper").settings
    sizes = settings.depth, settings.width, settings.batch_size, settings.updates_per_step
    assert (*sizes, settings.warmup_steps) == (2, 256, 256, 1, 5000)
    assert Sac(Task("Walker2d-v4", 17, 6, None), settings, torch.Generator()).target_entropy == -6


def test_log_densities_match_torch_distributions(generator):
    actor, states = Sac(TASK, SMALL, generator).actor, 0.5 * random_batch(generator).states
    actions, log_densities = actor.sample(states)
    means, log_deviations = actor.network(states)[0].chunk(2, 1)
    squashed = TransformedDistribution(Normal(means, log_deviations.exp()), TanhTransform())
    torch.testing.assert_close(log_densities, squashed.log_prob(actions).sum(1), atol=2e-3, rtol=0)
    assert torch.equal(actor.exploit(states), means.tanh())


@pytest.mark.parametrize("scale", [1, 30])
def test_the_actors_gradient_matches_autograd_even_where_it_saturates(scale, generator):
    actor = Sac(TASK, SMALL, generator).actor
    states = (scale * random_batch(generator).states).requires_grad_()
    mix = torch.randn(32, 3, generator=generator)
    generator.manual_seed(1)
    ours = torch.column_stack(actor.sample(states))

    means, log_deviations = actor.network(states)[0].double().chunk(2, 1)
    gaussian = Normal(means, log_deviations.clamp(-20, 2).exp())
    u = means + gaussian.scale * torch.randn(2, 32, generator=generator.manual_seed(1)).T
    log_densities = gaussian.log_prob(u) - TanhTransform().log_abs_det_jacobian(u, u.tanh())
    plain = torch.column_stack([u.tanh(), log_densities.sum(1)]).float()
    assert (log_deviations > 2).any() == (scale > 1)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    slopes = [torch.autograd.grad((mix * each).sum(), states)[0] for each in (ours, plain)]
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)


def test_the_target_is_soft_pessimistic_and_stops_at_termination(generator):
    learner, batch = Sac(TASK, SMALL, generator), random_batch(generator)
    learner.target_critics.layers[-1].matrix.zero_()
    learner.target_critics.layers[-1].bias[:, 0, 0] = torch.tensor([7.0, 5.0])
    noise = learner.actor.noise(32)
    _, log_densities = learner.actor.sample(batch.next_states, noise)
    expected = batch.rewards + 0.99 * ~batch.terminated * (5 - 0.5 * log_densities)
    torch.testing.assert_close(learner.critic_targets(batch, noise), expected)


def test_critics_fit_each_rows_own_target(generator):
    """A (rows, 1) against (rows,) slip would make every row learn the mean reward."""
    learner = Sac(TASK, SMALL.replace(discount=0, learning_rate=3e-3, width=64), generator)
    batch = random_batch(generator, rows=8)
    for _ in range(600):
        learner.update_critics(batch, learner.actor.noise(8))
    q = q_values(learner.critics, batch.states, batch.actions)
    torch.testing.assert_close(q, batch.rewards.expand(2, -1), atol=0.1, rtol=0)


@pytest.mark.parametrize(("batches", "kept"), [(1, 0.75), (2, 0.75**2)])
def test_the_targets_follow_at_the_same_rate_for_each_update(batches, kept, generator):
    learner = Sac(TASK, SMALL.replace(target_rate=0.25), generator)
    before = learner.critics.weights.detach().clone()
    learner.update_critics(
        random_batch(generator, rows=32 * batches), learner.actor.noise(32 * batches)
    )
    assert learner.critic_optimiser.steps == batches
    expected = kept * before + (1 - kept) * learner.critics.weights
    torch.testing.assert_close(learner.target_critics.weights, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("target_entropy", "rises"), [(5, True), (-50, False)])
def test_the_temperature_steers_towards_the_target_entropy(target_entropy, rises, generator):
    learner = Sac(TASK, SMALL.replace(target_entropy=target_entropy), generator)
    learner.update_actor(random_batch(generator).states, learner.actor.noise(32))
    assert (learner.temperature > 0.5) == rises
    assert learner.critics.weights.grad is None  # the actor's loss left nothing on the critics


@pytest.mark.parametrize(("step", "share"), [(0, 1), (50, 0.6), (100, 0.2), (900, 0.2)])
def test_the_step_size_falls_and_then_stays(step, share, generator):
    learner = Sac(TASK, SMALL.replace(anneal_steps=100, annealed_share=0.2), generator)
    real = ReplayBuffer(32, 3, 2)
    real.add(random_batch(generator))
    parts = learner.actor.network.weights, learner.critics.weights, learner.log_temperature
    learner.steps, before = step, [part.detach().clone() for part in parts]
    learner.learn(real)
    for new, old in zip(parts, before, strict=True):  # Adam's first step is as long as its rate
        assert (new - old).abs().max().item() == pytest.approx(3e-4 * share, rel=0.01)


@pytest.mark.parametrize(("step", "entropy"), [(0, -2), (25, -1), (900, 2)])
def test_the_entropy_follows_its_schedule(step, entropy, generator):
    learner = Sac(TASK, SMALL.replace(anneal_steps=100, annealed_entropy=2), generator)
    real = ReplayBuffer(32, 3, 2)
    real.add(random_batch(generator))
    learner.steps = step
    learner.learn(real)
    assert learner.target_entropy.item() == pytest.approx(entropy)


def test_a_schedule_without_a_length_is_refused():
    with pytest.raises(BookError, match="needs anneal_steps"):
        SMALL.replace(annealed_entropy=0.5)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_sac_learns_to_steer_a_point(precision):
    changes = {
        "steps": 1000,
        "warmup_steps": 200,
        "evaluation_period": 200,
        "evaluation_episodes": 20,
    }
    sizes = {"width": 32, "batch_size": 64, "learning_rate": 3e-3, "precision": precision}
    experiment = Experiment.of("sac", "PointMass-v0", "paper", **changes, **sizes)
    (run,) = get_runs(experiment, [100])
    assert run.metrics["return"][200] < 15
    assert run.final("return") > 17.5  # the best possible is about 19.5
    assert run.machine["precision"] == precision


def test_the_deterministic_policy_averages_the_actors_latest_weights(generator):
    settings = SMALL.replace(averaged_updates=3, learning_rate=0.05)
    learner, history = Sac(Task("line", 2, 1, None), settings, generator), []
    states = torch.randn(32, 2, generator=generator)
    for _ in range(4):
        learner.update_actor(states, learner.actor.noise(32))
        history.append(learner.actor.network.weights.detach().clone())
    average = (2 * sum(history[:3]) / 3 + history[3]) / 3
    expected = learner.actor.network.plain(average, states)[0, :, :1].tanh()
    torch.testing.assert_close(learner.actor.exploit(states), expected)
