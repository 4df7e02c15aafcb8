"""The learners off the CPU: on a GPU where there is one, and always on an imitation of one."""

from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import joblib
import pytest
import torch
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from mbrl_core.errors import BookError
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.progress import Progress
from mbrl_core.experiments.runner import get_runs
from mbrl_core.learners.sac import Sac
from mbrl_core.models.hardware import Hardware
from mbrl_core.tasks import load_task

aten = torch.ops.aten
MAY_MIX = {aten.copy_.default, aten.index.Tensor, aten.index_put_.default}


class Remote(torch.Tensor):
    """Says that it is on the device ``meta``, and hides its numbers on the CPU."""

    @staticmethod
    def __new__(cls, hidden):
        layout = hidden.shape, hidden.stride(), hidden.storage_offset()
        remote = cls._make_wrapper_subclass(cls, *layout, dtype=hidden.dtype, device="meta")
        remote.hidden = hidden
        return remote

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("used outside an Imitation")


class Imitation(TorchDispatchMode):
    """Computes on the CPU, but refuses what CUDA refuses: mixed devices, and a CPU generator."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        remote = [isinstance(tensor, Remote) for tensor in tensors if tensor.ndim]
        assert function in MAY_MIX or len(set(remote)) < 2, f"{function} mixes devices"
        assert not (any(remote) and kwargs.get("generator")), f"{function} has a CPU generator"
        moves = kwargs.get("device")
        stays = moves.type == "meta" if moves else bool(tensors) and isinstance(tensors[0], Remote)
        stays |= not moves and function not in MAY_MIX and any(remote)
        plain_args, plain_kwargs = tree_map(lambda x: getattr(x, "hidden", x), (args, kwargs))
        result = function(*plain_args, **plain_kwargs | ({"device": "cpu"} if moves else {}))
        if not stays:
            return result
        result = tree_map_only(torch.Tensor, Remote, result)
        return return_and_correct_aliasing(function, args, kwargs, result)


def trace_what_is_hidden(step):
    """Stands in for ``make_fx``, which sees only the operations that an imitation really does."""

    def trace(*examples):
        on_hidden = make_fx(lambda *part: step(*map(Remote, part)).hidden)
        traced = on_hidden(*(example.hidden for example in examples))
        return lambda *part: Remote(traced(*(each.hidden for each in part)))

    return trace


@contextmanager
def on(device):
    with ExitStack() as stack:
        if device == "meta":
            stack.enter_context(patch.object(proxy_tensor, "make_fx", trace_what_is_hidden))
            stack.enter_context(Imitation())
        yield


def training(experiment, device):
    settings = experiment.settings.model_copy(update={"device": device, "precision": "float32"})
    task, make = load_task(experiment.task), ALGORITHMS[experiment.algorithm].learner
    return Training(make(task, settings, torch.Generator()), task, settings, seed=100)


def trained_state(experiment, device):
    """After a few updates, and a pass through a checkpoint."""
    first, second = training(experiment, device), training(experiment, device)
    first.run(Progress())
    second.restore(first.state())
    return second.learner.state()


GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.mark.parametrize("device", ["meta", GPU])
@pytest.mark.parametrize(
    ("algorithm", "preset", "changes"),
    [
        ("mbpo", "fast", {"steps": 103}),
        ("mbpo", "paper", {"steps": 103, "elites": 1, "updates_per_step": 1}),
        ("dhmbpo", "fast", {"steps": 103}),
        ("steve", "fast", {"steps": 103}),
        ("slbo", "fast", {"steps": 101}),
    ],
)
def test_another_device_learns_what_the_kernels_do(
    algorithm, preset, changes, device, tiny_changes
):
    experiment = Experiment.of(algorithm, "Hopper-v4", preset, **tiny_changes[algorithm] | changes)
    expected = trained_state(experiment, "cpu")
    with on(device):
        state = trained_state(experiment, device)
    assert any(key.endswith("steps") and count > 2 for key, count in state.items())
    torch.testing.assert_close(state, expected, rtol=1e-2, atol=2e-4)


@pytest.mark.parametrize("device", ["meta", GPU])
def test_recorded_turns_learn_what_the_kernels_do(device, monkeypatch):
    """Three turns of two updates and one of one, with a falling step size and a mean actor."""
    sizes = {"width": 16, "batch_size": 8, "steps": 104, "warmup_steps": 100}
    schedule = {"anneal_steps": 3, "annealed_entropy": 2, "averaged_updates": 5}
    experiment = Experiment.of("sac", "Hopper-v4", "fast", updates_per_step=7, **sizes, **schedule)
    draw = Sac._draw

    def in_the_cpus_order(learner, real, length, turns):
        parts = [draw(learner, real, length, 1) for _ in range(turns)]
        return [torch.cat(columns) for columns in zip(*parts, strict=True)]

    monkeypatch.setattr(Sac, "_draw", in_the_cpus_order)
    expected = trained_state(experiment, "cpu")
    with on(device):
        state = trained_state(experiment, device)
    assert (state["critic_optimiser.steps"], state["actor_optimiser.steps"]) == (28, 16)
    torch.testing.assert_close(state, expected, rtol=1e-2, atol=2e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_runs_in_threads_share_a_gpu_without_disturbing_each_other(tiny):
    experiment = Experiment.of("mbpo", "Hopper-v4", "fast", **tiny, device="cuda")
    with joblib.parallel_config(backend="threading"):
        together = get_runs(experiment, [100, 101, 102], jobs=3)
    (alone,) = get_runs(experiment, [101], recompute=True)
    torch.testing.assert_close(together[1].arrays, alone.arrays, rtol=1e-3, atol=1e-5)
    assert alone.machine["device"] == torch.cuda.get_device_name()


def test_the_imitation_refuses_mixed_devices():
    with Imitation(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2).to("meta") + torch.ones(2)


def test_asking_for_a_gpu_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    # A stored run has all these settings but the device, and must not stand in.
    experiment = Experiment.of("sac", "InvertedPendulum-v4", "fast", steps=5000, device="cuda")
    with pytest.raises(BookError, match="device=cuda needs a CUDA GPU, and torch finds none"):
        get_runs(experiment, [0])


def test_a_run_records_its_gpu_and_serves_a_reader_who_has_none(monkeypatch):
    monkeypatch.setattr(Hardware, "check", lambda _: None)
    monkeypatch.setattr(Hardware, "in_use", lambda _: nullcontext())
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Imitation")
    monkeypatch.setitem(ALGORITHMS, "sac", replace(ALGORITHMS["sac"], run=lambda *_: {}))
    (run,) = get_runs(Experiment.of("sac", "Hopper-v4", "fast", device="cuda"), [100])
    assert (run.machine["device"], run.machine["precision"]) == ("Imitation", "tf32")
    (served,) = get_runs(Experiment.of("sac", "Hopper-v4", "fast"), [100])
    assert served.machine == run.machine
