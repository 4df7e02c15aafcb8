"""Means over seeds, with Student's t intervals. A bootstrap covers too little with so few."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy


@dataclass(frozen=True)
class Estimate:
    """A mean, and the half-width of its 95% interval, which is infinite for one seed."""

    mean: float
    margin: float
    count: int

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        sample = np.array(list(values), float)
        count, margin = len(sample), math.inf
        if count > 1:
            factor = scipy.special.stdtrit(count - 1, 0.975)
            margin = float(factor * sample.std(ddof=1) / math.sqrt(count))
        return cls(float(sample.mean()), margin, count)

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    def __format__(self, style: str) -> str:
        mean = format(self.mean, f"z{style}")  # never "-0.0"
        return mean if self.count == 1 else f"{mean} ± {self.margin:{style}}"
