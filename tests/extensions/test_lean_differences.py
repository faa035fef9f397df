"""A lean name behaves as torch's does: one module is built both ways, and every case must agree."""

import contextlib
import re

import numpy as np
import pytest
import torch
from extensions import (
    FOLDER,
    Case,
    assert_outcome,
    assert_same,
    build,
    make_inputs,
    observe,
    read_cases,
)

from jitcu.cpp_extension import load_inline

pytestmark = pytest.mark.slow  # for the build against torch's headers

# The cases of these files take any kind of tensor. The others read elements, or use no tensor.
FOR_ANY_TENSOR = ("metadata.h", "options.h", "dispatch.h", "operators.h", "autograd.h")
FILES = (*FOR_ANY_TENSOR, "checks.h", "numbers.h", "elements.h")


class Subclass(torch.Tensor):
    """C++ never calls `__torch_function__`."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if Subclass.forbidden:
            raise AssertionError(f"{function} reached __torch_function__")
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    forbidden = False


def inference_tensor(x):
    with torch.inference_mode():
        return x.clone()


def converter(dtype):
    return lambda x: x.abs().to(dtype)


@contextlib.contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


DTYPES = "float64 float16 bfloat16 complex64 int64 int32 int16 int8 uint8 bool"
KINDS = {
    "transposed": lambda x: x.t().contiguous().t(),
    "sliced": lambda x: x.repeat(2, 2)[3:, ::2],
    "expanded": lambda x: x[:1].expand(3, 4),
    "one row": lambda x: x.t()[:, :1].t(),
    "zero-dim": lambda x: x[1, 2].clone(),
    "empty": lambda x: x[:0],
    "channels last": lambda x: x.view(1, 3, 2, 2).contiguous(memory_format=torch.channels_last),
    "channels last 3d": lambda x: x.view(1, 2, 1, 2, 3).permute(0, 4, 1, 2, 3),
    "ambiguous format": lambda x: x.view(3, 4, 1, 1),
    "twelve dims": lambda x: x.view(3, *[1] * 10, 4),
    "meta": lambda x: x.to("meta"),
    "sparse": lambda x: x.to_sparse(),
    "conjugated": lambda x: (x * (1 + 2j)).conj(),
    "leaf": lambda x: x.requires_grad_(),
    "parameter": torch.nn.Parameter,
    "subclass": lambda x: x.as_subclass(Subclass),
    "inference": inference_tensor,
    **{name: converter(getattr(torch, name)) for name in DTYPES.split()},
}
CONTEXTS = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "default device": lambda: torch.device("meta"),
    "default dtype": lambda: default_dtype(torch.float64),
}


@pytest.fixture(scope="module")
def builds():
    return build("cpu.cpp", "lean"), build("cpu.cpp", "torch")


def run(function, case, convert=None, context=contextlib.nullcontext):
    inputs = {name: convert(each) if convert else each for name, each in make_inputs().items()}

    def call():
        Subclass.forbidden = True
        try:
            with context():
                return function(case.key, *inputs.values())
        finally:
            Subclass.forbidden = False

    seen = observe(call, inputs)
    del seen["warnings"]  # in a lean build, torch's operators print theirs to stderr
    return seen


def test_every_case_is_found(builds):
    found = {each.values[0].key for each in read_cases(*FILES)}
    assert [module.count_cases() for module in builds] == [len(found)] * 2


@pytest.mark.parametrize("case", read_cases(*FILES))
def test_case(builds, case):
    lean, real = (run(module.run_case, case) for module in builds)
    assert_outcome(real, case.raises)
    assert_same(lean, real)
    if case.raises:
        lean, real = (run(module.run_case_unwrapped, case) for module in builds)
        assert_same(lean, real, "without wrap_pybind_function")


@pytest.mark.parametrize("case", read_cases(*FOR_ANY_TENSOR))
def test_case_on_other_tensors_and_in_contexts(builds, case):
    """Here a case may return or raise, as long as both builds do the same."""
    kinds = KINDS if re.search(r"[xy]", case.text) else {}
    if ".index" in case.text:
        # Python's indexing serves the lean headers, and it words its refusal of these differently.
        kinds = {name: each for name, each in kinds.items() if name not in ("zero-dim", "sparse")}
    lean, real = (
        {kind: run(module.run_case, case, convert) for kind, convert in kinds.items()}
        | {name: run(module.run_case, case, KINDS["leaf"], each) for name, each in CONTEXTS.items()}
        for module in builds
    )
    assert_same(lean, real)


def test_message_of_a_source_without_streams(builds):
    source = """
    #include "message_parts.h"
    void fail(torch::Tensor x, torch::Tensor) { TORCH_CHECK(false, MESSAGE_PARTS); }
    """
    module = load_inline(
        "plain", source, functions="fail", extra_include_paths=[str(FOLDER)], headers="lean"
    )
    case = Case("TORCH_CHECK(false, MESSAGE_PARTS)", RuntimeError)
    lean = run(lambda _key, x, y: module.fail(x, y), case)
    assert_outcome(lean, RuntimeError)
    assert_same(lean, run(builds[1].run_case, case))


def test_every_operator_has_a_lean_form_that_compiles():
    """A unit holds each operator that its source mentions, even where the source does not call it."""
    names = {re.split(r"::|\.", each)[1] for each in torch._C._dispatch_get_all_op_names()}
    mentions = " ".join(f"at::{name}() at::{name}_out() x.{name}()" for name in sorted(names))
    source = f"#define MENTIONS {mentions}\nat::Tensor first(at::Tensor x) {{ return x.amin(); }}"
    module = load_inline("every_operator", source, functions="first", headers="lean")
    assert module.first(torch.tensor([2, 1])) == 1


# Calls from Python. `m` is the module, `ops` its operators, and `leaf` requires a gradient.
CALLS_THAT_RETURN = """
m.__doc__, m.BLOCK, m.VERSION, m.EPSILON, m.scale.__name__, "Scales x." in m.scale.__doc__
m.echo_bool(True), m.echo_bool(0), m.echo_bool(2.5), m.echo_bool(None), m.echo_bool(np.True_)
m.echo_bool(x[0, 0])
m.echo_int(-(2**31)), m.echo_int(True), m.echo_int(np.int64(3)), m.echo_int(np.uint8(3))
m.echo_int(torch.tensor(3)), m.echo_int(torch.tensor([3]))
m.echo_int(torch.tensor(2.5))
m.echo_uint8(255), m.echo_int64(-(2**63)), m.echo_size(2**64 - 1)
m.echo_float(0.1), m.echo_float(1e300), m.echo_float(3), m.echo_float(True), m.echo_float(float("nan"))
m.echo_double(np.float32(0.1)), m.echo_double(np.int32(2)), m.echo_double(x[0, 1]), m.echo_double(2**70)
m.echo_string("größer"), m.echo_string(b"bytes"), m.echo_string(""), m.echo_string("a" + chr(0) + "b")
m.echo_tensor(x), m.echo_tensor(leaf), m.echo_tensor(torch.nn.Parameter(y))
[m.item_of(torch.tensor(each)) for each in (2, 2.5, True, 1j)]
m.echo_dtype(torch.bfloat16), m.echo_dtype(torch.int64), m.echo_dtype(torch.float8_e5m2)
m.echo_device(x.device), m.echo_device(torch.device("cuda", 1)), m.echo_device(torch.device("meta"))
m.echo_optional_int(None), m.echo_optional_int(0), m.echo_optional_tensor(None), m.echo_optional_tensor(x)
m.echo_ints([1, 2]), m.echo_ints((1, True)), m.echo_ints([]), m.echo_ints(x.shape), m.echo_ints(range(3))
m.echo_ints(np.arange(3)), m.echo_floats([1, 0.1]), m.echo_floats(np.ones(2))
m.echo_tensors([x, y, x]), m.echo_tensors((leaf,)), m.echo_tensors([])
m.echo_nested([[1], (), [2, 3]]), m.echo_pair([1, "a"])
m.echo_tuple((x, 1, None)), m.echo_tuple([y, 0.5, True])
m.echo_sizes([1, 2]), m.echo_sizes(x.shape), m.echo_sizes(()), m.echo_sizes([torch.tensor(3)])
m.echo_format(torch.channels_last), m.echo_c_string("a"), m.echo_c_string(None), m.echo_flags([True, 0])
m.sizes_of(x), m.literal(), m.nothing()
m.remember(x), x.resize_(2), m.remembered_sizes(), m.remember(None)
m.double_in_place(x)
m.remember(x * 2), m.remember(y), m.remember(None), m.remember(None)
m.scale(leaf), m.scale(x, 3), m.scale(x, 3, leaf, True), m.scale(negate=True, x=x), m.scale(x, bias=y)
m.scale_by_literals(x), m.scale_by_literals(x, negate=False, factor=0.5)
m.scale_exactly(x, factor=0.5), m.ints_with_default(), m.string_with_default(), m.string_with_default(mode="sum")
m.overloaded(1), m.overloaded(1.0), m.overloaded(x), m.overloaded("a"), m.overloaded(1, 2), m.overloaded(2**40)
m.overloaded(np.float32(1)), m.overloaded(np.int64(1)), m.overloaded(True), m.overloaded(torch.tensor(1))
m.chosen(3), m.look_up(1), m.count() - m.count()
m.scale_without_gil(leaf, 2, y, False), m.release_gil_inside(leaf), m.scale_wrapped(leaf, 2, None, True)
m.warn_wrapped(3)
m.warn_once()
ops.shift(x), ops.shift(x, 2, bias=y), ops.shift(x=x, amount=0.5), ops.shift(x.to("meta"))
ops.shift(leaf)
ops.fill_into(x, 3)
ops.composite(leaf, 2), ops.composite(x.to("meta"), 2), ops.composite(x, 1.0, leaf)
ops.product(leaf, y)
torch.autograd.grad(ops.product(leaf, leaf).square().sum(), leaf, create_graph=True)
ops.defaults(), ops.defaults(count=2), ops.defaults([1, 2], "b", torch.half, torch.channels_last, torch.int8)
ops.with_rank(leaf), ops.registered(x), ops.fail(0)
ops.many_types([1, 2], True, "name", 2.5, None, torch.half, "cuda:1"), ops.many_types((), 0, "", 2, 3, x.dtype, x.device)
ops.reverse_list([x, y * 2]), ops.reverse_list([]), ops.count_list([x], [1, 2.5])
ops.twice(x), ops.twice(4), ops.twice.tensor(y), sorted(ops.twice.overloads())
schema(ops.shift), schema(ops.fill_into), schema(ops.with_rank), schema(ops.fail), schema(ops.registered)
schema(ops.many_types), schema(ops.reverse_list), schema(ops.count_list)
"""
CALLS_THAT_RAISE = {
    TypeError: """
m.echo_bool("yes")
m.echo_bool(x)
m.echo_int(2**31)
m.echo_int(2.0)
m.echo_int("2")
m.echo_int(None)
m.echo_int(x)
m.echo_uint8(256)
m.echo_size(-1)
m.echo_int64(2**63)
m.echo_float("1.5")
m.echo_double(10**400)
m.echo_double(x)
m.echo_string(3)
m.echo_string(None)
m.echo_tensor(None)
m.echo_tensor(1.0)
m.echo_tensor(np.ones(2))
m.echo_dtype("float32")
m.echo_device("cpu")
m.echo_optional_tensor(0)
m.echo_ints([1, 2.5])
m.echo_ints("12")
m.echo_ints(3)
m.echo_tensors([x, None])
m.echo_pair((1,))
m.echo_sizes(3)
m.echo_sizes([1.5])
m.echo_int()
m.echo_int(1, 2)
m.echo_int(value=1)
m.scale()
m.scale(x, x=x)
m.scale(x, fator=2)
m.scale_exactly(x, factor=np.float32(1))
m.overloaded(None)
""",
    ValueError: """
m.throw_named("invalid_argument")
m.throw_without_gil("invalid_argument")
ops.fail(2)
""",
    IndexError: """
m.throw_named("out_of_range")
m.throw_named("index")
m.throw_wrapped("index")
m.throw_without_gil("index")
m.look_up(3)
""",
    RuntimeError: """
m.throw_named("other")
m.throw_wrapped("invalid_argument")
m.scale(x, bias=y.t())
m.scale_without_gil(x, 2, y.t(), False)
m.double_in_place(leaf)
ops.shift(x, "much")
[each.backward() for each in [ops.product(leaf, y).sum()] * 2]
ops.shift(x, 1.0, y)
ops.shift(x, bias=y.t())
ops.only_cuda(x, 1.0, None)
""",
    AttributeError: """
m.missing
ops.missing
""",
}
CALLS = [
    pytest.param(call, raises, id=call[:60])
    for raises, calls in {None: CALLS_THAT_RETURN, **CALLS_THAT_RAISE}.items()
    for call in calls.strip().splitlines()
]


def schema(operator):
    return str(operator.default._schema).partition("::")[2]


def evaluate(module, call):
    inputs = make_inputs()
    inputs["leaf"] = inputs["x"].clone().requires_grad_()
    names = {"m": module, "ops": getattr(torch.ops, module.__name__), **inputs}
    return observe(
        lambda: eval(call, {"torch": torch, "np": np, "schema": schema, **names}), inputs
    )


@pytest.mark.parametrize(("call", "raises"), CALLS)
def test_call(builds, call, raises):
    lean, real = (evaluate(module, call) for module in builds)
    assert_outcome(real, raises)
    assert_same(lean, real)
