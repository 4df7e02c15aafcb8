"""Results as text on a page: numbers glued into the prose, and tables."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd
from IPython.display import HTML, display
from myst_nb import glue

from mbrl_core.experiments.experiment import Experiment


class _Text(str):
    def __repr__(self) -> str:
        return json.dumps(self, ensure_ascii=False)  # glue stores this; repr escapes some spaces


def glue_text(**texts: str) -> None:
    """Store finished strings for the prose to quote. nbval compares them too."""
    for name, text in texts.items():
        glue(name, _Text(text), display=False)


def table(frame: pd.DataFrame, *, index: bool = True) -> None:
    """Show a table of finished strings, whole."""
    html = frame.to_html(index=index, border=0, classes="results")
    display(HTML(html.replace(" ± ", "&nbsp;±&nbsp;")))


def preset_table(
    algorithm: str, tasks: Sequence[str], always: Mapping[str, str] | None = None
) -> None:
    """Show where an algorithm's two presets differ, after some labelled settings in any case."""
    paper, fast = (_by_setting(algorithm, tasks, preset) for preset in ("paper", "fast"))
    names = list(dict.fromkeys([*(always or {}), *(n for n in paper if paper[n] != fast[n])]))
    columns = {f"setting of {algorithm}": names}
    if always:
        columns["in the paper"] = [always.get(name, "") for name in names]
    columns |= {"paper": [paper[n] for n in names], "fast": [fast[n] for n in names]}
    table(pd.DataFrame(columns), index=False)


def _by_setting(algorithm: str, tasks: Sequence[str], preset: str) -> dict[str, str]:
    """Each setting's value, or its value for each task where they differ."""
    each = [dict(Experiment.of(algorithm, task, preset).settings) for task in tasks]
    values = {name: [str(settings[name]) for settings in each] for name in each[0]}
    return {
        n: "; ".join(texts if len(set(texts)) > 1 else texts[:1]) for n, texts in values.items()
    }
