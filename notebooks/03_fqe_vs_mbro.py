# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A policy's value: bootstrapping or rollouts?
#
# **You have a log and a policy, but no simulator. How good is the policy?**
#
# One answer learns a Q-function from the log by bootstrapping: *fitted Q evaluation* (FQE). The
# other learns a model and adds up the rewards of long informed rollouts: *model-based rollouts*
# (MBRO). We do have a simulator, so we can mark both.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]  # one data set for each
policy: str = "linear"  # the headline policy: linear, learned or weak
discount: float = 0.99  # the discount factor
horizon: int = 1000  # steps in a model rollout
iterations: int = 1000  # FQE's iterations; the other two policies get half as many
transitions: int = 20000  # rows in the data set
members: int = 5  # models in the ensemble of the last section
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.learners.fitted_q import FittedQ, fqe_target
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, plot_seeds, show
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.rollouts import informed, rollout_value
from mbrl_core.studies.offline import data_set, named_policy, world_model
from mbrl_core.studies.value_estimates import true_values


def evaluation(method, name, preset="paper", **changes):
    shared = {"policy": name, "discount": discount, "transitions": transitions}
    return Experiment.of(method, "CartPole-v1", preset, **shared, **changes)


lengths = dict.fromkeys(["linear", "learned", "weak"], (iterations + 1) // 2) | {policy: iterations}
mbro_experiments = {name: evaluation("mbro", name, horizon=horizon) for name in lengths}
fqe_experiments = {name: evaluation("fqe", name, iterations=n) for name, n in lengths.items()}
if members < 2:
    raise BookError("An ensemble needs 2 members or more.")
ensemble_experiment = evaluation("mbro", policy, "fast", horizon=horizon, members=members)
experiments = [*mbro_experiments.values(), *fqe_experiments.values(), ensemble_experiment]
chapter = Chapter(experiments, seeds, recompute)
mbro = {name: chapter.runs(experiment) for name, experiment in mbro_experiments.items()}
fqe = {name: chapter.runs(experiment) for name, experiment in fqe_experiments.items()}

# Where each method's results are: its runs by policy, and the prefix of its metrics.
methods = {"FQE": (fqe, ""), "MBRO": (mbro, ""), "fitted MBRO": (mbro, "fitted_")}


def scores(method, metric, name=policy):
    runs, prefix = methods[method]
    return np.array([run.final(prefix + metric) for run in runs[name]])


def points(method):
    runs, prefix = methods[method]
    pairs = [(run.arrays["truth"], run.arrays[prefix + "values"]) for run in runs[policy]]
    return np.concatenate(pairs, axis=1)


# %% mystnb={"figure": {"caption": "Estimated against true value, for 2,000 start states from each seed. A perfect estimator lies on the diagonal. Compare Fig. 2a of the paper.", "name": "fig-values"}, "image": {"alt": "Estimated against true value, for 2,000 start states from each seed."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 3, sharex=True, sharey=True, figsize=(7.5, 3))
for axes, method in zip(panels, methods, strict=True):
    axes.scatter(*points(method), s=3, alpha=0.2, color=COLOURS[method], linewidths=0)
    axes.axline((0, 0), slope=1, color="black", linewidth=0.7)
    axes.set(title=f"{method}: RMSE {scores(method, 'rmse').mean():.1f}", xlabel="true return")
panels[0].set(ylabel="estimated value")
show(figure, "values")

# %% [markdown]
# ## The value by rollout
#
# The value of a state is the discounted return that the policy $\pi$ earns from it. With the model of
# {doc}`chapter 1 <01_world_model>`, we can play the policy and add up the predicted rewards:
#
# $$
# \tilde V^\pi_\text{MB}(s) = \sum_{k=0}^{K-1} \gamma^k\,
# R\big(\tilde s_k, \pi(\tilde s_k), \tilde s_{k+1}\big), \qquad \tilde s_0 = s.
# $$ (eq-mbro)
#
# A rollout stops when its predicted state leaves the bounds. The step that ends it still counts.
#
# ```{literalinclude} ../mbrl_core/rollouts.py
# :pyobject: play
# ```
#
# `rollout_value` keeps the returns from `play`. Give it the simulator in place of the model, and it
# measures the true return. The starts are the data set's own states. Some are too far gone to save,
# which is why the values in {numref}`fig-values` form two clusters.

# %% tags=["nbval-ignore-output"]
seed, settings = chapter.seeds[0], mbro_experiments[policy].settings
data, controller = data_set(settings, seed), named_policy(policy, seed)
model = world_model(data, settings, seed)

truth = true_values(controller, data.states, discount)
values = rollout_value(model, informed(controller), data.states, horizon, discount)

rmse = (values - truth).square().mean().sqrt()
if chapter.as_published:
    assert rmse < 0.4 * truth.std()
print(f"True values: mean {truth.mean():.1f}, deviation {truth.std():.1f}. MBRO's RMSE: {rmse:.1f}")

# %% [markdown]
# ## The value by bootstrapping
#
# FQE needs no model. It fits a 5-64-1 network to targets made from the previous network, again and
# again. With $d = 1$ on the rows that end an episode,
#
# $$
# Q_{i+1}(s, a) \leftarrow r + \gamma\, (1 - d)\, Q_i\big(s', \pi(s')\big), \qquad
# V^\pi_\text{MF}(s) = Q\big(s, \pi(s)\big).
# $$ (eq-fqe)
#
# ```{literalinclude} ../mbrl_core/learners/fitted_q.py
# :start-at: def one_step_target
# :end-before: def nfq_target
# ```
#
# The clip is ours. Without it, the network's guesses at rare states feed back into its own targets,
# and in some seeds the values grow without limit.
#
# Each iteration looks one step further ahead. After $i$ of them, a share $\gamma^i$ of a long-lived
# state's value is still missing. Watch the first few:

# %% tags=["nbval-ignore-output"]
learner = FittedQ(data, settings, torch.Generator().manual_seed(seed))
for iteration in range(1, 31):
    q = learner.fit(fqe_target(data, learner.q, controller, discount))
    if iteration % 10 == 0:
        estimate = q(data.states, controller(data.states)).mean()
        print(f"iteration {iteration}: mean value {estimate:.1f} of {truth.mean():.1f}")
if chapter.as_published:
    assert 10 < estimate < truth.mean() / 2

# %% [markdown]
# Stopping FQE early would make it look bad for a dull reason. The paper does not say how long it
# ran, so we run the headline policy until the error has long stopped falling. The other two
# policies, which are described below, get half as many iterations.

# %% mystnb={"figure": {"caption": "FQE's error by iteration for three policies, beside MBRO's. Thin lines are seeds, and thick lines their mean.", "name": "fig-fqe-iterations"}, "image": {"alt": "FQE's error by iteration for three policies, beside MBRO's."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 3, sharey=True, figsize=(7.5, 3.2))
for axes, name in zip(panels, fqe, strict=True):
    plot_seeds(axes, [run.series("rmse") for run in fqe[name]], COLOURS["FQE"], "FQE")
    levels = [dict.fromkeys([1, lengths[name]], error) for error in scores("MBRO", "rmse", name)]
    plot_seeds(axes, levels, COLOURS["MBRO"], "MBRO")
    axes.set(title=f"{name} policy", xlabel="FQE iteration", yscale="log")
panels[0].set(ylabel="RMSE of the value")
panels[0].yaxis.set_major_formatter("{x:g}")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
plt.show()

# %% tags=["remove-cell"]
mean_curve = pd.concat([run.series("rmse") for run in fqe[policy]], axis=1).mean(axis=1)
as_good = mean_curve.index[mean_curve <= 26.1]
glue_text(
    fqe_final=f"{mean_curve.iloc[-1]:.1f}",
    fqe_lowest=f"{mean_curve.min():.1f}",
    fqe_passes=f"passes that at iteration {as_good[0]}" if len(as_good) else "never gets that low",
)

# %% [markdown]
# For the headline policy, FQE's mean error ends at {glue:text}`fqe_final`. At its best iteration,
# which only a simulator could pick, it is {glue:text}`fqe_lowest`. The paper reports 26.1, and our
# curve {glue:text}`fqe_passes`. So stopping early is one way to get the paper's figure, though we
# cannot tell whether that is what happened.
#
# ## Is it the network, or the bootstrapping?
#
# Perhaps a 5-64-1 network cannot represent this value function. *Fitted MBRO* tests that. It gives
# the same network, with the same recipe, the rollout values {eq}`eq-mbro` as its targets. If it beats
# FQE, the network was able and the targets were at fault.

# %% mystnb={"figure": {"caption": "The errors of the three estimators, on the same states as the first figure. The count is on a logarithmic axis, to show the tails. Compare Fig. 2b of the paper.", "name": "fig-value-errors"}, "image": {"alt": "The errors of the three estimators, on the same states as the first figure."}} tags=["hide-input"]
figure, axes = plt.subplots(figsize=(7.5, 3))
errors = {method: np.diff(points(method), axis=0)[0] for method in methods}
bins = np.histogram_bin_edges(np.concatenate(list(errors.values())), 80)
for method, error in errors.items():
    axes.hist(error, bins, histtype="step", color=COLOURS[method], label=method, linewidth=1.6)
axes.set(yscale="log", xlabel="estimated value − true return", ylabel="start states")
axes.legend()
plt.show()

# %% [markdown]
# Here is the paper's Table 1 beside ours. Our ± is a 95% t interval over the seeds, and the paper's
# is a standard error, which for ten seeds is less than half as wide.

# %% tags=["hide-input"]
ours = {
    "RMSE, ours": [f"{Estimate.of(scores(method, 'rmse')):.1f}" for method in methods],
    "RMSE, paper": ["26.1 ± 0.2", "3.9 ± 0.2", "6.36 ± 0.04"],
    "correlation, ours": [
        f"{Estimate.of(scores(method, 'correlation')):.4f}" for method in methods
    ],
    "correlation, paper": ["0.699 ± 0.004", "0.9923 ± 0.0009", "0.9793 ± 0.0002"],
}
table(pd.DataFrame(ours, index=list(methods)).T)

# %% [markdown]
# The true values jump where a state becomes too far gone to save. A small network has to smooth that
# cliff over, which gives FQE and fitted MBRO their long tails. A rollout has no such limit.
#
# ## Other policies
#
# One policy might be a lucky one, so here are all three. `linear` is the balancing rule of
# {doc}`chapter 2 <02_blind_vs_informed>`. `learned` comes from {doc}`chapter 4 <04_bsf_nfq>`'s method, trained on other data.
# `weak` pushes towards the lean and soon drops the pole. Each entry after the first column is an
# RMSE. More iterations do not always help FQE, as the weak policy shows in
# {numref}`fig-fqe-iterations`, so the table also gives each seed's lowest error at any iteration.

# %% tags=["hide-input"]
rows = {}
for name in lengths:
    lowest = Estimate.of(run.series("rmse").min() for run in fqe[name])
    rows[name] = {
        "true mean value": f"{scores('MBRO', 'true_mean', name).mean():.1f}",
        **{method: f"{Estimate.of(scores(method, 'rmse', name)):.1f}" for method in methods},
        "FQE at its lowest": f"{lowest:.1f}",
    }
table(pd.DataFrame(rows).T)

# %% [markdown]
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.
# Ratios are taken within a seed, where the methods share their data.

# %% tags=["hide-input"]
versus_fqe = {method: scores(method, "rmse") / scores("FQE", "rmse") for method in methods}
show_claims(
    {
        "mbro": Claim("MBRO is accurate (RMSE)", "3.9", scores("MBRO", "rmse"), ".1f", at_most=3.9),
        "better": Claim(
            "MBRO beats FQE (ratio of RMSEs)", "0.15", versus_fqe["MBRO"], ".2f", at_most=1
        ),
        "quarter": Claim(
            "It does so by a factor of four or more",
            "0.15",
            versus_fqe["MBRO"],
            ".2f",
            at_most=0.25,
        ),
        "fqe": Claim("FQE is far off (RMSE)", "26.1", scores("FQE", "rmse"), ".1f", at_least=20),
        "network": Claim(
            "The network is not to blame (fitted MBRO's RMSE ÷ FQE's)",
            "0.24",
            versus_fqe["fitted MBRO"],
            ".2f",
            at_most=1,
        ),
    }
)

# %% [markdown]
# ## Departures from the paper
#
# 1. The paper names neither its policy nor its start states. Its Table 1 implies that the true
#    values had a deviation of about 31, since that is RMSE $/ \sqrt{1 - \rho^2}$ for both rollout
#    columns. A balancing rule from the data set's states gives such a spread, so we use that.
# 2. The paper's equations have no termination. We apply Gymnasium's bounds to predicted states, and
#    drop the bootstrap on the rows that end an episode.
# 3. The paper gives no recipe for the Q-network. Each iteration starts a new one, on standardised
#    inputs and targets, with the model's recipe and a patience of 10 epochs.
# 4. FQE's values are clipped to the possible range. The paper mentions no clip.
# 5. The true return runs for at least 1,000 steps, however short `horizon` is.
#
# ## Beyond the paper: an ensemble, with an interval
#
# One model gives one number, and no hint of how wrong it is. So fit several to the same log, each
# from other first weights and another split of the rows, and roll the policy out in each. Their
# mean is a better value. Their spread $s$ gives an interval, if the true system is no further from
# them than one more model would be:
#
# $$
# \bar V \;\pm\; t_{0.975,\,B-1}\; s\, \sqrt{1 + 1/B}, \qquad B \text{ models}.
# $$ (eq-interval)
#
# ```{literalinclude} ../mbrl_core/evaluation/intervals.py
# :pyobject: prediction_interval
# ```
#
# This is `mbro --preset fast`. The data, the policy and the starts are those of Table 1.

# %% tags=["hide-input"]
ensembles = chapter.runs(ensemble_experiment)


def of_ensembles(metric):
    return np.array([run.final(metric) for run in ensembles])


# %% mystnb={"figure": {"caption": "Left: each seed's error with one model and with the ensemble, whose first member is that model. Right: the ensemble's interval for the policy's mean value, which should hold 0.", "name": "fig-ensemble"}, "image": {"alt": "Each seed's error with one model and with the ensemble, and the ensemble's intervals."}} tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(7.5, 3), width_ratios=[2, 3])
pairs = [scores("MBRO", "rmse"), of_ensembles("rmse")]
left.plot(["one model", f"{members} models"], pairs, "o-", color=COLOURS["MBRO"], alpha=0.6)
left.set(ylabel="RMSE of the value", ylim=(0, None), xlim=(-0.3, 1.3))

low, high = (of_ensembles(end) - of_ensembles("true_mean") for end in ("mean_low", "mean_high"))
names = [str(seed) for seed in chapter.seeds]
right.errorbar(names, (low + high) / 2, (high - low) / 2, fmt="o", color=COLOURS["MBRO"])
right.axhline(0, color="black", linewidth=0.7)
right.set(xlabel="seed", ylabel="estimated − true mean value")
plt.show()

# %% tags=["remove-cell"]
glue_text(
    ensemble_rmse=f"{Estimate.of(of_ensembles('rmse')):.2f}",
    single_rmse=f"{Estimate.of(scores('MBRO', 'rmse')):.2f}",
    means_covered=f"{int(((low <= 0) & (high >= 0)).sum())} of {len(low)}",
    states_covered=f"{Estimate.of(100 * of_ensembles('coverage')):.0f}",
    worst_covered=f"{100 * of_ensembles('coverage').min():.0f}",
)

# %% [markdown]
# The error goes from {glue:text}`single_rmse` to {glue:text}`ensemble_rmse`. The interval for the
# policy's mean value holds the truth in {glue:text}`means_covered` seeds. The intervals for single
# start states hold it {glue:text}`states_covered`% of the time, and {glue:text}`worst_covered`% in
# the worst seed, where 95% is promised. The members share their log and their layout, so some of
# their mistakes are shared too, and no spread can show those.

# %% tags=["hide-input"]
statement = "An ensemble halves the paper's error (RMSE)"
show_claims({"ensemble": Claim(statement, "3.9", of_ensembles("rmse"), ".2f", at_most=1.95)})

# %% [markdown]
# ## Exercises
#
# 1. How long must the rollout be? Predict the error of a 200-step rollout from $\gamma^{200}$, then
#    check.
#
#    ```bash
#    mbrl-book run 03 -p horizon 200 --out short-rollouts.html
#    ```
#
# 2. With a smaller discount, FQE has less far to carry its errors. Does MBRO keep its lead?
#
#    ```bash
#    mbrl-book run 03 -p discount 0.9 -p iterations 100 -p seeds 0,1,2 --out myopic.html
#    ```
