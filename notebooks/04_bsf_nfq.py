# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Learning a policy without bootstrapping
#
# **If rollouts give better values, do they give better policies?**
#
# Neural fitted Q iteration, or NFQ {cite:p}`riedmiller2005`, is Q-learning on a fixed log. It does
# find controllers that balance the pole, and then loses them again. *Bootstrapping-free NFQ*
# (BSF-NFQ) changes one term of its target to a model rollout.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]  # one data set for each
nfq_iterations: int = 1000  # iterations of NFQ
bsf_iterations: int = 100  # iterations of BSF-NFQ
horizon: int = 1000  # steps in BSF-NFQ's rollouts
episodes: int = 1000  # episodes that judge each iteration
episode_steps: int = 5000  # steps that an episode must survive
changes: dict = {}  # settings of our own variant, in the last section
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.cartpole import CartPoleSimulator
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.learners.fitted_q import FittedQ, bsf_nfq_target
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, plot_seeds, show
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.studies.offline import data_set, world_model
from mbrl_core.studies.policy_learning import AUDITIONS, STRETCH, judge
from mbrl_core.values import parse_value

# `papermill -p` passes a mapping as text.
changes = parse_value(changes) if isinstance(changes, str) else changes

judging = {"episodes": episodes, "episode_steps": episode_steps}
experiments = {
    "NFQ": Experiment.of("nfq", "CartPole-v1", "paper", iterations=nfq_iterations, **judging),
    "BSF-NFQ": Experiment.of(
        "bsf-nfq", "CartPole-v1", "paper", iterations=bsf_iterations, horizon=horizon, **judging
    ),
}
our_experiment = Experiment.of("bsf-nfq", "CartPole-v1", "fast", **judging | changes)
chapter = Chapter([*experiments.values(), our_experiment], seeds, recompute)
runs = {method: chapter.runs(experiment) for method, experiment in experiments.items()}


def by_seed(method, metric, last=None):
    return np.array([run.series(metric).loc[:last].mean() for run in runs[method]])


# %% mystnb={"figure": {"caption": "Each tick is an iteration whose policy is perfect, which means that it kept the pole up in every test episode. The two panels span different numbers of iterations, so compare the shares in their titles.", "name": "fig-perfect"}, "image": {"alt": "Each tick is an iteration whose policy is perfect, which means that it kept the pole up in every test episode."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.2))
for axes, method in zip(panels, runs, strict=True):
    perfect = [run.series("perfect") for run in runs[method]]
    ticks = [series.index[series == 1] for series in perfect]
    for row, iterations in enumerate(ticks):
        axes.vlines(iterations, row - 0.35, row + 0.35, color=COLOURS[method], linewidth=0.9)
    axes.set(title=f"{method}: {by_seed(method, 'perfect').mean():.1%} perfect", xlabel="iteration")
    axes.set(xlim=(0, len(perfect[0]) + 1))
    axes.grid(False)
panels[0].set(ylabel="seed", yticks=range(len(chapter.seeds)), yticklabels=chapter.seeds)
show(figure, "perfect")

# %% [markdown]
# ## Three targets, one iteration
#
# FQE, NFQ and BSF-NFQ all fit a new network $Q_{i+1}(s, a)$ to the logged reward plus the discounted
# value of the next state. They differ only in where that value comes from. With $\pi_i$ the policy
# that is greedy for $Q_i$, and $d = 1$ where the episode ended:
#
# $$
# \begin{aligned}
# \text{FQE:} &\quad r + \gamma\,(1 - d)\; Q_i\big(s', \pi(s')\big) && \text{a given policy} \\
# \text{NFQ:} &\quad r + \gamma\,(1 - d)\; Q_i\big(s', \pi_i(s')\big) && \text{the greedy policy} \\
# \text{BSF-NFQ:} &\quad r + \gamma\,(1 - d)\; \tilde V^{\pi_i}_\text{MB}(s') && \text{its rollout}
# \end{aligned}
# $$ (eq-targets)
#
# ```{literalinclude} ../mbrl_core/learners/fitted_q.py
# :start-at: def nfq_target
# :end-before: class FittedQ
# ```
#
# In NFQ, the error of one fit is in the next fit's targets, and the maximum favours the errors that
# happen to be positive. In BSF-NFQ, the old network only chooses actions. Its *numbers* are thrown
# away, and the values are measured afresh in the model. That is policy iteration, with the rollout
# value {eq}`eq-mbro` as its evaluation step.
#
# So BSF-NFQ does not have to build values up one step at a time. Here are its first iterations,
# live, starting from a random network.

# %% tags=["nbval-ignore-output"]
seed, settings = chapter.seeds[0], experiments["BSF-NFQ"].settings
data = data_set(settings, seed)
model = world_model(data, settings, seed)
learner = FittedQ(data, settings, torch.Generator().manual_seed(seed))

qs = [learner.q]
for _ in range(12):
    qs.append(learner.fit(bsf_nfq_target(data, qs[-1], model, horizon, settings.discount)))

starts = CartPoleSimulator.reset_states(100, seed)
trial = pd.DataFrame(judge(CartPoleSimulator(), qs, starts, 1000, settings.discount))
if chapter.as_published:
    assert trial["discounted_return"].max() > 70
print("Return in the simulator, by iteration:", *trial["discounted_return"].round().astype(int))

# %% [markdown]
# The best possible return is $1 / (1 - \gamma) = 100$.
#
# ## Judging every iteration
#
# The learners never see the simulator, but we do. Each iteration's greedy policy plays the same
# {glue:text}`episodes` episodes of up to {glue:text}`episode_steps` steps. We record the discounted
# return, and the share of episodes that survive to the end. The policy is *perfect* if all do.

# %% mystnb={"figure": {"caption": "The first seed, iteration by iteration. Filled dots are perfect policies. Compare Fig. 3 of the paper.", "name": "fig-iterations"}, "image": {"alt": "The first seed, iteration by iteration."}} tags=["hide-input"]
figure, panels = plt.subplots(2, 2, sharex="col", sharey="row", figsize=(7.5, 4.4))
for (top, bottom), method in zip(panels.T, runs, strict=True):
    run, colour = runs[method][0], COLOURS[method]
    survival, perfect = 100 * run.series("survival"), run.series("perfect") == 1
    top.plot(run.series("discounted_return"), color=colour, linewidth=0.5 if method == "NFQ" else 1)
    bottom.plot(survival[~perfect], "x", color="#888888", markersize=3, markeredgewidth=0.6)
    bottom.plot(survival[perfect], "o", color=colour, markersize=3.5)
    top.set(title=method, ylim=(0, 105))
    bottom.set(xlabel="iteration", ylim=(-5, 105))
panels[0, 0].set(ylabel="discounted return")
panels[1, 0].set(ylabel="episodes that survive (%)")
plt.show()

# %% tags=["remove-cell"]
near_misses = pd.concat(
    [run.series("perfect")[run.series("discounted_return") > 90] for run in runs["BSF-NFQ"]]
)
glue_text(
    episodes=f"{episodes:,}",
    episode_steps=f"{episode_steps:,}",
    near_misses=f"{int((near_misses == 0).sum())} of the {len(near_misses)}",
)

# %% [markdown]
# Neither method settles. The two actions differ in value by very little, since the next push can undo
# this one, so a small error of the fit is enough to change the policy.
#
# A high return does not make a policy perfect, either. At $\gamma = 0.99$ the return barely notices
# step 500, while survival is judged on every step. Among BSF-NFQ's policies with a return above 90,
# {glue:text}`near_misses` are not perfect.
#
# The table averages over iterations. Our ± is a 95% t interval over the seeds. The paper's is, as in
# its first table, presumably a standard error. The paper runs NFQ ten times as long, so one row
# compares the methods over equal lengths. NFQ does best early, so the gap is narrower there.

# %% tags=["hide-input"]
common = min(nfq_iterations, bsf_iterations)
paper = {"NFQ": "3.8 ± 0.4", "BSF-NFQ": "23.3 ± 1.1"}
columns = {
    method: {
        "iterations": f"{experiment.settings.iterations:,}",
        "perfect (%), ours": f"{Estimate.of(100 * by_seed(method, 'perfect')):.1f}",
        "perfect (%), paper's Table 2": paper[method],
        f"perfect (%), first {common} iterations": f"{Estimate.of(100 * by_seed(method, 'perfect', common)):.1f}",
        "episodes that survive (%)": f"{Estimate.of(100 * by_seed(method, 'survival')):.1f}",
        "discounted return": f"{Estimate.of(by_seed(method, 'discounted_return')):.1f}",
    }
    for method, experiment in experiments.items()
}
table(pd.DataFrame(columns))

# %% [markdown]
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.
# The last row is a difference, because a ratio is undefined for a seed in which NFQ is never perfect.

# %% tags=["hide-input"]
nfq, bsf = 100 * by_seed("NFQ", "perfect"), 100 * by_seed("BSF-NFQ", "perfect")
show_claims(
    {
        "nfq": Claim("NFQ is rarely perfect (% of iterations)", "3.8", nfq, ".1f", at_most=10),
        "bsf": Claim("BSF-NFQ often is (% of iterations)", "23.3", bsf, ".1f", at_least=20),
        "thrice": Claim(
            "At least three times as often (BSF-NFQ's % − 3 × NFQ's)",
            "11.9",
            bsf - 3 * nfq,
            ".1f",
            at_least=0,
        ),
    }
)

# %% [markdown]
# ## Departures from the paper
#
# 1. Both methods use the Q-network and the recipe of {doc}`chapter 3 <03_fqe_vs_mbro>`. The paper states the
#    layout for FQE only, and no recipe. The patience was chosen from 5 and 10 on other seeds.
# 2. Both start from a random network, and drop the next state's value where the episode ended.
# 3. NFQ's bootstrapped values are clipped to the possible range, like FQE's. Without that they grow
#    without limit, and NFQ would be too easy to beat.
# 4. Within a seed, every iteration is judged from the same start states.
#
# ## Beyond the paper: fit the difference
#
# The policy depends only on which action is better, and most of a Q-network's effort goes on the
# value that both actions share. With a model we can skip that. Roll out *both* actions from the same
# state, and subtract:
#
# $$
# A_i(s) = \tilde Q^{\pi_i}_\text{MB}(s, +1) - \tilde Q^{\pi_i}_\text{MB}(s, -1).
# $$ (eq-advantage)
#
# ```{literalinclude} ../mbrl_core/learners/rollout_advantages.py
# :pyobject: action_values
# ```
#
# The network then learns a preference $P$, and pushes right where it is positive:
#
# $$
# P_{i+1}(s) \leftarrow \operatorname{sign}(A_i)\, \lvert A_i \rvert^{1/2} + 0.9\, P_i(s).
# $$ (eq-preference)
#
# ```{literalinclude} ../mbrl_core/learners/rollout_advantages.py
# :pyobject: preferences
# ```
#
# ```{literalinclude} ../mbrl_core/learners/rollout_advantages.py
# :pyobject: fit_advantages
# ```
#
# Three details help.
#
# - **The square root.** On a cliff's edge the wrong push costs nearly 100, and near the centre almost
#   nothing. Least squares would see only the cliff, yet the centre decides whether the cart drifts.
# - **The memory.** $A_i$ says what to do *once*, before the old policy takes over. A policy that does
#   it every time overcorrects. Adding the last preference makes each iteration a small step.
# - **The states.** Half come from the policy's own rollouts, which go where a random log seldom does.
#
# This is `bsf-nfq --preset fast`: 40 iterations, each with 3,000 states and rollouts of 200 steps.
# As before, every new network is judged, and no best one is kept.

# %% tags=["hide-input"]
runs["our variant"] = chapter.runs(our_experiment)

# %% mystnb={"figure": {"caption": "Our variant is perfect far more often, though it too can relapse. Left: thin lines are seeds, and thick lines their mean. Right: the share of the seeds whose policy is perfect at each iteration.", "name": "fig-advantages"}, "image": {"alt": "Our variant is perfect far more often."}} tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(7.5, 3.2))
shown = our_experiment.settings.iterations
for method in ("BSF-NFQ", "our variant"):
    returns = [run.series("discounted_return").loc[:shown] for run in runs[method]]
    plot_seeds(left, returns, COLOURS[method], method)
    perfect = pd.concat([run.series("perfect").loc[:shown] for run in runs[method]], axis=1)
    right.plot(100 * perfect.mean(axis=1), color=COLOURS[method], linewidth=2)
left.set(xlabel="iteration", ylabel="discounted return", ylim=(0, 105))
right.set(xlabel="iteration", ylabel="seeds with a perfect policy (%)", ylim=(-5, 105))
figure.legend(loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# ## Beyond the paper: which policy would you ship?
#
# A share of perfect iterations is no use to an engineer who cannot tell *which* are perfect. But the
# model can hold the same test as the simulator. Play each policy in it for the test's full length,
# and take the one with the highest *undiscounted* return, which a late fall or a slow drift lowers.
#
# The model is slightly wrong, so a policy that only just passes there may fail for real. We therefore
# make its test harder than the real one, and spread the starts further out.
#
# ```{literalinclude} ../mbrl_core/studies/policy_learning.py
# :pyobject: audition
# ```
#
# The choice uses only the log. The table says how the chosen policy then does in Gymnasium, beside
# the obvious choice of the last one.


# %% tags=["hide-input"]
def finals(method, metric):
    return np.array([run.final(metric) for run in runs[method]])


def count(method, metric):
    return f"{finals(method, metric).sum():.0f} of {len(chapter.seeds)} seeds"


columns = {
    method: {
        "perfect (% of iterations)": f"{Estimate.of(100 * by_seed(method, 'perfect')):.1f}",
        "the last policy is perfect": count(method, "perfect"),
        "the model's choice is perfect": count(method, "selected_perfect"),
        "CPU seconds, with the judging": f"{finals(method, 'cpu_seconds').mean():.0f}",
    }
    for method in ("BSF-NFQ", "our variant")
}
table(pd.DataFrame(columns))

# %% tags=["remove-cell"]
glue_text(auditions=f"{AUDITIONS}", stretch=f"{STRETCH}")
if chapter.as_published:
    assert all(finals(method, "selected_perfect").all() for method in columns)

# %% [markdown]
# The model chooses a perfect policy in every seed. That is no guarantee: it plays only
# {glue:text}`auditions` episodes, so it can miss a rare fall. From the logged starts themselves, it
# missed one in a published seed. That prompted the stretch, whose factor of {glue:text}`stretch` we
# first tried on other seeds.

# %% tags=["hide-input"]
show_claims(
    {
        "double": Claim(
            "Fitting the difference doubles the paper's share (% perfect)",
            "23.3",
            100 * by_seed("our variant", "perfect"),
            ".1f",
            at_least=47,
        ),
    }
)

# %% [markdown]
# ## Exercises
#
# 1. How much of the rollout does BSF-NFQ need? Try one that is far shorter than the task.
#
#    ```bash
#    mbrl-book run 04 -p horizon 50 -p seeds 0,1 --out short-rollouts.html
#    ```
#
# 2. How many policies look perfect under Gymnasium's usual limit of 500 steps?
#
#    ```bash
#    mbrl-book run 04 -p episode_steps 500 -p nfq_iterations 200 -p bsf_iterations 25 -p seeds 0,1 --out easy-test.html
#    ```
#
# 3. How much does our variant owe to its memory? Then try `advantage_power: 1` or `visited_share: 0`.
#
#    ```bash
#    mbrl-book run 04 -p changes "{memory: 0}" -p seeds 0,1 --out no-memory.html
#    ```
