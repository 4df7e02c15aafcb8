"""Where networks compute, and in which number format."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

import torch
from pydantic import model_validator

from mbrl_core.errors import BookError
from mbrl_core.models.kernels import pairs
from mbrl_core.settings import Settings


class Hardware(Settings):
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the networks and their optimisers compute. Data and random numbers stay on the CPU."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Number format of the matrix products. ``auto`` is TF32 on a GPU, bfloat16 between hidden
    layers on a processor that has it, and otherwise float32."""

    @model_validator(mode="after")
    def _check_the_format(self) -> Self:
        if self.device != "cpu" and self.precision == "bfloat16":
            raise ValueError("precision=bfloat16 needs device=cpu")
        return self

    @property
    def number_format(self) -> str:
        """The precision, with ``auto`` decided for this machine."""
        if self.precision != "auto":
            return self.precision
        if self.device == "cuda":
            return "tf32"
        return "bfloat16" if pairs.NATIVE else "float32"

    @property
    def name(self) -> str:
        """``cpu``, or the GPU's model."""
        return torch.cuda.get_device_name() if self.device == "cuda" else self.device

    def check(self) -> None:
        """Only the machine that computes needs the device, so this is not part of validation."""
        if self.device == "cuda" and not torch.cuda.is_available():
            raise BookError("The setting device=cuda needs a CUDA GPU, and torch finds none here.")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """On a GPU, a run gets a stream of its own, so runs in threads compute side by side."""
        self.check()
        if self.device == "cpu":
            yield
            return
        # This holds for the whole process. Putting it back would change the other threads' runs.
        torch.backends.cuda.matmul.allow_tf32 = self.number_format == "tf32"
        with torch.cuda.stream(torch.cuda.Stream()):
            yield


AUTO, FLOAT32 = Hardware(), Hardware(precision="float32")
