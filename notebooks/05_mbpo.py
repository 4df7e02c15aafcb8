# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # MBPO: many short rollouts
#
# **Can a learned model teach a robot to hop, when it is wrong within a fraction of a second?**
#
# The cart-pole's model was nearly exact, and its policy was holding still. A hopping robot hits the
# ground, and its policy is still changing. Model-based policy optimisation, or MBPO
# {cite:p}`janner2019`, therefore trusts its model for only a few steps at a time. We follow the
# replication by {cite:t}`liu2020`.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4]  # one run for each; the later tasks use the first three
tasks: str = "Hopper-v4,Walker2d-v4"  # any Gymnasium tasks with box spaces
preset: str = "fast"  # fast or paper
steps: int = 0  # real steps, with the warm-up; 0 gives each task the paper's
changes: dict = {}  # other settings of the runs, by name
live_steps: int = 3000  # real steps of the live run on the inverted pendulum
policy_shift: float = 0.05  # the policy's error in the bound
model_errors: list[float] = [0.1, 0.04, 0.02, 0.01]  # the model's errors in the bound
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.cores import one_core
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.online import Training
from mbrl_core.experiments.progress import Progress
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.learners.mbpo import Mbpo
from mbrl_core.learners.sac import Sac
from mbrl_core.publishing.animation import show_policy
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.curves import final_level, late_mean
from mbrl_core.publishing.figures import COLOURS, plot_published, plot_returns, plot_seeds, show
from mbrl_core.publishing.others import authors_curve
from mbrl_core.publishing.text import glue_text, preset_table, table
from mbrl_core.tasks import load_task
from mbrl_core.values import parse_list, parse_names, parse_value

# `papermill -p` passes lists and mappings as text.
changes = parse_value(changes) if isinstance(changes, str) else changes
model_errors = parse_list(str(model_errors))

changes = changes | ({"steps": steps} if steps else {})
experiments = {task: Experiment.of("mbpo", task, preset, **changes) for task in parse_names(tasks)}
live_experiment = Experiment.of("mbpo", "InvertedPendulum-v5", "fast", steps=live_steps)
chapter = Chapter(list(experiments.values()), seeds, recompute)
runs = {
    task: chapter.runs(experiment, most=3 if place else None)
    for place, (task, experiment) in enumerate(experiments.items())
}
authors = {task: authors_curve("MBPO", task).loc[: experiments[task].steps] for task in runs}

# %% mystnb={"figure": {"caption": "Our MBPO beside the authors'. Thin lines are our seeds and the thick line is their mean. The grey band is not ours: it is the mean ± one standard deviation of five runs by Janner et al. on the older v2 tasks, as republished by Kubo et al. Compare Fig. 2 of the replication.", "name": "fig-mbpo-return"}, "image": {"alt": "Our MBPO beside the authors'."}} tags=["hide-input"]
figure, (panels,) = plt.subplots(1, len(runs), figsize=(7.5, 3.5), squeeze=False)
for axes, task in zip(panels, runs, strict=True):
    plot_published(axes, authors[task], "Janner et al. (published)")
    plot_returns(axes, runs[task], COLOURS["MBPO"], f"ours, {preset} preset")
    axes.set(title=task)
panels[0].set(ylabel="return of an episode")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
show(figure, "mbpo-return")

# %% [markdown]
# ## The idea
#
# A model-free learner could learn faster by making many updates for each real step. But it would see
# the same few transitions over and over, and overfit them. MBPO uses a model to make fresh ones.
#
# ```{figure} ../book/_static/mbpo.svg
# :name: fig-mbpo-loop
# :alt: The task fills a real buffer, which fits an ensemble and starts short rollouts. These fill a model buffer, on which SAC trains the policy.
#
# MBPO's loop. The policy learns almost entirely from imagined transitions, but none of them is more
# than $k$ steps from a real state. It corresponds to Fig. 1 of the replication.
# ```
#
# The rollouts are *branched*. They start from real states anywhere along the real episodes, so they
# cover the whole task although each is short. They are also informed, in the sense of
# {doc}`chapter 2 <02_blind_vs_informed>`.
#
# After a warm-up of random actions, this runs once for each real step:
#
# ```{literalinclude} ../mbrl_core/learners/mbpo.py
# :pyobject: Mbpo.learn
# :dedent: 4
# ```
#
# There are three parts to explain: the model, the branches, and the learner behind `super()`.
#
# ## A model that knows its noise
#
# The model is an ensemble of networks {cite:p}`chua2018`. Each predicts a Gaussian, with mean $\mu$
# and log-variance $\ell$, over the reward and the change of state $y$. Each minimises
#
# $$
# \mathcal L = \big( (\mu - y)^2 e^{-\ell} + \ell \big) \cdot \operatorname{sg}\big(e^{\beta \ell}\big),
# $$ (eq-gaussian-loss)
#
# where $\operatorname{sg}$ stops the gradient.
#
# ```{literalinclude} ../mbrl_core/models/ensemble.py
# :pyobject: gaussian_loss
# ```
#
# The authors use $\beta = 0$, the plain likelihood. That lets a network give up on the hard rows,
# such as a foot striking the ground, by calling them noisy. With $\beta = 0.5$ those rows keep more
# of their weight {cite:p}`seitzer2022`, and our `fast` preset uses that.
#
# The variance describes what one member cannot predict. Disagreement *between* members describes what
# the data has not settled. A rollout feels both: at every step, each row draws one of the most
# accurate members, the *elites*, and samples from its Gaussian.
#
# ## Branching
#
# ```{literalinclude} ../mbrl_core/learners/mbpo.py
# :pyobject: Mbpo.branch
# :dedent: 4
# ```
#
# How long should a branch be? Let $\epsilon_\pi$ measure how far the policy has moved since the data
# was collected, and $\epsilon_{m'}$ the model's error under the new policy. The true return $\eta$ is
# then bounded by the return of $k$-step branches:
#
# $$
# \eta \;\ge\; \eta^\text{branch} - 2 r_\text{max} \Big[
# \underbrace{\frac{\gamma^{k+1} \epsilon_\pi}{(1-\gamma)^2} + \frac{\gamma^k \epsilon_\pi}{1-\gamma}}_\text{stale starts}
# + \underbrace{\frac{k\, \epsilon_{m'}}{1-\gamma}}_\text{model error} \Big].
# $$ (eq-bound)
#
# A longer branch forgets its stale start, but collects more of the model's error. The errors below
# are illustrations, not measurements, with $\gamma = 0.99$ and $r_\text{max} = 1$.


# %%
def possible_loss(k, policy_shift, model_error, discount=0.99):
    horizon = 1 / (1 - discount)
    stale_starts = discount**k * policy_shift * (discount * horizon**2 + horizon)
    return 2 * (stale_starts + k * model_error * horizon)


lengths = np.arange(301)
losses = {error: possible_loss(lengths, policy_shift, error) for error in model_errors}

# %% mystnb={"figure": {"caption": "The bound favours a rollout only when the model's error is below the policy's shift. Dots mark the best length for each model error. The dotted line is the widest gap that two returns can have at all.", "name": "fig-bound"}, "image": {"alt": "The bound favours a rollout only when the model's error is below the policy's shift."}} tags=["hide-input"]
figure, axes = plt.subplots()
shades = plt.cm.viridis(np.linspace(0.85, 0, len(losses)))
for (error, loss), shade in zip(losses.items(), shades, strict=True):
    axes.plot(lengths, loss, color=shade, label=rf"$\epsilon_{{m'}}$ = {error:g}")
    axes.plot(loss.argmin(), loss.min(), "o", color=shade, clip_on=False)
axes.axhline(200, color="black", linestyle=":", linewidth=1)
axes.set(xlabel="rollout length k (steps)", ylabel="return that may be lost")
axes.set(
    ylim=(0, max(250, 1.8 * loss[0])), title=rf"policy shift $\epsilon_\pi$ = {policy_shift:g}"
)
figure.legend(loc="outside right center")
plt.show()

# %% tags=["remove-cell"]
glue_text(smallest_loss=f"{min(loss.min() for loss in losses.values()):,.0f}")

# %% [markdown]
# Read the bound for its shape, not its size. Its smallest value here is {glue:text}`smallest_loss`,
# and two returns cannot differ by more than 200 anyway. In practice $k$ is set by a schedule, which
# lengthens the branches as the model improves:
#
# ```{literalinclude} ../mbrl_core/learners/mbpo.py
# :pyobject: rollout_length
# ```
#
# ## The learner: soft actor-critic
#
# SAC {cite:p}`haarnoja2018` is Q-learning for continuous actions. An *actor* $\pi$ stands in for the
# maximum over actions, and it is paid for staying random, at a rate $\alpha$ called the temperature.
# Two *critics* learn the target
#
# $$
# y = r + \gamma\,(1 - d) \Big( \min_j \bar Q_j(s', a') - \alpha \log \pi(a' \mid s') \Big),
# $$ (eq-sac-target)
#
# where $a'$ is drawn from $\pi$, and $\bar Q_j$ are slowly moving copies of the critics. A time limit
# does not set $d$, because the robot could have gone on.
#
# ```{literalinclude} ../mbrl_core/learners/sac.py
# :pyobject: Sac.critic_targets
# :dedent: 4
# ```
#
# Fitting the critics to $y$ is least squares, as in {doc}`chapter 3 <03_fqe_vs_mbro>`.
#
# ```{literalinclude} ../mbrl_core/learners/sac.py
# :pyobject: Sac.update_critics
# :dedent: 4
# ```
#
# The actor climbs $\min_j Q_j(s, a) - \alpha \log \pi(a \mid s)$. The temperature rises when the
# actor's entropy is below a target, and falls when it is above.
#
# ```{literalinclude} ../mbrl_core/learners/sac.py
# :start-at: def update_actor
# :end-before: def diagnostics
# :dedent: 4
# ```
#
# The two take turns. The `paper` preset gives the critics one batch in each turn. The `fast` preset
# gives them several, which spares most of the actor's work.
#
# MBPO changes one thing in SAC, which is where a batch comes from:
#
# ```{literalinclude} ../mbrl_core/learners/mbpo.py
# :pyobject: Mbpo.draw_batches
# :dedent: 4
# ```
#
# ## Live: the inverted pendulum
#
# This is the cart-pole again, in MuJoCo and with a continuous push. An episode pays 1 for each step,
# up to 1,000. To see what the model adds, we give SAC the very same settings, so that it makes as many
# updates but on real rows alone.

# %% tags=["nbval-ignore-output"]
pendulum, settings = load_task("InvertedPendulum-v5"), live_experiment.settings
seed, curves = chapter.seeds[0], {}
for name, method in {"SAC": Sac, "MBPO": Mbpo}.items():
    learner = method(pendulum, settings, torch.Generator().manual_seed(seed))
    progress = Progress()
    with one_core():
        Training(learner, pendulum, settings, seed).run(progress)
    curves[name] = pd.Series(progress.metrics["return"])
    print(f"{name}: best return {curves[name].max():.0f}, {progress.cpu_seconds:.0f} CPU seconds")

if chapter.as_published and live_steps >= 3000:
    assert curves["MBPO"].max() > 300  # a random policy earns about 6

# %% mystnb={"figure": {"caption": "One seed of each learner, trained while this page was built. A single seed shows that the code learns; it cannot rank the two.", "name": "fig-pendulum"}, "image": {"alt": "One seed of each learner, trained while this page was built."}} tags=["hide-input", "nbval-ignore-output"]
figure, axes = plt.subplots(figsize=(7.5, 2.8))
for name, curve in curves.items():
    axes.plot(curve, "o-", color=COLOURS[name], label=name, markersize=4)
axes.set(xlabel="real steps, with the warm-up", ylabel="return of an episode")
axes.legend()
plt.show()

# %% [markdown]
# The pendulum is easy enough that extra updates on real rows can do as well as a model. It is here
# because it trains while you watch; the robots of {numref}`fig-mbpo-return` are the real test.
#
# ## The stored runs
#
# Each run keeps its final policy. These are the first seed's, in the real simulator.

# %% mystnb={"figure": {"caption": "The first four seconds of an episode, at their true speed."}, "image": {"alt": "An animation of the learned gait."}} tags=["hide-input", "nbval-ignore-output"]
for first, *_ in runs.values():
    show_policy(first, seconds=4, colour=COLOURS["MBPO"])

# %% [markdown]
# The `paper` preset has the authors' settings, and a seed of it takes many hours on one core. The
# `fast` preset keeps the algorithm and shrinks its parts. The letters are those of the replication's
# Table 1. Where the tasks differ, a row gives their values in the order of {numref}`fig-mbpo-return`.

# %% tags=["hide-input"]
labels = {
    "warmup_steps": "T, random steps at the start",
    "refit_period": "F, real steps between fits",
    "rollouts_per_step": "M, rollouts for each real step",
    "rollout_lengths": "k, before and after its ramp",
    "ramp_epochs": "the ramp, in epochs of 1,000 steps",
    "updates_per_step": "G, updates for each real step",
    "real_ratio": "r, real share of a batch",
    "members": "B, members of the ensemble",
}
preset_table("mbpo", list(runs), labels)

# %% [markdown]
# Some of those changes are for steadiness, not speed. A hopper can earn a burst of reward by sprinting
# into a fall, and with a discount of 0.99 it keeps relapsing into that. A higher discount makes a fall
# cost more, the step size falls during the run, and the critics normalise their hidden layers. The
# price is caution: the robot keeps the first safe gait that it finds, and speeds it up only slowly.
# On Hopper, the entropy rises during the run to push against that.
#
# A return says whether a run worked. The next figure shows what to check when one does not: the
# model's error should fall before the branches grow long, and the critics' values should level off.

# %% mystnb={"figure": {"caption": "Inside the stored runs. The model's error is the share of variance that it leaves unexplained in the newest real transitions, before it has trained on them. Thin lines are seeds, and thick lines their mean.", "name": "fig-mbpo-inside"}, "image": {"alt": "Inside the stored runs."}} tags=["hide-input"]
figure, rows = plt.subplots(len(runs), 3, figsize=(7.5, 0.4 + 2.1 * len(runs)), squeeze=False)
titles = {
    "model_error": "model error",
    "rollout_length": "steps in a branch",
    "mean_q": "mean Q-value",
}
for panels, (task, experiment) in zip(rows, experiments.items(), strict=True):
    warmup = experiment.settings.warmup_steps
    for axes, (metric, title) in zip(panels, titles.items(), strict=True):
        learning = [run.series(metric).loc[warmup + 1 :] for run in runs[task]]
        plot_seeds(axes, [s.rename(lambda step: step / 1000) for s in learning], COLOURS["MBPO"])
        axes.set(ylabel=title)
    panels[0].set(yscale="log" if experiment.steps > warmup else "linear")
    panels[1].set(title=task)
figure.supxlabel("real steps (thousands)", fontsize="medium")
plt.show()

# %% [markdown]
# These are the seeds, and what each cost. A processor with bfloat16 is two to three times as fast.

# %% tags=["hide-input"]
by_seed = [
    {
        "task": task,
        "seed": run.seed,
        "return, last 25,000 steps": f"{final_level(run):,.0f}",
        "CPU minutes": f"{run.cpu_seconds / 60:.0f}",
        "processor": f"{run.machine['processor']}, {run.machine['precision']}",
    }
    for task in runs
    for run in runs[task]
]
table(pd.DataFrame(by_seed), index=False)

# %% [markdown]
# ## Verdict
#
# Each ± is a 95% t interval over the seeds, which is wide with so few. A claim holds if that whole
# interval passes the test: here, 90% of the authors' mean over the same steps. Their curve is known
# at 13 points from step 10,000 on, which we join with straight lines.

# %% tags=["hide-input"]
claims = {}
for task in runs:
    robot = task.rpartition("-v")[0]
    evaluated = runs[task][0].series("return").index
    theirs = authors_curve("MBPO", task)["mean"]
    if len(theirs) and theirs.index[0] < evaluated[-1] <= theirs.index[-1]:
        steps_known = evaluated[evaluated >= theirs.index[0]]
        theirs = pd.Series(np.interp(steps_known, theirs.index, theirs), steps_known)
        ours = [run.series("return")[steps_known] for run in runs[task]]
        for key, statement, summary in (
            ("final", "MBPO reaches the authors' return (last 25,000 steps)", late_mean),
            ("speed", "it learns as quickly (mean return over the run)", pd.Series.mean),
        ):
            level = summary(theirs)
            claims[f"{robot.lower()}_{key}"] = Claim(
                f"On {robot}, {statement}",
                f"{level:,.0f}",
                [summary(curve) for curve in ours],
                ",.0f",
                at_least=0.9 * level,
            )
    else:
        level = Estimate.of(map(final_level, runs[task]))
        print(f"The authors have no curve for this run of {task}. Ours ends at {level:,.0f}.")
if claims:
    show_claims(claims)

# %% [markdown]
# The stored runs use the `fast` preset. They test the method, not the authors' exact settings. Every
# seed finds a gait about as early as the authors' runs do, or earlier. But it then keeps that gait, and
# earns less than their mean. The gap is widest on Walker2d, where their curve goes on rising. We have
# not isolated the cause. Besides the caution described above, the small model is a suspect:
# in {numref}`fig-mbpo-inside`, its error on Walker2d levels off far above that on Hopper.
#
# ## Departures from the paper
#
# 1. We use Gymnasium's v4 tasks. The authors' v2 tasks no longer run, and their bodies are slightly
#    lighter.
# 2. The replication's Table 1 gives $k = 1$ for Hopper and a ramp for Walker2d. The authors' code
#    ramps on Hopper and keeps $k = 1$ on Walker2d. The `paper` preset follows the code. For the
#    printed schedules, set `rollout_lengths=[1,1]` on Hopper, or `rollout_lengths=[1,25]` on Walker2d,
#    which is the authors' schedule for another task, Ant. {doc}`Chapter 7 <07_ablations>` runs both of
#    Hopper's schedules.
# 3. Algorithm 2 rolls out at every real step. Like both code bases, we make all the rollouts until
#    the next fit at once.
# 4. SAC has no separate value network. The replication's text describes one, but neither code base
#    trains it.
# 5. A return is the mean of five deterministic episodes in a separate environment. The authors use
#    one episode, and their curve appears to be smoothed.
# 6. The `fast` preset differs as the table shows. It fits for a fixed number of steps, with no
#    holdout or bootstrap, and uses every member. It was tuned on seeds from 100 up.
#    One idea came from a published seed: a lower step size made Hopper seed 1's relapses rarer.
# 7. The `paper` preset ends a fit after 1,000 gradient steps, or 5,000 for the first, if early stopping
#    has not ended it sooner. Without that cap every fit makes at least seven passes over all the data,
#    and the fits soon cost more than the rest of the run. `fit_steps=null` removes it.
# 8. For a task with no known termination rule, a classifier learns one from the real transitions.
#
# ## Exercises
#
# 1. How good must the model be before the bound asks for a long rollout? Halve the policy's shift.
#
#    ```bash
#    mbrl-book run 05 -p policy_shift 0.025 --out bound.html
#    ```
#
# 2. What if the branches are long from the start, while the model is still poor? Hold $k$ at 30. This
#    trains a new seed, for about ten minutes.
#
#    ```bash
#    mbrl-book run 05 -p tasks Hopper-v4 -p changes "{rollout_lengths: [30, 30]}" -p steps 30000 -p seeds 0 --out long.html
#    ```
#
# 3. Try a task that the code knows nothing about.
#
#    ```bash
#    mbrl-book run 05 -p tasks InvertedDoublePendulum-v5 -p steps 10000 -p seeds 0 --out double.html
#    ```
