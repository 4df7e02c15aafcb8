"""The probabilistic ensemble of PETS (Chua et al., 2018), which is MBPO's model."""

from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor
from torch.nn.functional import embedding, softplus

from mbrl_core.data.transitions import Transitions
from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import Hardware
from mbrl_core.models.networks import Initialisation, Mlp
from mbrl_core.models.recording import Recording
from mbrl_core.models.scaling import Scaler
from mbrl_core.saving import Stateful
from mbrl_core.settings import Share
from mbrl_core.tasks import Termination

NOISE_RATE = 0.02  # how fast a shared variance follows the errors


class EnsembleSettings(Hardware):
    members: PositiveInt = 7
    """Networks in the ensemble (B)."""
    elites: PositiveInt | None = 5
    """How many of the most accurate members make rollouts. None uses them all."""
    model_width: PositiveInt = 200
    """Units in each hidden layer of a member."""
    model_depth: PositiveInt = 4
    """Hidden layers of a member."""
    model_learning_rate: PositiveFloat = 1e-3
    """Adam's step size for the ensemble."""
    model_batch_size: PositiveInt = 256
    """Rows for each member in one gradient step."""
    model_decay: NonNegativeFloat = 1.0
    """Scales the weight decay, which at 1 rises from 2.5e-5 (first layer) to 1e-4 (last)."""
    model_initialisation: Initialisation = "truncated_normal"
    """How the members' weights start: as in PETS, or with torch's default (uniform)."""
    standardise_inputs: bool = True
    """Standardise the states and actions that the members read."""
    standardise_targets: bool = False
    """Predict standardised rewards and state changes, not raw ones."""
    shared_noise: bool = False
    """Give each output one variance for all states: the running mean of its squared error."""
    noise_scale: NonNegativeFloat = 1.0
    """Scales the noise that a rollout draws. Less of it makes a policy bolder."""
    beta: Share = 0.0
    """Weights each term of the loss by its variance to this power. 0 is the plain likelihood."""
    loss_gets_variance: bool = False
    """Repeat the replication's slip: its loss takes the variance for the log-variance."""
    learn_variance_bounds: bool = True
    """Train the soft bounds on the log-variance."""
    early_stopping: bool = True
    """Fit in whole passes until the members stop improving, not for a fixed budget of steps."""
    max_passes: PositiveInt | None = None
    """With early stopping, the most passes over the data in one fit."""
    holdout: bool = True
    """With early stopping, judge the members on held-out rows, not on their last batch."""
    bootstrap: bool = True
    """With early stopping, give each member its own resample of the data."""
    restore_best: bool = True
    """With early stopping, end a fit with each member's best weights, not its last."""
    fit_steps: PositiveInt | None = None
    """Gradient steps of one fit: the budget, or with early stopping a cap."""
    first_fit_steps: int = Field(0, ge=0)
    """Added to ``fit_steps`` for the first fit."""
    recent_share: Share = 0.0
    """With a fixed budget, the share of each batch drawn from the newest 2,000 rows."""
    anneal_fit: bool = False
    """With a fixed budget, lower the step size in a straight line to 0 over each fit."""

    @model_validator(mode="after")
    def _check_the_fit(self) -> Self:
        if self.elites is not None and self.elites > self.members:
            raise ValueError(f"there cannot be {self.elites} elites among {self.members} members")
        if self.shared_noise and self.learn_variance_bounds:
            raise ValueError("shared_noise needs learn_variance_bounds=false")
        if not self.early_stopping and self.fit_steps is None:
            raise ValueError("without early_stopping, a fit needs fit_steps")
        if self.early_stopping and (self.recent_share or self.anneal_fit):
            raise ValueError("early_stopping needs recent_share=0 and anneal_fit=false")
        as_authors = self.holdout and self.bootstrap and self.restore_best and not self.max_passes
        if not (self.early_stopping or as_authors):
            raise ValueError("max_passes, holdout, bootstrap and restore_best need early_stopping")
        if not (self.holdout or self.max_passes):
            raise ValueError("without a holdout, a fit needs max_passes")
        return self


def gaussian_loss(means: Tensor, log_variances: Tensor, targets: Tensor, beta: float) -> Tensor:
    """Twice the negative log-likelihood, averaged within a member and summed over members.

    The tensors have shape (members, rows, outputs), but shared log-variances (outputs,). With
    ``beta`` above 0 this is the β-NLL of Seitzer et al. (2022).
    """
    terms = (means - targets).square() * torch.exp(-log_variances) + log_variances
    if beta:
        terms = terms * torch.exp(beta * log_variances.detach())
    return terms.sum() / terms[0].numel()


def inputs_and_targets(data: Transitions) -> tuple[Tensor, Tensor]:
    """A member reads (state, action) and predicts (reward, change of state)."""
    inputs = torch.cat([data.states, data.actions], 1)
    return inputs, torch.column_stack([data.rewards, data.next_states - data.states])


class Ensemble(Stateful):
    """Networks that each predict a Gaussian over the reward and the change of state."""

    saved = (
        *("network", "bounds", "optimiser", "bounds_optimiser"),
        *("input_scaler", "target_scaler", "elites", "variances"),
    )

    def __init__(
        self,
        state_size: int,
        action_size: int,
        ends: Termination,
        settings: EnsembleSettings,
        generator: torch.Generator,
    ) -> None:
        self.ends, self.settings, self.generator = ends, settings, generator
        inputs, outputs = state_size + action_size, 1 + state_size
        last = outputs if settings.shared_noise else 2 * outputs
        self.network = Mlp(
            [inputs, *[settings.model_width] * settings.model_depth, last],
            generator,
            members=settings.members,
            activation="silu",
            initialisation=settings.model_initialisation,
            hardware=settings,
        )
        self.device = self.network.device
        self.variances = torch.ones(outputs).to(self.device) if settings.shared_noise else None
        self.bounds = torch.tensor([-10.0, 0.5]).repeat_interleave(outputs).to(self.device)
        self.bounds.requires_grad_(settings.learn_variance_bounds)
        self.input_scaler, self.target_scaler = Scaler(inputs), Scaler(outputs)
        self.elites = torch.arange(settings.elites or settings.members)

        decay = torch.zeros_like(self.network.weights)
        for index, layer in enumerate(self.network.split(decay)):
            level = 4 if index == settings.model_depth else min(index + 1, 3)
            layer.matrix.fill_(2.5e-5 * level * settings.model_decay)
        self.optimiser = Adam(self.network, settings.model_learning_rate, decay)
        self.bounds_optimiser = Adam(self.bounds, settings.model_learning_rate)
        self._recording = Recording(self.device)

    def gaussians(self, outputs: Tensor, *, learn: bool = False) -> tuple[Tensor, Tensor]:
        """Split the network's outputs into means and softly bounded log-variances."""
        if self.variances is not None:
            # Without a floor in the loss, a constant output would drown out all the others.
            return outputs, self.variances.clamp(min=1e-3 if learn else 1e-12).log()
        means, raw = outputs.chunk(2, -1)
        low, high = (self.bounds if learn else self.bounds.detach()).chunk(2)
        return means, low + softplus(high - low - softplus(high - raw))

    def update(self, inputs: Tensor, targets: Tensor) -> None:
        """One gradient step on scaled batches of shape (members, rows, columns)."""
        if self.bounds.is_cpu or inputs.shape[1] != self.settings.model_batch_size:
            self._descend(inputs.to(self.device), targets.to(self.device))
        else:  # the last batch of a pass has a new size in every fit, so it is not recorded
            self._recording.play(self._descend, [inputs, targets], self)

    def _descend(self, inputs: Tensor, targets: Tensor) -> Tensor:
        means, log_variances = self.gaussians(self.network(inputs, learn=True), learn=True)
        if self.settings.loss_gets_variance:
            log_variances = log_variances.exp()
        loss = gaussian_loss(means, log_variances, targets, self.settings.beta)
        if self.settings.learn_variance_bounds:
            low, high = self.bounds.chunk(2)
            (loss + 0.01 * (high - low).sum()).backward()
            self.bounds_optimiser.step()
        else:
            loss.backward()
        self.optimiser.step()
        if self.variances is not None:
            self.variances.lerp_((means.detach() - targets).square().mean((0, 1)), NOISE_RATE)
        return loss.detach()

    @torch.no_grad()
    def errors(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Each member's mean squared error on scaled rows. Shape (members,)."""
        means, _ = self.gaussians(self.network(inputs.to(self.device)))
        return (means - targets.to(self.device)).square().mean((1, 2)).cpu()

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The elites' means and deviations, all in raw units. Shapes (elites, rows, outputs)."""
        outputs = self.network(self.input_scaler(inputs).to(self.device))[self.elites]
        means, log_variances = map(Tensor.cpu, self.gaussians(outputs))
        deviations = torch.exp(0.5 * log_variances) * self.target_scaler.deviation
        return self.target_scaler.undo(means), deviations.expand_as(means)

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Deal the rows out at random among the elites, and sample from each one's Gaussian.

        Gradients flow through the means, but not through the size of the noise.
        """
        inputs = self.input_scaler(torch.cat([states, actions], 1)).to(self.device)
        rows, elites = len(inputs), len(self.elites)
        hand = -(-rows // elites)
        order = torch.randperm(elites * hand, generator=self.generator).to(self.device)
        dealt = embedding(order.view(elites, hand) % rows, inputs)  # spare places repeat rows
        if elites == self.network.members:
            outputs = self.network(dealt)
        else:
            hands = zip(dealt, self.elites.tolist(), strict=True)
            outputs = torch.cat([self.network(part, member=member) for part, member in hands])
        numbers = torch.arange(len(order), device=self.device)
        places = torch.empty_like(order).index_copy_(0, order, numbers)
        outputs = outputs.flatten(0, 1).index_select(0, places[:rows])
        means, log_variances = self.gaussians(outputs)
        noise = torch.randn(means.shape, generator=self.generator) * self.settings.noise_scale
        spread = torch.exp(0.5 * log_variances.detach()) * noise.to(self.device)
        samples = self.target_scaler.undo((means + spread).cpu())
        next_states = states + samples[:, 1:]
        return next_states, samples[:, 0], self.ends(next_states.detach())
