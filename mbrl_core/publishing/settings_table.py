"""A Sphinx directive that lists algorithms' settings, so that the manual cannot fall behind."""

import json
from collections import defaultdict

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from mbrl_core.evaluation.offline import EvaluationSettings
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.settings import Settings

PLAIN_TASK = "Pendulum-v1"  # no preset has changes for it


def _defaults(algorithm: str) -> Settings:
    if algorithm == "evaluate":
        return EvaluationSettings()
    if ALGORITHMS[algorithm].learner:
        return Experiment.of(algorithm, PLAIN_TASK, "paper").settings
    return ALGORITHMS[algorithm].settings()


class SettingsTable(SphinxDirective):
    """``{settings} sac mbpo`` makes one table. A shared setting appears once."""

    required_arguments, optional_arguments = 1, len(ALGORITHMS)

    def run(self) -> list[nodes.Node]:
        users = defaultdict(list)
        for algorithm in self.arguments:
            settings = _defaults(algorithm)
            for name, default in settings:
                meaning = " ".join(str(type(settings).model_fields[name].description).split())
                users[name, json.dumps(default), meaning].append(algorithm)
        lines = ["| Setting | Default | Meaning |", "|-|-|-|"]
        for (name, default, meaning), algorithms in sorted(users.items()):
            who = "" if algorithms == self.arguments else f"*For {', '.join(algorithms)}.*"
            lines.append(f"| `{name}` | `{default}` | {meaning} {who} |")
        return self.parse_text_to_nodes("\n".join(lines))


def setup(app: Sphinx) -> None:
    app.add_directive("settings", SettingsTable)
