"""The peers' side of each comparison, each through its own interface and with its defaults."""

import importlib
import tempfile
from types import SimpleNamespace

import gymnasium
import numpy as np
import torch
import workloads as w
from torch import nn


class Spaces(gymnasium.Env):
    def __init__(self):
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (w.STATE,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (w.ACTION,))


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def cartpole_networks():
    return [nn.Sequential(nn.Linear(n, 16), nn.ReLU(), nn.Linear(16, 1)) for n in (5, 5, 5, 5, 9)]


def eager_fit():
    table, split = torch.randn(w.CARTPOLE_ROWS, 10), round(0.7 * w.CARTPOLE_ROWS)

    def fit():
        for network in cartpole_networks():
            inputs, targets = table[:, : network[0].in_features].contiguous(), table[:, 9:].clone()
            optimiser = torch.optim.Adam(network.parameters(), 0.01)
            for _ in range(w.CARTPOLE_EPOCHS):
                for rows in torch.randperm(split).split(100):
                    optimiser.zero_grad()
                    nn.functional.mse_loss(network(inputs[rows]), targets[rows]).backward()
                    optimiser.step()
                with torch.no_grad():
                    nn.functional.mse_loss(network(inputs[split:]), targets[split:])

    return fit, w.CARTPOLE_EPOCHS


def eager_rollout():
    *changes, reward = (network.requires_grad_(False) for network in cartpole_networks())
    for network in changes:  # untrained, so keep the states finite
        network[2].weight.mul_(1e-4)
    starts, gains = 0.01 * torch.randn(w.CARTPOLE_ROWS, 4), torch.tensor(w.GAINS)

    def roll():
        states, values = starts, torch.zeros(len(starts))
        alive = torch.ones(len(starts), dtype=torch.bool)
        for step in range(w.HORIZON):
            inputs = torch.cat([states, (states @ gains).sign()[:, None]], 1)
            states = states + torch.cat([network(inputs) for network in changes], 1)
            values += 0.99**step * alive * reward(torch.cat([inputs, states], 1))[:, 0]
            alive &= (states[:, 0].abs() <= 2.4) & (states[:, 2].abs() <= 0.2095)

    return roll, 1


def filled(algorithm):
    from stable_baselines3.common.logger import Logger

    sizes = {"net_arch": [w.WIDTH] * 2}
    agent = algorithm(
        "MlpPolicy", Spaces(), buffer_size=w.BUFFER, policy_kwargs=sizes, device="cpu"
    )
    agent.set_logger(Logger(None, []))
    buffer = agent.replay_buffer
    for column in (buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards):
        column[:] = normal(*column.shape)
    buffer.full = True
    return agent


def sb3_update():
    from stable_baselines3 import SAC

    agent = filled(SAC)
    return lambda: agent.train(w.SAC_UPDATES, w.BATCH), w.SAC_UPDATES


def sbx_update(together):
    """SBX compiles the updates of one call together, so it is timed both ways."""
    import jax
    from sbx import SAC

    agent, together = filled(SAC), int(together)

    def train():
        for _ in range(w.SAC_UPDATES // together):
            agent.train(together, w.BATCH)
        jax.block_until_ready(agent.policy.qf_state.params)

    return train, w.SAC_UPDATES


def mbrl_sac_settings():
    return {
        **{"gamma": 0.99, "tau": 0.005, "alpha": 0.2, "lr": 3e-4, "hidden_size": w.WIDTH},
        **{"policy": "Gaussian", "target_update_interval": 1, "device": "cpu"},
        **{"automatic_entropy_tuning": True, "target_entropy": None},
    }


def mbrl_update():
    from mbrl.third_party.pytorch_sac_pranz24.sac import SAC
    from mbrl.util import ReplayBuffer

    agent = SAC(w.STATE, Spaces().action_space, SimpleNamespace(**mbrl_sac_settings()))
    buffer = ReplayBuffer(w.BUFFER, (w.STATE,), (w.ACTION,))
    states, never = normal(w.BUFFER, w.STATE), np.zeros(w.BUFFER, bool)
    buffer.add_batch(states, normal(w.BUFFER, w.ACTION), states, normal(w.BUFFER), never, never)

    def train():
        for update in range(w.SAC_UPDATES):
            agent.update_parameters(buffer, w.BATCH, update, reverse_mask=True)

    return train, w.SAC_UPDATES


def mbrl_model_settings():
    return {
        **{"device": "cpu", "ensemble_size": w.MEMBERS, "hid_size": w.MODEL_WIDTH},
        **{"propagation_method": "random_model", "learn_logvar_bounds": True},
        "activation_fn_cfg": {"_target_": "torch.nn.SiLU"},
    }


def mbrl_ensemble():
    from mbrl.models import GaussianMLP

    return GaussianMLP(w.STATE + w.ACTION, w.STATE + 1, **mbrl_model_settings())


def mbrl_ensemble_update():
    model, count = mbrl_ensemble(), w.ENSEMBLE_UPDATES
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=5e-5)
    inputs, targets = (torch.randn(w.MEMBERS, w.BATCH, n) for n in (model.in_size, model.out_size))
    return lambda: [model.update(inputs, optimiser, targets) for _ in range(count)], count


def mbrl_model_steps():
    from mbrl.env.termination_fns import hopper
    from mbrl.models import ModelEnv, OneDTransitionRewardModel

    model = OneDTransitionRewardModel(mbrl_ensemble(), normalize=True, num_elites=w.ELITES)
    model.set_elite(range(w.ELITES))
    world = ModelEnv(Spaces(), model, hopper)
    state, actions = world.reset(normal(w.MODEL_STEPS, w.STATE)), normal(w.MODEL_STEPS, w.ACTION)
    return lambda: world.step(actions, state, sample=True), 1


def sac_run(library):
    """One run goes on from call to call, because SBX compiles afresh for each new agent."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    agent = importlib.import_module(library).SAC(
        *("MlpPolicy", w.TASK),
        learning_starts=w.WARMUP,
        policy_kwargs={"net_arch": [w.WIDTH] * 2},
        device="cpu",
    )
    agent.learn(w.WARMUP)
    tests = make_vec_env(w.TASK)

    def run():
        agent.learn(w.SAC_STEPS, reset_num_timesteps=False)
        evaluate_policy(agent, tests, n_eval_episodes=1)

    return run, 1


def mbrl_run():
    from mbrl.algorithms import mbpo
    from mbrl.env.termination_fns import no_termination
    from omegaconf import OmegaConf

    idle = w.REFIT - 1  # its loop takes this many steps before the first fit and update
    sizes = {"_target_": "gymnasium.spaces.Box", "low": -1, "high": 1, "shape": "???"}
    agent = {"_target_": "mbrl.third_party.pytorch_sac_pranz24.sac.SAC", "num_inputs": "???"}
    algorithm = {
        **{"normalize": True, "target_is_delta": True, "learned_rewards": True},
        **{"freq_train_model": w.REFIT, "real_data_ratio": 0.05, "sac_samples_action": True},
        **{"initial_exploration_steps": w.WARMUP - idle, "random_initial_explore": True},
        **{"num_eval_episodes": 1, "dataset_size": w.BUFFER},
        "agent": agent | {"action_space": sizes, "args": mbrl_sac_settings()},
    }
    overrides = {
        **{"num_steps": 1, "epoch_length": idle + w.MBPO_STEPS, "freq_train_model": w.REFIT},
        **{"num_elites": w.ELITES, "model_lr": 1e-3, "model_wd": 5e-5, "model_batch_size": w.BATCH},
        **{"validation_ratio": 0.2, "num_epochs_train_model": w.PASSES, "patience": None},
        **{"effective_model_rollouts_per_step": w.ROLLOUTS, "num_epochs_to_retain_sac_buffer": 1},
        **{"rollout_schedule": [0, 1, w.LENGTH, w.LENGTH], "sac_batch_size": w.BATCH},
        **{"num_sac_updates_per_step": w.UPDATES, "sac_updates_every_steps": 1},
    }
    model = {"_target_": "mbrl.models.GaussianMLP", "in_size": None, "out_size": None}
    model |= mbrl_model_settings() | {"_recursive_": False}
    config = {"algorithm": algorithm, "overrides": overrides, "dynamics_model": model}
    config = OmegaConf.create(config | {"seed": 100, "device": "cpu"})

    def run():
        with tempfile.TemporaryDirectory() as folder:
            tasks = gymnasium.make(w.TASK), gymnasium.make(w.TASK)
            mbpo.train(*tasks, no_termination, config, silent=True, work_dir=folder)

    return run, 1


if __name__ == "__main__":
    torch.set_num_threads(1)
    w.serve(globals())
