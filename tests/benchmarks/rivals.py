"""Run ``evaluate`` and d3rlpy's FQE on the same logs, and rewrite the table that the book shows."""

import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from mbrl_core.evaluation import evaluate, read_log
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.machine import describe_machine
from mbrl_core.experiments.runner import get_runs
from mbrl_core.learners.fitted_q import possible
from mbrl_core.studies.testbeds import TESTBEDS
from mbrl_core.studies.track_record import make_trial, scores

HERE, SEED = Path(__file__).parent, 0
PEER, BOOK = HERE / "d3rlpy_fqe.py", HERE.parents[1]
TABLE, SCRATCH = BOOK / "book" / "rivals_table.txt", BOOK / "_build" / "rivals"


def peers_results(python, trial):
    """Each policy's value and CPU seconds. They are kept, so a stopped benchmark goes on."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    states, discrete = torch.from_numpy(trial.columns["obs"]), bool(read_log(trial.columns).levels)
    for policy in trial.policies.values():
        arrays = trial.columns | {"chosen": policy(states).numpy(), "discrete": np.array(discrete)}
        contents = b"".join([PEER.read_bytes(), *(array.tobytes() for array in arrays.values())])
        result = SCRATCH / hashlib.sha256(contents).hexdigest()
        if not result.exists():
            np.savez(log := result.with_suffix(".npz"), **arrays)
            one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
            result.write_bytes(subprocess.check_output([python, PEER, log], env=one_thread))
            log.unlink()
        yield [float(word) for word in result.read_text().split()[-2:]]


def compare(python, task):
    experiment = Experiment.of("track-record", task, "fast")
    trial = make_trial(task, SEED, experiment.settings.transitions)
    theirs, seconds = np.array(list(peers_results(python, trial))).T
    theirs = possible(torch.tensor(theirs), read_log(trial.columns).steps, 0.99).numpy()  # as ours
    (run,) = get_runs(experiment, [SEED])
    truth = np.array([run.final(f"truth/{name}") for name in trial.policies])
    policies = [lambda x, act=act: act(torch.from_numpy(x)) for act in trial.policies.values()]
    began = time.process_time()
    ours = np.array([policy.value for policy in evaluate(trial.columns, policies).policies])
    times = time.process_time() - began, seconds.sum()
    mine, peer = scores(ours, truth), scores(theirs, truth)
    styles = {"error": ".3f", "rank correlation": ".2f", "regret": ".3f"}
    cells = [f"{mine[name]:{style}} / {peer[name]:{style}}" for name, style in styles.items()]
    return f"| {task} | {' | '.join(cells)} | {times[0]:,.0f} / {times[1]:,.0f} |"


def main(python):
    lines = ["| Task | Error | Rank correlation | Regret | CPU seconds |", "|-|-:|-:|-:|-:|"]
    for task in TESTBEDS:
        lines.append(compare(python, task))
        print(lines[-1], flush=True)
    lines.append(f"\nEach cell is ours / d3rlpy's. Processor: {describe_machine()['processor']}.")
    TABLE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
