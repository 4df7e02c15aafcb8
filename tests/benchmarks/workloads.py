"""The sizes that both sides of a comparison use, and the way a workload is timed.

A workload prepares itself and returns (a function, the units of work in one call). Run as a
worker, it times one call for each line of input, so that the two sides can take turns. A line
holds the workload's name, its arguments, and any sizes to change, as in ``sbx_update 1 WIDTH=64``.
"""

import sys
import time

STATE, ACTION, BATCH, WIDTH, BUFFER = 11, 3, 256, 256, 100_000  # Hopper's sizes
MEMBERS, ELITES, MODEL_WIDTH, MODEL_STEPS = 7, 5, 200, 100_000
CARTPOLE_ROWS, CARTPOLE_EPOCHS, HORIZON = 20_000, 5, 1000
GAINS = (0.1, 0.5, 10, 2)
SAC_UPDATES, ENSEMBLE_UPDATES = 50, 10

# Whole runs. No episode of this task ends early, so both sides imagine equally many steps.
TASK, WARMUP, SAC_STEPS, MBPO_STEPS = "HalfCheetah-v4", 2000, 1000, 500
REFIT, PASSES, UPDATES, ROLLOUTS, LENGTH = 250, 5, 4, 80, 5


def serve(workloads):
    reply, sys.stdout = sys.stdout, sys.stderr  # peers print
    prepared, usual = {}, dict(globals())
    for line in sys.stdin:
        name, *options = (word for word in line.split() if "=" not in word)
        sizes = dict(word.split("=") for word in line.split() if "=" in word)
        globals().update(usual | {size: int(value) for size, value in sizes.items()})
        if line not in prepared:
            prepared[line] = workloads[name](*options)
            prepared[line][0]()  # compiles, and warms the caches
        work, units = prepared[line]
        start = time.perf_counter()
        work()
        print((time.perf_counter() - start) / units, file=reply, flush=True)
