"""The ``mbrl-book`` command. Each command imports what it needs, so that ``--help`` is quick."""

import csv
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mbrl_core import places
from mbrl_core.errors import BookError

app = typer.Typer(
    help="Build the book, re-run its chapters, train its learners, and evaluate policies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AlgorithmName = Annotated[
    str,
    Argument(help="mbro, fqe, nfq, bsf-nfq, sac, mbpo, mve, steve, slbo, dhmbpo, or a study."),
]
TaskId = Annotated[str, Option(help="A Gymnasium id.")]
Preset = Annotated[str, Option(help="paper or fast.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting. Repeatable.")
]
StoreFolder = Annotated[
    Path | None, Option(help="Use this folder alone, not the published runs and your own.")
]


@app.command()
def build(
    update: Annotated[bool, Option(help="Also rewrite the committed notebooks.")] = False,
    execute: Annotated[bool, Option(help="Run the chapters, or use their saved outputs.")] = True,
) -> None:
    """Execute every chapter and render the book into _build/html."""
    from mbrl_core.publishing.book import build_book

    print(f"The book is at {build_book(update=update, execute_chapters=execute)}")


@app.command()
def init(folder: Path) -> None:
    """Copy the book's sources and published runs into FOLDER, ready for build."""
    from mbrl_core.publishing.book import copy_book

    copy_book(places.shipped_book(), folder)
    print(f"Run `mbrl-book build` in {folder}.")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    chapter: Annotated[str, Argument(help="A chapter's name or number, such as 03.")],
    out: Annotated[Path | None, Option(help="An .ipynb or .html file to write.")] = None,
) -> None:
    """Execute one chapter. Change a parameter with -p NAME VALUE, which can be repeated."""
    from mbrl_core.publishing.book import run_chapter

    # Typer has no repeatable option with two values, so these are read here.
    words = context.args
    if len(words) % 3 or any(flag not in ("-p", "--parameter") for flag in words[::3]):
        raise BookError(f"Expected -p NAME VALUE after the chapter, not '{' '.join(words)}'.")
    for name in (name for name in words[1::3] if words[1::3].count(name) > 1):
        raise BookError(f"The parameter '{name}' is given twice; separate a list with commas.")
    print(f"Wrote {run_chapter(chapter, dict(zip(words[1::3], words[2::3], strict=True)), out)}")


@app.command()
def train(
    algorithm: AlgorithmName,
    task: TaskId = "CartPole-v1",
    preset: Preset = "fast",
    seeds: Annotated[str, Option(help="Whole numbers, separated by commas.")] = "0",
    changes: Changes = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="NAME=A,B", help="Run each of these values. Repeatable.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Runs at once. [default: cores]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on Dask.")] = None,
    store: StoreFolder = None,
    recompute: Annotated[bool, Option("--recompute", help="Ignore finished runs.")] = False,
) -> None:
    """Run or resume seeds of an algorithm, and store them."""
    from mbrl_core.experiments.experiment import Experiment
    from mbrl_core.experiments.runner import get_sweep
    from mbrl_core.values import parse_list, parse_sweep

    fixed, swept = _parse_changes(changes), parse_sweep(sweep or [])
    for name in fixed.keys() & swept[0].keys():
        raise BookError(f"The setting '{name}' is both set and swept.")
    experiments = [Experiment.of(algorithm, task, preset, **fixed | each) for each in swept]
    try:
        found = get_sweep(
            experiments,
            parse_list(seeds),
            recompute=recompute,
            store=store,
            jobs=jobs,
            scheduler=scheduler,
        )
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to go on.", file=sys.stderr)
        raise
    for values, runs in zip(swept, found, strict=True):
        label = "".join(f"{name}={value}, " for name, value in values.items())
        for done in runs:
            print(f"{label}seed {done.seed}: {done.summary()}")


@app.command()
def results(
    store: Annotated[Path | None, Option(help="A store. [default: the published runs]")] = None,
) -> None:
    """Print every metric of every stored run as CSV."""
    from mbrl_core.experiments.store import Store, is_current

    stored, longest = Store(store or places.published_runs()).runs(), {}
    for r in sorted(filter(is_current, stored), key=lambda r: r.settings.get("steps", 0)):
        longest[r.algorithm, r.task, r.preset, r.variant, r.seed] = r
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["algorithm", "task", "preset", "variant", "seed", "step", "metric", "value"])
    for key in sorted(longest):
        for metric, series in longest[key].metrics.items():
            writer.writerows([*key, step, metric, value] for step, value in series.items())
    if stale := sum(not is_current(r) for r in stored):
        print(f"Stale runs left out: {stale}.", file=sys.stderr)


@app.command()
def replay(
    algorithm: AlgorithmName,
    task: TaskId,
    preset: Preset = "fast",
    seed: int = 0,
    changes: Changes = None,
    episodes: Annotated[int, Option(min=1)] = 10,
    store: StoreFolder = None,
) -> None:
    """Play a stored policy in the simulator, and print its returns as JSON."""
    from mbrl_core.experiments.experiment import Experiment
    from mbrl_core.experiments.replay import replay_returns, run_to_replay

    changed = _parse_changes(changes)
    experiment = Experiment.of(algorithm, task, preset, **changed)
    stored = run_to_replay(experiment, seed, store, any_length="steps" not in changed)
    returns = replay_returns(stored, episodes)
    mean, steps = sum(returns) / episodes, stored.settings["steps"]
    print(json.dumps({"mean_return": mean, "returns": returns, "trained_steps": steps}))


def _column(holds: str) -> Any:
    return Option(metavar="NAMES", help=f"The {holds}.")


def _function(does: str) -> Any:
    return Option(metavar="FILE:FUNCTION", help=does)


@app.command()
def evaluate(
    log: Annotated[str, Argument(help="A CSV, Parquet or NPZ file, or a Minari data set.")],
    policy: Annotated[list[str], _function("Maps an array of states to actions. Repeatable.")],
    discount: Annotated[float, Option(help="The discount factor.")] = 0.99,
    as_json: Annotated[bool, Option("--json", help="Print JSON, and the text to stderr.")] = False,
    actions: Annotated[str | None, Option(metavar="KIND", help="discrete or continuous.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="A CSV's decimal mark.")] = None,
    state: Annotated[str | None, _column("state's columns, or their prefix: obs")] = None,
    action: Annotated[str | None, _column("action's columns, or their prefix: action")] = None,
    reward: Annotated[str | None, _column("reward's column: reward")] = None,
    next_state: Annotated[str | None, _column("next state's columns: next_obs")] = None,
    terminated: Annotated[str | None, _column("column that flags real endings")] = None,
    truncated: Annotated[str | None, _column("column that flags time limits")] = None,
    episode: Annotated[str | None, _column("column that labels episodes")] = None,
    starts: Annotated[str | None, _function("Returns the start states.")] = None,
    reward_function: Annotated[str | None, _function("Replaces the learned reward.")] = None,
    termination_function: Annotated[str | None, _function("Replaces the learned endings.")] = None,
    seed: Annotated[int, Option(help="Seeds the models and their rollouts.")] = 0,
    changes: Changes = None,
) -> None:
    """Estimate the value of policies from a log, and say whether to trust each estimate."""
    from mbrl_core.evaluation.files import evaluate_files

    options = {
        **{"discount": discount, "seed": seed, "actions": actions, "decimal": decimal},
        **{"state": state, "action": action, "reward": reward, "next_state": next_state},
        **{"terminated": terminated, "truncated": truncated, "episode": episode, "starts": starts},
        **{"reward_function": reward_function, "termination_function": termination_function},
    }
    with redirect_stdout(sys.stderr):  # whatever the user's own code prints
        report = evaluate_files(log, policy, options | _parse_changes(changes))
    print(report, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(report.to_json())


def _parse_changes(changes: list[str] | None) -> dict[str, Any]:
    from mbrl_core.values import parse_assignments, parse_value

    return {name: parse_value(text) for name, text in parse_assignments(changes or [], "--set")}


def main() -> None:
    try:
        app()
    except (BookError, OSError) as error:
        sys.exit(f"Error: {error}")
