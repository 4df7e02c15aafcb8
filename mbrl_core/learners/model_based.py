"""What MBPO and DHMBPO share: SAC beside an ensemble that is refitted as real steps come in."""

from typing import ClassVar

import torch
from pydantic import Field, PositiveInt

from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.data.transitions import Transitions
from mbrl_core.errors import BookError
from mbrl_core.learners.sac import Sac, SacSettings
from mbrl_core.models.ensemble import Ensemble, EnsembleSettings, inputs_and_targets
from mbrl_core.models.ensemble_fitting import fit_ensemble
from mbrl_core.models.termination import LearnedTermination
from mbrl_core.tasks import Task


class ModelBasedSettings(EnsembleSettings, SacSettings):
    warmup_steps: int = Field(5000, ge=10)
    """Real steps of uniformly random actions before any learning (T)."""
    refit_period: PositiveInt = 250
    """Real steps between fits of the model (F)."""


class ModelBasedSac(Sac):
    settings: ModelBasedSettings
    saved: ClassVar[tuple[str, ...]] = (
        *Sac.saved,
        *("ensemble", "learned_ends", "model_error", "mean_rollout_length"),
    )

    def __init__(
        self, task: Task, settings: ModelBasedSettings, generator: torch.Generator
    ) -> None:
        super().__init__(task, settings, generator)
        ends = task.ends or LearnedTermination(task.state_size, generator)
        self.learned_ends = ends if isinstance(ends, LearnedTermination) else None
        self.ensemble = Ensemble(task.state_size, task.action_size, ends, settings, generator)
        self.model_error = self.mean_rollout_length = 0.0

    def refit(self, real: ReplayBuffer) -> None:
        self.model_error = self._unexplained_variance(real)
        data = real.newest()
        fit_ensemble(self.ensemble, data)
        if self.learned_ends is not None:
            self.learned_ends.fit(data)

    def diagnostics(self) -> dict[str, float]:
        return super().diagnostics() | {
            "model_error": self.model_error,
            "model_updates": self.ensemble.optimiser.steps,
            "rollout_length": self.mean_rollout_length,
        }

    def _unexplained_variance(self, real: ReplayBuffer) -> float:
        """Squared error over variance, on the rows since the last fit: the model has seen none.

        A holdout cannot give this, because earlier fits trained on most of its rows.
        """
        inputs, targets = inputs_and_targets(real.newest(self.settings.refit_period))
        squared_error = (self.ensemble.predict(inputs)[0] - targets).square().mean()
        return float(squared_error / targets.var(0, correction=0).mean().clamp(min=1e-12))


def finite(imagined: Transitions) -> Transitions:
    """The same transitions. A model that has blown up stops the run here."""
    if not imagined.next_states.isfinite().all():
        raise BookError("The run diverged: the model's next state is not finite.")
    return imagined
