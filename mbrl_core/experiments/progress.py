"""What a run has measured so far, and the checkpoints that let it go on after a kill."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
from numpy.typing import NDArray

from mbrl_core.experiments.files import reading, write_atomically
from mbrl_core.saving import Stateful

Metrics = dict[str, dict[int, float]]
"""Each metric's value by step."""

Arrays = dict[str, NDArray[np.float32]]

CHECKPOINT_FORMAT = 1
CHECKPOINT_SECONDS = 60


class Progress:
    """A run's log. Given a ``checkpoint`` file, it also saves and resumes the run.

    ``identity`` describes the run; a checkpoint with another identity is stale and is not resumed.
    """

    def __init__(
        self,
        checkpoint: Path | None = None,
        identity: str = "",
        show: Callable[[int], object] = lambda step: None,
    ) -> None:
        self.metrics: Metrics = {}
        self.show = show
        self._checkpoint, self._identity = checkpoint, identity
        # A run computes on one thread, and a Dask worker may hold several runs.
        self._cpu_origin, self._saved_at = time.thread_time(), time.monotonic()

    @property
    def cpu_seconds(self) -> float:
        return time.thread_time() - self._cpu_origin

    def log(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in {**values, "cpu_seconds": self.cpu_seconds}.items():
            self.metrics.setdefault(name, {})[step] = float(value)

    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self._saved_at > CHECKPOINT_SECONDS

    def save(self, subject: Stateful) -> None:
        if self._checkpoint is not None:
            tensors = {name: tensor.contiguous() for name, tensor in subject.state().items()}
            header = {
                "format": str(CHECKPOINT_FORMAT),
                "identity": self._identity,
                "metrics": json.dumps(self.metrics),
                "cpu_seconds": str(self.cpu_seconds),
            }
            write_atomically(
                self._checkpoint, lambda path: safetensors.torch.save_file(tensors, path, header)
            )
        self._saved_at = time.monotonic()

    def resume(self, subject: Stateful) -> None:
        """Put ``subject`` and the log back as they were at the checkpoint, if there is one."""
        if self._checkpoint is None or not self._checkpoint.exists():
            return
        with reading(self._checkpoint, "pt", CHECKPOINT_FORMAT) as file:
            header = file.metadata()
            if header["identity"] != self._identity:
                return
            names = file.keys()
            subject.restore({name: file.get_tensor(name) for name in names})
            self.metrics = parse_metrics(header["metrics"])
            self._cpu_origin -= float(header["cpu_seconds"])


def parse_metrics(text: str) -> Metrics:
    """JSON keeps its keys as text, so the steps are turned back into numbers."""
    return {
        name: {int(step): value for step, value in series.items()}
        for name, series in json.loads(text).items()
    }
