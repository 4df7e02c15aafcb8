"""A chapter's seeds and runs."""

from collections.abc import Sequence

import pandas as pd
import torch

from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.published import published_experiments
from mbrl_core.experiments.runner import check_seeds, get_runs
from mbrl_core.experiments.runs import Run
from mbrl_core.publishing.figures import use_book_style
from mbrl_core.values import parse_list, parse_value


class Chapter:
    """A chapter's experiments under its parameters.

    It is *as published* if they all are, and its seeds are those published for the first.
    ``papermill -p`` passes ``[1, 2]`` and ``false`` as text, so both forms are understood.
    """

    def __init__(
        self, experiments: Sequence[Experiment], seeds: Sequence[int] | str, recompute: bool | str
    ) -> None:
        self.seeds: list[int] = parse_list(str(list(seeds) if isinstance(seeds, range) else seeds))
        check_seeds(self.seeds)
        self._recompute = parse_value(str(recompute))
        if not isinstance(self._recompute, bool):
            raise BookError(f"The parameter 'recompute' must be true or false, not {recompute!r}.")
        published = [(experiment, list(seeds)) for experiment, seeds in published_experiments()]
        known = all(each in [other for other, _ in published] for each in experiments)
        self.as_published = known and (experiments[0], self.seeds) in published
        if not self.as_published:
            print(
                "These are not the published parameters. Numbers, figures and verdicts follow "
                "yours; the remarks between them describe the published runs."
            )
        torch.set_num_threads(1)
        use_book_style()

    def runs(self, experiment: Experiment, most: int | None = None) -> list[Run]:
        """A run for each seed, or for the first ``most``. Prints which had to be computed."""
        return get_runs(experiment, self.seeds[:most], recompute=self._recompute)


def by_case(runs: Sequence[Run]) -> pd.DataFrame:
    """The metrics named ``quantity/case``, with a row for each seed and case."""
    rows: dict[tuple[int, str], dict[str, float]] = {}
    for run in runs:
        for quantity, _, case in (metric.partition("/") for metric in run.metrics):
            if case:
                rows.setdefault((run.seed, case), {})[quantity] = run.final(f"{quantity}/{case}")
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["seed", "case"])
