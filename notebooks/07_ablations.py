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
# Then we turn to the details outside the model: how often it is fitted, and how it is rolled out.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2]  # one run of each arm, and one data set, for each
robots: str = "Hopper-v4,Walker2d-v4"  # for MBPO's two models; the first gets every other arm too
steps: int = 0  # MBPO's real steps; 0 gives each arm its published length
task: str = "Walker2d-v4"  # on which the models alone are judged
transitions: int = 12000  # real steps in a data set
fits: int = 10  # fits of each model, as its data grows
counted_steps: list[int] = [0, 250, 500, 750]  # where training stands when an evaluation starts
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.experiments.ablations import ARMS, arm
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.presets import DIFFERENCES
from mbrl_core.experiments.replay import run_to_replay, stored_actor
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.curves import final_level, late_mean, smoothed
from mbrl_core.publishing.figures import COLOURS, plot_seeds
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.tasks import make_environment
from mbrl_core.values import parse_list, parse_names

counted_steps = parse_list(str(counted_steps))  # `papermill -p` passes a list as text
experiment = Experiment.of("model-recipes", task, "fast", transitions=transitions, fits=fits)
robots, control, spoilt = parse_names(robots), "the control", "the replication's model"
arms = {(robots[0], name): arm(name, robots[0], steps) for name in ARMS}
arms |= {(robot, name): arm(name, robot, steps) for robot in robots for name in (spoilt, control)}
changed = [each for (_, name), each in arms.items() if name != control]
chapter = Chapter([experiment, *changed], seeds, recompute)
runs = chapter.runs(experiment)


def scores(metric, recipe):
    return np.array([run.final(f"{metric}/{recipe}") for run in runs])


# %% mystnb={"code_prompt_hide": "Hide the arms' runs", "code_prompt_show": "Show the arms' runs"} tags=["hide-cell"]
arm_runs = {key: chapter.runs(each) for key, each in arms.items()}


# %% mystnb={"figure": {"caption": "The replication's recipe for the model spoils MBPO in torch alone. Both arms are the `fast` preset, and differ only in how the model is trained. Thin lines are seeds, each averaged over the 10,000 steps before, and thick lines are their mean. Compare Fig. 4 of the replication.", "name": "fig-two-models"}, "image": {"alt": "MBPO's return with our model and with the replication's."}} tags=["hide-input"]
def with_control(key):
    """An arm's runs, and the control's runs cut to the same length."""
    return arm_runs[key], [run.cut(arms[key].steps) for run in arm_runs[key[0], control]]


def plot_arms(titles, labels=("with the change", "the control")):
    figure, (panels,) = plt.subplots(1, len(titles), figsize=(7.5, 3), sharey=True, squeeze=False)
    colours = COLOURS["replication"], COLOURS["MBPO"]
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for some_runs, colour, label in zip(with_control(key), colours, labels, strict=True):
            curves = [smoothed(run).rename(lambda step: step / 1000) for run in some_runs]
            plot_seeds(axes, curves, colour, label)
        axes.set(title=title, xlabel="real steps (thousands)")
    panels[0].set(ylabel="return of an episode")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    plt.show()


plot_arms({(robot, spoilt): robot for robot in robots}, ("the replication's recipe", "our recipe"))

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

# %% mystnb={"figure": {"caption": "Each recipe (vertical lines, the mean over the seeds), and that recipe with one difference switched to the other's (dots, one for each seed). A dot far from the line of its own colour marks a difference that matters.", "name": "fig-recipes"}, "image": {"alt": "The error and the calibration of each recipe with one difference switched."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 2, sharey=True, figsize=(7.5, 4.4))
switched = {
    "authors": ("only", -0.15, "the authors' recipe, with this one difference"),
    "replication": ("all but", 0.15, "the replication's recipe, without it"),
}
for axes, (metric, scale) in zip(panels, {"error": 1, "coverage": 100}.items(), strict=True):
    for recipe, (prefix, offset, label) in switched.items():
        values = scale * np.array([scores(metric, f"{prefix}/{name}") for name in DIFFERENCES])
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
# So the recipe ruins the model itself, which explains {numref}`fig-two-models`. An unexplained share
# above 1 is worse than always predicting the mean. Our recipe is the one that the `fast` presets start
# from: standardised targets, $\beta = 0.5$ and a fixed number of steps in a fit.
#
# Two differences stand out in {numref}`fig-recipes`. Added to the authors' recipe,
# {glue:text}`worst`, and {glue:text}`second`. The second harms every seed, but by such unequal
# amounts that its interval holds 1. The other eight multiply the error by {glue:text}`others`.
#
# The harm is not undone so easily. Mending the loss restores most of the calibration, but the best
# single repair of the replication's recipe still leaves an error of {glue:text}`best_repair`.
# Whoever tried one fix at a time would see little gain, and might well end up blaming the library.
#
# ## The pseudocode against the code
#
# MBPO's published pseudocode fits the model once in 1,000 real steps, and trains SAC on imagined rows
# alone. Its authors' code fits four times as often, and puts 5% of real rows into each batch. The
# replication tried both changes at once, and reports that the pseudocode's version falls short.
#
# Either could matter. A policy that is improving soon reaches states that an old model has not seen,
# and real rows are the critics' only contact with the truth. So we switch each alone too. Every arm of
# this chapter is a few changes to the `fast` preset:
#
# ```{literalinclude} ../mbrl_core/experiments/ablations.py
# :start-at: "# The model takes"
# :end-before: "def arm"
# ```

# %% mystnb={"figure": {"caption": "Neither change stops the hopper from learning, alone or together. Lines are drawn as before. Compare the last panel with Fig. 5 of the replication.", "name": "fig-pseudocode"}, "image": {"alt": "MBPO's return with rare fits, with no real rows, and with both."}} tags=["hide-input"]
plot_arms({(robots[0], name): name for name in ("rare fits", "no real rows", "the pseudocode")})

# %% [markdown]
# Rare fits look slower, until the last panel adds a second handicap and keeps pace with the control.
# What differs is mostly *when* a seed finds its gait, and that varies as much within an arm as between
# two. With one run of each arm, the first panel could have shown a long delay, or none.
#
# ## More rollouts, or longer ones?
#
# There are two ways to get more from a model. More rollouts give SAC more rows of the same kind.
# Longer ones reach states that the real episodes have not.
#
# The replication tried ten times as many, and saw no change. It never varied their length. Its Table 1
# prints $k = 1$ for Hopper, where the authors' code lengthens them slowly, to 5 by step 70,000. The
# control's grow from 3 to 10 by step 45,000.

# %% mystnb={"figure": {"caption": "Neither more rollouts nor longer ones help. The control has the longest. Lines are drawn as before. Compare the first panel with Fig. 6 of the replication.", "name": "fig-rollout-arms"}, "image": {"alt": "MBPO's return with more rollouts, and with two schedules for their length."}} tags=["hide-input"]
rollout_arms = "ten times the rollouts", "the printed schedule", "the authors' schedule"
plot_arms({(robots[0], name): name for name in rollout_arms})

# %% [markdown]
# Ten times the rollouts cost more and show no gain, as in the paper. The two schedules are one and
# the same until step 35,000, and hardly part after it. Both do at least as well as the control. So on
# Hopper one imagined step is enough, at least this early. Whatever the model adds here, it does not
# add it by looking far ahead.
#
# The table has every arm. A return is the mean over a run's last 25,000 steps, and its gain is over
# the control with the same seed, at the same steps. The model's error is that of
# {numref}`fig-mbpo-inside`, over those steps too.


# %% tags=["hide-input"]
def levels(some_runs):
    return np.array([*map(final_level, some_runs)])


def gain(key):
    return np.subtract(*map(levels, with_control(key)))


rows = {}
for key, some_runs in arm_runs.items():
    errors = [late_mean(run.series("model_error")) for run in some_runs]
    rows[key] = {
        "return of each seed": "; ".join(f"{level:,.0f}" for level in levels(some_runs)),
        "gain": "" if key[1] == control else f"{Estimate.of(gain(key)):,.0f}",
        "model error (%)": f"{100 * np.mean(errors):.1f}",
    }
table(pd.DataFrame.from_dict(rows, orient="index"))

# %% [markdown]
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
# A loss is the table's gain with its sign turned. We read the paper's losses from its figures, and it
# does not measure the models themselves.

# %% tags=["hide-input"]
worse = scores("error", "replication") / scores("error", "authors")
overconfident = 100 * (scores("coverage", "authors") - scores("coverage", "replication"))
glue_text(least_ratio=f"{worse.min():.1f}")
claims = {}
for robot in robots:
    name = robot.rpartition("-v")[0]
    claims[f"{name.lower()}_model"] = Claim(
        f"On {name}, MBPO earns less with the replication's model (loss)",
        {"Hopper": "about 1,700", "Walker2d": "about 3,000"}.get(name, "none"),
        -gain((robot, spoilt)),
        ",.0f",
        at_least=0,
    )
statement = "In one library, the replication's model is less accurate (ratio of errors)"
claims["recipe"] = Claim(statement, "none", worse, ".1f", at_least=1)
statement = "Its interval holds fewer outcomes (percentage points)"
claims["calibration"] = Claim(statement, "none", overconfident, ".1f", at_least=0)

robot = robots[0]
for key, name, statement, paper in (
    ("pseudocode", "the pseudocode", "The pseudocode earns less than the code", "over 0"),
    ("rare_fits", "rare fits", "So do its rare fits alone", "none"),
    ("no_real_rows", "no real rows", "So does its lack of real rows alone", "none"),
):
    claims[key] = Claim(f"{statement} (loss)", paper, -gain((robot, name)), ",.0f", at_least=0)
more, usual = map(levels, with_control((robot, "ten times the rollouts")))
statement, fifth = (
    "Ten times the rollouts change the return by under a fifth (gain)",
    abs(usual.mean()) / 5,
)
claims["more_rollouts"] = Claim(statement, "about 0", more - usual, ",.0f", -fifth, fifth)
printed, authors = (levels(arm_runs[robot, name]) for name in rollout_arms[1:])
statement = "Table 1's schedule for k earns less than the authors' (loss)"
claims["schedule"] = Claim(statement, "none", authors - printed, ",.0f", at_least=0)
glue_text(pseudocode_bound=f"{Estimate.of(claims['pseudocode'].values).high:,.0f}")
show_claims(claims)

# %% tags=["remove-cell"]
if chapter.as_published:  # what the remarks say
    assert all(gain((robot, name)).mean() > 0 for name in rollout_arms[1:])
    assert all(gain((each, spoilt)).max() < -1000 for each in robots)
    assert claims["pseudocode"].judge()["Verdict"] != "holds"

# %% [markdown]
# The ratio of errors is large in every seed, and at least {glue:text}`least_ratio`. But it varies so
# much that the interval from three seeds reaches below 1.
#
# The paper's gap between the two models appears without TensorFlow, so the library is not needed to
# explain it. The failure of the pseudocode does not appear: its loss here is at most
# {glue:text}`pseudocode_bound`, by the upper end of its interval. That is a result about the `fast`
# preset, and the paper's settings may be more fragile. For the other arms, three seeds cannot tell a
# small effect from none.
#
# ## Departures from the paper
#
# 1. Every arm changes the `fast` preset, and its control is the start of chapter 5's runs. So the
#    control's model has our recipe, not the authors', and its M is 80, not 400. The preset was tuned
#    with the control's settings, and no arm was tuned again.
# 2. On Hopper the control ran in float32, and the other arms in bfloat16 on another processor.
# 3. The ensembles have four members of width 128, where the paper has seven of width 200. The
#    recipes that choose elites keep three, not five. `mbrl-book train model-recipes --preset paper`
#    has the paper's sizes.
# 4. On the fixed data a model gets ten fits, where MBPO would make about thirty in as many steps.
#    That is hardest on the recipes that make one pass in a fit.
# 5. The ten differences are read from the replication's published code. We cannot be sure that this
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
#
# 3. Which arms are ahead after 30,000 steps? Would you have believed that ranking? This trains nothing.
#
#    ```bash
#    mbrl-book run 07 -p steps 30000 --out early.html
#    ```
