"""The manual's examples. Its commands run as printed, with further options that shorten them."""

import json
import re
import shlex
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from mbrl_core import places
from mbrl_core.cli import app

BOOK = places.shipped_book()


def examples(page, language):
    text = (BOOK / "book" / f"{page}.md").read_text("utf-8")
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.S))


def run(page, part, *more, **changes):
    """Run the page's one command that holds ``part``. Returns what it printed."""
    (line,) = (line for line in examples(page, "bash").splitlines() if part in line)
    program, *words = shlex.split(line)
    assert program == "mbrl-book"
    words += [*more, *(f"--set={name}={value}" for name, value in changes.items())]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("api", r"tensor\([6-9]\d\.\d+\)"),
        ("your_log", r"towards_zero +yes"),
        ("extending", r"SAC earns -1?\d\.\d\n.* earns -1?\d\.\d\n"),
    ],
)
def test_the_python_examples_run(page, printed, capsys):
    exec(examples(page, "python"), {})
    assert re.search(printed, capsys.readouterr().out)


def test_rerunning_a_chapter():
    shorter = "-p transitions 300 -p iterations 2 -p members 2 -p horizon 9"
    run("running", "run 03", *shorter.split())
    assert "Computing 3 runs of mbro" in Path("weak.html").read_text("utf-8")


def test_training_and_replaying(tiny):
    assert "seed 1: return" in run("running", "train mbpo", "--jobs=1", **tiny)
    assert json.loads(run("running", "replay", **tiny))["trained_steps"] == tiny["steps"]


def test_sweeping():
    printed = run("running", "--sweep", "--jobs=1", transitions=300)
    assert len(set(re.findall(r"horizon=.*: rmse", printed))) == 8


def test_training_on_a_cluster():
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address=None, **local
    ) as cluster:
        address = f"--scheduler={cluster.scheduler_address}"
        printed = run("running", "--scheduler", address, iterations=1, transitions=300, episodes=5)
    assert f"on {cluster.scheduler_address}" in printed
    assert "seed 3: perfect in" in printed


def test_evaluating_a_log():
    actions = np.random.default_rng(0).uniform(-1, 1, 1001)
    steps = {"obs": actions[:-1], "action": actions[1:], "reward": -(actions[:-1] ** 2)}
    pd.DataFrame(steps | {"episode": np.arange(1000) // 10}).to_csv("log.csv", index=False)
    Path("mine.py").write_text("def careful(s): return 0 * s\ndef bold(s): return 0 * s + 0.8")
    printed = run("your_log", "evaluate", rollouts=20)
    assert "'mine.py:careful' has the highest" in printed
