import pytest
import torch

from mbrl_core.models.adam import Adam
from mbrl_core.models.hardware import FLOAT32, Hardware
from mbrl_core.models.networks import Mlp


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def random_network(sizes, precision="auto", **options):
    network = Mlp(sizes, seeded(), hardware=Hardware(precision=precision), **options)
    for layer in network.layers:
        layer.bias.normal_(0, 0.3, generator=seeded(1))
    return network


def relative_error(ours, expected):
    return float((ours - expected).detach().norm() / expected.detach().norm())


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-6), ("bfloat16", 0.08)])
@pytest.mark.parametrize("activation", ["relu", "normalised_relu", "silu", "tanh"])
@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ((5, 16, 1), (100, 5)),
        ((14, 50, 37, 7), (3, 257, 14)),
        ((1, 7, 2), (1, 1)),
        ((23, 200, 200, 24), (33, 23)),
        ((3, 2), (9, 3)),
        ((4, 32, 130, 34, 1), (700, 4)),
        ((4, 64, 256, 2), (3, 1, 4)),
    ],
)
def test_outputs_and_gradients_match_autograd(precision, tolerance, activation, sizes, shape):
    network = random_network(sizes, members=3, activation=activation, precision=precision)
    inputs = torch.randn(shape, generator=seeded(2), requires_grad=True)
    weights = network.weights.detach().clone().requires_grad_()
    expected = network.plain(weights, inputs)
    mixing = torch.randn(expected.shape, generator=seeded(3))
    input_slopes, gradient = torch.autograd.grad((expected * mixing).sum(), [inputs, weights])

    outputs = network(inputs, learn=True)
    (outputs * mixing).sum().backward()

    assert outputs.dtype == torch.float32
    assert relative_error(outputs, expected) < tolerance
    assert relative_error(inputs.grad, input_slopes) < tolerance
    assert relative_error(network.weights.grad, gradient) < tolerance


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-6), ("bfloat16", 0.01)])
@pytest.mark.parametrize("rows", [1, 63, 2500])
def test_one_member_on_strided_rows_matches_plain_torch(precision, tolerance, rows):
    network = random_network((4, 40, 40, 3), members=3, precision=precision)
    inputs = torch.randn(rows, 9, generator=seeded())[:, 1::2]
    expected = network.plain(network.weights, inputs)
    assert relative_error(network(inputs, member=2)[0], expected[2]) < tolerance
    assert network(inputs[:0]).shape == (3, 0, 3)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-6), ("bfloat16", 0.03)])
def test_a_network_used_twice_adds_both_gradients(precision, tolerance):
    network = random_network((3, 40, 40, 3), activation="silu", precision=precision)
    inputs = torch.randn(10, 3, generator=seeded())
    weights = network.weights.detach().clone().requires_grad_()
    network.plain(weights, network.plain(weights, inputs)).sum().backward()
    network(network(inputs, learn=True), learn=True).sum().backward()
    assert relative_error(network.weights.grad, weights.grad) < tolerance


def test_without_learn_the_weights_get_no_gradient():
    network, inputs = random_network((3, 8, 1)), torch.ones(4, 3, requires_grad=True)
    network(inputs).sum().backward()
    assert network.weights.grad is None
    assert inputs.grad.abs().sum() > 0


def test_activations_are_accurate_far_from_zero_and_nan_is_never_hidden():
    inputs = torch.cat([torch.linspace(-200, 200, 4001), torch.tensor([torch.nan])])[:, None]
    for activation in ("relu", "silu", "tanh"):
        network = Mlp((1, 1, 1), seeded(), activation=activation, hardware=FLOAT32)
        network.restore({"weights": torch.tensor([1.0, 0, 1, 0])})
        expected = getattr(torch.nn.functional, activation)(inputs)
        torch.testing.assert_close(network(inputs)[0], expected, equal_nan=True)


@pytest.mark.parametrize(("shape", "member"), [((4, 2), None), ((3, 4, 3), None), ((4, 3), 2)])
def test_a_wrong_shape_or_member_is_refused(shape, member):
    with pytest.raises(ValueError, match="cannot read"):
        random_network((3, 8, 1), members=2)(torch.zeros(shape), member=member)


def test_initial_weights_are_truncated_at_two_deviations():
    network = Mlp((100, 200, 4), seeded(), members=7, initialisation="truncated_normal")
    for matrix, bias in network.layers:
        deviation = 0.5 / matrix.shape[2] ** 0.5
        assert matrix.abs().max() <= 2 * deviation
        assert matrix.std() == pytest.approx(0.88 * deviation, rel=0.03)
        assert not bias.any()


def test_adam_with_decay_matches_torch():
    ours = torch.randn(50, generator=seeded(), requires_grad=True)
    theirs = ours.detach().clone().requires_grad_()
    optimisers = [
        Adam(ours, 0.01, torch.full((50,), 0.1)),
        torch.optim.Adam([theirs], 0.01, weight_decay=0.1),
    ]
    for _ in range(30):
        theirs.grad = None
        for weights, optimiser in zip((ours, theirs), optimisers, strict=True):
            weights.sin().sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours, theirs)


def test_bfloat16_rounds_the_operands_between_hidden_layers_and_nothing_else():
    network = random_network((5, 64, 34, 2), precision="bfloat16")
    inputs = torch.randn(70, 5, generator=seeded())
    first, second, last = network.layers
    hidden = (inputs @ first.matrix.mT + first.bias.mT).relu().bfloat16().float()
    hidden = (hidden @ second.matrix.bfloat16().float().mT + second.bias.mT).relu()
    assert relative_error(network(inputs), hidden @ last.matrix.mT + last.bias.mT) < 1e-4
    assert relative_error(network(inputs), network.plain(network.weights, inputs)) > 5e-4


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_wide_layer_passes_nan_on_in_its_own_row(precision):
    inputs = torch.ones(40, 3)
    inputs[7, 1] = torch.nan
    outputs = random_network((3, 32, 32, 1), precision=precision)(inputs)
    assert outputs.isnan().flatten().nonzero().tolist() == [[7]]


@pytest.mark.parametrize(("inputs", "width", "rows"), [(5, 16, 1), (4, 128, 1000), (5, 7, 65)])
def test_the_shallow_kernel_matches_plain_torch(inputs, width, rows):
    network = random_network((inputs, width, 1), members=4, precision="float32")
    batch = torch.randn(rows, inputs, generator=seeded())
    expected = network.plain(network.weights, batch)
    assert relative_error(network(batch), expected) < 2e-6
