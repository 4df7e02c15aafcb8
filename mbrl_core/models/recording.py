"""Running a small step on a GPU without paying Python for each of its hundreds of operations."""

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mbrl_core.saving import Stateful

Step = Callable[..., Tensor]

_ONE_AT_A_TIME = threading.Lock()  # neither torch's compiler nor CUDA's capture can be shared


class Recording:
    """One step, which is traced once for each shape of its inputs and from then on replayed.

    Only what the step does to tensors on the device is replayed: it must not draw random numbers,
    read a tensor's value or change a Python number.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._tapes: dict[object, _Tape] = {}

    def play(
        self, step: Step, inputs: Sequence[Tensor], changed: Stateful | None = None, parts: int = 1
    ) -> Tensor:
        """Cut the inputs' rows into ``parts``, and take the step on each part in turn.

        ``changed`` holds all that the step changes. Returns the last step's result, which lies on
        the device until the next call replaces it.
        """
        key = parts, *(each.shape for each in inputs)
        if key not in self._tapes:
            state = {} if changed is None else changed.state()
            before = {name: tensor.clone() for name, tensor in state.items()}
            places = [each.contiguous().to(self._device) for each in inputs]
            with _ONE_AT_A_TIME:  # for a mere forward pass, fusing is not worth its wait
                self._tapes[key] = _Tape(step, places, parts, fuse=changed is not None)
            if changed is not None:
                changed.restore(before)  # the rehearsals must not count
        return self._tapes[key].play(inputs)


class _Tape:
    """A step's operations, with those of its backward passes. On CUDA, one graph of kernels."""

    def __init__(self, step: Step, places: Sequence[Tensor], parts: int, *, fuse: bool) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx  # slow to load

        self._places = places
        self._parts = list(zip(*(place.chunk(parts) for place in places), strict=True))
        self._traced: Step = make_fx(lambda *part: step(*part))(*self._parts[0])
        self._graph = None
        if places[0].is_cuda:
            self._traced = torch.compile(self._traced, dynamic=False, disable=not fuse)
            self._launch()  # compiles
            self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
            own = None if stream == torch.cuda.default_stream() else stream
            with torch.cuda.graph(self._graph, stream=own, capture_error_mode="thread_local"):
                self._result = self._launch()

    def play(self, inputs: Sequence[Tensor]) -> Tensor:
        for place, each in zip(self._places, inputs, strict=True):
            place.copy_(each, non_blocking=True)
        if self._graph is None:
            return self._launch()
        self._graph.replay()
        return self._result

    @torch.no_grad()
    def _launch(self) -> Tensor:
        for part in self._parts:
            result = self._traced(*part)
        return result
