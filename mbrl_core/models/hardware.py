"""Where networks compute, and in which number format."""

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
    """Number format between hidden layers: bfloat16 where the processor has it, or float32."""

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
        return "bfloat16" if self.device == "cpu" and pairs.NATIVE else "float32"

    def check(self) -> None:
        """Only the machine that computes needs the device, so this is not part of validation."""
        if self.device == "cuda" and not torch.cuda.is_available():
            raise BookError("The setting device=cuda needs a CUDA GPU, and torch finds none here.")


AUTO, FLOAT32 = Hardware(), Hardware(precision="float32")
