"""Overlap-save of one tile in one program: load, transform, multiply, invert, store.

A tile is a square X, and the transform is the real product F X F'. F's rows are the cosines and sines of the
frequencies k + 1/2: these pair off with no special case at zero or at the Nyquist rate, and only change the sign
of what wraps around, which overlap-save discards. A 1-D tile is folded into the square, and its two factors differ
from two axes only by twiddles between the products. `_fused_tables` builds what the kernel reads.
"""

# Triton reads a kernel's annotations as instructions, so only the constants have them.
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl


@triton.jit
def _quarters(tile, side: tl.constexpr):
    """Rows and columns go in alternate runs of eight, so a tensor core leaves all four values in one thread."""
    runs = tl.reshape(tile, (side // 16, 2, 8, side // 16, 2, 8))
    left, right = tl.split(tl.permute(runs, (0, 2, 3, 5, 1, 4)))
    upper_left, lower_left = tl.split(left)
    upper_right, lower_right = tl.split(right)
    return upper_left, upper_right, lower_left, lower_right


@triton.jit
def _whole(upper_left, upper_right, lower_left, lower_right, side: tl.constexpr):
    runs = tl.join(tl.join(upper_left, lower_left), tl.join(upper_right, lower_right))
    return tl.reshape(tl.permute(runs, (0, 4, 1, 2, 5, 3)), (side, side))


@triton.jit
def _load_factors(table, side: tl.constexpr):
    """Two complex numbers for each place in a quarter, stored so that the thread which needs them reads them."""
    stored = tl.reshape(tl.load(table + tl.arange(0, side * side)), (side // 16, 2, side // 16, 8, 4, 2, 2))
    placed = tl.reshape(tl.permute(stored, (2, 3, 0, 4, 1, 5, 6)), (side // 16, 8, side // 16, 8, 2, 2))
    real, imaginary = tl.split(placed)
    first_real, second_real = tl.split(real)
    first_imaginary, second_imaginary = tl.split(imaginary)
    return first_real, first_imaginary, second_real, second_imaginary


@triton.jit
def _twiddle(tile, table, side: tl.constexpr):
    """The upper rows are real parts, and the lower rows imaginary parts."""
    left_re, right_re, left_im, right_im = _quarters(tile, side)
    a_re, a_im, b_re, b_im = _load_factors(table, side)
    return _whole(
        left_re * a_re - left_im * a_im,
        right_re * b_re - right_im * b_im,
        left_re * a_im + left_im * a_re,
        right_re * b_im + right_im * b_re,
        side,
    )


@triton.jit
def _filter(tile, spectrum, side: tl.constexpr):
    """Four products of cosines and sines make the two bins p at (k, l) and q at (k, -l)."""
    cos_cos, cos_sin, sin_cos, sin_sin = _quarters(tile, side)
    a_re, a_im, b_re, b_im = _load_factors(spectrum, side)
    p_re, p_im, q_re, q_im = cos_cos - sin_sin, sin_cos + cos_sin, cos_cos + sin_sin, sin_cos - cos_sin
    p_re, p_im = p_re * a_re - p_im * a_im, p_re * a_im + p_im * a_re
    q_re, q_im = q_re * b_re - q_im * b_im, q_re * b_im + q_im * b_re
    return _whole(p_re + q_re, p_im - q_im, p_im + q_im, q_re - p_re, side)


@triton.jit
def _load_basis(bases, stage: tl.constexpr, low: tl.constexpr, side: tl.constexpr, resident: tl.constexpr):
    """F for the even stages, and F' for the odd ones.

    Hopper's products read shared memory, where one copy stays `resident` for all stages. Other chips' products read
    registers, so each stage loads a copy of its own: the compiler would keep a shared one in them, and spill.
    """
    index = tl.arange(0, side)
    copy: tl.constexpr = low if resident else 2 * stage + low
    basis = tl.load(bases + copy * side * side + index[:, None] * side + index[None, :])
    if resident and stage % 2 == 1:
        basis = tl.trans(basis)
    return basis


@triton.jit
def _transform(tile, bases, stage: tl.constexpr, exact: tl.constexpr, side: tl.constexpr, resident: tl.constexpr):
    """The stages are F X, X F', X F and F' X, on tensor cores, from float16 into float32.

    If `exact`, each operand is the sum of two float16 numbers. That keeps 22 bits, as three TF32 products
    would, at twice their rate. The small terms come first, because tensor cores truncate as they add.
    """
    high, basis = tile.to(tl.float16), _load_basis(bases, stage, 0, side, resident)
    on_left: tl.constexpr = stage % 3 == 0
    left, right = (basis, high) if on_left else (high, basis)
    total = tl.zeros((side, side), tl.float32)
    if exact:
        low, basis_low = (tile - high.to(tl.float32)).to(tl.float16), _load_basis(bases, stage, 1, side, resident)
        left_low, right_low = (basis_low, low) if on_left else (low, basis_low)
        total = tl.dot(left_low, right, tl.dot(left, right_low, total))
    return tl.dot(left, right, total)


_SIZES = [
    "batch", "filters", "multiplier", "height", "width", "out_height", "out_width",
    "top", "left", "step_down", "step_across", "tiles_down", "tiles_across",
]  # fmt: skip


# Nothing is specialised on a size or on a caller's address, so that a new shape never compiles.
@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=["x", "y"])
def convolve_tiles(
    x, y, spectra, gains, bases, twiddles,
    batch, filters, multiplier, height, width, out_height, out_width,
    top, left, step_down, step_across, tiles_down, tiles_across,
    side: tl.constexpr, folded: tl.constexpr, resident: tl.constexpr,
):  # fmt: skip
    exact: tl.constexpr = x.dtype.element_ty == tl.float32
    # The programs of one filter are neighbours, so its spectrum stays in the cache.
    program = tl.program_id(0)
    out_column, program = program % tiles_across * step_across, program // tiles_across
    out_row, program = program % tiles_down * step_down, program // tiles_down
    item, channel = (program % batch).to(tl.int64), (program // batch).to(tl.int64)
    row, column = out_row - top, out_column - left
    x += ((item * (filters // multiplier) + channel // multiplier) * height + row) * width + column
    y += ((item * filters + channel) * out_height + out_row) * out_width + out_column

    rows, columns = tl.arange(0, side)[:, None], tl.arange(0, side)[None, :]
    if folded:
        offsets = rows * side + columns
        inside = (offsets >= -column) & (offsets < width - column)
    else:
        offsets = rows * width + columns
        inside = (rows >= -row) & (rows < height - row) & (columns >= -column) & (columns < width - column)
    tile = tl.load(x + offsets, inside, 0.0).to(tl.float32)

    # A power of two brings the tile's peak into [32, 64), where no later operand can pass float16's range.
    exponent = tl.max(tile.to(tl.int32, bitcast=True) & 0x7F800000) >> 23
    exponent = tl.minimum(tl.maximum(exponent, 6), 254)
    tile *= ((259 - exponent) << 23).to(tl.float32, bitcast=True)

    tile = _transform(tile, bases, 0, exact, side, resident)
    if folded:
        tile = _twiddle(tile, twiddles, side)
    tile = _transform(tile, bases, 1, exact, side, resident)
    tile = _filter(tile, spectra + channel * (side * side), side)
    tile = _transform(tile, bases, 2, exact, side, resident)
    if folded:
        tile = _twiddle(tile, twiddles + side * side, side)
    tile = _transform(tile, bases, 3, exact, side, resident)
    tile = tile * tl.load(gains + channel) * ((exponent - 5) << 23).to(tl.float32, bitcast=True)

    kept_across = tl.minimum(step_across, out_width - out_column)
    if folded:
        kept = offsets < kept_across
    else:
        offsets = rows * out_width + columns
        kept = (rows < tl.minimum(step_down, out_height - out_row)) & (columns < kept_across)
    tl.store(y + offsets, tile.to(y.dtype.element_ty), kept)
