"""Trust region policy optimisation (Schulman et al., 2015), with generalised advantages."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import scipy
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from mbrl_core.data.transitions import Transitions
from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import FLOAT32
from mbrl_core.models.networks import Mlp
from mbrl_core.models.scaling import Scaler
from mbrl_core.saving import Stateful
from mbrl_core.settings import Settings, Share

DAMPING, CONJUGATE_STEPS, BACKTRACKS = 0.1, 10, 10
VALUE_RATE, VALUE_BATCH = 1e-3, 64

Episodes = Sequence[tuple[Tensor, Transitions]]
"""What ``rollout`` yields: for each step, the episodes that are running and their transitions."""


class TrpoSettings(Settings):
    width: PositiveInt = 32
    """Units in each of the policy's two hidden layers."""
    value_width: PositiveInt = 64
    """Units in each of the value network's two hidden layers."""
    value_epochs: PositiveInt = 5
    """Passes of the value network over each batch."""
    discount: Share = 0.99
    """The discount factor γ."""
    advantage_decay: Share = 0.95
    """λ of the generalised advantage estimate."""
    divergence_limit: PositiveFloat = 0.01
    """The mean Kullback-Leibler divergence that one step of the policy aims for."""
    entropy_bonus: NonNegativeFloat = 0.005
    """The weight of the policy's entropy in its objective."""


def _tanh_network(sizes: list[int], last_norm: float, generator: torch.Generator) -> Mlp:
    """The weights into each unit point anywhere, with norm 1, or ``last_norm`` at the output."""
    network = Mlp(sizes, generator, activation="tanh", hardware=FLOAT32)
    for matrix, _ in network.layers:
        matrix.normal_(generator=generator).div_(matrix.norm(dim=2, keepdim=True))
    network.layers[-1].matrix.mul_(last_norm)
    return network


class GaussianPolicy(Stateful):
    """Unsquashed Gaussian actions, whose deviations do not depend on the state."""

    saved: ClassVar[tuple[str, ...]] = ("network", "log_deviations", "scaler")

    def __init__(
        self, state_size: int, action_size: int, width: int, generator: torch.Generator
    ) -> None:
        self.network = _tanh_network([state_size, width, width, action_size], 0.01, generator)
        self.log_deviations, self.scaler = torch.zeros(action_size), Scaler(state_size)
        self.generator = generator

    def means(self, states: Tensor) -> Tensor:
        return self.network(self.scaler(states))[0]

    def sample(self, states: Tensor) -> Tensor:
        means = self.means(states)
        noise = torch.randn(means.shape, generator=self.generator)
        return torch.addcmul(means, self.log_deviations.exp(), noise)

    def parameters(self) -> Tensor:
        return torch.cat([self.network.weights.detach(), self.log_deviations])

    def assign(self, parameters: Tensor) -> None:
        weights, log_deviations = parameters.detach().split(len(self.network.weights))
        self.network.weights.detach().copy_(weights)
        self.log_deviations.copy_(log_deviations)

    def distribution(self, parameters: Tensor, scaled_states: Tensor) -> torch.distributions.Normal:
        """The policy under other parameters. This is plain torch, which can differentiate twice."""
        weights, log_deviations = parameters.split(len(self.network.weights))
        *hidden, last = self.network.split(weights)
        units = scaled_states.T
        for matrix, bias in hidden:
            units = torch.addmm(bias[0], matrix[0], units).tanh()
        means = torch.addmm(last.bias[0], last.matrix[0], units).T
        return torch.distributions.Normal(means, log_deviations.exp(), validate_args=False)


def bounded_entropy(means: Tensor, deviations: Tensor) -> Tensor:
    """-∫ p log p of a Gaussian over [-2, 2]. Unlike the whole entropy, it cannot grow for ever."""
    high, low = ((limit - means) / (deviations * math.sqrt(2)) for limit in (2, -2))
    mass = (high.erf() - low.erf()) / 2
    edges = high * torch.exp(-high.square()) - low * torch.exp(-low.square())
    return mass * (deviations.log() + math.log(2 * math.pi * math.e) / 2) - edges / (
        2 * math.sqrt(math.pi)
    )


def conjugate_gradients(multiply: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Solve ``multiply(x) = target`` roughly, for a symmetric positive definite product."""
    solution, residual, direction = torch.zeros_like(target), target, target
    for _ in range(CONJUGATE_STEPS):
        if (size := residual @ residual) < 1e-10:
            break
        product = multiply(direction)
        stride = size / (direction @ product)
        solution, residual = solution + stride * direction, residual - stride * product
        direction = residual + (residual @ residual) / size * direction
    return solution


def discounted_sums(terms: Tensor, episodes: Episodes, factor: float) -> Tensor:
    """Each row's term plus ``factor`` times the sum at the next step of its episode."""
    columns = torch.cat([rows for rows, _ in episodes])
    steps = torch.repeat_interleave(torch.tensor([len(rows) for rows, _ in episodes]))
    table = torch.zeros(len(episodes), len(episodes[0][0]))
    table[steps, columns] = terms
    sums = scipy.signal.lfilter([1], [1, -factor], table.flip(0).numpy(), axis=0)
    return torch.from_numpy(sums).float().flip(0)[steps, columns]


class Trpo(Stateful):
    """Improves a policy from whole episodes of its own, with a value network as the baseline."""

    saved = ("values", "value_optimiser", "divergence", "value_loss")

    def __init__(self, policy: GaussianPolicy, settings: TrpoSettings) -> None:
        self.policy, self.settings = policy, settings
        sizes = [policy.network.sizes[0], settings.value_width, settings.value_width, 1]
        self.values = _tanh_network(sizes, 1, policy.generator)
        self.value_optimiser = Adam(self.values, VALUE_RATE)
        self.divergence = self.value_loss = 0.0

    def update(self, episodes: Episodes, entropy_bonus: float) -> None:
        """One step of the policy, then a fit of the values."""
        settings, data = self.settings, Transitions.join(step for _, step in episodes)
        states, next_states = map(self.policy.scaler, (data.states, data.next_states))
        values, next_values = self.values(states).flatten(), self.values(next_states).flatten()
        # An episode that was cut short goes on with the value of its last state.
        future = settings.discount * next_values.masked_fill(data.terminated, 0)
        factor = settings.discount * settings.advantage_decay
        advantages = discounted_sums(data.rewards + future - values, episodes, factor)

        deviation, mean = torch.std_mean(advantages, correction=0)
        self.improve(states, data.actions, (advantages - mean) / (deviation + 1e-8), entropy_bonus)
        table = torch.column_stack([states, advantages + values])
        for _ in range(settings.value_epochs):
            order = torch.randperm(len(table), generator=self.policy.generator).numpy()
            self.value_loss = self.value_optimiser.least_squares(table, VALUE_BATCH, order).item()

    def improve(self, states: Tensor, actions: Tensor, advantages: Tensor, bonus: float) -> None:
        """The longest natural gradient step that stays in the trust region and does no harm."""
        policy, limit = self.policy, self.settings.divergence_limit
        start = policy.parameters()
        old = policy.distribution(start, states)
        old_log_densities = old.log_prob(actions).sum(1)

        def objective_and_divergence(parameters: Tensor) -> tuple[Tensor, Tensor]:
            new = policy.distribution(parameters, states)
            ratios = (new.log_prob(actions).sum(1) - old_log_densities).exp()
            entropy = bounded_entropy(new.loc, new.scale).sum(1).mean()
            divergence = torch.distributions.kl_divergence(old, new).sum(1).mean()
            return (ratios * advantages).mean() + bonus * entropy, divergence

        here = start.clone().requires_grad_()
        before, divergence = objective_and_divergence(here)
        (gradient,) = torch.autograd.grad(before, here, retain_graph=True)
        (slope,) = torch.autograd.grad(divergence, here, create_graph=True)

        def curvature(vector: Tensor) -> Tensor:
            (product,) = torch.autograd.grad(slope, here, vector, retain_graph=True)
            return product + DAMPING * vector

        direction = conjugate_gradients(curvature, gradient)
        step = direction * (2 * limit / (direction @ curvature(direction))).sqrt()
        self.divergence = 0.0
        for halvings in range(BACKTRACKS):
            candidate = start + step / 2**halvings
            after, divergence = objective_and_divergence(candidate)
            if divergence <= 1.5 * limit and after >= before:  # both are false for NaN
                policy.assign(candidate)
                self.divergence = divergence.item()
                return
