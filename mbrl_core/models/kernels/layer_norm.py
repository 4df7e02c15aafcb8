"""Layer normalisation (Ba et al., 2016) followed by ReLU, on a panel (see ``products``).

There is no learned gain: after ReLU, the next layer's matrix can play that part.
"""

from mbrl_core.models.kernels.lanes import (
    LANES,
    Pointer,
    if_less,
    kernel,
    load,
    repeat,
    shift,
    square_root,
    store,
)


@kernel
def normalise(panel: Pointer, to_memo: int, shape: tuple[int, int, int]) -> None:
    """Replace sums by activations. ``shape`` is (lines, columns, pitch).

    The panel ``to_memo`` floats on gets the derivatives, and the next the normalised sums.
    """
    lines, columns, pitch = shape
    for at in range(0, columns, LANES):
        block, mean, variance = shift(panel, at), repeat(0), repeat(0)
        for line in range(lines):
            mean += load(block, line * pitch)
        mean = mean / lines
        for line in range(lines):
            centred = load(block, line * pitch) - mean
            variance += centred * centred
        scale = 1 / square_root(variance / lines + 1e-5)
        for line in range(lines):
            normalised = (load(block, line * pitch) - mean) * scale
            store(block, line * pitch, if_less(normalised, 0, 0, normalised))
            store(block, line * pitch + to_memo, if_less(0, normalised, scale, 0))
            store(block, line * pitch + 2 * to_memo, normalised)


@kernel
def project_slopes(panel: Pointer, to_memo: int, shape: tuple[int, int, int]) -> None:
    """Remove from the slopes what would only shift or stretch a row's sums: neither counts."""
    lines, columns, pitch = shape
    for at in range(0, columns, LANES):
        block, along_shift, along_stretch = shift(panel, at), repeat(0), repeat(0)
        normalised = shift(block, 2 * to_memo)
        for line in range(lines):
            along_shift += load(block, line * pitch)
            along_stretch += load(block, line * pitch) * load(normalised, line * pitch)
        along_shift, along_stretch = along_shift / lines, along_stretch / lines
        for line in range(lines):
            removed = along_shift + along_stretch * load(normalised, line * pitch)
            store(block, line * pitch, load(block, line * pitch) - removed)
