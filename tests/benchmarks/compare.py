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

SAC_UPDATES = {
    "SBX, 1 update a call": "sbx_update 1",
    f"SBX, {w.SAC_UPDATES} a call": f"sbx_update {w.SAC_UPDATES}",
    "Stable-Baselines3": "sb3_update",
    "mbrl-lib": "mbrl_update",
}
SAC_RUNS = {"SBX": "sac_run sbx", "Stable-Baselines3": "sac_run stable_baselines3"}
FITS, STEPS = {"mbrl-lib": "mbrl_ensemble_update"}, {"mbrl-lib": "mbrl_model_steps"}
TINY, HUGE = "WIDTH=48 BATCH=60 STATE=3 ACTION=1", "WIDTH=400 BATCH=500 STATE=348 ACTION=17"
SMALL = "WIDTH=128 MEMBERS=4 ELITES=4 MODEL_WIDTH=128"

# A description, our workload, each peer's workload, and the sizes that are not the usual ones.
COMPARISONS = [
    ("One epoch of the five cart-pole networks", "cartpole_fit", {"eager torch": "eager_fit"}, ""),
    ("20,000 × 1,000 informed steps", "cartpole_rollout", {"eager torch": "eager_rollout"}, ""),
    ("SAC update, 2×48, batch 60, 3 variables", "sac_update", SAC_UPDATES, TINY),
    ("SAC update, 2×256, batch 256", "sac_update", SAC_UPDATES, ""),
    ("SAC update, 2×400, batch 500, 348 variables", "sac_update", SAC_UPDATES, HUGE),
    ("Ensemble step, 7 × 4×200", "ensemble_update", FITS, ""),
    ("Ensemble step, 7 × 4×50, batch 32", "ensemble_update", FITS, "MODEL_WIDTH=50 BATCH=32"),
    ("100,000 model steps", "model_steps", STEPS, ""),
    ("1,000 steps of a SAC run, 2×128", "sac_run", SAC_RUNS, SMALL),
    ("Whole MBPO run, 2×128 and 4 × 4×128", "mbpo_run", {"mbrl-lib": "mbrl_run"}, SMALL),
]


def start(python, script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [python, HERE / script], env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes
    )


def milliseconds(worker, workload):
    print(workload, file=worker.stdin, flush=True)
    return 1000 * float(worker.stdout.readline())


def compare(ours, peers):
    for description, name, rivals, sizes in COMPARISONS:
        formats = {"float32", "float32" if "cartpole" in name else AUTO.number_format}
        turns = {(ours, precision): f"{name} {precision}" for precision in formats}
        turns |= {(peers, rival): workload for rival, workload in rivals.items()}
        rounds = [
            {key: milliseconds(key[0], f"{job} {sizes}") for key, job in turns.items()}
            for _ in range(ROUNDS)
        ]
        times = {key[1]: statistics.median(each[key] for each in rounds) for key in turns}
        for precision in sorted(formats):
            mine, (best, *others) = times[precision], sorted(rivals, key=times.get)
            rest = "; ".join(f"{rival}: {times[rival] / mine:.1f}×" for rival in others)
            yield (
                f"| {description} | {precision} | {mine:,.{2 if mine < 10 else 0}f} | {best} "
                f"| **{times[best] / mine:.1f}×** | {rest} |"
            )


def main(peer_python):
    if hasattr(os, "sched_setaffinity"):  # JAX uses every core that it may
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    lines = [
        "| Work | Format | Ours (ms) | Fastest peer | Ratio | Other peers |",
        "|-|-|-:|-|-:|-|",
    ]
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
