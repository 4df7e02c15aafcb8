"""Which of the ten differences between the authors' model and the replication's matter (§5.4)."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.errors import BookError
from mbrl_core.experiments import presets
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.presets import DIFFERENCES
from mbrl_core.experiments.progress import Arrays, Progress
from mbrl_core.learners.sac import Sac, SacSettings
from mbrl_core.models.ensemble import Ensemble, EnsembleSettings, inputs_and_targets
from mbrl_core.models.ensemble_fitting import fit_ensemble
from mbrl_core.models.scaling import Scaler
from mbrl_core.saving import Stateful
from mbrl_core.seeding import generator_for
from mbrl_core.settings import Settings
from mbrl_core.tasks import Task, load_task, never_ends


class RecipeSettings(Settings):
    transitions: int = Field(12_000, ge=500)
    """Real steps in the data set. One episode in five is held out."""
    fits: PositiveInt = 10
    """Fits of each model, on a growing share of the data as in MBPO."""
    members: int = Field(7, ge=2)
    """Networks in each ensemble. Five in seven are elites."""
    model_width: PositiveInt = 200
    """Units in each hidden layer of a member."""


def recipes(settings: RecipeSettings) -> dict[str, EnsembleSettings]:
    """Both recipes, ours, and each recipe with one difference switched to the other's."""
    sizes = {"members": settings.members, "model_width": settings.model_width}
    # Without a holdout a fit needs a limit. Fits stop long before this one.
    authors = EnsembleSettings(elites=round(settings.members * 5 / 7), max_passes=1000, **sizes)

    def with_differences(names: set[str]) -> EnsembleSettings:
        return authors.replace(**{k: v for name in names for k, v in DIFFERENCES[name].items()})

    return {
        "authors": authors,
        "replication": with_differences(set(DIFFERENCES)),
        "fast": EnsembleSettings().replace(**presets.FAST_MODEL | sizes),
        **{f"only/{name}": with_differences({name}) for name in DIFFERENCES},
        **{
            f"all but/{name}": with_differences(DIFFERENCES.keys() - {name}) for name in DIFFERENCES
        },
    }


def error_and_coverage(ensemble: Ensemble, unseen: Transitions) -> tuple[float, float]:
    """The share of each output's variance that an elite leaves unexplained, on average, and the
    share of outcomes within the central 90% of the ensemble's prediction."""
    inputs, targets = inputs_and_targets(unseen)
    means, deviations = ensemble.predict(inputs)
    spread = Scaler(targets.shape[1]).fit(targets).deviation
    ranks = torch.special.ndtr((targets - means) / deviations).mean(0)
    covered = (ranks > 0.05) & (ranks < 0.95)
    return float(((means - targets) / spread).square().mean()), float(covered.float().mean())


def compare_recipes(
    task_id: str, settings: RecipeSettings, seed: int, progress: Progress
) -> Arrays:
    task = load_task(task_id)
    training, unseen = _data(task, settings.transitions, seed)
    progress.resume(Stateful())  # the log alone says which recipes are done
    for name, recipe in recipes(settings).items():
        if f"error/{name}" not in progress.metrics:
            generator = generator_for(seed, "model")
            ensemble = Ensemble(task.state_size, task.action_size, never_ends, recipe, generator)
            for fit in range(1, settings.fits + 1):
                fit_ensemble(ensemble, training[: max(10, fit * len(training) // settings.fits)])
            error, coverage = error_and_coverage(ensemble, unseen)
            progress.log(0, {f"error/{name}": error, f"coverage/{name}": coverage})
            progress.save(Stateful())
        progress.show(sum(metric.startswith("error/") for metric in progress.metrics))
    return {}


def _data(task: Task, steps: int, seed: int) -> tuple[Transitions, Transitions]:
    """What SAC meets as it starts to learn, split by episode."""
    changes = presets.sac(task.id)["fast"] | {"steps": steps, "warmup_steps": steps // 4}
    settings = SacSettings().replace(**changes)
    run = Training(Sac(task, settings, generator_for(seed, "learner")), task, settings, seed)
    for _ in range(steps):
        run.step()
    data = run.real.newest()
    held_out: Tensor = data.episode_numbers() % 5 == 4
    if not held_out.any():
        raise BookError(f"{steps} transitions of {task.id} hold fewer than five episodes.")
    return data[~held_out], data[held_out]
