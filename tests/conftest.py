import gymnasium
import numpy as np
import pytest
import torch

from mbrl_core.cartpole import random_cartpole_data
from mbrl_core.cores import one_core


class PointMass(gymnasium.Env):
    """Steer a point on a line to 0. It falls off beyond ±1.5. Its spaces are awkward on purpose."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1, 2), np.float64)
    action_space = gymnasium.spaces.Box(1, 5, (1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1.2, 1.2)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position += 0.15 * (float(action[0, 0]) - 3)
        return self._observe(), 1 - abs(self.position), abs(self.position) > 1.5, False, {}

    def _observe(self):
        return np.array([[self.position, 7.0]])  # the second variable never changes


gymnasium.register("PointMass-v0", PointMass, max_episode_steps=20)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("MBRL_BOOK_STORE", str(tmp_path / "own runs é"))
    with one_core():
        yield


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture(scope="session")
def cartpole_data():
    return random_cartpole_data(20_000, seed=100)


@pytest.fixture
def tiny():
    """Changes that make MBPO's fast preset run in a moment."""
    return {
        **{"steps": 150, "warmup_steps": 100, "evaluation_period": 50, "evaluation_episodes": 1},
        **{"width": 16, "batch_size": 40, "updates_per_step": 2, "refit_period": 25},
        **{"model_width": 16, "model_batch_size": 32, "fit_steps": 5, "first_fit_steps": 5},
        **{"members": 2, "rollouts_per_step": 4, "precision": "float32"},
    }


@pytest.fixture
def tiny_dhmbpo(tiny):
    shared = {name: value for name, value in tiny.items() if name != "rollouts_per_step"}
    return shared | {"first_updates": 3, "distribution_starts": 10, "distribution_period": 7}


@pytest.fixture
def tiny_changes(tiny, tiny_dhmbpo):
    """The same for each model-based learner."""
    short = {"steps": 150, "evaluation_period": 50, "evaluation_episodes": 1, "model_width": 8}
    steve = short | {
        **{"warmup_steps": 100, "width": 8, "head_width": 8, "batch_size": 8, "target_period": 7},
        **{"updates_per_step": 1, "refit_period": 20, "fit_steps": 2, "first_fit_steps": 2},
    }
    slbo = short | {
        **{"stage_steps": 50, "rounds": 1, "fit_steps": 3, "policy_steps": 2},
        **{"imagined_steps": 40, "horizon": 10},
    }
    return {"mbpo": tiny, "dhmbpo": tiny_dhmbpo, "steve": steve, "mve": steve, "slbo": slbo}
