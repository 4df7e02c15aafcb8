# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own data
#
# **What would this controller earn, and can the log tell?**
#
# This page is a report. It takes a log of a plant's steps and some policies, and estimates each
# policy's value without trying it on the plant. The findings come first. The rest says how they were
# reached, and how often the method has been right where the truth is known.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
log: str = ""  # a CSV, Parquet or NPZ file, or a Minari data set; empty for the example
policy: str = ""  # FILE:FUNCTION, or several with commas between; empty for the example's
discount: float = 0.99  # γ
options: dict = {}  # the other options of `mbrl-book evaluate`, by name
seeds: list[int] = [0, 1, 2]  # of the track record
recompute: bool = False  # ignore the track record's stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mbrl_core import places
from mbrl_core.errors import BookError
from mbrl_core.evaluation.files import evaluate_files
from mbrl_core.evaluation.functions import load_function
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.chapter import Chapter, by_case
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, plot_estimates
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.studies.testbeds import NEVER_TUNED, TESTBEDS
from mbrl_core.studies.track_record import scores
from mbrl_core.values import parse_value

options = parse_value(options) if isinstance(options, str) else options  # `papermill -p` gives text
experiments = {task: Experiment.of("track-record", task, "fast") for task in TESTBEDS}
chapter = Chapter(list(experiments.values()), seeds, recompute)

example, folder = places.current_book() / "notebooks" / "example", Path.cwd()
policies = [address.strip() for address in policy.split(",") if address.strip()]
on_example = not log
if on_example:
    columns = {"state": ["Level (mm)", "Inflow (m³/s)", "Supply (V)"], "action": "Valve"}
    options = columns | {"reward": "Energy", "terminated": "Overflow", "episode": "Shift"} | options
    log = str(example / "log.csv") if policies else "log.csv"
    if not policies:
        names = "current", "tighter", "greedy", "drain"
        policies, folder = [f"controllers.py:{name}" for name in names], example
elif not policies:
    raise BookError("Name a policy for your log, with -p policy FILE:FUNCTION.")

# %% [markdown]
# ## Findings

# %% tags=["hide-input", "nbval-ignore-output"]
with chdir(folder):
    report = evaluate_files(log, policies, {"discount": discount} | options)
print(*report.findings(), sep="\n")
table(report.table(), index=False)

# %% mystnb={"figure": {"caption": "Each policy's estimated value, with its 95% interval. Grey marks an estimate that is not to be trusted. FQE is a second opinion that uses no model.", "name": "fig-report"}, "image": {"alt": "Each policy's estimated value and its interval."}} tags=["hide-input", "nbval-ignore-output"]
ranking = report.ranking
figure, axes = plt.subplots(figsize=(7.5, 1.3 + 0.35 * len(ranking)))
for row, found in enumerate(ranking):
    colour = COLOURS["MBRO" if found.trusted else "untrusted"]
    axes.plot([found.low, found.high], [row, row], color=colour, linewidth=3)
    axes.plot(found.value, row, "o", color=colour, markersize=8)
rows = range(len(ranking))
axes.plot([], [], "o-", color=COLOURS["MBRO"], label="model rollouts")
axes.plot([found.fqe_value for found in ranking], rows, "v", color=COLOURS["FQE"], label="FQE")
if on_example:  # its plant is made up, so the truth is known
    first_states = pd.read_csv(example / "log.csv").groupby("Shift").head(1)[columns["state"]]
    with chdir(folder):
        true_value = load_function(f"{example / 'tank.py'}:true_value")
        truths = [true_value(load_function(f.name), first_states, report.discount) for f in ranking]
    axes.plot(truths, rows, "x", color=COLOURS["truth"], label="truth")
# An interval that is not trusted may run off the page.
shown = [x for f in ranking for x in (f.value, f.fqe_value, *(f.low, f.high)[: 2 * f.trusted])]
axes.set_xlim(min(shown) - 0.2 * np.ptp(shown) - 1e-9, max(shown) + 0.2 * np.ptp(shown) + 1e-9)
axes.set_yticks(rows, [found.name for found in ranking], parse_math=False)
axes.set(xlabel="value, in the units of the reward", ylim=(len(ranking) - 0.5, -0.5))
figure.legend(loc="outside lower center", ncols=3)
plt.show()

print(f"The log is {Path(log).name}.", *report.basis(), sep="\n")
if on_example:
    print(
        "This is the book's example, in notebooks/example: a made-up water tank, whose level earns "
        "more the nearer it stands to overflowing. Its operators never drained it."
    )
if folder == example and (discount, len(options)) == (0.99, 5):
    verdicts = {f.name.split(":")[1]: (f, truth) for f, truth in zip(ranking, truths, strict=True)}
    assert not verdicts["drain"][0].trusted
    for found, truth in (verdicts["current"], verdicts["tighter"]):
        assert found.trusted
        assert abs(found.value - truth) < 8

# %% [markdown]
# For a report on a log of your own, name it and your policies. {doc}`../book/your_log` lists the
# formats and the options.
#
# ```bash
# mbrl-book run 10 -p log log.csv -p policy mine.py:careful,mine.py:bold --out report.html
# ```
#
# ## How a value is estimated
#
# The method is the model rollout of {doc}`chapter 3 <03_fqe_vs_mbro>`: learn the plant from the log,
# run the policy in that model, and add up the discounted rewards. A stranger's plant needs three
# things that the cart-pole did not.
#
# **Endings are learned.** A step either ends its episode or leads on, so the model has two parts:
#
# $$
# p(\text{end} \mid s, a) \quad\text{and}\quad p(r, s' \mid s, a, \text{no end}).
# $$ (eq-two-parts)
#
# Neither needs the state after the last step, which many logs lack. The second is a linear fit, plus
# the probabilistic networks of {doc}`chapter 5 <05_mbpo>` for what that leaves.
#
# **Noise is replayed.** Real disturbances come in bursts and jumps, and those are what trip a plant.
# So a rollout does not add Gaussian noise. It adds an error that the model really made, on a nearby
# row that it was not trained on.
#
# ```{literalinclude} ../mbrl_core/models/log_model.py
# :pyobject: Member
# ```
#
# **Five models give five answers.** Each is fitted to its own bootstrap sample of the log, and plays
# 400 whole rollouts by itself. The value is the mean of the middle three.
#
# ## How it decides what to trust
#
# The five models differ by chance, so their spread shows how much the log leaves open. But far from
# the data they can all make the same mistake, as {doc}`chapter 8 <08_when_to_trust>` shows. So the
# interval has a second term:
#
# $$
# \hat V \pm \Big( t \, \sigma \sqrt{1 + 1/5} \;+\; (0.003 + f / 2) \, R \Big).
# $$ (eq-log-interval)
#
# Here $\sigma$ is the deviation of the five values, $t = 2.78$ is Student's factor, and $R$ is the
# range that the logged rewards allow a value. $f$ is the share of the rollouts' discounted steps that
# are *lost*: beyond a column's logged range, or twice as far from every logged row as 99% of the log's
# own rows are. With more than 400 start states, the error of sampling them joins the first term.
#
# The second term is a rule of thumb, and so are the limits at which an estimate stops being trusted.
# The track record is their only warrant.
#
# ## Track record
#
# Each task below has six policies: simple rules or, for Hopper, those of chapter 5 with more or less
# noise and strength. Four of them made the log, with extra noise in their actions, so the log
# supports them. The other two were never run. A log has 20,000 steps, or
# 100,000 for Hopper, and the pendulum's motor is noisy. Each true value is a mean over 60 to 1,600
# simulated episodes from the log's own first states.
#
# The settings are the defaults. They were chosen on CartPole, Pendulum, Hopper and some made-up
# plants, with other seeds. Acrobot and the mountain car played no part in that.

# %% tags=["hide-input"]
record = pd.concat(
    {task: by_case(chapter.runs(experiment)) for task, experiment in experiments.items()},
    names=["task"],
)
record["covered"] = record.truth.between(record.low, record.high)

# %% mystnb={"figure": {"caption": "Estimates against true values, for six policies and every seed. Bars are 95% intervals. Grey estimates were marked as not to be trusted.", "name": "fig-track-record"}, "image": {"alt": "Estimated against true values on five tasks."}} tags=["hide-input"]
figure, panels = plt.subplots(2, 3, figsize=(7.5, 5))
for axes, task in zip(panels.flat, TESTBEDS, strict=False):
    plot_estimates(axes, record.loc[task])
    axes.set_title(task, fontsize="medium")
figure.supxlabel("true value", fontsize="medium")
figure.supylabel("estimated value", fontsize="medium")
panels[1, 2].axis("off")
panels[1, 2].legend(*axes.get_legend_handles_labels(), loc="center")
plt.show()

# %% [markdown]
# The next table scores all six policies, trusted or not, with the range of their true values as the
# unit. *Error* is the mean absolute error. *Regret* is what is lost by choosing the policy with the
# highest estimate. Each is a mean over the seeds.


# %% tags=["hide-input"]
def score(estimates):
    """The three scores of each task and seed."""
    groups = record.groupby(["task", "seed"], sort=False)
    return groups.apply(lambda x: pd.Series(scores(x[estimates].to_numpy(), x.truth.to_numpy())))


ours, by_fqe = score("value"), score("fqe_value")
trusted, supported = record[record.trusted == 1], record[record.logged == 1]
summary = {
    task + " (never tuned on)" * (task in NEVER_TUNED): {
        "error": f"{ours.error[task].mean():.3f}",
        "our FQE's error": f"{by_fqe.error[task].mean():.3f}",
        "rank correlation": f"{ours['rank correlation'][task].mean():.2f}",
        "regret": f"{ours.regret[task].mean():.3f}",
        "trusted, of the supported": f"{supported.trusted[task].sum():.0f} of {len(supported.loc[task])}",
        "interval right, of the trusted": f"{trusted.covered[task].sum()} of {len(trusted.loc[task])}",
    }
    for task in TESTBEDS
}
summary = pd.DataFrame(summary).T
table(summary.iloc[:, :4])

# %% [markdown]
# The checks should pass what the log supports, and the intervals that pass should hold the truth.

# %% tags=["hide-input"]
table(summary.iloc[:, 4:])

# %% tags=["remove-cell"]
spans = record.groupby(["task", "seed"]).truth.transform(np.ptp)
misses = (record.value - record.truth).abs() / spans
glue_text(
    worst_trusted=f"{misses[record.trusted == 1].max():.1%}",
    worst_untrusted=f"{misses[record.trusted == 0].max():.0%}",
    trusted_error=f"{Estimate.of(100 * misses[record.trusted == 1].groupby('seed').mean()):.1f}%",
)

# %% [markdown]
# A trusted estimate is off by {glue:text}`trusted_error` of that range on average, and by
# {glue:text}`worst_trusted` at worst. The worst of the others is off by {glue:text}`worst_untrusted`.
#
# ### Beside d3rlpy
#
# The usual tool for this job is the FQE of d3rlpy {cite:p}`seno2022`. `make rivals` runs both on the
# logs of seed 0, and rewrites this table.
#
# ```{include} ../book/rivals_table.txt
# ```
#
# d3rlpy 2.8.1 keeps its defaults. We standardise its states, scale its rewards, and give it 50,000
# gradient steps for each policy, which is 500 updates of its target network. It sometimes diverges,
# so its values are clipped, like ours, to what the logged rewards allow. Times are for all six
# policies, on one core. Ours include the intervals and our own FQE. On the pendulum and on Hopper,
# most of d3rlpy's error comes from the two policies that the log does not support.
#
# ## Verdict
#
# Each ± is a 95% t interval over the seeds, with the five tasks pooled in each. A claim holds if that
# whole interval passes the test. No paper makes these claims.

# %% tags=["hide-input"]
show_claims(
    {
        "ranks": Claim(
            "From a log alone, rollouts rank policies rightly (rank correlation)",
            "none",
            ours["rank correlation"].groupby("seed").mean(),
            ".2f",
            at_least=0.9,
        ),
        "covers": Claim(
            "A trusted interval holds the truth (%)",
            "none",
            100 * trusted.covered.groupby("seed").mean(),
            ".0f",
            at_least=90,
        ),
        "answers": Claim(
            "Policies that the log supports are trusted (%)",
            "none",
            100 * supported.trusted.groupby("seed").mean(),
            ".0f",
            at_least=80,
        ),
    }
)

# %% [markdown]
# These tasks are simulators, whose states hold all that matters and whose laws never change. A real
# plant wears, and its operators act on things that no column records. Try the best policy with care
# before you rely on it.
#
# ## Exercises
#
# 1. A short view forgives a risky level. Does the greedy controller win when the discount is 0.9?
#
#    ```bash
#    mbrl-book run 10 -p discount 0.9 --out short-view.html
#    ```
#
# 2. Leave the inflow out of the state, as if it had no sensor. Which check notices? The controller
#    `drain` is the only one that can do without it.
#
#    ```bash
#    mbrl-book run 10 -p options "{state: [Level (mm)]}" -p policy notebooks/example/controllers.py:drain --out no-sensor.html
#    ```
