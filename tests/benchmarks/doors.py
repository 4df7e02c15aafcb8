"""Time the same work through each interface, and rewrite the tables that the book shows."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from growth import write_log

from mbrl_core.evaluation.files import evaluate_files
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.machine import describe_machine
from mbrl_core.experiments.runner import get_runs

TABLE = Path(__file__).parents[2] / "book" / "doors_table.txt"
TASK, STEPS = "Reacher-v5", 6000  # nothing was tuned on it, and 5,000 steps are the warm-up
POLICY = """
def steer(states):  # a plain loop, as a newcomer would write it
    return [max(-1, min(1, -state[0] / 2)) for state in states]
"""
MBPO = f"train mbpo --task {TASK} --set steps={STEPS} --recompute --seeds"

# The work: as a call, as a command, and as the chapter that holds it.
FEATURES = {
    "Rollout errors on the cart-pole": (
        lambda: get_runs(Experiment.of("rollouts", "CartPole-v1", "paper"), [100], recompute=True),
        "train rollouts --preset paper --seeds 100 --recompute",
        "run 02 -p seeds 100 -p recompute true",
    ),
    f"MBPO on {TASK}, {STEPS:,} steps": (
        lambda: get_runs(Experiment.of("mbpo", TASK, "fast", steps=STEPS), [100], recompute=True),
        f"{MBPO} 100",
        f"run 05 -p tasks {TASK} -p steps {STEPS} -p seeds 100 -p recompute true -p live_steps 510",
    ),
    "`evaluate` of a policy that is a Python loop": (
        lambda: evaluate_files("log.csv", ["policy.py:steer"], {}),
        "evaluate log.csv --policy policy.py:steer",
        "run 10 -p log log.csv -p policy policy.py:steer",
    ),
}


def seconds(work, **variables):
    began = time.perf_counter()
    if callable(work):
        work()
    else:
        command = [Path(sys.executable).with_name("mbrl-book"), *shlex.split(work)]
        subprocess.run(command, env=os.environ | variables, check=True)
    return f"{time.perf_counter() - began:.1f}"


def main():
    lines = ["| Work | Python | Command | Chapter | First command |", "|-|-:|-:|-:|-:|"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["MBRL_BOOK_STORE"] = folder
        write_log("log.csv", 20_000)
        Path("policy.py").write_text(POLICY)
        for number, (name, (call, command, chapter)) in enumerate(FEATURES.items()):
            call()  # fills the cache of compiled kernels
            cold = seconds(command, NUMBA_CACHE_DIR=f"{folder}/kernels{number}")
            times = [*map(seconds, (call, command, chapter)), cold]
            lines.append(f"| {name} | {' | '.join(times)} |")
        lines += [
            f"| That MBPO run with two seeds | | {seconds(f'{MBPO} 100,101')} | | |",
            f"| `--help` | | {seconds('--help')} | | |",
            f"\nSeconds on the clock, with {os.cpu_count()} cores. "
            f"Processor: {describe_machine()['processor']}.",
        ]
    TABLE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
