"""An algorithm, a task and settings: what a chapter or the command line asks for."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from mbrl_core.errors import unknown_name
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.models.hardware import FLOAT32, Hardware
from mbrl_core.settings import Settings

NOT_KEYED = {"steps", "precision", "device"}
"""A longer run serves a shorter request, and the hardware does not change what is learned."""


@dataclass(frozen=True)
class Experiment:
    """What to run, apart from the seeds. Make one with ``of``."""

    algorithm: str
    task: str
    preset: str
    settings: Settings
    variant: str
    """The keyed settings that differ from the preset, as ``name=value;name=value``."""

    @classmethod
    def of(cls, algorithm: str, task: str, preset: str, /, **changes: Any) -> Self:
        """A preset with ``changes`` to its settings. Everything is checked before any work."""
        if algorithm not in ALGORITHMS:
            raise unknown_name("algorithm", algorithm, ALGORITHMS)
        presets = ALGORITHMS[algorithm].presets(task)
        if preset not in presets:
            raise unknown_name("preset", preset, presets)
        base = ALGORITHMS[algorithm].settings().replace(**presets[preset])
        settings = base.replace(**changes)
        variant = ";".join(
            f"{name}={value if isinstance(value, str) else json.dumps(value).replace(' ', '')}"
            for name, value in sorted(settings)
            if name not in NOT_KEYED and value != getattr(base, name)
        )
        return cls(algorithm, task, preset, settings, variant)

    @property
    def revision(self) -> int:
        return ALGORITHMS[self.algorithm].revision

    @property
    def steps(self) -> int | None:
        """Real steps, for the algorithms that take any."""
        return getattr(self.settings, "steps", None)

    @property
    def hardware(self) -> Hardware:
        return self.settings if isinstance(self.settings, Hardware) else FLOAT32

    @property
    def keyed_settings(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", exclude=NOT_KEYED)

    def command(self, seeds: Iterable[int]) -> str:
        """The command that computes these seeds."""
        words = ["mbrl-book", "train", self.algorithm, "--task", self.task, "--preset", self.preset]
        words += ["--seeds", ",".join(map(str, seeds))]
        length = [f"steps={self.steps}"] if self.steps else []
        for change in [*filter(None, self.variant.split(";")), *length]:
            words += ["--set", change]
        return shlex.join(words)

    def __str__(self) -> str:
        details = ", ".join(filter(None, [self.preset, self.variant]))
        return f"{self.algorithm} on {self.task} ({details})"
