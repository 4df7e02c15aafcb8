import pytest
import torch

from mbrl_core.cartpole import CartPoleSimulator, cartpole_ends
from mbrl_core.data.transitions import Transitions
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.runner import get_runs
from mbrl_core.learners.fitted_q import (
    FittedQ,
    QFunction,
    QSettings,
    bsf_nfq_target,
    fqe_target,
    nfq_target,
)
from mbrl_core.learners.rollout_advantages import AdvantageSettings, action_values
from mbrl_core.models.delta import DeltaModel, DeltaModelSettings
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.models.networks import Mlp
from mbrl_core.studies.policy_learning import judge

DISCOUNT = 0.8


class Chain:
    """States 0 to 3. Walking off the right end pays 10, and off the left end 6."""

    def step(self, states, actions):
        reached = (states + actions)[:, 0]
        return states + actions, 10.0 * (reached > 3) + 6 * (reached < 0), (reached - 1.5).abs() > 2


def chain_data():
    states, actions = torch.cartesian_prod(torch.arange(4.0), torch.tensor([-1.0, 1])).T[..., None]
    next_states, rewards, ended = Chain().step(states, actions)
    return Transitions(states, actions, rewards, next_states, ended)[torch.arange(2000) % 8]


# Q(s, left) and Q(s, right) for s = 0 to 3, solved by hand.
ALWAYS_RIGHT = [6, 5.12, 0.8 * 5.12, 6.4, 0.8 * 6.4, 8, 6.4, 10]
OPTIMAL = [6, 5.12, 4.8, 6.4, 5.12, 8, 6.4, 10]


@pytest.mark.parametrize(
    ("target", "exact"),
    [
        (lambda data, q: fqe_target(data, q, torch.ones_like, DISCOUNT), ALWAYS_RIGHT),
        (lambda data, q: nfq_target(data, q, DISCOUNT), OPTIMAL),
        (lambda data, q: bsf_nfq_target(data, q, Chain(), 50, DISCOUNT), OPTIMAL),
    ],
    ids=["fqe", "nfq", "bsf-nfq"],
)
def test_each_method_finds_the_exact_values_of_a_small_mdp(target, exact, generator):
    data = chain_data()
    learner = FittedQ(data, QSettings(), generator)
    for _ in range(8):
        targets = target(data, learner.q)
        assert targets.shape == (len(data),)
        learner.fit(targets)
    assert learner.q(data.states, data.actions)[:8].tolist() == pytest.approx(exact, abs=0.1)


def test_greedy_picks_the_larger_value(generator):
    q = QFunction(Mlp((5, 64, 1), generator, initialisation="uniform", hardware=FLOAT32))
    states, right = 3 * torch.randn(500, 4, generator=generator), torch.ones(500, 1)
    actions = q.greedy(states)
    assert set(actions.view(-1).tolist()) == {-1, 1}
    torch.testing.assert_close(
        q(states, actions), torch.maximum(q(states, right), q(states, -right))
    )


def test_bsf_nfq_learns_to_balance_and_judging_together_changes_nothing(cartpole_data, generator):
    data = cartpole_data
    model = DeltaModel(data, cartpole_ends, DeltaModelSettings(), generator)
    learner = FittedQ(data, QSettings(), generator)
    qs = [learner.q] + [
        learner.fit(bsf_nfq_target(data, learner.q, model, 200, 0.99)) for _ in range(16)
    ]
    world, starts = CartPoleSimulator(), CartPoleSimulator.reset_states(20, seed=0)
    scores = judge(world, qs, starts, 400, 0.99)
    assert scores[0]["survival"] == 0
    assert any(score["perfect"] and score["discounted_return"] > 85 for score in scores)
    assert all(score["perfect"] == (score["survival"] == 1) for score in scores)
    assert scores[-3:] == [judge(world, [q], starts, 400, 0.99)[0] for q in qs[-3:]]


@pytest.mark.parametrize(("wild", "clipped"), [(1e9, 10 / (1 - DISCOUNT)), (-1e9, 0)])
def test_fqe_does_not_bootstrap_from_an_impossible_value(wild, clipped):
    data = chain_data()
    targets = fqe_target(data, lambda s, a: torch.full((len(s),), wild), torch.ones_like, DISCOUNT)
    torch.testing.assert_close(targets, data.rewards + DISCOUNT * clipped * ~data.terminated)


def test_each_first_action_gets_its_exact_value():
    states, actions = torch.arange(4.0)[:, None], torch.tensor([[-1.0], [1.0]])
    settings = AdvantageSettings(horizon=50, discount=DISCOUNT)
    values = action_values(Chain(), torch.ones_like, states, actions, settings)
    torch.testing.assert_close(values, torch.tensor(ALWAYS_RIGHT).view(4, 2).T)


def test_fast_bsf_nfq_stays_good_and_its_model_selects_a_perfect_policy():
    changes = {"iterations": 20, "episodes": 20, "episode_steps": 1000}
    (run,) = get_runs(Experiment.of("bsf-nfq", "CartPole-v1", "fast", **changes), [100])
    assert run.series("discounted_return").loc[16:].min() > 90
    assert run.final("selected") == run.series("model_return").idxmax()
    assert run.final("selected_perfect") == 1
    assert run.series("perfect").min() == 0  # so the choice mattered
