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
# episodes*. This chapter builds both, and STEVE's forerunner MVE. It compares all five on Hopper, and
# all but MVE on Walker2d.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2]  # one run of each learner for each
tasks: str = "Hopper-v4,Walker2d-v4"  # of the comparison; any Gymnasium tasks with box spaces
rivals: str = "STEVE,SLBO,MVE"  # compared with SAC and MBPO on the first task; or none
later_rivals: str = "STEVE,SLBO"  # the same on the other tasks
steps: int = 0  # real steps, with the warm-up; 0 gives each learner the paper's
levels: list[int] = [1000, 2000, 3000, 4000]  # the returns that it times
check_task: str = "InvertedPendulum-v4"  # the easy task that every baseline must solve
check_steps: int = 5000  # real steps on that task
chain_horizon: int = 5  # imagined steps in the chain
chain_noise: float = 0.1  # the chance that the chain's noisy model jumps
chain_steps: int = 12000  # updates of each table in the chain
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.errors import BookError, unknown_name
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.learners.steve import inverse_variance_mix
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.curves import final_level, smoothed, steps_to_reach
from mbrl_core.publishing.figures import COLOURS, plot_seeds
from mbrl_core.publishing.text import preset_table, table
from mbrl_core.rollouts import informed, trajectories
from mbrl_core.tasks import never_ends
from mbrl_core.values import parse_list, parse_names

if chain_horizon < 1 or chain_steps < 100 or not 0 <= chain_noise <= 1:
    raise BookError("The chain needs a horizon from 1, steps from 100 and a noise from 0 to 1.")
tasks, levels = parse_names(tasks), parse_list(str(levels))  # `papermill -p` passes a list as text
presets = {"SAC": "paper"} | dict.fromkeys(["MBPO", "STEVE", "SLBO", "MVE"], "fast")
experiments, length = {}, {"steps": steps} if steps else {}
for task in tasks:
    wanted = rivals if task == tasks[0] else later_rivals
    for name in ["SAC", "MBPO", *parse_names(str(wanted).upper())]:
        if name in presets:
            experiments[task, name] = Experiment.of(name.lower(), task, presets[name], **length)
        elif name != "NONE":
            raise unknown_name("rival", name, ["STEVE", "SLBO", "MVE"])
names = ("SAC", "MVE", "STEVE", "SLBO")
checks = {n: Experiment.of(n.lower(), check_task, "fast", steps=check_steps) for n in names}
chapter = Chapter([*checks.values(), *experiments.values()], seeds, recompute)
runs = {key: chapter.runs(experiment) for key, experiment in experiments.items()}
check_runs = {name: chapter.runs(experiment) for name, experiment in checks.items()}


# %% mystnb={"figure": {"caption": "MBPO learns from the fewest real steps. Thin lines are seeds, each averaged over the 10,000 steps before, and thick lines are their mean. A dashed line is a learner's final level: its mean over its last 25,000 steps, which for SAC lie beyond the right edge. Compare Fig. 3 of the replication.", "name": "fig-comparison"}, "image": {"alt": "The return of each learner against real steps."}} tags=["hide-input"]
def plot_learners(positions, label="real steps (thousands)"):
    """`positions` gives, for each learner to draw, the place of each step along the axis."""
    figure, (panels,) = plt.subplots(1, len(tasks), figsize=(7.5, 3.6), squeeze=False)
    lines = {}
    for (task, name), places in positions.items():
        axes, colour = panels[tasks.index(task)], COLOURS[name]
        curves = [smoothed(run)[places.index].set_axis(places) for run in runs[task, name]]
        plot_seeds(axes, curves, colour)
        lines[name] = axes.lines[-1]
        axes.axhline(np.mean([*map(final_level, runs[task, name])]), color=colour, ls="--", lw=1)
        axes.set(title=task, xlabel=label)
    panels[0].set(ylabel="return of an episode")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines))
    plt.show()


thousands = {key: runs[key][0].series("return").index.to_series() / 1000 for key in runs}
with_model = pd.Series({key: each.steps for key, each in experiments.items() if key[1] != "SAC"})
plot_learners({key: thousands[key].loc[: with_model[key[0]].max()] for key in runs})

# %% [markdown]
# SAC has its usual settings. The others run their `fast` presets, which are reduced to fit a laptop:
#
# - MBPO's is that of {doc}`chapter 5 <05_mbpo>`.
# - STEVE and MVE have a model of 4×128 units, not 7×512, and make two updates of 128 rows for each
#   real step, not four of 512.
# - SLBO's model has 2×256 units, not 2×500. It takes more gradient steps, and its stages are shorter.
#
# The end of the chapter lists every change.
#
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
# A broken baseline would flatter MBPO, so each must first balance the inverted pendulum.

# %% mystnb={"figure": {"caption": "The four baselines, each with its `fast` preset. Thin lines are seeds, and thick lines their mean. On the inverted pendulum, the best possible return is 1,000.", "name": "fig-baselines"}, "image": {"alt": "The learning curves of the four baselines."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 4, figsize=(7.5, 2.6), sharey=True)
for axes, name in zip(panels, names, strict=True):
    curves = [run.series("return").rename(lambda step: step / 1000) for run in check_runs[name]]
    plot_seeds(axes, curves, COLOURS[name])
    axes.set(title=name, xlim=(0, None))
panels[0].set(ylabel="return of an episode")
figure.supxlabel(f"real steps of {check_task} (thousands)", fontsize="medium")
plt.show()

# %% [markdown]
# The table has one entry for each of those seeds.


# %% tags=["hide-input"]
def by_seed(summary):
    return [", ".join(summary(run) for run in check_runs[name]) for name in names]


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
# ## How much faster?
#
# "Faster" needs a finishing line. We take the first step at which a curve of {numref}`fig-comparison`
# reaches a given return. Its averaging keeps one lucky evaluation from counting.
#
# ```{literalinclude} ../mbrl_core/publishing/curves.py
# :pyobject: steps_to_reach
# ```
#
# The table gives thousands of real steps for each seed, and a dash for one that never got there.
# A robot that just stands still earns 1,000.


# %% tags=["hide-input"]
def needed(key, level):
    return np.array([steps_to_reach(run, level) for run in runs[key]]) / 1000


def listed(values):
    return ", ".join(f"{value:.0f}" if np.isfinite(value) else "\N{EN DASH}" for value in values)


rows = {
    key: {f"to {level:,}": listed(needed(key, level)) for level in levels}
    | {"final level": f"{Estimate.of(map(final_level, runs[key])):,.0f}"}
    for key in runs
}
table(pd.DataFrame.from_dict(rows, orient="index"))

# %% [markdown]
# On Hopper, a model pays early, however it is used: every seed of the four learners with a model
# reaches 1,000 before any seed of SAC does. MBPO is the quickest of them, and the only one that stays
# up. STEVE and MVE swing between good and poor gaits, and SLBO levels off early. The chain gave
# STEVE a large lead over MVE, but here three seeds cannot tell them apart.
#
# On Walker2d, only MBPO gains from its model. SLBO keeps pace with SAC, and ends near MBPO's level.
# STEVE falls behind SAC. Its preset was never tuned on this task, so that may say more about our
# reduction than about the method.
#
# Our MBPO keeps the first gait that it finds. SAC, given its many more steps, ends higher on average.

# %% mystnb={"figure": {"caption": "SAC catches up with MBPO, and passes it. These are the whole runs, drawn as before.", "name": "fig-whole-runs"}, "image": {"alt": "The whole runs of SAC and MBPO."}} tags=["hide-input"]
plot_learners({key: thousands[key] for key in runs if key[1] in ("SAC", "MBPO")})

# %% [markdown]
# The saving depends on the baseline that it is measured against. The paper's single runs of SAC, STEVE
# and SLBO were all still below 1,000 on Hopper after 125,000 steps, and a slow baseline makes the
# saving look large.
#
# ## What it costs
#
# Real steps are what a robot pays. With a simulator they are nearly free, and the bill is for the
# computing. Here are the same curves against CPU time.


# %% mystnb={"figure": {"caption": "In CPU time, most of the model's lead is gone. These are the same runs, on one core and with their evaluations. The time of a step is its mean over the seeds. The next table names each processor: one with bfloat16 is two to three times as fast as one without.", "name": "fig-cpu-time"}, "image": {"alt": "The return of each learner against CPU time."}} tags=["hide-input"]
seconds = {key: pd.concat([run.series("cpu_seconds") for run in runs[key]], axis=1) for key in runs}
plot_learners({key: seconds[key].mean(axis=1) / 60 for key in runs}, "CPU minutes")

# %% [markdown]
# Section 4.4 of the paper gives the hours that 150,000 steps took on a P100 GPU. Ours are for each
# run's first 150,000 steps, and a shorter run's time is scaled up.


# %% tags=["hide-input"]
def minutes_for_150k(key):
    spent = seconds[key].loc[:150_000]
    return spent.iloc[-1].to_numpy() / spent.index[-1] * 150_000 / 60


def machines(key, part):
    return " and ".join(sorted({run.machine[part] for run in runs[key]}))


their_hours = {"SAC": 1, "MBPO": 7, "SLBO": 8, "STEVE": 20}
rows = {
    (task, name): {
        "paper (GPU hours)": their_hours.get(name, ""),
        "ours (CPU minutes)": f"{minutes_for_150k((task, name)).mean():.0f}",
        "processor": ", ".join(machines((task, name), part) for part in ("processor", "precision")),
    }
    for task, name in runs
}
table(pd.DataFrame.from_dict(rows, orient="index"))

# %% [markdown]
# On Walker2d, SAC and MBPO ran on one processor, and MBPO's dearer steps cancel most of what it saves.
# The two reach a gait in similar CPU time. So the model is worth its cost when real steps are dear, and
# buys little when they come from a quick simulator.
#
# The other comparisons are rough. On Hopper, MBPO ran on a slower processor than the rest. On Walker2d,
# STEVE and SLBO ran on slower or busier machines than SAC and MBPO. Their costs are also those of our
# reductions, and say nothing about the paper's.
#
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.
# A ratio pairs the runs that share a seed. Speeds are compared at the highest return in the table that
# every run of both learners reaches. A run has *settled* when it first reaches 90% of its own final
# level, and the test allows the paper's figure a factor of 1.5. The rivals do not keep a return once
# they reach it, so their *lead* is in the mean return over all the steps that both learners ran.


# %% tags=["hide-input"]
def saving_over(key):
    """The other learner's steps over MBPO's, and the return that both were timed to."""
    mbpo = key[0], "MBPO"
    pairs = {r: np.array([needed(key, r), needed(mbpo, r)]) for r in levels}
    shared = [r for r in levels if np.isfinite(pairs[r]).all()]
    return [(np.divide(*pairs[r]), r) for r in sorted(shared)[-1:]]


claims = {}
for task in tasks:
    robot = task.rpartition("-v")[0]
    key, sac, mbpo = robot.lower(), (task, "SAC"), (task, "MBPO")
    rival_keys = [(task, name) for name in ("STEVE", "SLBO") if (task, name) in runs]
    for saving, level in saving_over(sac):
        statement = f"On {robot}, MBPO needs fewer steps than SAC (ratio, to {level:,})"
        claims[f"{key}_fewer"] = Claim(statement, "over 1", saving, ".1f", at_least=1)
    for other in [sac, *rival_keys] if robot == "Hopper" else []:
        for saving, level in saving_over(other):
            statement = f"It is ten times as fast there as {other[1]} (ratio, to {level:,})"
            claims[f"tenfold_{other[1].lower()}"] = Claim(
                statement, "10", saving, ".1f", at_least=10
            )
    gap = np.array([*map(final_level, runs[mbpo])]) - [*map(final_level, runs[sac])]
    claims[f"{key}_level"] = Claim(
        f"On {robot}, MBPO ends no more than a tenth below SAC (difference)",
        {"Hopper": "about 100", "Walker2d": "about 200"}.get(robot, "none"),
        gap,
        ",.0f",
        at_least=-0.1 * abs(np.mean([*map(final_level, runs[sac])])),
    )
    if robot == "Walker2d":
        for name, when, paper, test in (
            ("MBPO", "soon", 150, {"at_most": 150 * 1.5}),
            ("SAC", "late", 650, {"at_least": 650 / 1.5}),
        ):
            settled = [steps_to_reach(run, 0.9 * final_level(run)) for run in runs[task, name]]
            if np.isfinite(settled).all():
                statement = (
                    f"On Walker2d, {name} settles as {when} as the paper says (thousand steps)"
                )
                claims[f"{name.lower()}_settles"] = Claim(
                    statement, str(paper), np.divide(settled, 1000), ".0f", **test
                )
    for rival in rival_keys:
        common = min(experiments[mbpo].steps, experiments[rival].steps)
        paired = runs[mbpo], runs[rival]
        ours, theirs = (
            np.array([run.series("return").loc[:common].mean() for run in each]) for each in paired
        )
        statement = f"On {robot}, MBPO learns faster than {rival[1]} (lead)"
        claims[f"{key}_{rival[1].lower()}_speed"] = Claim(
            statement, "over 0", ours - theirs, ",.0f", at_least=0
        )
        lead = np.subtract(*([*map(final_level, each)] for each in paired))
        statement = f"On {robot}, MBPO ends above {rival[1]} (difference)"
        claims[f"{key}_{rival[1].lower()}_level"] = Claim(
            statement, "over 0", lead, ",.0f", at_least=0
        )
    if machines(sac, "precision") == machines(mbpo, "precision"):
        dearer = minutes_for_150k(mbpo) / minutes_for_150k(sac)
        statement = f"On {robot}, a step of MBPO takes more computing than one of SAC (ratio)"
        claims[f"{key}_cost"] = Claim(statement, "7", dearer, ".1f", at_least=1)
show_claims(claims)

# %% [markdown]
# MBPO learns faster than every baseline, but on Hopper by a few times at most, not ten. It does settle
# early on Walker2d, though at a lower level than the paper's. Three seeds cannot say whether it ends
# within a tenth of SAC, or whether SAC needs as long as the paper says. On Walker2d, SLBO starts
# slowly but catches up: its final level and MBPO's are within noise of each other.
#
# ## Departures from the papers
#
# The `paper` presets have the settings of each method's released code. The `fast` presets, which made
# the stored runs, differ as follows. Of two values, the second is for the pendulum. MVE is STEVE with
# `members=1`, `weighting=longest` and `td_k=true`.

# %% tags=["hide-input"]
preset_table("steve", [tasks[0], check_task])

# %% tags=["hide-input"]
preset_table("slbo", [tasks[0], check_task])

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
# 8. The comparison gives SAC its usual settings, and MBPO the `fast` preset of
#    {doc}`chapter 5 <05_mbpo>`. That preset was tuned on these tasks, and some of its changes, such as
#    the higher discount, have nothing to do with the model. On Hopper we use its first three seeds.
# 9. The rivals had far less tuning than MBPO, which favours MBPO. STEVE and MVE keep the settings that
#    solved the pendulum. SLBO's were chosen from a few trials on seeds from 100 up: with its authors'
#    share of model steps, its hopper never learned to hop.
# 10. The paper has one run of each baseline, drawn as a fitted curve. We read its final levels from
#     its figure.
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
#    mbrl-book run 06 -p check_task InvertedDoublePendulum-v5 -p check_steps 10000 -p seeds 0 --out double.html
#    ```
