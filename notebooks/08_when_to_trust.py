# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When to trust a model
#
# **One paper rolls a model out for 1,000 steps, and the other for a few. Which applies to you?**
#
# The papers differ in their task, their model and their purpose, so neither can settle it. Here one
# kind of model meets both tasks, and we make the same measurements on each.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4]  # one log and one model for each
tasks: str = "CartPole-v1,Hopper-v4"  # either or both
changes: dict = {}  # settings of the study, by name
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.chapter import Chapter, by_case
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, QUALITY_COLOURS, plot_seeds
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.values import parse_names, parse_value

changes = parse_value(changes) if isinstance(changes, str) else changes  # `papermill -p` gives text
experiments = {t: Experiment.of("trust", t, "fast", **changes) for t in parse_names(tasks)}
chapter = Chapter(list(experiments.values()), seeds, recompute)
runs = {task: chapter.runs(experiment) for task, experiment in experiments.items()}
found = pd.concat({task: by_case(each) for task, each in runs.items()}, names=["task"])

settings = next(iter(experiments.values())).settings
steps = np.arange(1, settings.horizon + 1)
weights = settings.discount ** (steps - 1)
# An error is a percentage of the steady policy's true value, on the same task and seed.
unit = (
    found.truth.xs("steady", level="case").reindex(found.index.droplevel("case")).to_numpy() / 100
)
found["error"] = (found.value - found.truth) / unit
found["fqe_error"] = (found.fqe_value - found.truth) / unit


def curves(task, name):
    """Shape (seeds, steps)."""
    return np.array([run.arrays[f"steady/{name}"] for run in runs[task]], float)


def case(task, name):
    return found.loc[task].xs(name, level="case")


def value_errors(task, model):
    """How far a K-step rollout's return is from the whole true value, for each K."""
    truth = (curves(task, "true/reward") @ weights)[:, None]
    return 100 * abs((curves(task, f"{model}/reward") * weights).cumsum(1) - truth) / truth


def side_by_side(rows=1, height=3.0, **options):
    figure, panels = plt.subplots(rows, len(runs), figsize=(7.5, height), squeeze=False, **options)
    for axes, task in zip(panels[0], runs, strict=True):
        axes.set_title(task)
    return figure, panels


# %% mystnb={"figure": {"caption": "The error of a policy's value, against the length of the rollout. Informed rollouts go on improving on both tasks, and blind ones stop. Thin lines are seeds, and thick lines their mean. Errors under 0.01% are drawn at 0.01%.", "name": "fig-value-horizon"}, "image": {"alt": "The error of a value against the length of the rollout."}} tags=["hide-input"]
figure, (panels,) = side_by_side(height=3.4, sharey=True)
for axes, task in zip(panels, runs, strict=True):
    for mode in ("blind", "informed"):
        errors = value_errors(task, f"best/{mode}").clip(0.01)
        plot_seeds(axes, [pd.Series(each, steps) for each in errors], COLOURS[mode], mode)
    fqe = case(task, "steady").fqe_error.abs().mean()
    axes.axhline(fqe, color=COLOURS["FQE"], linestyle="--", label="FQE")
    axes.set(xscale="log", yscale="log", xlabel="steps in the rollout, K")
panels[0].set(ylabel="error of the value (%)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# ## One model, two tasks
#
# The model is the ensemble of {doc}`chapter 10 <10_your_own_data>`. It learns the next state, the
# reward and the ending from a log, and each of its five members plays whole rollouts by itself.
#
# | | Cart-pole | Hopper |
# |---|---|---|
# | The log | 20,000 random steps, as in {doc}`chapter 1 <01_world_model>` | 100,000 steps of the steady policy, with noise in its actions or at half strength |
# | The *steady* policy | the linear rule of {doc}`chapter 2 <02_blind_vs_informed>` | the first seed's policy from {doc}`chapter 5 <05_mbpo>` |
# | The best model | 4,000 gradient steps | 12,000 gradient steps |
# | Real episodes of each policy | 400 | 30 |
#
# A *fair* model gets a tenth of the best one's gradient steps, and a *rough* one a hundredth. The
# models start from the real episodes' first states. Values are discounted by 0.99, and their errors
# are percentages of the steady policy's true value.
#
# ```{literalinclude} ../mbrl_core/studies/horizons.py
# :pyobject: curves
# ```
#
# ## The worst case, and the real one
#
# Suppose that a step adds an error $\varepsilon$, and magnifies an earlier error at most $L$ times.
# Then the state's error after $k$ steps, and the error of a $K$-step return, are bounded
# {cite:p}`asadi2018`:
#
# $$
# e_k \le \varepsilon \, \frac{L^k - 1}{L - 1},
# \qquad
# \lvert \tilde V_K - V_K \rvert \le \sum_{k=0}^{K-1} \gamma^k \min\big(\varepsilon_r + L_r\, e_k,\; \Delta r\big).
# $$ (eq-worst-case)
#
# Here $\varepsilon_r$ and $L_r$ are the same two things for the reward, and $\Delta r$ is its range. We
# measure all of them on the best model's means, with the actions held fixed. That is kind to the
# bound, since it takes a mean for $\varepsilon$, and the largest of 2,000 probes for $L$.


# %%
def worst_case(constants):
    """The bounds on the state's error and on the return's, after each number of steps."""
    with np.errstate(over="ignore"):
        states = constants.state_error * (constants.state_growth ** (steps - 1.0)).cumsum()
    rewards = constants.reward_error + constants.reward_growth * np.r_[0, states[:-1].clip(0, 1e9)]
    return states, (weights * rewards.clip(0, constants.reward_range)).cumsum()


bounds = {
    task: np.array([worst_case(row) for row in case(task, "steady").itertuples()]) for task in runs
}

# %% mystnb={"figure": {"caption": "Errors of the first K steps, for three models. Solid lines are informed rollouts and dashed lines blind ones. Each is the median over the seeds. Above: the state's error, in deviations of the log and averaged over the last fifth of the steps. Below: the error of the return up to step K.", "name": "fig-trust-horizon"}, "image": {"alt": "State errors and return errors against the horizon."}} tags=["hide-input"]
figure, panels = side_by_side(rows=2, height=5.4, sharex=True, sharey="row")
colours = dict(
    zip(("rough", "fair", "best"), map(QUALITY_COLOURS.get, ("1", "10", "best")), strict=True)
)
for (above, below), task in zip(panels.T, runs, strict=True):
    true_returns = (curves(task, "true/reward") * weights).cumsum(1)
    percent = true_returns[:, -1:] / 100
    for quality, colour in colours.items():
        for mode, style in {"informed": "-", "blind": "--"}.items():
            returns = (curves(task, f"{quality}/{mode}/reward") * weights).cumsum(1)
            look = {"color": colour, "linestyle": style, "label": f"{quality}, {mode}"}
            errors = np.median(curves(task, f"{quality}/{mode}/error"), 0)
            above.plot(steps, [errors[4 * k // 5 : k].mean() for k in steps], **look)
            below.plot(steps, np.median(abs(returns - true_returns) / percent, 0), **look)
    look = {"color": "black", "linestyle": ":", "label": "worst case, best model"}
    above.plot(steps, np.median(bounds[task][:, 0].clip(0, 1e6), 0), **look)
    below.plot(steps, np.median(bounds[task][:, 1] / percent, 0), **look)
    above.set(xscale="log", yscale="log", ylim=(1e-6, 1e2))
    below.set(yscale="log", ylim=(1e-4, 1e3), xlabel="steps in the rollout, K")
panels[0, 0].set(ylabel="error of the state")
panels[1, 0].set(ylabel="error of the return (%)")
figure.legend(*below.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% tags=["hide-input"]
at_the_end = {
    task: {
        **{
            f"{mode}, {quality} model": value_errors(task, f"{quality}/{mode}")[:, -1]
            for mode in ("informed", "blind")
            for quality in reversed(colours)
        },
        "FQE": case(task, "steady").fqe_error.abs(),
        "worst case, best model": 100 * bounds[task][:, 1, -1] / case(task, "steady").truth,
    }
    for task in runs
}
table(pd.DataFrame(at_the_end).map(lambda errors: f"{Estimate.of(errors):.2f}"))

# %% [markdown]
# The table gives the error of the whole value, in percent, with a 95% t interval over the seeds.
# The first paper's claim survives the move to Hopper: a long informed rollout beats FQE there too,
# and needs several hundred steps to do so ({numref}`fig-value-horizon`). A fair model is enough for
# that. A rough one is not to be relied on.
#
# The bound is no guide to any of this. It describes a blind cart-pole's error well in shape, but on
# Hopper it exceeds the value itself. Only the hopper's very first steps lie above it, because
# $\varepsilon$ is a mean and the rollouts add noise.
#
# One entry looks too good. The rough model's blind error on Hopper is smaller than the best
# model's, though its states are at least as wrong. A value can be right by accident.
#
# ## Where the long rollout fails
#
# The first paper tests a policy that holds a deterministic plant still, near its data. We take those
# comforts away, one at a time.
#
# | Case | Cart-pole | Hopper |
# |---|---|---|
# | *falling* | pushes by the angle alone, and overshoots | the steady policy at half strength |
# | *far* | balances 1.5 m from the centre | another seed's gait, which the log lacks |
# | *optimised* | the steady policy, tuned against the first member | the same |
# | *noisy* | a new log, in which a fifth of the pushes go the wrong way | a new log, with noise of 0.3 in each motor |
#
# The tuning is a plain evolution strategy. It adds a linear term to the steady policy, and keeps
# whichever terms that member likes best.
#
# ```{literalinclude} ../mbrl_core/studies/trust.py
# :pyobject: Study.optimised
# :dedent: 4
# ```

# %% mystnb={"figure": {"caption": "The error of the estimated value in each case, one dot for each seed. Right of the line is too hopeful. Grey marks the estimates that chapter 10's checks would not trust.", "name": "fig-cases"}, "image": {"alt": "The error of the value in five cases."}} tags=["hide-input"]
cases = ["steady", "falling", "noisy", "optimised", "far"]
figure, (panels,) = side_by_side(height=3.4, sharey=True)
for axes, task in zip(panels, runs, strict=True):
    axes.axvline(0, color="black", linewidth=0.6)
    for row, name in enumerate(cases):
        each = case(task, name)
        shades = [COLOURS["MBRO" if trusted else "untrusted"] for trusted in each.trusted]
        axes.scatter(each.error, np.full(len(each), row - 0.13), s=20, color=shades, alpha=0.8)
        axes.scatter(
            each.fqe_error, np.full(len(each), row + 0.13), s=20, color=COLOURS["FQE"], marker="v"
        )
    axes.set(xlabel="error of the value (%)")
for colour, marker, label in [
    ("MBRO", "o", "rollouts"),
    ("untrusted", "o", "rollouts, not trusted"),
    ("FQE", "v", "FQE"),
]:
    axes.scatter([], [], s=20, color=COLOURS[colour], marker=marker, label=label)
axes.set_yticks(range(len(cases)), cases)
axes.invert_yaxis()
figure.legend(loc="outside lower center", ncols=3)
plt.show()

# %% tags=["hide-input"]
by_task = {
    (task, name): {
        "error (%)": f"{Estimate.of(case(task, name).error):.1f}",
        "first member's error (%)": f"{Estimate.of(100 * (case(task, name).eval('first_opinion - truth')) / case(task, 'steady').truth):.1f}",
        "FQE's error (%)": f"{Estimate.of(case(task, name).fqe_error):.1f}",
        "outside the log": f"{case(task, name).outside.mean():.0%}",
    }
    for task in runs
    for name in cases
}
table(pd.DataFrame(by_task).T)

# %% tags=["remove-cell"]
hopes = case(task, "optimised").eval("first_opinion - truth") / case(task, "steady").truth
first_task = next(iter(runs))
noise = case(first_task, "noisy").truth_error / case(first_task, "steady").truth
glue_text(
    exploited=f"{hopes.min():.0%} to {hopes.max():.0%}",
    noisy_error=f"{noise.mean():.1%}",
    noisy_worst=f"{case(first_task, 'noisy').error.abs().max():.1f}%",
)

# %% [markdown]
# Two of the comforts turn out to matter little. A policy that falls is judged as well as one that
# stays up, since the log holds many falls. Noise does no visible harm on Hopper. On the noisy
# cart-pole, four seeds miss by about the true value's own standard error, {glue:text}`noisy_error`.
# The fifth is off by {glue:text}`noisy_worst`, about as much as FQE at its best.
#
# Two do matter. **Far from the log**, the rollouts go wrong on both tasks. Here they are too
# gloomy, and FQE is no better. **A policy tuned against the model** goes there on purpose. On
# Hopper the member that it was tuned against is too hopeful in every seed, by
# {glue:text}`exploited`. The other members were not consulted, and they pull the estimate back. On
# the cart-pole nothing happens, for the steady policy already earns almost all that there is, and
# the search finds no flaw to use.
#
# This is the second paper's situation. MBPO's policy is tuned against its model at every step, and
# the model has seen only the policies before it. So it keeps its rollouts short, and keeps
# collecting data.
#
# ### A gait drifts, and its value stays
#
# A hop is periodic, and nothing pulls it back to a timetable. If the model's hop is a little too
# quick, its robot ends up in the air when the real one is on the ground.

# %% mystnb={"figure": {"caption": "The first state variable (the cart's position, or the hopper's height) in one real episode and one informed rollout, at their beginning and their end. They are the first of the first seed.", "name": "fig-phase"}, "image": {"alt": "A real episode and a rollout, early and late."}} tags=["hide-input"]
task = list(runs)[-1]
figure, panels = plt.subplots(1, 2, sharey=True, figsize=(7.5, 2.6))
for axes, part in zip(panels, (slice(0, 300), slice(-300, None)), strict=True):
    axes.plot(
        steps[part], curves(task, "true/trace")[0, part], color=COLOURS["truth"], label="real"
    )
    axes.plot(
        steps[part], curves(task, "best/trace")[0, part], color=COLOURS["informed"], label="model"
    )
    axes.set(xlabel="step")
panels[0].set(ylabel=f"{task} (m)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
plt.show()

# %% tags=["remove-cell"]
drift, sums = curves(task, "best/informed/error"), curves(task, "best/informed/reward").sum(1)
glue_text(
    early_drift=f"{drift[:, :100].mean():.2f}",
    late_drift=f"{drift[:, -100:].mean():.2f}",
    undiscounted=f"{Estimate.of(100 * (sums / curves(task, 'true/reward').sum(1) - 1)):.1f}%",
)

# %% [markdown]
# The model's hop does slip out of step. The state's error grows from {glue:text}`early_drift`
# deviations in the first hundred steps to {glue:text}`late_drift` in the last hundred. But a hop
# earns the same whenever it comes. Even with no discount at all, the error of the sum over the
# whole episode is {glue:text}`undiscounted`. A state error is a poor reason to distrust a value.
#
# ## Can the model tell when it is wrong?
#
# Without a simulator, none of these errors can be seen. Three signals can:
#
# - **Distance**: how far the rollouts' steps are from the nearest logged step.
# - **Disagreement**: how much the members' one-step predictions differ along the rollouts.
# - **Spread**: the deviation of the members' values.
#
# To test them we add eight more policies to the five cases, each the steady one with a random linear
# term, from slight to ruinous.

# %% mystnb={"figure": {"caption": "Each signal against the real error, for 13 policies in every seed. A distance or a disagreement of 1 is more than 99% of the log's own rows have. Errors and spreads under 0.01% are drawn at 0.01%.", "name": "fig-signals"}, "image": {"alt": "Three signals against the real error of the value."}} tags=["hide-input"]
found["miss"], found["spread (%)"] = found.error.abs(), found.spread / unit
signals = ["distance", "disagreement", "spread (%)"]
figure, panels = plt.subplots(
    len(runs), 3, figsize=(7.5, 2.4 * len(runs)), squeeze=False, sharex="col", sharey="row"
)
for row, task in zip(panels, runs, strict=True):
    for axes, signal in zip(row, signals, strict=True):
        points = found.loc[task, [signal, "miss"]].clip(lower=0.01)
        axes.scatter(*points.T.to_numpy(), s=10, color=COLOURS["MBRO"], alpha=0.6)
        axes.set(xscale="log", yscale="log", xlabel=signal if axes in panels[-1] else None)
    row[0].set(ylabel=f"{task}\nerror of the value (%)")
plt.show()


# %% tags=["hide-input"]
def foresight(task, signal):
    """In each seed, the rank correlation between a signal and the error's size."""
    return [each[signal].corr(each.miss, "spearman") for _, each in found.loc[task].groupby("seed")]


table(pd.DataFrame({t: {s: f"{Estimate.of(foresight(t, s)):.2f}" for s in signals} for t in runs}))

# %% tags=["remove-cell"]
trusted, doubted = (found[found.trusted == flag] for flag in (1, 0))
glue_text(
    covered=f"{trusted.truth.between(trusted.low, trusted.high).sum()} of {len(trusted)}",
    trusted_miss=f"{trusted.miss.mean():.1f}%",
    doubted_miss=f"{doubted.miss.mean():.1f}%" if len(doubted) else "nothing",
)

# %% [markdown]
# The table gives each signal's rank correlation with the size of the error. All three carry
# information, and none is clearly the best. They separate small errors from large ones, but they do
# not say how large, and among the small ones they say little.
#
# The spread also has a blind spot. At the left edge of Hopper's panel lie policies for which every
# member predicts the lowest value that the rewards allow. They agree perfectly, and are wrong.
# Distance still flags those, so chapter 10 uses both. Its checks, whose limits were set on other
# seeds, do well here: {glue:text}`covered` trusted intervals hold the true value. The trusted
# estimates are off by {glue:text}`trusted_miss` on average, and the others by
# {glue:text}`doubted_miss`.
#
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.
# These rows are for the last task, which is Hopper in the published runs.

# %% tags=["hide-input"]
task = list(runs)[-1]
show_claims(
    {
        "long": Claim(
            f"On {task}, a whole informed rollout gives the value (error, %)",
            "none",
            at_the_end[task]["informed, best model"],
            ".1f",
            at_most=5,
        ),
        "far": Claim(
            "It still does for a policy far from the log (error, %)",
            "none",
            case(task, "far").miss,
            ".1f",
            at_most=5,
        ),
        "spread": Claim(
            "The members' spread foretells the error (rank correlation)",
            "none",
            foresight(task, "spread (%)"),
            ".2f",
            at_least=0,
        ),
    }
)

# %% [markdown]
# The row on the far policy is within noise only because the seeds disagree on how bad it is. The
# error exceeds the limit in every one of them.
#
# ## A rule
#
# The length of a rollout is not what decides. What decides is where it goes, and who chose that.
#
# 1. **To judge a fixed policy, roll it out to the end**, and let it react to the model's states. Do
#    not be put off by a growing state error, or by the worst-case bound.
# 2. **Check that the rollouts stay near the log**, and that several models agree on the value. If
#    either check fails, you have no estimate. FQE will not rescue it, so collect data.
# 3. **Never judge a policy with the model that trained it.** While you optimise, keep the rollouts
#    short or near the data, and go back to the real task often.
#
# This rests on two simulated tasks with complete states, one family of models and five seeds. On
# the cart-pole, the slightest of the random terms change no action, so some of its 13 policies are
# the same. {doc}`Chapter 10 <10_your_own_data>` turns the first two points into a tool, and tries
# it on three more tasks.
#
# ## Exercises
#
# 1. How little data is enough? Give the cart-pole a tenth of its log. This takes about two minutes.
#
#    ```bash
#    mbrl-book run 08 -p tasks CartPole-v1 -p changes "{transitions: 2000}" -p seeds 0,1 --out small-log.html
#    ```
#
# 2. A longer view gives late errors more weight. Does the hopper's value survive a discount of 0.997?
#    This takes about six minutes.
#
#    ```bash
#    mbrl-book run 08 -p tasks Hopper-v4 -p changes "{discount: 0.997}" -p seeds 0 --out long-view.html
#    ```
