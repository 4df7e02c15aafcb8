"""A finished run, and the file that holds it."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import safetensors.numpy

from mbrl_core.experiments.files import reading, write_atomically
from mbrl_core.experiments.progress import Arrays, Metrics, parse_metrics

RUN_FORMAT = 1


@dataclass(frozen=True, repr=False)
class Run:
    """One seed of one experiment."""

    algorithm: str
    task: str
    preset: str
    variant: str
    seed: int
    revision: int
    settings: dict[str, Any]
    machine: dict[str, str]
    """The commit, the libraries' versions and the processor."""
    cpu_seconds: float
    metrics: Metrics
    """Each metric's value by real step or by iteration."""
    arrays: Arrays
    """What its figures need, and the final policy of an online learner."""

    def series(self, metric: str) -> pd.Series:
        """A metric, indexed by step."""
        return pd.Series(self.metrics[metric], name=self.seed)

    def final(self, metric: str) -> float:
        """A metric's last value."""
        return self.metrics[metric][max(self.metrics[metric])]

    def summary(self) -> str:
        """The main result and the cost, in one line."""
        scores = [f"{m} {self.final(m):.4g}" for m in ("return", "rmse") if m in self.metrics]
        if "perfect" in self.metrics:
            scores.append(f"perfect in {self.series('perfect').mean():.1%} of iterations")
        return ", ".join([*scores, f"{self.cpu_seconds:.0f} CPU seconds"])

    def cut(self, steps: int | None) -> Self | None:
        """This run as it stood after ``steps`` real steps, if it was evaluated there."""
        if steps == self.settings.get("steps"):
            return self
        if steps is None or steps not in self.metrics["return"]:
            return None
        metrics = {
            name: {step: value for step, value in series.items() if step <= steps}
            for name, series in self.metrics.items()
        }
        settings, seconds = self.settings | {"steps": steps}, metrics["cpu_seconds"][steps]
        return replace(self, settings=settings, metrics=metrics, cpu_seconds=seconds, arrays={})

    def write(self, path: Path) -> None:
        """Save as one safetensors file, with everything but the arrays as JSON in its header."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays, metrics = (
            record.pop("arrays"),
            json.dumps(record.pop("metrics"), separators=(",", ":")),
        )
        header = {"format": str(RUN_FORMAT), "run": json.dumps(record), "metrics": metrics}
        write_atomically(path, lambda to: to.write_bytes(safetensors.numpy.save(arrays, header)))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open one file of a store, stale or not."""
        with reading(path, "np", RUN_FORMAT) as file:
            header, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
            metrics = parse_metrics(header["metrics"])
            return cls(**json.loads(header["run"]), metrics=metrics, arrays=arrays)

    def __repr__(self) -> str:
        return (
            f"Run({self.algorithm}, {self.task}, {self.preset}, {self.variant!r}, seed {self.seed})"
        )
