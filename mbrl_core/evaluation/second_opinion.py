"""FQE on a log, as an opinion that owes nothing to the model."""

from dataclasses import replace

import torch
from torch import Tensor

from mbrl_core.data.logs import Log
from mbrl_core.learners.fitted_q import Controller, one_step_target, possible
from mbrl_core.models.adam import Adam
from mbrl_core.models.coding import Coding
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.models.networks import Mlp

KEPT_ROWS, ROWS_IN_AN_ITERATION, BATCH = 200_000, 2048, 128
FEWEST_ITERATIONS, MOST_ITERATIONS = 200, 5000
WIDTH, LEARNING_RATE = 64, 2e-3


def fqe_value(
    log: Log,
    coding: Coding,
    policy: Controller,
    starts: Tensor,
    discount: float,
    generator: torch.Generator,
) -> float:
    """The mean value of ``starts``. To save time, each fit goes on from the one before."""
    usable = (log.complete | log.steps.terminated).nonzero()[:, 0]
    data = log.steps[usable[torch.randperm(len(usable), generator=generator)[:KEPT_ROWS]]]
    onward = torch.where(data.terminated[:, None], data.states, data.next_states)
    inputs, next_inputs = coding(data.states, data.actions), coding(onward, policy(onward))
    # The network's 0 and 1 stand for the logged behaviour's value, and a usual change in it.
    endings = float(data.terminated.double().mean())
    centre = float(data.rewards.mean()) / (1 - discount * (1 - endings))
    spread = float(data.rewards.std()) / (1 - discount) + abs(centre) * (endings > 0)
    unit = spread / 4 or 1.0

    sizes = [inputs.shape[1], WIDTH, WIDTH, 1]
    network = Mlp(sizes, generator, activation="normalised_relu", hardware=FLOAT32)
    network.layers[-1].matrix.zero_()
    optimiser = Adam(network, LEARNING_RATE)
    # Only the rewards and the terminations are needed from here on.
    data = replace(data, states=inputs[:, :0], actions=inputs[:, :0], next_states=inputs[:, :0])

    def q(coded: Tensor) -> Tensor:
        return possible(centre + unit * network(coded)[0, :, 0].double(), data, discount)

    iterations = min(max(round(6 / (1 - discount)), FEWEST_ITERATIONS), MOST_ITERATIONS)
    for iteration in range(iterations):
        optimiser.rate = LEARNING_RATE * (1 - iteration / iterations)
        rows = torch.randint(len(data), (ROWS_IN_AN_ITERATION,), generator=generator)
        targets = one_step_target(data[rows], q(next_inputs.index_select(0, rows)), discount)
        table = [inputs.index_select(0, rows), ((targets - centre) / unit).float()]
        optimiser.least_squares(torch.column_stack(table), BATCH)
    return float(q(coding(starts, policy(starts))).mean())
