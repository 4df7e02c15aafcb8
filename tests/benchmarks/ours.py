"""Our side of each comparison."""

import torch
import workloads as w

from mbrl_core.cartpole import cartpole_ends, linear_controller, random_cartpole_data
from mbrl_core.cores import one_core
from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.data.transitions import Transitions
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.progress import Progress
from mbrl_core.learners.sac import Sac, SacSettings
from mbrl_core.models.delta import DeltaModel, DeltaModelSettings
from mbrl_core.models.ensemble import Ensemble, EnsembleSettings
from mbrl_core.rollouts import Endless, informed, rollout_value
from mbrl_core.tasks import Task, hopper_ends, load_task


def cartpole_fit(precision):
    data, settings = random_cartpole_data(w.CARTPOLE_ROWS, 100), DeltaModelSettings()
    epochs = w.CARTPOLE_EPOCHS
    return lambda: DeltaModel(data, cartpole_ends, settings, torch.Generator(), epochs), epochs


def cartpole_rollout(precision):
    data = random_cartpole_data(w.CARTPOLE_ROWS, 100)
    # No rollout may stop early, or we would do less work than the peer.
    world = Endless(DeltaModel(data, cartpole_ends, DeltaModelSettings(), torch.Generator()))
    policy, starts = informed(linear_controller(w.GAINS)), 0.1 * data.states
    return lambda: rollout_value(world, policy, starts, w.HORIZON, 0.99), 1


def sac_update(precision, device="cpu"):
    sizes = {"width": w.WIDTH, "batch_size": w.BATCH, "updates_per_step": w.SAC_UPDATES}
    settings = SacSettings(**sizes, precision=precision, device=device)
    learner = Sac(Task("benchmark", w.STATE, w.ACTION, None), settings, torch.Generator())
    buffer = ReplayBuffer(w.BUFFER, w.STATE, w.ACTION)
    states, next_states = torch.randn(2, w.BUFFER, w.STATE)
    actions, rewards = torch.rand(w.BUFFER, w.ACTION), torch.randn(w.BUFFER)
    buffer.add(Transitions(states, actions, rewards, next_states, rewards > 2))
    return lambda: learner.learn(buffer), w.SAC_UPDATES


def ensemble(precision, device="cpu"):
    sizes = {"members": w.MEMBERS, "elites": w.ELITES, "model_width": w.MODEL_WIDTH}
    settings = EnsembleSettings(**sizes, precision=precision, device=device)
    return Ensemble(w.STATE, w.ACTION, hopper_ends, settings, torch.Generator())


def ensemble_update(precision, device="cpu"):
    model = ensemble(precision, device)
    inputs = torch.randn(w.MEMBERS, w.BATCH, w.STATE + w.ACTION)
    targets = torch.randn(w.MEMBERS, w.BATCH, w.STATE + 1)
    count = w.ENSEMBLE_UPDATES
    return lambda: [model.update(inputs, targets) for _ in range(count)], count


def model_steps(precision):
    model = ensemble(precision)
    states, actions = torch.randn(w.MODEL_STEPS, w.STATE), torch.rand(w.MODEL_STEPS, w.ACTION)
    return torch.no_grad()(lambda: model.step(states, actions)), 1


def sac_run(precision):
    settings = SacSettings(
        width=w.WIDTH, warmup_steps=w.WARMUP, evaluation_episodes=1, precision=precision
    )
    task = load_task(w.TASK)
    training = Training(Sac(task, settings, torch.Generator()), task, settings, 100)
    for _ in range(w.WARMUP):
        training.step()

    def run():
        for _ in range(w.SAC_STEPS):
            training.step()
        training.evaluate()

    return run, 1


def mbpo_run(precision):
    steps = w.WARMUP + w.MBPO_STEPS
    experiment = Experiment.of(
        *("mbpo", w.TASK, "paper"),
        **{"warmup_steps": w.WARMUP, "steps": steps, "width": w.WIDTH, "precision": precision},
        **{"evaluation_period": steps, "evaluation_episodes": 1},
        **{"members": w.MEMBERS, "elites": w.ELITES, "model_width": w.MODEL_WIDTH},
        **{"refit_period": w.REFIT, "max_passes": w.PASSES, "updates_per_step": w.UPDATES},
        **{"rollouts_per_step": w.ROLLOUTS, "rollout_lengths": (w.LENGTH, w.LENGTH)},
    )
    return lambda: ALGORITHMS["mbpo"].run(w.TASK, experiment.settings, 100, Progress()), 1


if __name__ == "__main__":
    with one_core():
        w.serve(globals())
