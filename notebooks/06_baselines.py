# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Other ways to use a model
#
# **MBPO uses its model to make training data. What else could a model be for?**
#
# {cite:t}`liu2020` compare MBPO with SAC, which has no model, and with two rivals that do. STEVE uses
# short rollouts to improve the critic's *targets*. SLBO trains its policy on *whole imagined
# episodes*. This chapter builds both, and checks that each can learn. It does not rank them: the
# paper's comparison on Hopper and Walker2d is not part of the book.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2]  # one run of each learner for each
task: str = "InvertedPendulum-v4"  # any Gymnasium task with box spaces
steps: int = 5000  # real steps, with the warm-up
chain_horizon: int = 5  # imagined steps in the chain
chain_noise: float = 0.1  # the chance that the chain's noisy model jumps
chain_steps: int = 12000  # updates of each table in the chain
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd
import torch

from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.learners.steve import inverse_variance_mix
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.figures import COLOURS, plot_seeds
from mbrl_core.publishing.text import preset_table, table
from mbrl_core.rollouts import informed, trajectories
from mbrl_core.tasks import never_ends

if chain_horizon < 1 or chain_steps < 100 or not 0 <= chain_noise <= 1:
    raise BookError("The chain needs a horizon from 1, steps from 100 and a noise from 0 to 1.")
names = ("SAC", "MVE", "STEVE", "SLBO")
experiments = {name: Experiment.of(name.lower(), task, "fast", steps=steps) for name in names}
chapter = Chapter(list(experiments.values()), seeds, recompute)
runs = {name: chapter.runs(experiment) for name, experiment in experiments.items()}

# %% mystnb={"figure": {"caption": "The four baselines, each with its `fast` preset. Thin lines are seeds, and thick lines their mean. On the inverted pendulum, the best possible return is 1,000.", "name": "fig-baselines"}, "image": {"alt": "The learning curves of the four baselines."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 4, figsize=(7.5, 2.6), sharey=True)
for axes, name in zip(panels, names, strict=True):
    curves = [run.series("return").rename(lambda step: step / 1000) for run in runs[name]]
    plot_seeds(axes, curves, COLOURS[name])
    axes.set(title=name, xlim=(0, None))
panels[0].set(ylabel="return of an episode")
figure.supxlabel(f"real steps of {task} (thousands)", fontsize="medium")
plt.show()

# %% [markdown]
# ## Value expansion: MVE
#
# A critic's usual target holds one real reward, and then trusts the critic. *Model-based value
# expansion*, or MVE {cite:p}`feinberg2018`, puts $h$ imagined steps in between:
#
# $$
# T_h = \sum_{i=0}^{h} \gamma^i\, C_{i-1}\, r_i \;+\; \gamma^{h+1}\, C_h\, \bar Q\big(s_h, \pi(s_h)\big).
# $$ (eq-expansion)
#
# Here $r_0$ and $s_0$ are the real reward and next state, the rest comes from an informed rollout, and
# $C_i$ is the chance that the episode is still going after step $i$. With $h = 0$ this is FQE's target.
# With a long rollout it is BSF-NFQ's. MVE always takes the longest, $T_H$.
#
# ```{literalinclude} ../mbrl_core/learners/steve.py
# :pyobject: Expansion.candidates
# :dedent: 4
# ```
#
# The critic is now asked about imagined states, on which it has never trained. So MVE trains it on
# those too, each against the rest of its own rollout. That is called *TD-k*.
#
# ## Letting the ensembles choose: STEVE
#
# The best $h$ depends on the state, and on how good the model and the critic are by now. *Stochastic
# ensemble value expansion* {cite:p}`buckman2018` keeps ensembles of transition models, reward models
# and critics. Every combination of them gives an opinion of $T_h$. With the mean $\mu_h$ and the
# variance $v_h$ of those opinions, the target is
#
# $$
# y = \sum_{h=0}^{H} w_h\, \mu_h, \qquad w_h = \frac{1 / v_h}{\sum_k 1 / v_k}.
# $$ (eq-steve)
#
# ```{literalinclude} ../mbrl_core/learners/steve.py
# :pyobject: inverse_variance_mix
# ```
#
# Early on the critics disagree, and the weight goes to the long rollouts, which discount them. Where
# the models disagree, it goes back to the short ones.
#
# ## Live: a chain
#
# The STEVE paper shows this on a task with no networks. States 0 to 100 lie in a row, and the only
# action moves right. Each step costs 1, and leaving the last state pays 100. Nothing is discounted, so
# the value of state $i$ is $i$. The model is right, except that it sometimes jumps anywhere.

# %%
END = 101  # the state after the last, which pays nothing and is never left


class Chain:
    def __init__(self, noise, generator):
        self.noise, self.generator = noise, generator

    def step(self, states, actions):
        jumps = (torch.rand(states.shape, generator=self.generator) < self.noise) & (states < END)
        anywhere = torch.randint(END, states.shape, generator=self.generator)
        next_states = anywhere.where(jumps, (states + 1).clamp(max=END))
        return next_states, reward(states[:, 0]), never_ends(states)


def reward(states):
    return 101.0 * (states == END - 1) - 1.0 * (states < END)


targets = {  # from candidates of shape (lengths, opinions, rows)
    "no model": lambda candidates: candidates[0].mean(0),
    "MVE": lambda candidates: candidates[-1].mean(0),
    "STEVE": lambda candidates: inverse_variance_mix(candidates)[0],
}

# %% [markdown]
# Eight tables of random numbers play the critics, and eight rollouts play the models. In each step,
# every table overwrites one random entry with its target. The first step of a rollout is real.


# %%
def learn_chain(target, noise, seed):
    generator = torch.Generator().manual_seed(seed)
    tables = torch.randint(END, (END + 1, 8), generator=generator).float()  # (state, table)
    tables[END], each_table, errors = 0, torch.arange(8), {}
    world, policy = Chain(noise, generator), informed(torch.zeros_like)
    for done in range(100, chain_steps + 1, 100):  # the rollouts of 100 steps are made at once
        entries = torch.randint(END, (100, 1, 8), generator=generator).expand(100, 8, 8)
        paths = trajectories(world, policy, entries.reshape(-1, 1) + 1, chain_horizon)[0]
        paths = paths.view(-1, 100, 8, 8)  # (length, step, rollout, entry)
        collected = reward(torch.cat([entries[None], paths[:-1]])).cumsum(0)
        for step in range(100):
            candidates = collected[:, step, :, None] + tables[paths[:, step]].mT
            tables[entries[step, 0], each_table] = target(candidates.flatten(1, 2))
        errors[done] = (tables[:END].mean(1) - torch.arange(END)).square().mean().item()
    return pd.Series(errors)


# %% tags=["nbval-ignore-output"]
models = {"exact model": 0, "noisy model": chain_noise}
errors = {
    (model, name): [learn_chain(targets[name], noise, seed) for seed in chapter.seeds]
    for model, noise in models.items()
    for name in (targets if model == "exact model" else ("MVE", "STEVE"))
}
errors["noisy model", "no model"] = errors["exact model", "no model"]

if chapter.as_published and (chain_horizon, chain_noise, chain_steps) == (5, 0.1, 12000):
    exact, noisy = ({n: pd.concat(errors[m, n]).mean() for n in targets} for m in models)
    assert max(exact["MVE"], exact["STEVE"]) < exact["no model"]
    assert noisy["STEVE"] < noisy["no model"] < noisy["MVE"]

# %% mystnb={"figure": {"caption": "A wrong model ruins MVE, but not STEVE. The error is the mean over the states of the squared error of the tables' mean. Thin lines are seeds, and thick lines their mean.", "name": "fig-chain"}, "image": {"alt": "A wrong model ruins MVE, but not STEVE."}} tags=["hide-input", "nbval-ignore-output"]
figure, panels = plt.subplots(1, 2, figsize=(7.5, 3), sharey=True)
for axes, model in zip(panels, models, strict=True):
    for name in targets:
        plot_seeds(axes, errors[model, name], COLOURS.get(name, "black"), name)
    axes.set(title=model, xlabel="updates of each table")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", nbins=4)
panels[0].set(ylabel="squared error of the value")
panels[0].legend()
plt.show()

# %% [markdown]
# Without a model, the truth creeps back from the end one state at a time. An exact model
# carries it several states at once. A noisy model gives MVE a wrong target that no amount of
# training corrects. STEVE sees the rollouts disagree, and leans on the shorter ones.
#
# That works because this model's mistakes are random. If all the members made the *same* mistake,
# their variance would be small, and {eq}`eq-steve` would trust them.
#
# ## Whole imagined episodes: SLBO
#
# *Stochastic lower bound optimisation* {cite:p}`luo2019` trusts its model the most. It collects real
# steps in large stages. Its policy then learns only in the model, from the start of an episode to the
# end, with no critic to cut the rollout short.
#
# ```{literalinclude} ../mbrl_core/learners/slbo.py
# :pyobject: Slbo.stage
# :dedent: 4
# ```
#
# The model is a single deterministic network. Because it will be fed its own predictions, it is
# trained on them, over windows of $W$ steps with the logged actions:
#
# $$
# \mathcal L = \frac{1}{W} \sum_{i=0}^{W-1} \big\lVert (\tilde s_{t+i+1} - \tilde s_{t+i}) - (s_{t+i+1} - s_{t+i}) \big\rVert,
# \qquad \tilde s_t = s_t.
# $$ (eq-multi-step)
#
# The norm is not squared, so a few large errors do not dominate it.
#
# ```{literalinclude} ../mbrl_core/models/multi_step.py
# :pyobject: MultiStepModel.loss
# :dedent: 4
# ```
#
# Imagined steps are cheap, so the policy can use a learner that needs many: trust region policy
# optimisation, or TRPO {cite:p}`schulman2015`. Each of its steps makes actions with a high advantage
# $A$ more likely, while keeping the new policy close to the old:
#
# $$
# \max_\pi\; \mathbb E \Big[ \frac{\pi(a \mid s)}{\pi_\text{old}(a \mid s)}\, A(s, a) \Big]
# \quad \text{subject to} \quad \mathbb E \big[ \operatorname{KL}(\pi_\text{old} \,\Vert\, \pi) \big] \le 0.01.
# $$ (eq-trpo)
#
# ```{literalinclude} ../mbrl_core/learners/trpo.py
# :pyobject: Trpo.improve
# :dedent: 4
# ```
#
# ## Do they work?
#
# A broken baseline would flatter MBPO, so each must first balance the inverted pendulum. The table
# has one entry for each seed of {numref}`fig-baselines`.


# %% tags=["hide-input"]
def by_seed(summary):
    return [", ".join(summary(run) for run in runs[name]) for name in names]


columns = {
    "best return": by_seed(lambda run: f"{run.series('return').max():.0f}"),
    "first reached at step": by_seed(lambda run: f"{run.series('return').idxmax()}"),
    "last return": by_seed(lambda run: f"{run.final('return'):.0f}"),
    "CPU seconds": by_seed(lambda run: f"{run.cpu_seconds:.0f}"),
}
table(pd.DataFrame(columns, index=names))

# %% [markdown]
# On this task a policy either balances or does not, so a return can fall from 1,000 to almost nothing
# between two evaluations. Read the figure for whether a learner gets there, not for where it stops.
#
# SLBO is the most delicate. With a hundred TRPO steps in each stage, its policy can master the first,
# poor model and lose its noise, and then hardly move when the model improves. Its `fast` preset for
# the pendulum therefore has short stages of ten TRPO steps.
#
# SAC is both a baseline and the heart of MBPO, so we also check it against an independent
# implementation. `make pace` rewrites this table.
#
# ```{include} ../book/pace_table.txt
# ```
#
# ## Departures from the papers
#
# The `paper` presets have the settings of each method's released code. The `fast` presets, which made
# the stored runs, differ as follows. MVE is STEVE with `members=1`, `weighting=longest` and
# `td_k=true`.

# %% tags=["hide-input"]
preset_table("steve", task)

# %% tags=["hide-input"]
preset_table("slbo", task)

# %% [markdown]
# 1. STEVE's released code collects in eight environments and trains its model beside the critics. We
#    use one environment, and fit the model in bursts between which it is frozen.
# 2. STEVE explores as its paper describes. The released code misspells that setting's name, so it
#    probably never explores.
# 3. Our MVE is the one in STEVE's code, which learns the reward and the ending.
# 4. SLBO's authors give it the reward function and the start states. Ours learns the reward as one
#    more output of its model, as MBPO must, and starts from the first states of its real episodes.
# 5. SLBO's authors use altered tasks with 500-step episodes. Ours uses Gymnasium's. It imagines whole
#    episodes, about 4,000 steps in all, and not exactly 4,000 steps with resets.
# 6. SLBO's entropy bonus counts only actions in $[-2, 2]$. We use the exact integral, and its code a
#    formula that differs from it.
# 7. Every learner is evaluated with its deterministic policy. SLBO's code uses the noisy one.
#
# ## Exercises
#
# 1. How little noise is enough to break MVE?
#
#    ```bash
#    mbrl-book run 06 -p chain_noise 0.01 --out little-noise.html
#    ```
#
# 2. Does a longer rollout help STEVE when the model is noisy? Predict from {eq}`eq-steve`, then check.
#
#    ```bash
#    mbrl-book run 06 -p chain_horizon 20 --out long-chain.html
#    ```
#
# 3. Give the four learners a harder task. This trains one seed of each, for about ten minutes.
#
#    ```bash
#    mbrl-book run 06 -p task InvertedDoublePendulum-v5 -p steps 10000 -p seeds 0 --out double.html
#    ```
