"""Time the project beside its peers, and rewrite the table that the book shows."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

import workloads as w

from mbrl_core.experiments.machine import describe_machine
from mbrl_core.models.hardware import AUTO

HERE, ROUNDS = Path(__file__).parent, 5
TABLE = HERE.parents[1] / "book" / "speed_table.txt"

# Our workload: its description, and each peer's workload.
COMPARISONS = {
    "cartpole_fit": ("One epoch of the five cart-pole networks", {"eager torch": "eager_fit"}),
    "cartpole_rollout": ("20,000 × 1,000 informed steps", {"eager torch": "eager_rollout"}),
    "sac_update": (
        "SAC update, 2×256, batch 256",
        {
            "SBX, 1 update a call": "sbx_update 1",
            f"SBX, {w.SAC_UPDATES} a call": f"sbx_update {w.SAC_UPDATES}",
            "Stable-Baselines3": "sb3_update",
            "mbrl-lib": "mbrl_update",
        },
    ),
    "ensemble_update": ("Ensemble step, 7 × 4×200", {"mbrl-lib": "mbrl_ensemble_update"}),
    "model_steps": ("100,000 model steps", {"mbrl-lib": "mbrl_model_steps"}),
}


def start(python, script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [python, HERE / script], env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes
    )


def milliseconds(worker, workload):
    print(workload, file=worker.stdin, flush=True)
    return 1000 * float(worker.stdout.readline())


def compare(ours, peers):
    for name, (description, rivals) in COMPARISONS.items():
        formats = {"float32", "float32" if "cartpole" in name else AUTO.number_format}
        turns = {(ours, precision): f"{name} {precision}" for precision in formats}
        turns |= {(peers, rival): workload for rival, workload in rivals.items()}
        rounds = [
            {key: milliseconds(key[0], job) for key, job in turns.items()} for _ in range(ROUNDS)
        ]
        times = {key[1]: statistics.median(each[key] for each in rounds) for key in turns}
        for precision in sorted(formats):
            for rival in rivals:
                mine, theirs = times[precision], times[rival]
                yield (
                    f"| {description} | {precision} | {mine:,.1f} | {rival} | {theirs:,.1f} "
                    f"| {theirs / mine:.1f}× |"
                )


def main(peer_python):
    if hasattr(os, "sched_setaffinity"):  # JAX uses every core that it may
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    lines = ["| Work | Our format | Ours (ms) | Peer | Peer (ms) | Ratio |", "|-|-|-:|-|-:|-:|"]
    with start(sys.executable, "ours.py") as ours, start(peer_python, "peers.py") as peers:
        for line in compare(ours, peers):
            print(line, flush=True)
            lines.append(line)
    machine = describe_machine()
    native = "with" if AUTO.number_format == "bfloat16" else "without"
    lines.append(
        f"\nMeasured on one core. Processor: {machine['processor']}, {native} native bfloat16, "
        f"with torch {machine['torch']} and numba {machine['numba']}."
    )
    TABLE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
