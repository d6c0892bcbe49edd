"""Each lowering rule against eager PyTorch on hostile values. A rule that no case here reaches fails a test."""

import ast
import functools
import inspect
from types import SimpleNamespace

import pytest
import torch
from torch import fft
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.export.capture import POWER_OP, ROTATE_OP
from blockwave.export.lowering import _complex_factories, _complex_rules, _replay, _rules, _signed_zeros
from blockwave.export.lowering._complex_functions import FUNCTIONS
from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.lowering._rule_calls import apply_rule
from blockwave.models import FFTConv1d
from blockwave.models.functional import depth_to_space_op, space_to_depth_op
from blockwave.runtime import build_engine
from blockwave.torch_internals import CAST, LAZY_CONJUGATE, PHYSICAL_CONJUGATE, UNSAFE_VIEW, tree_leaves, tree_map
from tests.export.eager_rules import as_pair
from tests.export.hostile import difference, hostile_inputs, mismatches
from tests.support import Function, needs_tensorrt, op_types

aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore:Casting complex")
COMPLEX = {"dtype": torch.complex64}


def call(op, arguments, **options):
    """One call of an ATen overload. `arguments` makes its positional ones from the inputs."""
    return op, arguments, options


def of_one(name, *ops):
    return [call(op.default, lambda v: [getattr(v, name)]) for op in ops]


def rows(v):
    return v.index[:, None, None].expand(4, 5, 6)


def spiked(v):
    return torch.complex(v.wild, v.x)


COMPLEX_CALLS = [
    *of_one("far", aten.abs, aten.sgn, aten.angle, aten.neg, aten.reciprocal, aten.sqrt, aten.rsqrt, aten.log),
    *of_one("u", aten.exp, aten.sin, aten.cos, aten.sinh, aten.cosh, aten.real, aten.imag, aten.view_as_real),
    *of_one("u", aten.conj_physical, LAZY_CONJUGATE, PHYSICAL_CONJUGATE, aten.resolve_conj, aten.alias, aten.detach),
    *of_one("z", aten.lift_fresh_copy, aten.zeros_like, aten.ones_like, aten.sym_numel, aten.sum, aten.mean),
    call(aten.clone.default, lambda v: [v.z], memory_format=torch.contiguous_format),
    call(aten.isinf.default, lambda v: [spiked(v)]),
    call(aten.isnan.default, lambda v: [torch.complex(v.x, v.wild * 0)]),
    # Arithmetic
    call(aten.add.Tensor, lambda v: [v.x[:, :1], v.z[0]], alpha=-2),
    call(aten.add.Tensor, lambda v: [v.z[:1], v.z], alpha=0j),
    call(aten.sub.Scalar, lambda v: [v.z, 2j, 3]),
    call(aten.rsub.Tensor, lambda v: [v.z, v.index[:, None, None]], alpha=2),
    call(aten.mul.Tensor, lambda v: [v.u, v.w]),
    call(aten.mul.Scalar, lambda v: [v.x, 0j]),
    call(aten.div.Tensor, lambda v: [v.u, v.w]),
    call(aten.div.Tensor, lambda v: [v.far * 3j, v.far]),
    call(aten.div.Tensor_mode, lambda v: [v.z, v.x[0]], rounding_mode=None),
    call(aten.pow.Tensor_Scalar, lambda v: [v.u, -3]),
    call(aten.pow.Tensor_Scalar, lambda v: [v.u, 0]),
    call(aten.pow.Tensor_Tensor, lambda v: [v.z, v.x.abs() + 0.5]),
    call(aten.pow.Scalar, lambda v: [-2, v.z]),
    call(aten.eq.Tensor, lambda v: [v.u, v.w]),
    call(aten.ne.Scalar, lambda v: [v.u, 0]),
    call(aten.complex.default, lambda v: [v.x[:, :1], v.wild[0]]),
    call(aten.polar.default, lambda v: [v.x, v.x[0] * 40]),
    call(aten.view_as_complex.default, lambda v: [v.wild.view(4, 15, 2)]),
    # Products and reductions
    call(aten.mm.default, lambda v: [v.z[0, :, :0], v.z[0, :0]]),
    call(aten.bmm.default, lambda v: [v.z, v.z.mH]),
    call(aten.matmul.default, lambda v: [v.z[0, 0], v.z.mT]),
    call(aten.mv.default, lambda v: [v.z[0], v.z[1, 1]]),
    call(aten.dot.default, lambda v: [v.u, v.w]),
    call(aten.linear.default, lambda v: [v.z, v.z[0], v.z[0, :, 0]]),
    call(aten.addmm.default, lambda v: [v.z[0, 0, :5], v.z[0], v.z[1].T], beta=2j, alpha=-3),
    call(aten.addmm.default, lambda v: [spiked(v)[0, :, :5], v.z[0], v.z[1].T], beta=0),
    call(aten.sum.dim_IntList, lambda v: [v.z, [0, -1], True], dtype=torch.float32),
    call(aten.sum.dim_IntList, lambda v: [v.index, [0]], **COMPLEX),
    call(aten.mean.dim, lambda v: [v.x, [1]], **COMPLEX),
    call(aten.cumsum.default, lambda v: [v.x > 0, -1], **COMPLEX),
    call(aten.var.correction, lambda v: [v.z + 100, [1]], correction=0, keepdim=True),
    call(aten.std.correction, lambda v: [v.z]),
    call(aten.var_mean.correction, lambda v: [v.z + 9, [1]], keepdim=True),
    call(aten.std_mean.correction, lambda v: [v.z + 9]),
    call(aten.linalg_vector_norm.default, lambda v: [v.z, 3, [0, 2], True], **COMPLEX),
    call(aten.bilinear.default, lambda v: [v.z[0, :, :5], v.z[1], v.z, v.z[:, 0, 0]]),
    call(aten.addmv.default, lambda v: [v.z[0, :, 0], v.z[0], v.z[1, 1]], alpha=1j),
    call(aten.addbmm.default, lambda v: [v.z[0, :, :5], v.z, v.z.mT]),
    call(aten.baddbmm.default, lambda v: [v.z[0, :, :5], v.z, v.z.mT], beta=2),
    call(aten.prod.default, lambda v: [v.z[0, :2] + 2]),
    call(aten.prod.dim_int, lambda v: [v.z, 1, True]),
    call(aten.prod.dim_int, lambda v: [v.z[:0], 0]),
    call(aten.cumprod.default, lambda v: [v.z, -2]),
    call(aten.dist.default, lambda v: [v.z, v.x, 1]),
    call(aten.logaddexp.default, lambda v: [v.z * 0.9 + 100, v.z[0] + 101]),
    call(aten.ldexp.Tensor, lambda v: [v.z, v.index[:, None, None]]),
    call(aten.nan_to_num.default, lambda v: [spiked(v), 0.0, 9.0]),
    *of_one("z", aten.all, aten.any, aten.count_nonzero, aten.logical_not, aten.nonzero),
    *(call(op.default, lambda v: [v.u, v.w.real]) for op in (aten.logical_and, aten.logical_or, aten.logical_xor)),
    call(aten.conv1d.default, lambda v: [v.z, v.z[:2, :, :3], v.z[0, 0, :2], [2], [1]]),
    call(aten.conv2d.padding, lambda v: [v.z, v.z[:, None, :3, :3]], padding="same", groups=4),
    call(aten.conv3d.default, lambda v: [v.z[None], v.z[None, None, :2, :2, :2]]),
    call(aten.conv_transpose1d.default, lambda v: [v.z, v.z.transpose(0, 1), v.z[:, 0, 0], [2]]),
    call(aten.conv_transpose2d.input, lambda v: [v.z, v.z[:, None, :2, :2]]),
    call(aten.conv_transpose3d.input, lambda v: [v.z[None], v.z[None, None, :2, :2, :2]]),
    # Moves
    call(aten.as_strided.default, lambda v: [v.z, [2, 3], [1, 7]]),
    call(aten.as_strided_scatter.default, lambda v: [v.z, v.z[1, 1], [6], [7], 2]),
    call(aten.channel_shuffle.default, lambda v: [v.z.mT, 2]),
    call(aten.embedding.default, lambda v: [v.z[0], v.index]),
    call(aten.im2col.default, lambda v: [v.z[None], [2, 2], [1, 1], [0, 1], [1, 2]]),
    call(aten.index_add.default, lambda v: [v.z, 0, v.index, v.z], alpha=2j),
    call(aten.index_copy.default, lambda v: [v.z, 1, v.index[1:], v.z[:, :3]]),
    call(aten.index_fill.int_Scalar, lambda v: [v.z, 1, v.index, 2j]),
    call(aten.masked_scatter.default, lambda v: [v.z, v.x > 0, v.z * 2]),
    call(aten.masked_select.default, lambda v: [v.z, v.x[0] > 0]),
    call(aten.narrow_copy.default, lambda v: [v.z, 1, 2, 2]),
    call(aten.pixel_shuffle.default, lambda v: [v.z[None], 2]),
    call(aten.pixel_unshuffle.default, lambda v: [v.z[None, :, :4], 2]),
    call(aten.put.default, lambda v: [v.z, v.index[1:], v.z[0, 0, :3]]),
    call(aten.scatter.value, lambda v: [v.z, 0, rows(v), 1 - 2j]),
    call(aten.scatter_add.default, lambda v: [v.z, 0, rows(v), v.z]),
    call(aten.take.default, lambda v: [v.z, v.index - 1]),
    call(aten.cat.default, lambda v: [[v.z, v.wild[:, :0], (v.x * 2).long()], -2]),
    call(aten.stack.default, lambda v: [[v.wild, v.z], -1]),
    call(aten.diag_embed.default, lambda v: [spiked(v)[0], -1]),
    call(aten.diagonal.default, lambda v: [spiked(v), -1, 2, 1]),
    call(aten.diagonal_scatter.default, lambda v: [v.z, v.z[:, :, 0] * 2, 1, 1, 2]),
    call(aten.expand.default, lambda v: [v.z[:, :1], [2, -1, 3, 6]]),
    call(aten.flip.default, lambda v: [v.z, [0, -1]]),
    call(aten.gather.default, lambda v: [v.z, 0, rows(v)]),
    call(aten.index.Tensor, lambda v: [v.z, [v.index - 4, None, v.index]]),
    call(aten.index_put.default, lambda v: [v.z, [v.index], v.z[0] * 2, True]),
    call(aten.index_select.default, lambda v: [v.z, -1, v.index]),
    call(aten.permute.default, lambda v: [v.z, [-1, 0, 1]]),
    call(aten.repeat.default, lambda v: [v.z, [2, 1, 1, 2]]),
    call(aten.reshape.default, lambda v: [v.z.mT, [-1, 4]]),
    call(aten.view.default, lambda v: [v.z, [6, -1]]),
    call(UNSAFE_VIEW.default, lambda v: [v.z, [-1]]),
    call(aten.roll.default, lambda v: [v.z, [-7, 13], [1, -1]]),
    call(ROTATE_OP, lambda v: [spiked(v), 1, -2]),
    call(POWER_OP, lambda v: [v.u]),
    call(aten.select.int, lambda v: [v.z, -1, -6]),
    call(aten.select_scatter.default, lambda v: [v.z, (v.x[:, 0] * 2).long(), 1, -1]),
    call(aten.split.Tensor, lambda v: [v.z, 4, -1]),
    call(aten.split_with_sizes.default, lambda v: [v.z, [0, 4, 1], 1]),
    call(aten.squeeze.dims, lambda v: [v.z[:1], [0, 1]]),
    call(aten.sym_size.int, lambda v: [v.z, -1]),
    call(aten.t.default, lambda v: [v.z[0]]),
    call(aten.transpose.int, lambda v: [v.z, -1, 0]),
    call(aten.tril.default, lambda v: [spiked(v), -1]),
    call(aten.triu.default, lambda v: [spiked(v), 9]),
    call(aten.unbind.int, lambda v: [v.z[:2]]),
    call(aten.unfold.default, lambda v: [v.z, 1, 3, 2]),
    call(aten.unsqueeze.default, lambda v: [v.z, -2]),
    call(aten.where.self, lambda v: [v.x[0] > 0, spiked(v), v.x[:, :1]]),
    call(aten.masked_fill.Scalar, lambda v: [spiked(v), v.x[0] > 0, 2j]),
    call(aten.slice.Tensor, lambda v: [v.z, -1, -99, 99, 4]),
    call(aten.slice.Tensor, lambda v: [v.z, 1, 3, 1]),
    call(aten.slice_scatter.default, lambda v: [v.z, v.z[:, :2], 1, -2, 99]),
    call(aten.slice_scatter.default, lambda v: [v.z, v.z[:, :0], 1, 4, 2]),
    call(aten.slice_scatter.default, lambda v: [v.z, v.x[:, :2].long(), 1, -4, None, 2]),
    call(aten.pad.default, lambda v: [v.z, [2, -1], "constant", 3.0]),
    call(aten.pad.default, lambda v: [v.z, [2, 1]], mode="circular"),
    call(aten.constant_pad_nd.default, lambda v: [v.z, [1, -2, 0, 1], 2 - 1j]),
    *(
        call(
            getattr(aten, f"{kind}_pad{rank}d").default,
            lambda v, rank=rank: [v.z[None] if rank == 3 else v.z, [1, 3] * rank],
        )
        for kind in ("reflection", "replication")
        for rank in (1, 2, 3)
    ),
    # Making and casting
    call(aten.zeros.default, lambda v: [[2, 0]], **COMPLEX),
    call(aten.ones.default, lambda v: [[2]], **COMPLEX, device="cpu"),
    call(aten.full.default, lambda v: [[2], -1j]),
    call(aten.scalar_tensor.default, lambda v: [2j], **COMPLEX),
    call(aten.empty.memory_format, lambda v: [[0, 2]], **COMPLEX),
    call(aten.empty_like.default, lambda v: [v.z[:0]]),
    call(aten.new_empty.default, lambda v: [v.z, [0]]),
    call(aten.new_zeros.default, lambda v: [v.x, [3]], **COMPLEX),
    call(aten.new_ones.default, lambda v: [v.z, [3]], dtype=torch.int64),
    call(aten.new_full.default, lambda v: [v.z, [3], 1 + 2j]),
    call(aten.full_like.default, lambda v: [v.z, 2.5], dtype=torch.float32),
    call(aten.fill.Tensor, lambda v: [v.z, v.z[1, 1, 1]]),
    call(aten.copy.default, lambda v: [v.z, v.index[:, None, None]]),
    call(aten.copy.default, lambda v: [v.x > 0, v.z[0]]),
    call(CAST.default, lambda v: [v.u], dtype=torch.bool),
    call(CAST.default, lambda v: [v.u], dtype=torch.int32),
    call(CAST.default, lambda v: [v.index], **COMPLEX),
]
COMPLEX_CASES = {
    f"{number} {op}": lambda v, op=op, arguments=arguments, options=options: op(*arguments(v), **options)
    for number, (op, arguments, options) in enumerate(COMPLEX_CALLS)
}


def test_complex_rules_by_themselves():
    inputs, wrong = SimpleNamespace(**hostile_inputs()), {}
    for op, arguments, options in COMPLEX_CALLS:
        rule = _complex_rules.complex_rule_for(op)
        result = apply_rule(functools.partial(rule, op), op, tree_map(as_pair, arguments(inputs)), options)
        for found, wanted in zip(tree_leaves(result), tree_leaves(op(*arguments(inputs), **options)), strict=True):
            found = torch.complex(*found.pair().tensors()) if isinstance(found, ComplexValue) else found
            if problem := difference(torch.as_tensor(found).numpy(), torch.as_tensor(wanted)):
                wrong[str(op)] = problem
    assert wrong == {}


def test_every_complex_rule_has_a_case():
    tested = {key for op, _, _ in COMPLEX_CALLS for key in (op, op.overloadpacket)}
    random = ["normal_functional", "rand", "rand_like", "randn", "randn_like", "uniform"]
    elsewhere = {getattr(aten, name) for name in [*FUNCTIONS, *random]}  # in test_complex_functions.py
    assert set(_complex_rules.COMPLEX_RULES) - tested - elsewhere == set()


@pytest.mark.thorough
def test_complex_rules_in_an_export(onnx_path):
    assert mismatches(onnx_path, COMPLEX_CASES) == {}


def photograph(v):
    """Its flat regions have gradients of exactly 0."""
    flat = (v.image * 2).round()
    return torch.atan2(-flat.diff(dim=2)[..., 1:], flat.diff(dim=3)[:, :, 1:])


SIGNS_OF_ZERO = {
    "atan2": lambda v: torch.atan2(v.a, v.b),
    "arctan2 of integers": lambda v: torch.arctan2(v.i % 3, v.j[:1] - 2),
    "photograph": photograph,
    "conjugate": lambda v: v.u.conj().angle(),
    "conjugate of a real": lambda v: torch.conj_physical(v.x.to(torch.complex64)).angle(),
    "masked": lambda v: (v.u * (v.w.real > 0)).angle(),
    "sum": lambda v: (v.u + v.w).angle(),
    "difference": lambda v: (v.u - v.w.real).angle(),
    "from a number": lambda v: (-1 - v.u).angle(),
    "quotient": lambda v: (v.u / -2).angle(),
    "selected": lambda v: torch.where(v.w.real > 0, v.u, v.w).angle(),
    "filled": lambda v: v.u.masked_fill(v.w.real > 0, -1).log().imag,
    "real selection": lambda v: torch.atan2(torch.where(v.b > 0, v.a, -0.0), v.b.masked_fill(v.a > 1, -0.0)),
    "plus zero": lambda v: ((-v.u.conj().real + 0j).angle(), torch.atan2(-v.a + 0.0, v.b), (v.u * 2 + 0).angle()),
    "root": lambda v: v.u.sqrt(),
    "first bin": lambda v: fft.rfft(-v.image)[..., 0].angle(),
    "first bin, conjugated": lambda v: fft.rfft(-v.image).conj()[..., 0].angle(),
    "first bin of a frame": lambda v: torch.stft(-v.image[0, 0], 4, window=v.image[0, 0, 0, :4], return_complex=True)[
        :, 0
    ].angle(),
    "first bin, inverse": lambda v: fft.ihfft(-v.image)[..., 0].angle(),
}


def sparse_spectrum(v):
    spectrum = torch.zeros(4, 5, 6, **COMPLEX)
    spectrum[:, :3, -2:] = v.z[:, :3, :2]
    spectrum[:, 2:99, :5] = v.z[:, 2:, 1:]  # overlaps the first block
    spectrum[:, 4:1] = 7
    return fft.irfft2(spectrum, (4, 7)), fft.ifft(spectrum[:, -4:], dim=1)


def apart(v):
    spectrum = torch.zeros(4, 5, 6, **COMPLEX)
    spectrum[:, :2, :3], spectrum[:, -2:, :3] = v.z[:, :2, :3], v.x[:, :2, :1]
    spectrum[:, :2, :3] *= 1j
    return fft.irfft2(spectrum), fft.irfft(spectrum, 3), fft.fft(spectrum, 9, 1)


OTHER_RULES = {
    "recurrent": lambda v: torch.rnn_tanh(v.x, v.x[:1], [v.image[0, 0, :6, :6]] * 2, False, 1, 0, False, False, False),
    "kept modes": lambda v: (fft.fft2(v.z)[:, -99:2, -2:], fft.rfft(v.x)[..., 9:], fft.ifft(v.z)[1:][..., 1::2]),
    "overlapping blocks": sparse_spectrum,
    "blocks apart": apart,
    "checked window": lambda v: torch.istft(v.z, 8, 4, window=v.image[0, 0, 0, :8] + 1),
    "frames": lambda v: torch.stft(v.x[0], 4, 3, window=v.x[0, 0, :4], return_complex=True),
    "shift": lambda v: fft.fftshift(v.wild),
    "folds": lambda v: [
        functional.fold(v.wild[..., :4], (1, 9), (1, 5), stride=(1, 2), padding=(0, 1)),
        functional.fold(v.x[0].T, (12, 1), (3, 1), stride=(2, 1)),
        functional.fold(v.x[:, :4], (3, 4), (2, 2)),
    ],
    "convolution": lambda v: CONVOLUTION(v.x),
    "space to depth": lambda v: space_to_depth_op(v.wild[None], (5, 2), "dcr", True),
    "depth to space": lambda v: depth_to_space_op(v.wild[None], (2, 2), "crd", False),
    "pixel_unshuffle": lambda v: functional.pixel_unshuffle(v.wild[:, :4], 2),
    "slices": lambda v: (v.wild[:, 3:1], v.wild[:, -99:99:2], v.wild.narrow(1, -2, 2)),
    "views": lambda v: (v.wild.view(-1, 4), v.wild.mT.reshape(-1), v.wild[:, :0].reshape(0, 3)),
    "pending negation": lambda v: (v.z.conj().imag + 1, aten.resolve_neg(v.z.conj().imag)),
    "rolls": lambda v: (v.wild.roll(5), v.wild.roll(2, 0), v.wild.roll((-7, 13), (1, -1))),
    "pieces": lambda v: (*v.wild.split(2, 1), *v.wild.chunk(4, -1)),
    "squeezes": lambda v: [(one := v.wild[:1, :, :1]).squeeze(), one.squeeze(-1), one.squeeze((0, 1))],
    "linear 1d": lambda v: functional.interpolate(v.image[0], scale_factor=0.7, mode="linear"),
    "linear 3d": lambda v: functional.interpolate(v.image[None], scale_factor=2.3, mode="trilinear"),
    "smooth 2d": lambda v: [
        functional.interpolate(v.image, scale_factor=0.7, mode=mode, antialias=antialias)
        for mode in ("bilinear", "bicubic")
        for antialias in (False, True)
    ],
    "nearest 1d": lambda v: functional.interpolate(v.b[None, None, :14], 46),
    "nearest 2d": lambda v: functional.interpolate(v.image, scale_factor=0.7),
    "nearest 3d": lambda v: functional.interpolate(v.image[None], (6, 7, 5)),
}
CONVOLUTION = FFTConv1d(5, 2, 4, padding="causal").requires_grad_(False)


@pytest.fixture
def applied(monkeypatch):
    """The operations that a rule was applied to."""
    seen = set()

    def watched(rule, op, args, kwargs):
        seen.update([op, getattr(op, "overloadpacket", op)])
        return apply_rule(rule, op, args, kwargs)

    monkeypatch.setattr(_replay, "apply_rule", watched)
    return seen


def test_sign_of_zero_decides_an_angle(onnx_path, applied):
    assert mismatches(onnx_path, SIGNS_OF_ZERO, atol=1e-6) == {}
    assert set(_signed_zeros.SIGNED_COMPLEX_RULES) - applied == set()


def test_every_other_rule(onnx_path, applied):
    angles = {name: SIGNS_OF_ZERO[name] for name in ("atan2", "arctan2 of integers")}
    assert mismatches(onnx_path, OTHER_RULES | angles, atol=4e-6) == {}
    # PyTorch may resolve the first before the graph is made. The second is a constant, unless its length is dynamic.
    assert set(_rules.RULES) - applied <= {aten.resolve_neg.default, aten.arange.start, aten.arange.start_step}


@needs_tensorrt
@pytest.mark.thorough
def test_angles_and_quotients_build_in_tensorrt(onnx_path):
    cases = SIGNS_OF_ZERO | {"quotient": lambda v: (v.u / (v.w + 9)).abs(), "nearest": OTHER_RULES["nearest 2d"]}
    cases["istft"] = OTHER_RULES["checked window"]
    assert mismatches(onnx_path, cases, atol=1e-6) == {}
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


def test_signs_cost_nothing_where_no_angle_is_taken(onnx_path):
    export(Function(lambda z: (z * z.real) ** 2), (torch.ones(3, **COMPLEX),), onnx_path)
    assert op_types(onnx_path).count("Mul") <= 6


@pytest.mark.parametrize(
    ("op", "options", "named"),
    [
        (aten.div.Tensor_mode, {"rounding_mode": "floor"}, "rounding_mode='floor'"),
        (aten.mm.dtype, {"out_dtype": torch.float32}, "out_dtype"),
        (aten.mul.out, {"out": Pair(1.0, None)}, "out="),
    ],
)
def test_argument_that_a_rule_lacks_is_named(op, options, named):
    z = Pair(torch.ones(2, 2), torch.ones(2, 2))
    with pytest.raises(InputError, match=named):
        apply_rule(functools.partial(_complex_rules.complex_rule_for(op), op), op, [z, z], options)


@pytest.mark.parametrize("module", [_complex_factories, _complex_rules, _rules, _signed_zeros])
def test_no_rule_swallows_arguments(module):
    for function in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(function, ast.FunctionDef | ast.Lambda):
            gathered = {one.arg for one in (function.args.vararg, function.args.kwarg) if one}
            assert gathered <= {name.id for name in ast.walk(function) if isinstance(name, ast.Name)}, function.lineno


def test_nearest_picks_pytorchs_samples_at_every_size():
    for before in range(1, 50):
        x = torch.arange(float(before))[None, None]
        for after in range(1, 100):
            found = _rules.RULES[aten.upsample_nearest1d.vec](x, [after], None)
            assert torch.equal(found, functional.interpolate(x, after)), (before, after)
