"""A perceptron's forward and backward passes, each as one compiled call.

A tape is one panel (see ``products``) for a member: its inputs and every layer's outputs, one
below the other. With SiLU or tanh, a second panel of that shape follows and holds the derivatives.
Layer normalisation needs that and a third.
"""

import numpy as np

from mbrl_core.models.kernels.lanes import (
    LANES,
    Floats,
    Integers,
    Pointer,
    if_less,
    kernel,
    load,
    pointer,
    repeat,
    shift,
    store,
)
from mbrl_core.models.kernels.layer_norm import normalise, project_slopes
from mbrl_core.models.kernels.products import (
    LINEAR,
    LINEAR_SLOPE,
    RELU,
    RELU_SLOPE,
    SMOOTH_SLOPE,
    add_gradient,
    multiply,
)
from mbrl_core.models.kernels.wide import (
    add_wide_gradient,
    aligned,
    multiply_pairs,
    new_scratch,
    pitch_for,
)

ROWS_IN_CACHE = 128
NORMALISED_RELU = -1  # an activation, but no ending: it needs all of a layer's sums first


@kernel
def _padded(rows: int) -> int:
    return (rows + LANES - 1) // LANES * LANES


@kernel
def new_panels(count: int, lines: int, rows: int) -> Floats:
    pitch = pitch_for(rows)
    panels: Floats = aligned(count * lines * pitch).reshape(count, lines, pitch)
    return panels


@kernel
def new_tapes(count: int, sizes: Integers, activation: int, rows: int) -> Floats:
    panels = 1 if activation == RELU else 3 if activation == NORMALISED_RELU else 2
    tapes: Floats = new_panels(count, sizes.sum() * panels, rows)
    return tapes


@kernel
def _copy(
    source: Pointer, strides: tuple[int, int], target: Pointer, pitch: int, lines: int, rows: int
) -> None:
    for line in range(lines):
        here, there = shift(source, line * strides[0]), shift(target, line * pitch)
        if strides[1] == 1:
            for row in range(rows):
                there[row] = here[row]
        else:
            for row in range(rows):
                there[row] = here[row * strides[1]]


@kernel
def _fill(panel: Pointer, pitch: int, batch: Floats, member: int, start: int, rows: int) -> None:
    """Copy rows of a (members, rows, lines) batch into a panel, and zero the padding."""
    between_members, between_rows, between_lines = batch.strides
    source = shift(pointer(batch), (member * between_members + start * between_rows) // 4)
    _copy(source, (between_lines // 4, between_rows // 4), panel, pitch, batch.shape[2], rows)
    for line in range(batch.shape[2]):
        for row in range(rows, _padded(rows)):
            panel[line * pitch + row] = 0


@kernel
def _offsets(sizes: Integers, members: int, member: int, layer: int) -> tuple[int, int]:
    """Where a member's matrix and bias start in the flat weights."""
    start = 0
    for earlier in range(layer):
        start += members * (sizes[earlier] + 1) * sizes[earlier + 1]
    size = sizes[layer] * sizes[layer + 1]
    return start + member * size, start + members * size + member * sizes[layer + 1]


@kernel
def _is_wide(sizes: Integers, layer: int) -> bool:
    inputs, outputs = sizes[layer], sizes[layer + 1]
    between_hidden_layers = 0 < layer < len(sizes) - 2
    return bool(
        between_hidden_layers and min(inputs, outputs) >= 32 and (inputs | outputs) % 2 == 0
    )


Network = tuple[Floats, Integers, int, int, bool]
"""Flat weights, layer sizes, the number of members, the activation, and whether to use bfloat16."""


@kernel
def run_forward(network: Network, member: int, tape: Pointer, pitch: int, rows: int) -> Pointer:
    """Fill a tape from its inputs. Returns the lines that hold the outputs."""
    weights, sizes, members, activation, paired = network
    panel, to_memo = tape, sizes.sum() * pitch
    for layer in range(len(sizes) - 1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        matrix, bias = _offsets(sizes, members, member, layer)
        out, hidden = shift(panel, inputs * pitch), layer < len(sizes) - 2
        ending = activation if hidden and activation != NORMALISED_RELU else LINEAR
        w, shape = pointer(weights), (outputs, inputs, _padded(rows), pitch)
        product = shift(w, matrix), shift(w, bias), panel, out, shift(out, to_memo), shape, ending
        if paired and _is_wide(sizes, layer):
            multiply_pairs(*product, new_scratch(shape))
        else:
            multiply(*product)
        if hidden and activation == NORMALISED_RELU:
            normalise(out, to_memo, (outputs, _padded(rows), pitch))
        panel = out
    return panel


@kernel
def run_backward(
    network: Network,
    member: int,
    tape: Pointer,
    pitch: int,
    rows: int,
    gradient: Floats,
    to_inputs: bool,
) -> None:
    """Turn a tape whose outputs were replaced by their slopes into slopes throughout.

    Adds to ``gradient`` unless it is empty.
    """
    weights, sizes, members, activation, paired = network
    slopes = shift(tape, (sizes.sum() - sizes[-1]) * pitch)
    to_memo = 0 if activation == RELU else sizes.sum() * pitch
    for layer in range(len(sizes) - 2, -1, -1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        matrix, bias = _offsets(sizes, members, member, layer)
        panel, wide = shift(slopes, -inputs * pitch), _is_wide(sizes, layer)
        if len(gradient):
            sums, shape = pointer(gradient), (outputs, inputs, _padded(rows), pitch)
            operands = slopes, panel, shift(sums, matrix), shift(sums, bias), shape
            if wide:
                add_wide_gradient(*operands, paired, new_scratch(shape))
            else:
                add_gradient(*operands)
        if layer > 0 or to_inputs:
            ending = (
                LINEAR_SLOPE if layer == 0 else RELU_SLOPE if activation == RELU else SMOOTH_SLOPE
            )
            w, shape = shift(pointer(weights), matrix), (inputs, outputs, _padded(rows), pitch)
            product = w, w, slopes, panel, shift(panel, to_memo), shape, ending
            if paired and wide:
                multiply_pairs(*product, new_scratch(shape))
            else:
                multiply(*product)
        if layer > 0 and activation == NORMALISED_RELU:
            project_slopes(panel, to_memo, (inputs, _padded(rows), pitch))
        slopes = panel


@kernel
def forward(
    network: Network, first: int, count: int, inputs: Floats, record: bool
) -> tuple[Floats, Floats]:
    """Outputs (count, rows, outputs) of ``count`` members from ``first`` on, and their tapes.

    ``inputs`` has shape (1 or count, rows, inputs). The tapes are whole only with ``record``.
    """
    _, sizes, _, activation, _ = network
    rows, width = inputs.shape[1], sizes[-1]
    chunk = max(rows, 1) if record else ROWS_IN_CACHE
    tapes = new_tapes(count if record else 1, sizes, activation, chunk)
    outputs, pitch = np.empty((count, width, rows), np.float32), tapes.shape[2]
    for index in range(count):
        tape = pointer(tapes[index if record else 0])
        for start in range(0, rows, chunk):
            taken = min(chunk, rows - start)
            _fill(tape, pitch, inputs, index % len(inputs), start, taken)
            last = run_forward(network, first + index, tape, pitch, taken)
            target = shift(pointer(outputs), index * width * rows + start)
            _copy(last, (pitch, 1), target, rows, width, taken)
    return outputs.transpose(0, 2, 1), tapes


@kernel
def forward_shallow(network: Network, inputs: Floats, each_input: tuple[int, ...]) -> Floats:
    """``forward`` for one ReLU layer and one output, which never stores the hidden layer.

    Only the length of ``each_input`` matters: it tells the compiler how far to unroll.
    """
    weights, sizes, members, _, _ = network
    rows, width, count = inputs.shape[1], sizes[1], len(each_input)
    panel = new_panels(1, count + 1, ROWS_IN_CACHE)
    outputs, pitch, x = np.empty((members, 1, rows), np.float32), panel.shape[2], pointer(panel)
    for start in range(0, rows, ROWS_IN_CACHE):
        taken = min(ROWS_IN_CACHE, rows - start)
        _fill(x, pitch, inputs, 0, start, taken)
        for member in range(members):
            matrix, bias = _offsets(sizes, members, member, 0)
            head, head_bias = _offsets(sizes, members, member, 1)
            w = pointer(weights)
            for column in range(0, taken, LANES):
                value = repeat(w[head_bias])
                for unit in range(width):
                    sums = repeat(w[bias + unit])
                    for k in range(count):
                        sums += load(x, k * pitch + column) * w[matrix + unit * count + k]
                    value += if_less(sums, 0, 0, sums) * w[head + unit]
                store(x, count * pitch + column, value)
            target = shift(pointer(outputs), member * rows + start)
            _copy(pointer(panel[0, count]), (pitch, 1), target, rows, 1, taken)
    return outputs.transpose(0, 2, 1)


@kernel
def backward(
    network: Network, first: int, tapes: Floats, slopes: Floats, gradient: Floats, to_inputs: bool
) -> Floats:
    """Use up the tapes. Returns the inputs' slopes, (members, rows, inputs), if ``to_inputs``."""
    sizes, rows, pitch = network[1], slopes.shape[1], tapes.shape[2]
    for index in range(len(tapes)):
        tape = pointer(tapes[index])
        _fill(shift(tape, (sizes.sum() - sizes[-1]) * pitch), pitch, slopes, index, 0, rows)
        run_backward(network, first + index, tape, pitch, rows, gradient, to_inputs)
    return tapes[:, : sizes[0], :rows].transpose(0, 2, 1)
