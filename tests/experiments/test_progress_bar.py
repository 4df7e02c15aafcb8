import re
from types import SimpleNamespace

import pytest

from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.progress import Progress
from mbrl_core.experiments.runner import get_runs

SAC = Experiment.of("sac", "PointMass-v0", "fast", steps=200, warmup_steps=100, width=8)


@pytest.fixture
def clock(monkeypatch):
    """The bar's time, in which a random step is free and a learning step takes a minute."""
    clock, step = SimpleNamespace(now=0.0, stop_after=None), Training.step

    def timed(training):
        if training.real.added == clock.stop_after:
            raise BookError("Stopped.")
        step(training)
        clock.now += 60 * (training.real.added > training.settings.warmup_steps)

    monkeypatch.setattr(Training, "step", timed)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.now)
    return clock


def minutes_left(text):
    bars = re.findall(r"(\d+)/200 \[[\d:]+<(?:(\d+):)?(\d+):\d+,", text)
    return {int(step): 60 * int(hours or 0) + int(minutes) for step, hours, minutes in bars}


def test_the_warm_up_does_not_shorten_the_time_left(clock, capsys, tmp_path):
    get_runs(SAC, [0], store=tmp_path)
    assert minutes_left(capsys.readouterr().err) == {
        step: pytest.approx(200 - step, abs=1) for step in range(101, 201)
    }


def test_a_checkpoints_steps_do_not_shorten_the_time_left(clock, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(Progress, "checkpoint_is_due", lambda self: True)
    clock.stop_after = 150
    with pytest.raises(BookError, match="Stopped"):
        get_runs(SAC, [0], store=tmp_path)
    capsys.readouterr()
    clock.stop_after = None
    get_runs(SAC, [0], store=tmp_path)
    assert minutes_left(capsys.readouterr().err) == {
        step: pytest.approx(200 - step, abs=1) for step in range(151, 201)
    }
