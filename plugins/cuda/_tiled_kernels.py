"""The passes before, between and after cuFFT's transforms, as one kernel each."""

# Triton reads a kernel's annotations as instructions, so only the constants have them.
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl

_COPY_SIZES = [
    "channels", "depth", "height", "width", "front", "top", "left",
    "tile_depth", "tile_height", "tile_width", "step_deep", "step_down", "step_across",
    "tiles_deep", "tiles_down", "tiles_across",
]  # fmt: skip


@triton.jit(do_not_specialize=_COPY_SIZES, do_not_specialize_on_alignment=["tensor"])
def copy_tiles(
    tensor, tiles,
    channels, depth, height, width, front, top, left,
    tile_depth, tile_height, tile_width, step_deep, step_down, step_across,
    tiles_deep, tiles_down, tiles_across,
    cutting: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    """Pad, cut and widen `tensor` into `tiles`, or crop, join and narrow `tiles` into it.

    `tiles` is float32, of shape (item, tile, channel, *tile's lengths).
    """
    volume = tile_depth * tile_height * tile_width
    blocks = (volume + block - 1) // block
    program = tl.program_id(0)
    index, program = program % blocks * block + tl.arange(0, block), program // blocks
    tiles += program.to(tl.int64) * volume + index
    channel, program = program % channels, program // channels
    first_column, program = program % tiles_across * step_across - left, program // tiles_across
    first_row, program = program % tiles_down * step_down - top, program // tiles_down
    first_layer, item = program % tiles_deep * step_deep - front, program // tiles_deep

    across, down, deep = index % tile_width, index // tile_width % tile_height, index // tile_width // tile_height
    column, row, layer = first_column + across, first_row + down, first_layer + deep
    tensor += (((item.to(tl.int64) * channels + channel) * depth + layer) * height + row) * width + column
    inside = (layer < depth) & (row < height) & (column < width)
    if cutting:
        inside &= (layer >= 0) & (row >= 0) & (column >= 0) & (index < volume)
        tl.store(tiles, tl.load(tensor, inside, 0.0).to(tl.float32), index < volume)
    else:
        inside &= (deep < step_deep) & (down < step_down) & (across < step_across)
        tl.store(tensor, tl.load(tiles, inside).to(tensor.dtype.element_ty), inside)


@triton.jit
def _load_complex(places, mask):
    packed = tl.load(places, mask, 0)
    return packed.to(tl.int32).to(tl.float32, bitcast=True), (packed >> 32).to(tl.int32).to(tl.float32, bitcast=True)


@triton.jit(do_not_specialize=["items", "groups", "inputs", "outputs", "bins"])
def mix_channels(
    signal, spectrum, product, items, groups, inputs, outputs, bins,
    item_block: tl.constexpr, output_block: tl.constexpr, bin_block: tl.constexpr,
):  # fmt: skip
    """product[item, group, output] is the sum of signal[item, group, input] * spectrum[group, output, input].

    Bins stay the last axis, as cuFFT has them, which spares a matrix product's two transposes.
    A complex number is one int64, so that the thread of a bin reads both its parts at once.
    """
    item_blocks, output_blocks = (items + item_block - 1) // item_block, (outputs + output_block - 1) // output_block
    bin_blocks = (bins + bin_block - 1) // bin_block
    # Programs that read the same bins are neighbours, so that they find them in the cache.
    program = tl.program_id(0)
    output = (program % output_blocks * output_block + tl.arange(0, output_block))[None, :, None]
    program //= output_blocks
    item = (program % item_blocks * item_block + tl.arange(0, item_block))[:, None, None]
    program //= item_blocks
    frequency = (program % bin_blocks * bin_block + tl.arange(0, bin_block))[None, None, :]
    group = (program // bin_blocks).to(tl.int64)

    signal += (item.to(tl.int64) * groups + group) * inputs * bins + frequency
    spectrum += (group * outputs + output) * inputs * bins + frequency
    has_signal, has_filter = (item < items) & (frequency < bins), (output < outputs) & (frequency < bins)
    real = tl.zeros((item_block, output_block, bin_block), tl.float32)
    imaginary = tl.zeros((item_block, output_block, bin_block), tl.float32)
    # Not range(), whose bound must be a constant in Triton 3.6's interpreter.
    remaining = inputs
    while remaining > 0:
        x_re, x_im = _load_complex(signal, has_signal)
        w_re, w_im = _load_complex(spectrum, has_filter)
        real = real + x_re * w_re - x_im * w_im
        imaginary = imaginary + x_re * w_im + x_im * w_re
        signal += bins
        spectrum += bins
        remaining -= 1

    low, high = real.to(tl.uint32, bitcast=True).to(tl.int64), imaginary.to(tl.int32, bitcast=True).to(tl.int64)
    product += ((item.to(tl.int64) * groups + group) * outputs + output) * bins + frequency
    tl.store(product, low | (high << 32), has_signal & has_filter)
