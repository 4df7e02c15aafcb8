import pytest
import torch

from mbrl_core.cartpole import random_cartpole_data
from mbrl_core.data.transitions import Transitions
from mbrl_core.models.ensemble import Ensemble, EnsembleSettings, gaussian_loss
from mbrl_core.models.ensemble_fitting import fit_ensemble
from mbrl_core.models.termination import LearnedTermination
from mbrl_core.tasks import never_ends

SMALL = EnsembleSettings(members=3, elites=2, model_width=32, model_depth=2, precision="float32")
BUDGET = {"early_stopping": False, "fit_steps": 600, "anneal_fit": True, "beta": 0.5}


def noisy_line(rows, generator):
    """The first variable moves by the action, with noise of 0.2. The second is constant."""
    position, actions = torch.randn(2, rows, 1, generator=generator)
    moved = position + actions + 0.2 * torch.randn(rows, 1, generator=generator)
    states, next_states = (torch.cat([x, torch.full_like(x, 0.1)], 1) for x in (position, moved))
    return Transitions(states, actions, 3 * actions[:, 0], next_states, never_ends(states))


@pytest.mark.parametrize(("sizes", "count"), [((11, 3), 128_424), ((17, 6), 132_636)])
def test_the_authors_layout_and_decay(sizes, count, generator):
    ensemble = Ensemble(*sizes, never_ends, EnsembleSettings(), generator)
    assert len(ensemble.network.weights) == 7 * count
    decays = ensemble.network.split(ensemble.optimiser._decay)
    expected = [2.5e-5, 5e-5, 7.5e-5, 7.5e-5, 1e-4]
    assert [float(layer.matrix.max()) for layer in decays] == pytest.approx(expected)
    assert not any(layer.bias.any() for layer in decays)


def test_the_loss_sums_members_and_takes_a_log_variance(generator):
    means, log_variances, targets = torch.randn(3, 7, 20, 4, generator=generator)
    each = torch.nn.functional.gaussian_nll_loss(means, targets, log_variances.exp())
    torch.testing.assert_close(gaussian_loss(means, log_variances, targets, 0), 7 * 2 * each)


def test_beta_one_gives_the_means_the_gradient_of_squared_error(generator):
    means, log_variances, targets = torch.randn(3, 1, 5, 2, generator=generator)
    gaussian_loss(means.requires_grad_(), log_variances, targets, 1).backward()
    torch.testing.assert_close(means.grad, 2 * (means - targets) / 10)


def test_log_variances_stay_within_their_bounds(generator):
    ensemble = Ensemble(0, 1, never_ends, SMALL, generator)
    _, bounded = ensemble.gaussians(torch.tensor([[0, -99.0], [0, -5], [0, 99]]))
    assert bounded.view(-1).tolist() == pytest.approx([-10, -5, 0.5], abs=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"fit_steps": 600},
        BUDGET | {"standardise_targets": True},
        BUDGET | {"shared_noise": True, "learn_variance_bounds": False, "beta": 0},
    ],
)
def test_it_learns_the_mean_and_the_noise_despite_a_constant_column(changes, generator):
    settings = SMALL.replace(model_learning_rate=0.01, model_batch_size=64, **changes)
    ensemble = Ensemble(2, 1, never_ends, settings, generator)
    fit_ensemble(ensemble, noisy_line(3000, generator))
    unseen = noisy_line(3000, generator)
    with torch.no_grad():
        next_states, rewards, _ = ensemble.step(unseen.states, unseen.actions)
    noise = (next_states - unseen.states - unseen.actions)[:, 0]
    assert float(noise.square().mean().sqrt()) == pytest.approx(0.2, rel=0.2)
    assert (rewards - unseen.rewards).abs().mean() < 0.3
    assert (next_states[:, 1] - 0.1).abs().mean() < 0.05


def test_the_noise_of_a_step_can_be_scaled():
    def noise(scale):
        settings = SMALL.replace(elites=1, noise_scale=scale)
        ensemble = Ensemble(2, 1, never_ends, settings, torch.Generator().manual_seed(0))
        rewards = ensemble.step(torch.ones(50, 2), torch.ones(50, 1))[1]
        return rewards - ensemble.predict(torch.ones(1, 3))[0][0, 0, 0]

    assert noise(1).std() > 0.1
    torch.testing.assert_close(noise(0.25), noise(1) / 4)


def test_a_steps_gradient_does_not_depend_on_its_noise(generator):
    ensemble, slopes = Ensemble(2, 1, never_ends, SMALL.replace(elites=1), generator), []
    for _ in range(2):
        actions = torch.ones(5, 1, requires_grad=True)
        ensemble.step(torch.ones(5, 2), actions)[0].sum().backward()
        slopes.append(actions.grad)
    assert slopes[0].all()
    torch.testing.assert_close(*slopes)


def test_one_bootstrap_a_fit_and_six_idle_passes(generator, monkeypatch):
    ensemble = Ensemble(2, 1, never_ends, SMALL.replace(model_batch_size=1000), generator)
    batches = []
    monkeypatch.setattr(ensemble, "update", lambda inputs, targets: batches.append(targets[..., 0]))
    fit_ensemble(ensemble, noisy_line(500, generator))
    assert len(batches) == 7  # nothing learns, so only the first pass improves
    first, last = batches[0], batches[-1]
    assert first.shape == (3, 400)
    assert not torch.equal(first, last)
    assert torch.equal(first.sort().values, last.sort().values)
    assert len(first[0].unique()) < 300
    assert set(first[0].tolist()) != set(first[1].tolist())


def test_the_replications_fit_is_one_pass_over_all_raw_rows_in_shared_batches(
    generator, monkeypatch
):
    switches = {"max_passes": 1, "holdout": False, "bootstrap": False, "restore_best": False}
    settings = SMALL.replace(model_batch_size=200, standardise_inputs=False, **switches)
    ensemble, data, batches = (
        Ensemble(2, 1, never_ends, settings, generator),
        noisy_line(500, generator),
        [],
    )
    monkeypatch.setattr(ensemble, "update", lambda inputs, targets: batches.append(inputs[..., 0]))
    fit_ensemble(ensemble, data)
    seen = torch.cat(batches, 1)
    assert torch.equal(seen, seen[:1].expand(3, -1))
    assert torch.equal(seen[0].sort().values, data.states[:, 0].sort().values)


def test_a_loss_that_gets_the_variance_unlearns_the_noise(generator):
    settings = SMALL.replace(model_learning_rate=0.01, fit_steps=600, loss_gets_variance=True)
    ensemble, data = Ensemble(2, 1, never_ends, settings, generator), noisy_line(3000, generator)
    fit_ensemble(ensemble, data)
    with torch.no_grad():
        noise = (ensemble.step(data.states, data.actions)[0] - data.states - data.actions)[:, 0]
    assert noise.std() < 0.1  # the truth is 0.2


def test_members_return_to_their_best_weights_in_place_and_the_best_are_elite(
    generator, monkeypatch
):
    ensemble = Ensemble(2, 1, never_ends, SMALL, generator)
    address, bias = ensemble.network.weights.data_ptr(), ensemble.network.layers[-1].bias
    bias[1] = 50

    def worsen(inputs, targets):
        bias.add_(10)

    monkeypatch.setattr(ensemble, "update", worsen)
    fit_ensemble(ensemble, noisy_line(100, generator))
    assert bias[:, 0, 0].tolist() == [10, 60, 10]
    assert sorted(ensemble.elites.tolist()) == [0, 2]
    assert ensemble.network.weights.data_ptr() == address


@pytest.mark.parametrize("early_stopping", [True, False])
def test_fit_steps_limits_a_fit(early_stopping, generator):
    settings = SMALL.replace(early_stopping=early_stopping, fit_steps=3, first_fit_steps=2)
    ensemble = Ensemble(2, 1, never_ends, settings, generator)
    for expected in (5, 8):
        fit_ensemble(ensemble, noisy_line(1000, generator))
        assert ensemble.optimiser.steps == expected


def test_each_row_draws_its_own_elite(generator):
    ensemble = Ensemble(2, 1, never_ends, SMALL, generator)
    ensemble.network.layers[-1].bias[:, 0, 0] = torch.tensor([100.0, 200, 300])
    ensemble.elites.copy_(torch.tensor([2, 0]))
    with torch.no_grad():
        picked = (ensemble.step(torch.zeros(2000, 2), torch.zeros(2000, 1))[1] / 100).round()
    assert set(picked.tolist()) == {1, 3}
    assert float(picked[:1000].mean()) == pytest.approx(2, abs=0.12)


def test_a_learned_termination_rule_agrees_with_the_true_one(cartpole_data, generator):
    ends, unseen = LearnedTermination(4, generator), random_cartpole_data(5000, seed=101)
    assert not ends(unseen.next_states).any()
    for _ in range(3):
        ends.fit(cartpole_data[:5000])
    predicted = ends(unseen.next_states)
    assert predicted[unseen.terminated].float().mean() > 0.9
    assert predicted[~unseen.terminated].float().mean() < 0.01
