"""A paper's claims beside our measurements, with verdicts that are computed, never typed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.text import glue_text, table


@dataclass(frozen=True)
class Claim:
    """A claim holds if the mean of ``values``, one for each seed, lies in a stated range."""

    statement: str
    paper: str
    values: Iterable[float]
    style: str
    at_least: float = -math.inf
    at_most: float = math.inf

    def judge(self) -> dict[str, str]:
        ours = Estimate.of(self.values)
        if ours.count == 1:
            verdict = "needs more seeds"
        elif self.at_least <= ours.low and ours.high <= self.at_most:
            verdict = "holds"
        elif ours.high < self.at_least or ours.low > self.at_most:
            verdict = "does not hold"
        else:
            verdict = "within noise"
        low, high = (format(limit, self.style) for limit in (self.at_least, self.at_most))
        test = f"{low} to {high}"
        if math.isinf(self.at_least) or math.isinf(self.at_most):
            test = f"≤ {high}" if math.isinf(self.at_least) else f"≥ {low}"
        return {
            "Claim": self.statement,
            "Paper": _unbroken(self.paper),
            "Ours": _unbroken(f"{ours:{self.style}}") + " " + _unbroken(f"(n = {ours.count})"),
            "Test": _unbroken(test),
            "Verdict": verdict,
        }


def _unbroken(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def show_claims(claims: Mapping[str, Claim]) -> None:
    """Show the verdicts, and glue each cell as ``key-column`` for the front page."""
    rows = {key: claim.judge() for key, claim in claims.items()}
    for key, row in rows.items():
        glue_text(**{f"{key}-{column.lower()}": text for column, text in row.items()})
    table(pd.DataFrame(rows.values()), index=False)
