# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which details matter?
#
# **An ensemble worked in TensorFlow, and its copy in PyTorch failed. Was the library to blame?**
#
# {cite:t}`liu2020` ran MBPO with the authors' model and with one that they wrote themselves. Theirs
# did far worse, and on Walker2d it learned almost nothing. They put that down to the library. But
# their code also trains its model differently, in ten ways. Here both recipes run in one library.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2]  # one data set for each
task: str = "Walker2d-v4"  # any Gymnasium task with box spaces
transitions: int = 12000  # real steps in a data set
fits: int = 10  # fits of each model, as its data grows
counted_steps: list[int] = [0, 250, 500, 750]  # where training stands when an evaluation starts
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.presets import DIFFERENCES
from mbrl_core.experiments.replay import run_to_replay, stored_actor
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.tasks import make_environment
from mbrl_core.values import parse_list

counted_steps = parse_list(str(counted_steps))  # `papermill -p` passes a list as text
experiment = Experiment.of("model-recipes", task, "fast", transitions=transitions, fits=fits)
chapter = Chapter([experiment], seeds, recompute)
runs = chapter.runs(experiment)


def scores(metric, recipe):
    return np.array([run.final(f"{metric}/{recipe}") for run in runs])


# %% mystnb={"figure": {"caption": "Each recipe (vertical lines, the mean over the seeds), and that recipe with one difference switched to the other's (dots, one for each seed). A dot far from the line of its own colour marks a difference that matters.", "name": "fig-recipes"}, "image": {"alt": "The error and the calibration of each recipe with one difference switched."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 2, sharey=True, figsize=(7.5, 4.4))
arms = {
    "authors": ("only", -0.15, "the authors' recipe, with this one difference"),
    "replication": ("all but", 0.15, "the replication's recipe, without it"),
}
for axes, (metric, scale) in zip(panels, {"error": 1, "coverage": 100}.items(), strict=True):
    for recipe, (arm, offset, label) in arms.items():
        values = scale * np.array([scores(metric, f"{arm}/{name}") for name in DIFFERENCES])
        rows = np.indices(values.shape)[0] + offset
        axes.axvline(scale * scores(metric, recipe).mean(), color=COLOURS[recipe], linewidth=1)
        axes.scatter(values, rows, s=16, color=COLOURS[recipe], alpha=0.7, label=label)
panels[0].set(xlabel="unexplained share of the variance", xscale="log")
panels[0].set_yticks(range(len(DIFFERENCES)), DIFFERENCES)
panels[0].xaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
panels[0].xaxis.set_major_formatter("{x:g}")
panels[0].xaxis.set_minor_formatter("")
panels[0].invert_yaxis()
panels[1].set(xlabel="outcomes in the 90% interval (%)", xlim=(0, 100))
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center")
plt.show()

# %% [markdown]
# ## Ten differences
#
# Each is a setting of the ensemble of {doc}`chapter 5 <05_mbpo>`, whose defaults are the authors'.
#
# ```{literalinclude} ../mbrl_core/experiments/presets.py
# :start-at: "DIFFERENCES: dict"
# :end-before: '"""What'
# ```
#
# The first looks like a slip. The loss {eq}`eq-gaussian-loss` expects the log-variance $\ell$, and is
# handed the variance $v = e^\ell$. For an error $\delta$, each term then becomes
#
# $$
# \delta^2 e^{-v} + v.
# $$ (eq-slip)
#
# Whenever $\lvert \delta \rvert < 1$, that is lowest at the smallest possible $v$. For such outputs the
# model heads for no noise at all, and its loss turns into a plain squared error. Nothing crashes.

# %%
log_variances = torch.linspace(-10, 0.5, 1000)
for error in (0.03, 0.3):
    losses = {"right": log_variances, "slipped": log_variances.exp()}
    for name, given in losses.items():
        best = log_variances[(error**2 * torch.exp(-given) + given).argmin()]
        print(f"errors of {error}, {name} loss: noise {(best / 2).exp():.2f}")

# %% [markdown]
# ## Measuring a model without running MBPO
#
# A run of MBPO for each difference would take days. A model can be judged in seconds, on episodes
# that it has never seen. We ask two things of it.
#
# - **Is it accurate?** We divide each output's squared error by that output's variance, and average.
#   In raw units the fast velocities would swamp the height and the angle, which decide a fall.
# - **Does it know its error?** Its 90% interval should hold 90% of the outcomes. MBPO samples from
#   the model, so an interval that is too narrow teaches the policy to count on precision that the
#   robot lacks.
#
# ```{literalinclude} ../mbrl_core/studies/model_recipes.py
# :pyobject: error_and_coverage
# ```
#
# Within a seed, every recipe sees the same data: the first steps of a SAC run, with one episode in
# five held out. Each model is refitted as its share of that data grows, as it would be in MBPO.
# Each ± is a 95% t interval over the seeds.

# %% tags=["hide-input"]
names = {"authors": "the authors'", "replication": "the replication's", "fast": "our"}
columns = {
    "unexplained variance": [f"{Estimate.of(scores('error', name)):.3f}" for name in names],
    "in the 90% interval (%)": [f"{Estimate.of(100 * scores('coverage', n)):.0f}" for n in names],
}
table(pd.DataFrame(columns, index=[f"{name} recipe" for name in names.values()]))

# %% tags=["remove-cell"]
harm = {name: scores("error", f"only/{name}") / scores("error", "authors") for name in DIFFERENCES}
worst, second, *others = sorted(harm, key=lambda name: -harm[name].mean())
best_repair = min(DIFFERENCES, key=lambda name: scores("error", f"all but/{name}").mean())
glue_text(
    worst=f"“{worst}” multiplies the error by {Estimate.of(harm[worst]):.1f}",
    second=f"“{second}” by {Estimate.of(harm[second]):.1f}",
    others=f"{harm[others[-1]].mean():.1f} to {harm[others[0]].mean():.1f}",
    best_repair=f"{scores('error', f'all but/{best_repair}').mean():.1f}",
)

# %% [markdown]
# So the recipe alone can ruin the model, with no change of library. An unexplained share above 1 is
# worse than always predicting the mean. Our recipe is the one that the `fast` presets start from:
# standardised targets, $\beta = 0.5$ and a fixed number of steps in a fit.
#
# Two differences stand out in {numref}`fig-recipes`. Added to the authors' recipe,
# {glue:text}`worst`, and {glue:text}`second`. The second harms every seed, but by such unequal
# amounts that its interval holds 1. The other eight multiply the error by {glue:text}`others`.
#
# The harm is not undone so easily. Mending the loss restores most of the calibration, but the best
# single repair of the replication's recipe still leaves an error of {glue:text}`best_repair`.
# Whoever tried one fix at a time would see little gain, and might well end up blaming the library.
#
# ## A return that is too good
#
# The replication's Hopper curve has a flat floor near 3,500, and spikes above 5,000. The paper leaves
# them unexplained. No Hopper policy in this book comes near those spikes.
#
# Its code evaluates with the object that collects training data. That object counts steps, and
# restarts the robot when its count reaches 1,000. An evaluation restarts the robot too, but does not
# clear the count. Here is that mistake, with a stored policy from {doc}`chapter 5 <05_mbpo>`.

# %% tags=["nbval-ignore-output"]
hopper = Experiment.of("mbpo", "Hopper-v4", "fast")
actor = stored_actor(run_to_replay(hopper, seed=0, store=None, any_length=False))


def evaluate_with_a_stale_count(count):
    with make_environment("Hopper-v4") as environment:
        (state, _), total, over = environment.reset(seed=0), 0, False
        while not over:
            action = actor.exploit(torch.tensor(state[None], dtype=torch.float32))
            state, reward, fell, timed_out, _ = environment.step(action.numpy()[0])
            total, over, count = total + reward, fell or timed_out, count + 1
            if count == 1000 and not over:
                state, _ = environment.reset()  # a new episode, and the sum runs on
    return total


returns = {count: evaluate_with_a_stale_count(count) for count in counted_steps}
for count, total in returns.items():
    print(f"{count:3} steps into a training episode: a return of {total:,.0f}")
if counted_steps == [0, 250, 500, 750]:
    assert returns[250] > 1.3 * returns[0]

# %% [markdown]
# One policy earns anything up to twice its true return, depending on where training happened to
# stand. A policy that falls early is hardly affected, so the curve would look normal until the robot
# learns to stay up. This probably explains the spikes, and the replication's lead over the authors
# on Hopper. It is an inference from the code, since no logs of those runs are published.
#
# This book evaluates in a separate environment, which training never touches.
#
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.
# The paper measures returns, not models, so it has no figure for either row.

# %% tags=["hide-input"]
worse = scores("error", "replication") / scores("error", "authors")
overconfident = 100 * (scores("coverage", "authors") - scores("coverage", "replication"))
glue_text(least_ratio=f"{worse.min():.1f}")
show_claims(
    {
        "recipe": Claim(
            "In one library, the replication's model is less accurate (ratio of errors)",
            "none",
            worse,
            ".1f",
            at_least=1,
        ),
        "calibration": Claim(
            "Its interval holds fewer outcomes (percentage points)",
            "none",
            overconfident,
            ".1f",
            at_least=0,
        ),
    }
)

# %% [markdown]
# The ratio is large in every seed, and at least {glue:text}`least_ratio`. But it varies so much that
# the interval from three seeds reaches below 1.
#
# ## Departures from the paper
#
# 1. The paper compares the two models by MBPO's return. We compare the models themselves. Its
#    ablations of the refit period, the real ratio and the number of rollouts are not in the book.
# 2. The ensembles have four members of width 128, with three elites, where the paper has seven of
#    width 200 with five. `mbrl-book train model-recipes --preset paper` has the paper's sizes.
# 3. A model gets ten fits, where MBPO would make about thirty in as many steps. That is hardest on
#    the recipes that make one pass in a fit.
# 4. The ten differences are read from the replication's published code. We cannot be sure that this
#    code made its figures.
#
# ## Exercises
#
# 1. Does one pass in a fit catch up, given as many fits as MBPO would make? This takes about
#    ten minutes.
#
#    ```bash
#    mbrl-book run 07 -p fits 30 -p transitions 4000 -p seeds 0 --out many-fits.html
#    ```
#
# 2. Do the same differences matter on the hopper? This takes about ten minutes.
#
#    ```bash
#    mbrl-book run 07 -p task Hopper-v4 -p seeds 0 --out hopper.html
#    ```
