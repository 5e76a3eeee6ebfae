"""Each differentiation rule, against finite differences of ONNX Runtime's own forward pass.

The PyTorch executor must agree with ONNX Runtime on each of these graphs too.
"""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper

from ekgmorph.errors import DeviceError, InputError
from ekgmorph.model.executor import Graph
from ekgmorph.model.runtime import cpu_graph
from ekgmorph.torch_runtime.executor import TorchExecutor
from ekgmorph_trainer.gradients.building import Builder, float_tensor
from ekgmorph_trainer.gradients.reverse import RULES, in_plain_operators, with_gradient

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def graph_of(make, shape):
    graph = helper.make_graph([], "test", [float_tensor("x", (0, *shape))], [])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
    output = make(Builder(model, "test"), "x")
    model.graph.output.append(helper.make_tensor_value_info(output, 1, None))
    return model


def assert_right_gradient(make, shape=(4, 6)):
    model, rng = graph_of(make, shape), np.random.default_rng(1)
    x, heading = rng.standard_normal((2, 5, *shape), np.float32)
    forward = cpu_graph(model.SerializeToString())
    weights = rng.standard_normal(forward(x=x)[0].shape, np.float32)
    backward = with_gradient(in_plain_operators(model), "x", "weights")
    _, gradient = cpu_graph(backward.SerializeToString())(x=x, weights=weights)
    assert gradient.shape == x.shape
    ahead, behind = (forward(x=x + step * heading)[0] for step in (1e-3, -1e-3))
    measured = ((ahead - behind) * weights).reshape(5, -1).sum(axis=1) / 2e-3
    errors = np.abs(measured - (gradient * heading).reshape(5, -1).sum(axis=1))
    assert np.sort(errors)[-2] < 0.005 * (np.abs(measured).max() + 1)  # one may cross a kink

    by_torch = Graph(backward.SerializeToString(), TorchExecutor("torch:cpu"))
    if any(node.op_type == "Resize" for node in model.graph.node):
        with pytest.raises(DeviceError, match="cannot run the operator Resize"):
            by_torch(x=x, weights=weights)
        return
    for got, wanted in zip(by_torch(x=x, weights=weights), (*forward(x=x), gradient), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


def positive(b, x):
    return b("Add", b("Mul", x, x), 0.5)


def split(b, x):
    b.model.graph.node.append(
        helper.make_node("Split", [x], ["a", "b", "c"], axis=2, num_outputs=3)
    )
    return b("Mul", "a", "c")


UNARY = "Abs Cos Elu Erf Exp Gelu HardSigmoid LeakyRelu Neg Relu Selu Sigmoid Sin Softplus Tanh"
UNARY += " Softmax LogSoftmax GlobalAveragePool GlobalMaxPool Identity Dropout Flatten"
COMPOSITE = "HardSwish Mish Softsign Celu"
CASES = {
    **{op: lambda b, x, op=op: b(op, x) for op in f"{UNARY} {COMPOSITE}".split()},
    **{op: lambda b, x, op=op: b(op, positive(b, x)) for op in ("Log", "Sqrt", "Reciprocal")},
    **{
        op: lambda b, x, op=op: b(op, x, positive(b, b("ReduceMean", x, [1])))
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum")
    },
    **{
        f"Reduce{op}": lambda b, x, op=op: b(f"Reduce{op}", x, [-2], keepdims=0)
        for op in ("Sum", "Mean", "Max", "Min", "L2", "LogSumExp")
    },
    "Gelu by tanh": lambda b, x: b("Gelu", x, approximate="tanh"),
    "Pow": lambda b, x: b("Pow", positive(b, x), b("Tanh", x)),
    "Clip": lambda b, x: b("Clip", x, "", 0.5),
    "PRelu": lambda b, x: b("PRelu", x, normal(4, 1)),
    "Where": lambda b, x: b("Where", b("Greater", x, 0.0), b("Sin", x), x),
    "Cast": lambda b, x: b("Cast", x, to=1),
    "CastLike": lambda b, x: b("CastLike", x, x),
    "GatherElements": lambda b, x: b("GatherElements", x, b("ArgMax", x, axis=2), axis=2),
    "GatherND": lambda b, x: b("Transpose", b("GatherND", b("Transpose", x), [[1, 2], [0, 3]])),
    "Expand": lambda b, x: b("Expand", b("Unsqueeze", x, [1]), [3, 1, 1]),
    "Unsqueeze": lambda b, x: b("Unsqueeze", x, [2]),
    "Squeeze": lambda b, x: b("Squeeze", b("Unsqueeze", x, [2]), [2]),
    "Reshape": lambda b, x: b("Reshape", x, [-1, 3]),
    "Transpose": lambda b, x: b("Transpose", b("Reshape", x, [0, 2, 3, 4]), perm=[0, 2, 3, 1]),
    "MatMul": lambda b, x: b(
        "MatMul", b("MatMul", x, b("Transpose", x, perm=[0, 2, 1])), normal(4)
    ),
    "Gemm": lambda b, x: b(
        "Gemm", b("Flatten", x), normal(24, 24), b("Flatten", x), transB=1, alpha=0.5
    ),
    "Concat": lambda b, x: b("Concat", b("Sin", x), x, axis=-1),
    "Split": split,
    "Slice": lambda b, x: b("Slice", x, [1, -4], [3, 99], [1, 2]),
    "Slice in steps": lambda b, x: b("Slice", x, [-1], [-99], [2], [-2]),
    "Pad": lambda b, x: b("Pad", x, [0, 1, 2, 0, 0, -1], 3.0),
    "Pad by reflection": lambda b, x: b("Pad", x, [0, 0, 2, 0, 0, 3], mode="reflect"),
    "Gather": lambda b, x: b("Gather", x, [3, 0, 3], axis=1),
    "Tile": lambda b, x: b("Tile", x, [1, 2, 1]),
    "Resize": lambda b, x: b("Resize", x, "", [1.0, 1, 2]),
    "ConvTranspose": lambda b, x: b(
        "ConvTranspose", x, normal(4, 2, 3), strides=[2], pads=[1, 1], output_padding=[1]
    ),
    "Conv with the same length": lambda b, x: b("Conv", x, normal(2, 4, 4), auto_pad="SAME_LOWER"),
    "BatchNormalization": lambda b, x: b(
        "BatchNormalization", x, *normal(3, 4), normal(4) ** 2 + 0.2
    ),
    "InstanceNormalization": lambda b, x: b("InstanceNormalization", x, *normal(2, 4)),
    "LayerNormalization": lambda b, x: b("LayerNormalization", x, normal(4, 6), axis=1),
    "Attention": lambda b, x: b("Attention", x, b("Sin", x), x, q_num_heads=2, kv_num_heads=2),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rule(name):
    assert_right_gradient(CASES[name])


def test_no_rule_goes_untested():
    assert set(RULES) - set(CASES) == {"Conv", "MaxPool", "AveragePool"}  # tested below


AXIS = st.tuples(
    st.integers(8, 13),
    *(st.integers(1, n) for n in (4, 3, 2)),
    st.integers(0, 3),
    st.integers(0, 3),
)


@settings(max_examples=60)
@given(st.lists(AXIS, min_size=1, max_size=2), st.sampled_from([1, 2, 4]))
def test_convolutions_of_any_stride_dilation_padding_and_grouping(axes, groups):
    sizes, kernel, strides, dilations, before, after = zip(*axes, strict=True)
    window = {"strides": strides, "dilations": dilations, "pads": before + after, "group": groups}
    assert_right_gradient(
        lambda b, x: b("Conv", x, normal(8, 4 // groups, *kernel), **window), (4, *sizes)
    )


@settings(max_examples=40)
@given(st.lists(AXIS, min_size=1, max_size=2), st.booleans(), st.sampled_from([None, 0, 1]))
def test_pooling_of_any_window(axes, ceil_mode, count_padding):
    sizes, kernel, strides, _, before, after = zip(*axes, strict=True)
    pads = [min(pad, size // 2) for pad, size in zip(before + after, kernel * 2, strict=True)]
    assume(all(stride <= size for stride, size in zip(strides, kernel, strict=True)))
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads, "ceil_mode": int(ceil_mode)}
    if count_padding is not None:
        window["count_include_pad"] = count_padding
    operator = "MaxPool" if count_padding is None else "AveragePool"
    assert_right_gradient(lambda b, x: b(operator, x, **window), (2, *sizes))


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("shape", [(2, 8), (2, 9), (2, 3, 9)])
def test_pooling_in_pairs_gives_a_tie_its_gradient_once(shape, ceil_mode):
    pairs = [1] * (len(shape) - 2) + [2]
    window = {"kernel_shape": pairs, "strides": pairs, "ceil_mode": ceil_mode}
    assert_right_gradient(lambda b, x: b("MaxPool", x, **window), shape)
    # Every pair of these is a tie.
    assert_right_gradient(
        lambda b, x: b("MaxPool", b("Mul", b("ReduceMean", x, [-1]), np.ones(shape)), **window),
        shape,
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda b, x: b("Round", x), "operator Round, which cannot"),
        (lambda b, x: b("GRU", x, normal(1, 6, 6), normal(1, 6, 2), hidden_size=2), "operator GRU"),
        (
            lambda b, x: b("DequantizeLinear", b("QuantizeLinear", x, 0.1), 0.1),
            "quantised .it uses Quant",
        ),
        (lambda b, x: b("Cast", b("ArgMax", x, axis=1), to=1), "has no gradient"),
    ],
)
def test_what_cannot_be_differentiated_is_named(make, cause):
    with pytest.raises(InputError, match=cause):
        with_gradient(in_plain_operators(graph_of(make, (4, 6))), "x", "weights")
