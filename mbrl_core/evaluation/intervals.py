"""An interval from the spread of an ensemble."""

import math

import scipy
from torch import Tensor


def prediction_interval(values: Tensor) -> tuple[Tensor, Tensor]:
    """Where 95% of further members would fall, given ``values`` of shape (members, ...).

    It treats the truth as one more member, so it cannot see a mistake that all of them share.
    """
    members = len(values)
    factor = float(scipy.special.stdtrit(members - 1, 0.975)) * math.sqrt(1 + 1 / members)
    return values.mean(0) - factor * values.std(0), values.mean(0) + factor * values.std(0)
