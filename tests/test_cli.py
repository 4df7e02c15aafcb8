import csv
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mbrl_core.cli import app
from mbrl_core.errors import BookError
from mbrl_core.values import parse_names, parse_sweep, parse_value

COMMAND = str(Path(sys.executable).with_name("mbrl-book"))


def invoke(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False).stdout


def results(*options):
    return list(csv.DictReader(io.StringIO(invoke("results", *options))))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("false", False),
        ("None", None),
        ("0,1", [0, 1]),
        ("(1, 15)", [1, 15]),
        ("{beta: 5e-1, rollout_lengths: [1, 2]}", {"beta": 0.5, "rollout_lengths": [1, 2]}),
        ("Hopper-v4", "Hopper-v4"),
    ],
)
def test_typed_values(text, value):
    assert parse_value(text) == value
    assert type(parse_value(text)) is type(value)


def test_a_list_of_names_needs_one():
    assert parse_names("Hopper-v4, mine:Arm-v0") == ["Hopper-v4", "mine:Arm-v0"]
    with pytest.raises(BookError, match="one or more names"):
        parse_names(" , ")


def test_a_sweep_is_every_combination():
    assert parse_sweep([]) == [{}]
    assert parse_sweep(["a=1e-3,None"]) == parse_sweep(["a=[0.001, null]"])
    assert parse_sweep(["a=1,2", "b=[1,1],[3,10]"]) == [
        {"a": a, "b": b} for a in (1, 2) for b in ([1, 1], [3, 10])
    ]


def test_train_results_and_replay(tmp_path):
    changes = ["--set", "warmup_steps=20", "--set", "width=8", "--store", tmp_path]
    invoke(
        "train",
        "sac",
        "--task",
        "PointMass-v0",
        "--seeds",
        "0,1",
        "--jobs",
        1,
        "--set",
        "steps=30",
        *changes,
    )
    rows = results("--store", tmp_path)
    assert ",".join(rows[0]) == "algorithm,task,preset,variant,seed,step,metric,value"
    found = [(r["variant"], r["seed"], r["step"]) for r in rows if r["metric"] == "return"]
    assert found == [("warmup_steps=20;width=8", seed, "30") for seed in "01"]
    replayed = json.loads(invoke("replay", "sac", "--task", "PointMass-v0", "--seed", 1, *changes))
    assert (replayed["trained_steps"], len(replayed["returns"])) == (30, 10)


def test_a_published_policy_earns_what_its_run_recorded():
    wanted = {"algorithm": "mbpo", "task": "Hopper-v4", "preset": "fast", "variant": ""}
    wanted |= {"seed": "0", "metric": "return"}
    rows = [row for row in results() if wanted.items() <= row.items()]
    replayed = json.loads(invoke("replay", "mbpo", "--task", "Hopper-v4", "--seed", 0))
    assert replayed["mean_return"] == pytest.approx(float(rows[-1]["value"]), rel=0.2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train mpbo", "nearest is 'mbpo'"),
        ("train mbro --set horizon=1 --sweep horizon=2,3", "both set and swept"),
        ("run 03 -p horizn 5", "nearest is 'horizon'"),
        ("run 03 -p horizon", "Expected -p NAME VALUE"),
    ],
)
def test_an_error_is_one_line_and_a_failure(words, message):
    done = subprocess.run([COMMAND, *words.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_after_a_kill_the_same_command_gives_the_same_result(tmp_path, tiny):
    changes = tiny | {"steps": 1600, "warmup_steps": 950, "evaluation_period": 400}
    words = [
        "train",
        "mbpo",
        "--task",
        "Hopper-v4",
        *(f"--set={k}={v}" for k, v in changes.items()),
    ]
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    with subprocess.Popen([COMMAND, *words, "--store", killed]) as process:
        while process.poll() is None and not list(killed.rglob("*.checkpoint")):
            time.sleep(0.01)
        process.kill()
    assert not results("--store", killed)
    outcomes = []
    for store in (killed, unbroken):
        invoke(*words, "--store", store)
        outcomes.append([r for r in results("--store", store) if r["metric"] != "cpu_seconds"])
    assert outcomes[0] == outcomes[1] != []
