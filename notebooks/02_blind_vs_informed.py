# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Blind and informed rollouts
#
# **A model's errors compound. So how can a rollout of a thousand steps be any use?**
#
# It depends on who chooses the actions. Replay a fixed list of them, and even the best model soon
# drops the pole. Let the policy see the model's state, and it corrects the model's errors as it would
# any other disturbance.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]  # one data set and four models for each
policy: str = "linear"  # linear, learned or weak
horizon: int = 1000  # steps in a rollout
starts: int = 500  # rollouts for each model
transitions: int = 20000  # rows in the data set
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mbrl_core.cartpole import ANGLE_LIMIT, CartPoleSimulator
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, QUALITY_COLOURS, QUALITY_NAMES, show
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.rollouts import blind, informed, trajectories
from mbrl_core.studies.offline import data_set, named_policy, world_model

experiment = Experiment.of(
    "rollouts",
    "CartPole-v1",
    "paper",
    policy=policy,
    horizon=horizon,
    starts=starts,
    transitions=transitions,
)
chapter = Chapter([experiment], seeds, recompute)
runs = chapter.runs(experiment)
modes = ("blind", "informed")

# %% mystnb={"figure": {"caption": "The same four models, from the same start, rolled out blind and informed. Dashed lines are the angles at which an episode ends. This is the first start of the first seed, for up to 300 steps. Compare Fig. 1b of the paper.", "name": "fig-blind-informed"}, "image": {"alt": "The same four models, from the same start, rolled out blind and informed."}} tags=["hide-input"]
figure, panels = plt.subplots(1, 2, sharey=True)
for axes, mode in zip(panels, modes, strict=True):
    for quality, name in QUALITY_NAMES.items():
        angles = runs[0].arrays[f"angle/{mode}/{quality}"][:301].clip(-1, 1)
        axes.plot(angles, color=QUALITY_COLOURS[quality], label=name, linewidth=1.3)
    axes.plot(runs[0].arrays["angle/true"][:301], color=COLOURS["truth"], lw=0.8, label="simulator")
    for limit in (-ANGLE_LIMIT, ANGLE_LIMIT):
        axes.axhline(limit, color="#888888", linestyle="--", linewidth=0.8)
    axes.set(title=mode, xlabel="step", ylim=(-0.25, 0.25))
panels[0].set(ylabel="pole angle (rad)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
show(figure, "blind-informed")

# %% [markdown]
# ## One loop, two kinds of policy
#
# A *rollout* feeds the model $M$ of {doc}`chapter 1 <01_world_model>` its own predictions:
#
# $$
# \tilde s_0 = s_0, \qquad \tilde s_{k+1} = M(\tilde s_k, a_k).
# $$ (eq-rollout)
#
# Every rollout in this book, MBPO's too, is this one loop. A *world* is anything that can step a
# batch of states, so the simulator runs through it as well.
#
# ```{literalinclude} ../mbrl_core/rollouts.py
# :pyobject: rollout
# ```
#
# That leaves the choice of $a_k$. With $s_k$ the true trajectory and $\pi$ the policy,
#
# $$
# \begin{aligned}
# \text{blind:} \quad a_k &= \pi(s_k) \\
# \text{informed:} \quad a_k &= \pi(\tilde s_k)
# \end{aligned}
# $$ (eq-blind-informed)
#
# The two differ by one tilde. A blind rollout replays what the policy did in the real system. An
# informed one asks the policy what it would do in the state that the model has reached.
#
# ```{literalinclude} ../mbrl_core/rollouts.py
# :start-at: def informed
# :end-before: def rollout(
# ```
#
# The `linear` policy pushes right when $(0.1,\, 0.5,\, 10,\, 2) \cdot s > 0$, which balances the
# pole. Let us run it in the simulator, and then both ways in a freshly fitted model.

# %% tags=["nbval-ignore-output"]
seed, simulator = chapter.seeds[0], CartPoleSimulator()
model = world_model(data_set(experiment.settings, seed), experiment.settings, seed)
controller = informed(named_policy(policy, seed))
first_states = simulator.reset_states(100, seed)

truth, true_actions = trajectories(simulator, controller, first_states, 150)
blind_states, _ = trajectories(model, blind(true_actions), first_states, 150)
informed_states, _ = trajectories(model, controller, first_states, 150)

blind_error = (blind_states - truth)[-1, :, 2].abs().median()
informed_error = (informed_states - truth)[-1, :, 2].abs().median()
if chapter.as_published:
    assert blind_error > 20 * informed_error
print(f"Angle error at step 150 (rad): blind {blind_error:.3g}, informed {informed_error:.3g}")

# %% [markdown]
# ## Why one explodes and the other does not
#
# Write $e_k = \tilde s_k - s_k$ for the error, and $\varepsilon_k$ for the model's fresh mistake at
# step $k$. Near the true trajectory the dynamics are roughly linear, with a matrix $A$ for the state
# and $B$ for the action. If a smooth policy reacts to the state with the gain $G$,
#
# $$
# \begin{aligned}
# \text{blind:} \quad e_{k+1} &\approx A\, e_k + \varepsilon_k \\
# \text{informed:} \quad e_{k+1} &\approx (A + B G)\, e_k + \varepsilon_k
# \end{aligned}
# $$ (eq-error-growth)
#
# A standing pole is unstable: $A$ has an eigenvalue above 1, so every mistake grows by a constant
# factor at each step. To balance the pole *is* to make $A + BG$ shrink disturbances, and a mistake of
# the model is one more disturbance. Our policy switches between two pushes, so {eq}`eq-error-growth`
# is only a sketch of it. Still, it predicts two shapes on a logarithmic axis: a rising straight line,
# and a plateau.


# %% mystnb={"figure": {"caption": "Angle error against horizon. Each thin line is one seed's median over its starts, and each thick line is the median of those. The dotted line is the error of always answering \"upright\". The blind panel shows the first 150 steps.", "name": "fig-error-horizon"}, "image": {"alt": "Angle error against horizon."}} tags=["hide-input"]
def plot_errors(axes, variable, mode):
    for quality, name in QUALITY_NAMES.items():
        errors = np.array([run.arrays[f"{variable}_error/{mode}/{quality}"][1:] for run in runs])
        errors, steps = errors.clip(1e-9, 1e3), np.arange(1, horizon + 1)
        axes.plot(steps, errors.T, color=QUALITY_COLOURS[quality], linewidth=0.4, alpha=0.25)
        axes.plot(steps, np.median(errors, 0), color=QUALITY_COLOURS[quality], label=name)
    axes.set(yscale="log", xlabel="step")


figure, panels = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.6))
upright_error = np.median([run.arrays["true_angle_size"] for run in runs])
for axes, mode in zip(panels, modes, strict=True):
    plot_errors(axes, "angle", mode)
    axes.axhline(upright_error, color="black", linestyle=":", linewidth=1.2)
    axes.set(title=mode, ylim=(1e-6, 3))
panels[0].set(ylabel="angle error (rad)", xlim=(0, min(horizon, 150)))
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% [markdown]
# A better model lowers the blind line but hardly changes its slope. So accuracy buys very little
# horizon, as the table shows. It gives the steps until the median rollout leaves the permitted
# range, with a 95% t interval over the seeds.


# %% tags=["hide-input"]
def steps_in_bounds(mode, quality):
    return [run.final(f"steps_in_bounds/{mode}/{quality}") for run in runs]


lasting = {
    mode: {
        name: f"{Estimate.of(steps_in_bounds(mode, q)):.0f}" for q, name in QUALITY_NAMES.items()
    }
    for mode in modes
}
table(pd.DataFrame(lasting).T)

# %% [markdown]
# ## What feedback does not fix
#
# Look again at the dotted line in {numref}`fig-error-horizon`. The informed plateau is no better than
# always answering "upright". An informed rollout does not know where the pole *is* at step 500. It
# knows what kind of motion the policy produces, and a return needs no more than that.
#
# Feedback also corrects only what the policy cares about. This one holds the angle tightly and the
# position loosely, so errors in position have room to grow.

# %% mystnb={"figure": {"caption": "The cart's position drifts even in informed rollouts. Lines are as in the figure before.", "name": "fig-position-error"}, "image": {"alt": "The cart's position drifts even in informed rollouts."}} tags=["hide-input"]
figure, axes = plt.subplots(figsize=(7.5, 3))
plot_errors(axes, "position", "informed")
axes.set(ylabel="position error (m)", ylim=(1e-3, 30))
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% tags=["remove-cell"]
drifts = [run.arrays["position_error/informed/best"][-1] for run in runs]
glue_text(drift=f"{np.median(drifts):.2g}")

# %% [markdown]
# At the last step, the best model's cart is typically {glue:text}`drift` m from the true one. The
# reward depends on the position, so this error reaches the values of {doc}`chapter 3 <03_fqe_vs_mbro>`.
#
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.
# "Worst angle error" is the largest median error at any step; the limit is a quarter of the
# permitted lean.


# %% tags=["hide-input"]
def worst_error(quality):
    return [float(run.arrays[f"angle_error/informed/{quality}"].max()) for run in runs]


show_claims(
    {
        "blind": Claim(
            "Blind, no model lasts hundreds of steps (steps in bounds, best model)",
            "Fig. 1b",
            steps_in_bounds("blind", "best"),
            ".0f",
            at_most=200,
        ),
        "informed": Claim(
            "Informed, the best model stays close (worst angle error, rad)",
            "Fig. 1b",
            worst_error("best"),
            ".3f",
            at_most=0.05,
        ),
        "rough": Claim(
            "So does the model trained for ten epochs",
            "Fig. 1b",
            worst_error("10"),
            ".3f",
            at_most=0.05,
        ),
        "roughest": Claim(
            "The one-epoch model fails even when informed (steps in bounds)",
            "Fig. 1b",
            steps_in_bounds("informed", "1"),
            ".0f",
            at_most=0.9 * horizon,
        ),
    }
)

# %% [markdown]
# ## Departures from the paper
#
# 1. The paper does not name its policy or its fixed action sequence. We use the linear rule, and the
#    actions that it took in the simulator from the same start.
# 2. The paper shows one trajectory. We add the error over many starts, drawn by Gymnasium's reset.
# 3. These rollouts run on past the bounds, so that the error is defined at every step.
#
# ## Exercises
#
# 1. The `weak` policy pushes towards the lean and ignores the rest, so it does not balance. What
#    does {eq}`eq-error-growth` predict for its informed rollouts?
#
#    ```bash
#    mbrl-book run 02 -p policy weak -p horizon 200 -p seeds 0,1,2 --out weak.html
#    ```
#
# 2. How little data is enough for an informed rollout to stay upright?
#
#    ```bash
#    mbrl-book run 02 -p transitions 500 -p seeds 0,1,2 --out little-data.html
#    ```
