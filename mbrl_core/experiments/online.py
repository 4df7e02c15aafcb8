"""The loop that every online learner shares: act, learn, evaluate and checkpoint."""

import math

import numpy as np
import torch

from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.episodes import Episodes, episode_returns
from mbrl_core.errors import BookError
from mbrl_core.experiments.progress import Progress
from mbrl_core.learners.online import OnlineLearner, OnlineSettings
from mbrl_core.saving import Stateful
from mbrl_core.seeding import derive_seed, generator_for
from mbrl_core.tasks import Task

CHECKPOINT_STEPS = 1000


class Training(Stateful):
    """A learner, its task and its real data: everything that a checkpoint must hold."""

    saved = ("learner", "episodes", "real", "warmup_generator")

    def __init__(
        self, learner: OnlineLearner, task: Task, settings: OnlineSettings, seed: int
    ) -> None:
        self.learner, self.task, self.settings, self.seed = learner, task, settings, seed
        self.episodes = Episodes(task, seed)
        capacity = min(settings.buffer_size, settings.steps)
        self.real = ReplayBuffer(capacity, task.state_size, task.action_size)
        self.warmup_generator = generator_for(seed, "warm-up")

    def run(self, progress: Progress) -> None:
        """Train to ``settings.steps``, from the checkpoint if there is one."""
        settings = self.settings
        progress.resume(self)
        for step in range(self.real.added + 1, settings.steps + 1):
            self.step()
            if step % settings.evaluation_period == 0 or step == settings.steps:
                progress.log(step, {"return": self.evaluate(), **self.learner.diagnostics()})
            if step % CHECKPOINT_STEPS == 0 or progress.checkpoint_is_due():
                progress.save(self)
            progress.show(step)

    def step(self) -> None:
        """One real step, and the learning that follows it."""
        if self.real.added < self.settings.warmup_steps:
            action = torch.rand(1, self.task.action_size, generator=self.warmup_generator) * 2 - 1
            self.real.add(self.episodes.step(action))
            return
        self.real.add(self.episodes.step(self.learner.actor.explore(self.episodes.current)))
        self.learner.learn(self.real)
        for name, value in self.learner.diagnostics().items():
            if not math.isfinite(value):
                raise BookError(f"The run diverged at step {self.real.added}: {name} is {value}.")

    def evaluate(self) -> float:
        seed = derive_seed(self.seed, "evaluation", self.real.added)
        episodes = self.settings.evaluation_episodes
        return float(
            np.mean(episode_returns(self.task, self.learner.actor.exploit, episodes, seed))
        )
