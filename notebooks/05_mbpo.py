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
seeds: list[int] = [0, 1, 2, 3, 4]  # one run for each
task: str = "Hopper-v4"  # any Gymnasium task with box spaces
preset: str = "fast"  # fast or paper
steps: int = 125000  # real steps, with the warm-up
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
from mbrl_core.publishing.figures import COLOURS, plot_published, plot_returns, plot_seeds, show
from mbrl_core.publishing.others import authors_curve
from mbrl_core.publishing.text import glue_text, preset_table, table
from mbrl_core.tasks import load_task
from mbrl_core.values import parse_list, parse_value

# `papermill -p` passes lists and mappings as text.
changes = parse_value(changes) if isinstance(changes, str) else changes
model_errors = parse_list(str(model_errors))

experiment = Experiment.of("mbpo", task, preset, **changes | {"steps": steps})
live_experiment = Experiment.of("mbpo", "InvertedPendulum-v5", "fast", steps=live_steps)
chapter = Chapter([experiment], seeds, recompute)
runs = chapter.runs(experiment)
authors = authors_curve("MBPO", task).loc[:steps]

# %% mystnb={"figure": {"caption": "Our MBPO beside the authors'. Thin lines are our seeds and the thick line is their mean. The grey band is not ours: it is the mean ± one standard deviation of five runs by Janner et al. on the older v2 task, as republished by Kubo et al. Compare Fig. 2 of the replication.", "name": "fig-mbpo-return"}, "image": {"alt": "Our MBPO beside the authors'."}} tags=["hide-input"]
figure, axes = plt.subplots(figsize=(7.5, 3.5))
plot_published(axes, authors, "Janner et al. (published)")
plot_returns(axes, runs, COLOURS["MBPO"], f"ours, {preset} preset")
axes.set(ylabel="return of an episode", title=task)
axes.legend(loc="lower right")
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
# because it trains while you watch; the hopper of {numref}`fig-mbpo-return` is the real test.
#
# ## The stored runs
#
# Each run keeps its final policy. This is the first seed's, in the real simulator.

# %% mystnb={"figure": {"caption": "The first four seconds of an episode, at their true speed.", "name": "fig-mbpo-policy"}, "image": {"alt": "An animation of the learned gait."}} tags=["hide-input", "nbval-ignore-output"]
show_policy(runs[0], seconds=4, colour=COLOURS["MBPO"])

# %% [markdown]
# The `paper` preset has the authors' settings, and a seed of it takes many hours on one core. The
# `fast` preset keeps the algorithm and shrinks its parts. The letters are those of the replication's
# Table 1.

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
preset_table("mbpo", task, labels)

# %% [markdown]
# Some of those changes are for steadiness, not speed. A hopper can earn a burst of reward by sprinting
# into a fall, and with a discount of 0.99 it keeps relapsing into that. A higher discount makes a fall
# cost more, the step size falls during the run, and the critics normalise their hidden layers. The
# price is caution: the robot keeps the first safe gait that it finds, and speeds it up only slowly.
# The entropy rises during the run to push against that.
#
# A return says whether a run worked. The next figure shows what to check when one does not: the
# model's error should fall before the branches grow long, and the critics' values should level off.

# %% mystnb={"figure": {"caption": "Inside the stored runs. The model's error is the share of variance that it leaves unexplained in the newest real transitions, before it has trained on them. Thin lines are seeds, and thick lines their mean.", "name": "fig-mbpo-inside"}, "image": {"alt": "Inside the stored runs."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 3, figsize=(7.5, 2.7))
titles = {
    "model_error": "model error",
    "rollout_length": "steps in a branch",
    "mean_q": "mean Q-value",
}
for axes, (metric, title) in zip(panels, titles.items(), strict=True):
    learning = [run.series(metric).loc[experiment.settings.warmup_steps + 1 :] for run in runs]
    plot_seeds(
        axes, [series.rename(lambda step: step / 1000) for series in learning], COLOURS["MBPO"]
    )
    axes.set(ylabel=title, xlabel="real steps (thousands)")
if steps > experiment.settings.warmup_steps:
    panels[0].set(yscale="log")
plt.show()

# %% [markdown]
# These are the seeds, and what each cost.


# %% tags=["hide-input"]
def late(curve):
    """The mean over the last 25,000 steps."""
    return curve.loc[steps - 24_999 :].mean()


late_returns = [late(run.series("return")) for run in runs]
by_seed = {
    "seed": chapter.seeds,
    "return, last 25,000 steps": [f"{value:,.0f}" for value in late_returns],
    "CPU minutes": [f"{run.cpu_seconds / 60:.0f}" for run in runs],
    "processor": [f"{run.machine['processor']}, {run.machine['precision']}" for run in runs],
}
table(pd.DataFrame(by_seed), index=False)

# %% [markdown]
# ## Verdict
#
# Each ± is a 95% t interval over the seeds, which is wide with so few. A claim holds if that whole
# interval passes the test: here, 90% of the authors' mean over the same steps.


# %% tags=["hide-input"]
def against_authors(statement, summary):
    theirs, ours = summary(authors["mean"]), [summary(run.series("return")) for run in runs]
    return Claim(statement, f"{theirs:,.0f}", ours, ",.0f", at_least=0.9 * theirs)


def throughout(curve):
    """The mean over the steps at which the authors' curve is known."""
    return np.interp(authors.index, curve.index, curve).mean()


if len(authors):
    show_claims(
        {
            "final": against_authors("MBPO reaches the authors' return (last 25,000 steps)", late),
            "speed": against_authors("It learns as quickly (mean return over the run)", throughout),
        }
    )
else:
    print(f"The authors have no curve here. Our late return is {Estimate.of(late_returns):,.0f}.")

# %% [markdown]
# The stored runs use the `fast` preset. They test the method, not the authors' exact settings. Every
# seed learns to hop early, and then seldom falls. But each settles on a gait that earns less
# than the authors' mean.
#
# ## Departures from the paper
#
# 1. We use Gymnasium's v4 tasks. The authors' v2 tasks no longer run, and their bodies are slightly
#    lighter.
# 2. The replication's Table 1 gives $k = 1$ for Hopper and a ramp for Walker2d. The authors' code
#    ramps on Hopper and keeps $k = 1$ on Walker2d. The `paper` preset follows the code. For the
#    printed schedules, set `rollout_lengths=[1,1]` on Hopper, or `rollout_lengths=[1,25]` on Walker2d,
#    which is the authors' schedule for another task, Ant.
# 3. Algorithm 2 rolls out at every real step. Like both code bases, we make all the rollouts until
#    the next fit at once.
# 4. SAC has no separate value network. The replication's text describes one, but neither code base
#    trains it.
# 5. A return is the mean of five deterministic episodes in a separate environment. The authors use
#    one episode, and their curve appears to be smoothed.
# 6. The `fast` preset differs as the table shows. It fits for a fixed number of steps, with no
#    holdout or bootstrap, and uses every member. It was tuned on Hopper only, on seeds from 100 up.
#    One idea came from a published seed: a lower step size made seed 1's relapses rarer.
# 7. For a task with no known termination rule, a classifier learns one from the real transitions.
#
# ## Exercises
#
# 1. How good must the model be before the bound asks for a long rollout? Halve the policy's shift.
#
#    ```bash
#    mbrl-book run 05 -p policy_shift 0.025 --out bound.html
#    ```
#
# 2. Do the longer branches matter? Hold $k$ at 1. This trains a new seed, for about ten minutes.
#
#    ```bash
#    mbrl-book run 05 -p changes "{rollout_lengths: [1, 1]}" -p steps 30000 -p seeds 0 --out one-step.html
#    ```
#
# 3. Try a task that the code knows nothing about.
#
#    ```bash
#    mbrl-book run 05 -p task InvertedDoublePendulum-v5 -p steps 10000 -p seeds 0 --out double.html
#    ```
