# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Beyond MBPO: two horizons
#
# **Long rollouts or short ones? What if a learner used both?**
#
# {doc}`Chapter 8 <08_when_to_trust>` found that a long informed rollout stays true to a policy's gait,
# but that a policy optimised on long rollouts exploits the model. So give the two jobs to two
# rollouts. A long one finds *where* the policy goes, and a short one says *how to do better* there.
# That is double-horizon model-based policy optimisation, or DHMBPO. The method is by
# {cite:t}`kubo2025`, and ours is a smaller version of it that runs on one core.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4]  # one run for each; the later sections use the first three
tasks: str = "Hopper-v4,Walker2d-v4"  # any Gymnasium tasks with box spaces
changes: dict = {}  # settings of the runs on those tasks, by name
horizons: list[int] = [2, 5, 20, 50, 200]  # rollout lengths in the live cell
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.cores import one_core
from mbrl_core.data.buffers import ReplayBuffer
from mbrl_core.episodes import Episodes
from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.replay import run_to_replay, stored_actor
from mbrl_core.experiments.runner import get_runs
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.learners.dhmbpo import Dhmbpo
from mbrl_core.publishing.animation import show_policy
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, plot_published, plot_returns, plot_seeds
from mbrl_core.publishing.others import authors_curve
from mbrl_core.publishing.text import preset_table, table
from mbrl_core.rollouts import informed, rollout_value
from mbrl_core.tasks import load_task
from mbrl_core.values import parse_list, parse_names, parse_value

# `papermill -p` passes lists and mappings as text.
changes = parse_value(changes) if isinstance(changes, str) else changes
horizons = parse_list(str(horizons))
if min(horizons) < 1:
    raise BookError("Every horizon must be 1 or more.")

experiments = {t: Experiment.of("dhmbpo", t, "fast", **changes) for t in parse_names(tasks)}
chapter = Chapter(list(experiments.values()), seeds, recompute)
runs = {task: chapter.runs(experiment) for task, experiment in experiments.items()}


def late_steps(run, end):
    """The evaluations in the 10,000 steps up to ``end``, or in the last fifth of a shorter run."""
    steps = run.series("return").loc[:end].index
    return steps[steps > steps[-1] - min(10_000, end / 5)]


def ends(some_runs):
    """Step 50,000, if the runs go on past it, and their last step."""
    last = some_runs[0].series("return").index[-1]
    return sorted({min(last, 50_000), last})


def late_returns(some_runs, end):
    return [run.series("return")[late_steps(run, end)].mean() for run in some_runs]


# %% mystnb={"figure": {"caption": "DHMBPO learns from fewer real steps than MBPO. Thin lines are our seeds, and thick lines are means. Our MBPO is that of chapter 5. The broken lines are not ours. They are the means that each method's authors published, and the band is ± one standard deviation of eight runs by Kubo et al.", "name": "fig-dhmbpo"}, "image": {"alt": "Our DHMBPO beside the published DHMBPO and MBPO."}} tags=["hide-input"]
figure, (panels,) = plt.subplots(1, len(runs), figsize=(7.5, 3.5), squeeze=False)
for axes, (task, experiment) in zip(panels, experiments.items(), strict=True):
    plot_returns(axes, runs[task], COLOURS["DHMBPO"], "our DHMBPO")
    if count := {"Hopper-v4": 5, "Walker2d-v4": 3}.get(task):
        stored = get_runs(Experiment.of("mbpo", task, "fast"), range(count))
        ours = pd.concat([run.series("return") for run in stored], axis=1).mean(axis=1)
        axes.plot(ours.loc[: experiment.steps], color=COLOURS["MBPO"], lw=2, label="our MBPO")
    theirs, mbpo = (authors_curve(m, task).loc[: experiment.steps] for m in ("DHMBPO", "MBPO"))
    plot_published(axes, theirs, "DHMBPO (published)")
    if len(mbpo):
        axes.plot(mbpo["mean"], ":", color=COLOURS["MBPO"], lw=2, label="MBPO (published)")
    axes.set(title=task)
panels[0].set(ylabel="return of an episode")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% [markdown]
# ## The long rollout finds the states
#
# The real buffer holds the states of all the old policies, and the current one has moved on from most
# of them. The *distribution rollout* starts from real states and follows the current policy for $D$
# steps. It keeps the states and throws the rewards away. So it may drift, as a gait drifts out of
# phase, as long as its states are of the kind that the policy would really meet.
#
# ```{literalinclude} ../mbrl_core/learners/dhmbpo.py
# :pyobject: Dhmbpo.distribution_rollout
# :dedent: 4
# ```
#
# ## The short rollout gives the gradient
#
# From each of those states, the *training rollout* takes $T$ steps and leaves the rest to a critic:
#
# $$
# G = \sum_{k=0}^{T-1} \gamma^k c_k\, r_k \;+\; \gamma^T c_T\, Q(s_T, a_T)
# \;-\; \alpha \sum_{k=1}^{T} \gamma^k c_k \log \pi(a_k \mid s_k),
# $$ (eq-training-rollout)
#
# where $c_k$ is 1 until the episode ends, and the last sum is SAC's entropy bonus. As a target for the
# critics, this is the value expansion of {eq}`eq-expansion`. What is new is that the actor climbs $G$
# too. The model is a network, so the gradient flows back through every imagined state to every action.
# MBPO's actor, by contrast, hears of the model only through what its critics have learned.
#
# ```{literalinclude} ../mbrl_core/learners/dhmbpo.py
# :pyobject: Dhmbpo.training_rollout
# :dedent: 4
# ```
#
# One such update follows each real step, where MBPO's authors make twenty.
#
# ```{literalinclude} ../mbrl_core/learners/dhmbpo.py
# :pyobject: Dhmbpo.improve
# :dedent: 4
# ```
#
# ## Live: why not differentiate the long one?
#
# Take a final policy of the last task, and log 5,000 of its steps. Then fit two ensembles to that
# same log, from different first weights.

# %%
experiment = list(experiments.values())[-1]
task, generator = load_task(experiment.task), torch.Generator().manual_seed(0)
trained = [run_to_replay(experiment, seed, None, any_length=True) for seed in chapter.seeds[:3]]


def log_and_two_models(actor, seed):
    episodes, real = Episodes(task, seed), ReplayBuffer(5000, task.state_size, task.action_size)
    for _ in range(real.capacity):
        real.add(episodes.step(actor.explore(episodes.current)))
    learners = [Dhmbpo(task, experiment.settings, generator) for _ in range(2)]
    for learner in learners:
        learner.refit(real)
    return real, *(learner.world for learner in learners)


# %% [markdown]
# Now differentiate the return of rollouts of each length, with no critic. Two things could spoil that
# gradient. If it is noisy, two batches will disagree on its direction. If it follows the model's
# mistakes, two models will.


# %%
def gradient(actor, world, real, horizon):
    """The slope of one batch's mean return, in the actor's weights."""
    policy = informed(lambda states: actor.sample(actor.scaler(states), learn=True)[0])
    starts = real.sample(256, generator).states
    actor.network.weights.grad = None
    rollout_value(world, policy, starts, horizon, discount=0.995).mean().backward()
    return actor.network.weights.grad.clone()


agreement = {"two batches": [], "two models": []}
for run in trained:
    actor, cosines = stored_actor(run), {}
    with one_core():
        real, first, second = log_and_two_models(actor, run.seed)
        for horizon in sorted(horizons):
            one, *others = (gradient(actor, w, real, horizon) for w in (first, first, second))
            cosines[horizon] = [torch.cosine_similarity(one, other, 0).item() for other in others]
    for name, curve in pd.DataFrame(cosines, index=list(agreement)).iterrows():
        agreement[name].append(curve)

if chapter.as_published and {5, 200} <= set(horizons):
    models = pd.concat(agreement["two models"], axis=1).mean(axis=1)
    assert models[5] > max(0.8, models[200] + 0.3)

# %% mystnb={"figure": {"caption": "The gradient of a short rollout is reliable, and that of a long one is not. Agreement is the cosine between two gradients, so 1 is the same direction. Thin lines are the policies of the first three seeds, and thick lines their mean. They were measured while this page was built.", "name": "fig-gradient-noise"}, "image": {"alt": "The agreement of two gradients against the rollout's length."}} tags=["hide-input", "nbval-ignore-output"]
figure, panels = plt.subplots(1, 2, figsize=(7.5, 2.7), sharey=True)
for axes, (name, curves) in zip(panels, agreement.items(), strict=True):
    plot_seeds(axes, curves, COLOURS["DHMBPO"])
    axes.set(title=name, xscale="log", xlabel="steps in the rollout, T")
panels[0].set(ylabel="agreement")
plt.show()

# %% [markdown]
# Over a few steps, every batch and both models point the same way. Over hundreds, the direction
# depends on the batch and on which model is asked. Such a rollout can still give a good *value*, as
# in chapter 8, but its slope is a product of hundreds of slightly wrong factors. It also costs in
# proportion to its length, so DHMBPO stops at $T = 5$.
#
# ## Does it need both?
#
# We take each horizon away in turn, on Hopper. With $D = 0$, updates start from real states. With
# $T = 1$, the gradient passes through the model once and then meets the critic.

# %% tags=["hide-input"]
hopper = Experiment.of("dhmbpo", "Hopper-v4", "fast")
removals = {
    "both horizons": {},
    "no long rollout, D = 0": {"distribution_horizon": 0},
    "one short step, T = 1": {"training_horizon": 1},
}
arms = {
    name: chapter.runs(Experiment.of("dhmbpo", hopper.task, "fast", **removal), most=3)
    for name, removal in removals.items()
}

# %% mystnb={"figure": {"caption": "DHMBPO on Hopper, with each horizon taken away. Thin lines are seeds, and thick lines their mean.", "name": "fig-horizons"}, "image": {"alt": "Learning curves with each horizon taken away."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 3, figsize=(7.5, 2.8), sharey=True)
for axes, (name, arm) in zip(panels, arms.items(), strict=True):
    plot_returns(axes, arm, COLOURS["DHMBPO"])
    axes.set(title=name)
panels[0].set(ylabel="return of an episode")
plt.show()

# %% [markdown]
# A return near 1,000 is a hopper that stands still. With $T = 1$, two of the three seeds never get
# past that. Taking away the long rollout does no harm that three seeds can show, apart from a slightly
# slower gait. So on this task, the gradient through several steps seems to be the part that matters.
#
# ## A task that it was not tuned on
#
# The settings were tuned on Hopper and Walker2d. Here they meet a third robot, with nothing changed.

# %% tags=["hide-input"]
cheetah = Experiment.of("dhmbpo", "HalfCheetah-v4", "fast")
cheetah_runs = chapter.runs(cheetah, most=3)

# %% mystnb={"figure": {"caption": "The same settings on HalfCheetah. Thin lines are seeds, and the thick line is their mean.", "name": "fig-cheetah"}, "image": {"alt": "Learning curves on HalfCheetah."}} tags=["hide-input"]
figure, axes = plt.subplots(figsize=(7.5, 2.6))
plot_returns(axes, cheetah_runs, COLOURS["DHMBPO"])
axes.set(ylabel="return of an episode")
plt.show()

# %% [markdown]
# The cheetah cannot fall, and every seed is running within its first few thousand steps. We quote no
# published curve for it.
#
# ## The stored runs
#
# This is the first seed's policy for the last task, in the real simulator.

# %% mystnb={"figure": {"caption": "The first four seconds of an episode, at their true speed.", "name": "fig-dhmbpo-policy"}, "image": {"alt": "An animation of the learned gait."}} tags=["hide-input", "nbval-ignore-output"]
show_policy(trained[0], seconds=4, colour=COLOURS["DHMBPO"])

# %% [markdown]
# Each return below is the mean over the 10,000 steps up to the given one, or over the last fifth of a
# shorter run. Each ± is a 95% t interval over the seeds. The runs in bfloat16 also had a newer
# processor, so their times cannot be set against the others.

# %% tags=["hide-input"]
groups = runs | {cheetah.task: runs.get(cheetah.task, cheetah_runs)}
groups |= {f"{hopper.task}, {name}": arm for name, arm in list(arms.items())[1:]}
rows = []
for name, group in groups.items():
    for end in ends(group):
        returns = late_returns(group, end)
        minutes = np.mean([run.series("cpu_seconds").loc[:end].max() for run in group]) / 60
        seeds_text = ", ".join(f"{value:.0f}" for value in returns)
        formats = " and ".join(sorted({run.machine["precision"] for run in group}))
        cost = f"{minutes:.0f} in {formats}"
        rows.append([name, f"{end:,}", f"{Estimate.of(returns):,.0f}", seeds_text, cost])
table(pd.DataFrame(rows, columns=["runs", "step", "return", "by seed", "CPU minutes"]), index=False)

# %% [markdown]
# ## Verdict
#
# A claim holds if the whole interval passes the test. In the first rows, that is 90% of a published
# curve: DHMBPO's over the last 10,000 steps, or MBPO's over the last 20,000 of a run twice as long.

# %% tags=["hide-input"]
claims = {}
for name, group in runs.items():
    robot = name.partition("-")[0]
    dhmbpo, mbpo = (authors_curve(method, name)["mean"] for method in ("DHMBPO", "MBPO"))
    for end in ends(group):
        if len(dhmbpo) and 20_000 <= end <= dhmbpo.index[-1] and 2 * end <= mbpo.index[-1]:
            steps, ours = late_steps(group[0], end), late_returns(group, end)
            for key, statement, curve, stretch in [
                ("authors", "DHMBPO reaches its authors' return", dhmbpo, 1),
                ("half", "it earns what MBPO's authors do with twice the steps", mbpo, 2),
            ]:
                theirs = np.interp(stretch * steps, curve.index, curve).mean()
                claims[f"{robot.lower()}_{end}_{key}"] = Claim(
                    f"On {robot} at step {end:,}, {statement}",
                    *(f"{theirs:,.0f}", ours, ",.0f"),
                    at_least=0.9 * theirs,
                )
control, *removed = ([run.series("return").mean() for run in arm] for arm in arms.values())
for key, part, arm in zip(
    ("long", "short"),
    ("The long rollout", "A training rollout of five steps, not one,"),
    removed,
    strict=True,
):
    claims[key] = Claim(
        f"{part} raises the mean return over the run, on Hopper",
        *("a gain", np.subtract(control, arm), ",.0f"),
        at_least=0,
    )
show_claims(claims)

# %% [markdown]
# On Hopper, the intervals are wide because the seeds differ in kind. Three find a fast gait early and
# keep it. One stands still for almost half of its run, and that one and another have late relapses.
# The means pass their tests, but five seeds cannot show that they always would, and three cannot settle
# either ablation.
#
# On Walker2d, ours earns about what MBPO does with twice the steps. But it starts later than its
# authors' larger networks, and then levels off well below them. The late start seems to be the
# exploitation of chapter 8: two tuning policies that kept falling at step 30,000 stayed up in the model.
#
# Could that chapter's signals prevent it? We tried ending each long rollout where the members disagree
# more than on 99% of the real rows. On three fresh seeds of Walker2d, that made no difference that we
# could tell from noise, so the learner does without it.
#
# ## Departures from the paper
#
# The `paper` preset has the authors' sizes and horizons. The stored runs use `fast`:

# %% tags=["hide-input"]
preset_table("dhmbpo", [hopper.task])

# %% [markdown]
# 1. In both presets the critics use ReLU, the model has no layer normalisation, and nothing has
#    dropout. The model's noise levels follow its training errors, where the authors learn them. The
#    optimisers are not reset after a fit.
# 2. `fast` draws less noise than the model's errors call for (`noise_scale`). In tuning, the walker
#    tended to shuffle with all of it, and the hopper to speed up until it fell with half.
# 3. `fast` evaluates and stores a moving average of the actor's weights (`averaged_updates`). The
#    actor itself can lose and regain its balance within a few hundred updates. It still collects the
#    data.
# 4. In `fast`, a few long rollouts start where an episode did (`opening_share`). The others soon reach
#    the steady gait, and without these the policy seldom practises setting off.
# 5. `fast` was tuned on Hopper and Walker2d, on seeds from 100 up, with too few runs to rank its
#    choices firmly. We also saw one curve of Hopper's seed 0 before the tuning ended. Its relapses
#    were one reason for points 2 to 4.
#
# ## Exercises
#
# 1. What does the averaging hide? Evaluate the actor itself. This trains a seed, for about eight
#    minutes.
#
#    ```bash
#    mbrl-book run 09 -p tasks Hopper-v4 -p changes "{averaged_updates: 1, steps: 30000}" -p seeds 0 --out raw.html
#    ```
#
# 2. Do two models also fall out over a policy that holds still? Predict, then check.
#
#    ```bash
#    mbrl-book run 09 -p tasks InvertedPendulum-v5 -p changes "{steps: 2500}" -p seeds 0 --out still.html
#    ```
