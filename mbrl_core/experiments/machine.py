"""Recording the machine that a run computes on."""

import platform
from importlib.metadata import version

import torch

LIBRARIES = ("torch", "numpy", "numba", "gymnasium", "mujoco")


def describe_machine() -> dict[str, str]:
    """The code, the libraries and the processor. The package's version holds its commit."""
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {
        "mbrl-book": version("mbrl-book"),
        "python": platform.python_version(),
        **{library: version(library) for library in LIBRARIES},
        "processor": f"{name} ({torch.backends.cpu.get_cpu_capability()})",
    }
