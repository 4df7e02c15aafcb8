# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A world model from random data
#
# **How well can five tiny networks learn a cart-pole from a log of random pushes?**
#
# A *world model* predicts what happens next: given a state and an action, it gives the next state
# and the reward. This chapter fits the one that {cite:t}`wissmann2024` use. The next three
# chapters find out how far it can be trusted.

# %% mystnb={"code_prompt_hide": "Hide the parameters", "code_prompt_show": "Show the parameters"} tags=["parameters", "hide-cell"]
seeds: list[int] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]  # one data set and one model for each
transitions: int = 20000  # rows in the data set
model_width: int = 16  # hidden units in each network
learning_rate: float = 0.01  # Adam's step size
recompute: bool = False  # ignore the stored runs

# %% mystnb={"code_prompt_hide": "Hide the set-up", "code_prompt_show": "Show the set-up"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from mbrl_core.cartpole import ANGLE_LIMIT, POSITION_LIMIT, STATE_NAMES, CartPoleSimulator
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.statistics import Estimate
from mbrl_core.publishing.chapter import Chapter
from mbrl_core.publishing.claims import Claim, show_claims
from mbrl_core.publishing.figures import COLOURS, QUALITY_COLOURS, QUALITY_NAMES, show
from mbrl_core.publishing.text import glue_text, table
from mbrl_core.studies.offline import data_set, world_model

experiment = Experiment.of(
    "world-model",
    "CartPole-v1",
    "paper",
    transitions=transitions,
    model_width=model_width,
    learning_rate=learning_rate,
)
chapter = Chapter([experiment], seeds, recompute)
runs = chapter.runs(experiment)

# %% mystnb={"figure": {"caption": "Training the pole-angle network gives models of four qualities. The dark line is the first seed's error on its validation rows, and the markers are its four saved models. Pale lines are the other seeds. Compare Fig. 1a of the paper.", "name": "fig-learning-curve"}, "image": {"alt": "Training the pole-angle network gives models of four qualities."}} tags=["hide-input"]
figure, axes = plt.subplots()
curves = [np.sqrt(run.arrays["validation/angle"]) for run in runs]
for curve in curves[1:]:
    axes.plot(np.arange(1, len(curve) + 1), curve, color="#cccccc", linewidth=0.5)
first = curves[0]
axes.plot(np.arange(1, len(first) + 1), first, color="#333333", linewidth=1)
for quality, epoch in {"1": 1, "10": 10, "100": 100, "best": first.argmin() + 1}.items():
    style = {"color": QUALITY_COLOURS[quality], "edgecolor": "white", "s": 170, "zorder": 3}
    axes.scatter(epoch, first[epoch - 1], marker="X", label=QUALITY_NAMES[quality], **style)
axes.set(xscale="log", yscale="log", xlabel="epoch", ylabel="one-step angle RMSE (rad)")
axes.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
show(figure, "learning-curve")

# %% [markdown]
# ## The task and the data
#
# A pole stands on a cart. Fifty times a second, the controller pushes the cart left, $a = -1$, or
# right, $a = +1$. The state $s = (x, \dot x, \theta, \dot\theta)$ is the cart's position, the
# pole's angle and their rates. An episode ends when the cart is 2.4 m from the centre or the pole
# leans by 12°.
#
# Gymnasium pays 1 for every step, which cannot tell a steady controller from a shaky one. So the
# paper pays for being upright and central:
#
# $$
# r = \tfrac12 \left( 1 - \Big(\frac{x}{2.4}\Big)^2 + 1 - \Big(\frac{\theta}{0.2095}\Big)^2 \right).
# $$ (eq-reward)
#
# ```{literalinclude} ../mbrl_core/cartpole.py
# :pyobject: cartpole_reward
# ```
#
# The data is the cheapest there is: push at random, and start again when the pole falls.

# %% tags=["nbval-ignore-output"]
data = data_set(experiment.settings, chapter.seeds[0])
print(f"{len(data):,} transitions, of which {data.terminated.sum()} end an episode")

# %% mystnb={"figure": {"caption": "The data covers every permitted angle but only the middle of the track. The dashed box is where an episode may go.", "name": "fig-coverage"}, "image": {"alt": "The data covers every permitted angle but only the middle of the track."}} tags=["hide-input", "nbval-ignore-output"]
figure, axes = plt.subplots(figsize=(7.5, 2.6))
axes.scatter(data.states[:, 0], data.states[:, 2], s=2, alpha=0.2, color=COLOURS["informed"], lw=0)
corner, size = (-POSITION_LIMIT, -ANGLE_LIMIT), (2 * POSITION_LIMIT, 2 * ANGLE_LIMIT)
axes.add_patch(plt.Rectangle(corner, *size, fill=False, linestyle="--", edgecolor="black"))
axes.set(xlabel="cart position (m)", ylabel="pole angle (rad)", xlim=(-2.6, 2.6))
plt.show()

# %% tags=["remove-cell"]
episode_lengths = [run.final("episode_length") for run in runs]
glue_text(episode_length=f"{Estimate.of(episode_lengths).mean:.1f}")

# %% [markdown]
# A random episode lasts {glue:text}`episode_length` steps on average, so the cart has no time to
# travel. Whatever the model says about the ends of the track is a guess. Keep that in mind when it
# is asked to run for a thousand steps.
#
# ## The model
#
# In 0.02 s the state hardly changes, so a network that predicted the next state would spend itself
# on copying its input. Each state variable therefore gets a network $f_j$ for its *change*:
#
# $$
# M(s, a)_j = s_j + f_j(s, a), \qquad r \approx R\big(s, a, M(s, a)\big).
# $$ (eq-model)
#
# The four $f_j$ have the layout 5-16-1, and the reward network $R$ has 9-16-1. One step of the
# model is {eq}`eq-model` for a whole batch:
#
# ```{literalinclude} ../mbrl_core/models/delta.py
# :pyobject: DeltaModel.step
# :dedent: 4
# ```
#
# Each network is fitted by least squares: Adam on batches of 100, with 70% of the rows. The other
# 30% are for validation. Training stops when the validation error has not improved for 100 epochs,
# and the best weights are kept.
#
# The step size never falls, which is why the curves of {numref}`fig-learning-curve` are so jagged.
# Keeping the best epoch matters.
#
# A fit takes about a second, so here it is, live. We then ask the model and the simulator the same
# question: what does a push to the right do to a leaning pole?

# %% tags=["nbval-ignore-output"]
model = world_model(data, experiment.settings, chapter.seeds[0])

state, push = torch.tensor([[0.0, 0.0, 0.1, 0.0]]), torch.tensor([[1.0]])
predicted, _, _ = model.step(state, push)
actual, _, _ = CartPoleSimulator().step(state, push)

if chapter.as_published:
    assert (predicted - actual).abs().max() < 0.01
answers = {"model": predicted[0].tolist(), "simulator": actual[0].tolist()}
table(pd.DataFrame(answers, index=STATE_NAMES).T.map("{:.4f}".format))

# %% [markdown]
# ## Four qualities of model
#
# To see how much accuracy matters, we also keep the networks as they were after 1, 10 and 100
# epochs. The validation rows chose the best epoch, so they would flatter it. The table uses fresh
# episodes. Each entry is the one-step RMSE, as a mean over the seeds.


# %% tags=["hide-input"]
def errors(variable, quality):
    return np.array([run.final(f"one_step_rmse/{variable}/{quality}") for run in runs])


units = ("x (m)", "ẋ (m/s)", "θ (rad)", "θ̇ (rad/s)", "reward")
columns = {
    unit: {
        name: f"{errors(variable, quality).mean():.1e}" for quality, name in QUALITY_NAMES.items()
    }
    for variable, unit in zip([*STATE_NAMES, "reward"], units, strict=True)
}
table(pd.DataFrame(columns))
glue_text(first_error=columns["θ (rad)"]["1 epoch"], best_error=columns["θ (rad)"]["best epoch"])

# %% [markdown]
# The angle's error goes from {glue:text}`first_error` rad after one epoch to
# {glue:text}`best_error` rad at the best. The pole may lean by 0.2 rad, so both look small. But a
# rollout feeds each prediction back in as the next input, and {doc}`chapter 2 <02_blind_vs_informed>` shows what
# that does.
#
# ## Verdict
#
# Each ± is a 95% t interval over the seeds. A claim holds if that whole interval passes the test.

# %% tags=["hide-input"]
show_claims(
    {
        "episodes": Claim(
            "Random episodes are short (mean steps)",
            "22.3",
            episode_lengths,
            ".1f",
            at_least=21.3,
            at_most=23.3,
        ),
        "training": Claim(
            "Ten epochs leave at least twice the best angle error (doublings)",
            "Fig. 1a",
            np.log2(errors("angle", "10") / errors("angle", "best")),
            ".1f",
            at_least=1,
        ),
    }
)

# %% [markdown]
# ## Departures from the paper
#
# The paper published no code, and leaves these choices open.
#
# 1. Targets are standardised on the training rows. The model's inputs are not: the position varies
#    so little in the data that standardising it magnifies every guess about the rest of the track.
#    We chose this on other seeds, by the error of {doc}`chapter 3 <03_fqe_vs_mbro>`'s values.
# 2. Weights start as they do in torch, and the action enters as ±1.
# 3. The reward {eq}`eq-reward` is computed from the next state.
# 4. Each seed draws its own data and splits it by row.
#
# ## Exercises
#
# 1. Is 20,000 rows more than the model needs? Compare the table with a tenth of the data.
#
#    ```bash
#    mbrl-book run 01 -p transitions 2000 -p seeds 0,1,2 --out little-data.html
#    ```
#
# 2. The learning curve is jagged. Does a smaller step size smooth it, and at what cost in epochs?
#
#    ```bash
#    mbrl-book run 01 -p learning_rate 0.001 -p seeds 0,1,2 --out small-steps.html
#    ```
