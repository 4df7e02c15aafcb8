"""Time the updates on a GPU beside eager torch, and write the table into the book's folder."""

import copy
import statistics
import time
from itertools import pairwise
from pathlib import Path

import ours
import torch
import workloads as w
from torch import nn
from torch.nn.functional import mse_loss, softplus

from mbrl_core.cores import one_core
from mbrl_core.models.hardware import Hardware

TABLE = Path(__file__).parents[2] / "book" / "gpu_table.txt"
DEVICE, ROUNDS, CALLS = "cuda", 5, 10


def perceptron(inputs, outputs):
    hidden = nn.Linear(inputs, w.WIDTH), nn.ReLU(), nn.Linear(w.WIDTH, w.WIDTH), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(w.WIDTH, outputs))


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def eager_sac_update():
    with torch.device(DEVICE):
        actor = perceptron(w.STATE, 2 * w.ACTION)
        critics = nn.ModuleList(perceptron(w.STATE + w.ACTION, 1) for _ in range(2))
        log_alpha = torch.zeros(1, requires_grad=True)
        buffer = torch.randn(w.BUFFER, 2 * w.STATE + w.ACTION + 2)
    targets = copy.deepcopy(critics)
    groups = actor.parameters(), critics.parameters(), [log_alpha]
    for_actor, for_critics, for_alpha = (torch.optim.Adam(g, 3e-4, fused=True) for g in groups)

    def sample(states):
        means, log_deviations = actor(states).chunk(2, 1)
        log_deviations, noise = log_deviations.clamp(-20, 2), torch.randn_like(means)
        actions = (means + log_deviations.exp() * noise).tanh()
        terms = 0.5 * noise.square() + log_deviations + (1 + 1e-6 - actions.square()).log()
        return torch.cat([states, actions], 1), -terms.sum(1, keepdim=True)

    def update():
        rows = buffer[torch.randint(w.BUFFER, (w.BATCH,), device=DEVICE)]
        pairs, rewards, next_states, ends = rows.split([w.STATE + w.ACTION, 1, w.STATE, 1], 1)
        with torch.no_grad():
            alpha, (next_pairs, log_densities) = log_alpha.exp(), sample(next_states)
            values = torch.minimum(*(q(next_pairs) for q in targets)) - alpha * log_densities
            wanted = rewards + 0.99 * (ends < 2) * values
        descend(
            for_critics, mse_loss(critics[0](pairs), wanted) + mse_loss(critics[1](pairs), wanted)
        )
        pairs, log_densities = sample(pairs[:, : w.STATE])
        descend(
            for_actor, (alpha * log_densities - torch.minimum(*(q(pairs) for q in critics))).mean()
        )
        descend(for_alpha, -(log_alpha * (log_densities.detach() - w.ACTION)).mean())
        with torch.no_grad():
            torch._foreach_lerp_(list(targets.parameters()), list(critics.parameters()), 0.005)

    count = w.SAC_UPDATES
    return lambda: [update() for _ in range(count)], count


def eager_ensemble_update():
    outputs = w.STATE + 1
    sizes = [w.STATE + w.ACTION, *[w.MODEL_WIDTH] * 4, 2 * outputs]
    with torch.device(DEVICE):
        shapes = [(w.MEMBERS, i, o) for i, o in pairwise(sizes)]
        matrices = [nn.Parameter(0.05 * torch.randn(shape)) for shape in shapes]
        biases = [nn.Parameter(torch.zeros(w.MEMBERS, 1, size)) for size in sizes[1:]]
        low, high = (nn.Parameter(torch.full((outputs,), bound)) for bound in (-10.0, 0.5))
        inputs, targets = (torch.randn(w.MEMBERS, w.BATCH, size) for size in (sizes[0], outputs))
    optimiser = torch.optim.Adam([*matrices, *biases, low, high], weight_decay=5e-5, fused=True)

    def update():
        rows = inputs
        for depth, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
            rows = torch.baddbmm(bias, nn.functional.silu(rows) if depth else rows, matrix)
        means, raw = rows.chunk(2, -1)
        log_variances = low + softplus(high - low - softplus(high - raw))
        terms = (means - targets).square() * torch.exp(-log_variances) + log_variances
        descend(optimiser, terms.mean((1, 2)).sum() + 0.01 * (high - low).sum())

    count = w.ENSEMBLE_UPDATES
    return lambda: [update() for _ in range(count)], count


SAC, ENSEMBLE = (ours.sac_update, eager_sac_update), (ours.ensemble_update, eager_ensemble_update)
COMPARISONS = [
    ("SAC update, 2×256, 20 for each real step", *SAC, {"SAC_UPDATES": 20}),
    ("SAC update, 2×256, 1 for each real step", *SAC, {"SAC_UPDATES": 1}),
    ("Ensemble step, 7 × 4×200", *ENSEMBLE, {}),
]


def milliseconds(work, units):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / CALLS / units


def main():
    lines = ["| Work | Ours (ms) | Eager torch (ms) | Ratio |", "|-|-:|-:|-:|"]
    for description, recorded, eager, sizes in COMPARISONS:
        vars(w).update(sizes)
        sides = recorded("auto", DEVICE), eager()
        _, *rounds = ([milliseconds(*side) for side in sides] for _ in range(1 + ROUNDS))
        mine, theirs = map(statistics.median, zip(*rounds, strict=True))
        lines.append(f"| {description} | {mine:.2f} | {theirs:.2f} | **{theirs / mine:.1f}×** |")
        print(lines[-1], flush=True)
    lines.append(f"\nGPU: {torch.cuda.get_device_name()}, with torch {torch.__version__}.")
    TABLE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    with one_core(), Hardware(device=DEVICE).in_use():  # both sides get TF32
        main()
