"""The chance that a step ends its episode, and what such a step earns."""

import scipy
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, embedding

from mbrl_core.models.adam import Adam
from mbrl_core.models.bags import Bags
from mbrl_core.models.cycles import cycles
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Units

WIDTH, LEARNING_RATE = 64, 1e-2
GOING, ENDING = 192, 64  # rows of each kind in a batch, because endings are rare
CALIBRATION_ROWS = 200_000


class Endings:
    """One classifier of coded states and actions for each bag. The rows must hold an ending."""

    def __init__(
        self,
        inputs: Tensor,
        rewards: Tensor,
        terminated: Tensor,
        bags: Bags,
        steps: int,
        generator: torch.Generator,
    ) -> None:
        sizes = [inputs.shape[1], WIDTH, WIDTH, 2]
        self._network = Mlp(sizes, generator, members=bags.members, activation="silu")
        self._rewards = Units(rewards[terminated, None])
        targets, rows = self._rewards(rewards[:, None])[:, 0], torch.arange(len(inputs))
        labels = (torch.arange(GOING + ENDING) >= GOING).float().expand(bags.members, -1)
        optimiser = Adam(self._network, LEARNING_RATE)
        kinds = (rows[~terminated], GOING), (rows[terminated], ENDING)
        tests = torch.cat([bags.tests(kind, 16 * size) for kind, size in kinds], 1)

        def unseen_error() -> float:
            chances = self._network(inputs[tests])[..., 0].sigmoid()
            return float((chances - terminated[tests].float()).square().mean())

        batches = [bags.batches(*kind) for kind in kinds]
        for _ in cycles(self._network, optimiser, steps, unseen_error):
            going, ending = map(next, batches)
            batch = embedding(torch.cat([going, ending], 1), inputs)
            logits, last_rewards = self._network(batch, learn=True).unbind(2)
            error = (last_rewards[:, GOING:] - targets[ending]).square().mean()
            (binary_cross_entropy_with_logits(logits, labels) + 0.1 * error).backward()
            optimiser.step()
        for member in range(bags.members):
            unseen = bags.unseen(member, rows, CALIBRATION_ROWS)
            self._calibrate(member, inputs[unseen], terminated[unseen])

    def __call__(self, inputs: Tensor, member: int) -> tuple[Tensor, Tensor]:
        """Each row's chance of ending, and its reward if it does. Shapes (rows,)."""
        logits, rewards = self._network(inputs, member=member)[0].unbind(1)
        return logits.sigmoid(), self._rewards.undo(rewards)

    def _calibrate(self, member: int, inputs: Tensor, terminated: Tensor) -> None:
        """Shift the logits until they predict as many endings as the unseen rows have."""
        logits = self._network(inputs, member=member)[0, :, 0].double()
        if 0 < (count := int(terminated.sum())) < len(terminated):
            reach = float(logits.abs().max()) + 50
            shift = scipy.optimize.brentq(
                lambda x: float((logits + x).sigmoid().sum()) - count, -reach, reach
            )
            self._network.layers[-1].bias[member, 0] += shift
