"""Arguments that could be misread without an error: numbers, records, Views, overlaps and tracers."""

import ctypes
import itertools
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from producers import Legacy
from support import OPS, cpu
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode
from torch_routes import torch_route

import jitcu

SOURCE = (
    OPS
    + r"""
#include <complex>
struct Pair { float a, b; };
struct Hit { float time; int cell; short layer; };
struct Metres { double value; };
struct Key { struct { int id[1]; } inner; };
class Secret { float value; public: Secret(float x) : value(x) {} float get() const { return value; } };
extern "C" {
double metres(Stream, Metres m) { return m.value; }
int key(Stream, const Key& k) { return k.inner.id[0]; }
float secret(Stream, Secret s) { return s.get(); }
void narrow(Stream, std::complex<float>* out, std::complex<float> z) { *out = z; }
void wide(Stream, std::complex<double>* out, const std::complex<double>& z) { *out = z; }
void plain_c(Stream, std::complex<float>* out, __complex__ float z) { *out = z; }
float second(Stream, Pair p) { return p.b; }
int cell(Stream, const Hit* hits, int i) { return hits[i].cell; }
void bump(Stream, View<Hit, 2> hits) { hits(hits.size(0) - 1, hits.size(1) - 1).cell += 100; }
int rank(Stream, const Tensor& t) { return t.ndim; }
double bias(Stream, const View<const float, 1>* b) { return b ? (*b)(b->size(0) - 1) : -1; }
long mask(Stream, const View<const uint8_t, 1>* m) { return m ? m->size(0) : -1; }
void clear(Stream, View<float, 1>* x) { if (x) (*x)(0) = 0; }
double from_table(Stream, const View<float, 1>* table, int i) { return table[i](0); }
void twice(Stream, float* out, const float* x) { *out = 2 * *x; }
void touch(Stream, Tensor&) {}
void touch_view(Stream, View<float, 2> x) {}
void touch_all(Stream, TensorList xs) {}
}"""
)
HIT = np.dtype([("time", "f4"), ("cell", "i4"), ("layer", "i2")], align=True)


@pytest.fixture(scope="module")
def lib():
    return cpu(SOURCE)


@pytest.fixture(params=["fast", "general"])
def on_each_route(request):
    with torch_route(request.param == "fast"):
        yield


@pytest.mark.parametrize(
    "number",
    [
        1 + 2j,
        3,
        0.5,
        True,
        np.float64(2),
        np.int64(3),
        np.float32(4),
        np.complex64(1j),
        np.complex128(2 - 1j),
        np.array(7.0),
        ml_dtypes.bfloat16(6),
    ],
    ids=repr,
)
def test_a_number_arrives_in_a_complex_as_its_value(lib, number):
    for function, dtype in ((lib.narrow, "c8"), (lib.wide, "c16"), (lib.plain_c, "c8")):
        function(out := np.zeros(1, dtype), number)
        assert out[0] == complex(number)


def test_a_complex_also_takes_bytes_and_refuses_the_rest(lib):
    out = np.zeros(1, "c8")
    lib.narrow(out, np.float32([1, 2]).tobytes())
    assert out[0] == 1 + 2j
    lib.narrow(out, ctypes.c_double(5))
    assert out[0] == 5
    lib.narrow(out, np.array([6.0]))
    assert out[0] == 6
    with pytest.raises(TypeError, match="c_double is one number"):
        lib.second(ctypes.c_double(2))
    for bad in ("1", None, torch.tensor(1.0)):
        with pytest.raises(TypeError, match=r"argument 2 .* must be a number"):
            lib.narrow(out, bad)
    with pytest.raises(OverflowError, match="would become infinite"):
        lib.narrow(out, 1e300j)


@pytest.mark.parametrize("number", [np.float64(2), np.int64(3), np.array(2.0)], ids=repr)
def test_one_number_is_not_taken_for_two_floats(lib, number):
    with pytest.raises(TypeError, match=r"two floats, and a \w+ is one number.*tobytes"):
        lib.second(number)
    assert lib.second(number.tobytes()) == np.frombuffer(number.tobytes(), "f4")[1]


@pytest.mark.filterwarnings("error")
def test_a_struct_that_is_one_number_takes_a_number_of_that_type(lib):
    for number in np.float64(2.5), np.array(2.5), ctypes.c_double(2.5):
        assert lib.metres(number) == 2.5
    assert lib.key(np.int32(-7)) == lib.key(ctypes.c_int32(-7)) == -7
    assert lib.second(np.complex64(1 + 2j)) == 2


@pytest.mark.parametrize(
    ("name", "number", "result"),
    [
        ("second", np.float32([1, 2]).view("u8")[0], 2),
        ("secret", np.float32(1.5), 1.5),
        ("key", ctypes.c_float(0), 0),
        ("metres", np.int64(0), 0),
    ],
)
def test_a_number_that_may_be_a_structs_bits_gives_one_warning(lib, name, number, result):
    with pytest.warns(jitcu.UsageWarning, match=rf"{name}\(\): argument 1 .*tobytes") as caught:
        assert [lib[name](number) for _ in "12"] == [result] * 2
    assert len(caught) == 1


def test_a_vector_by_value_warns_of_an_array_of_another_dtype():
    wrong = [("float4", "i4", 4), ("float4", "f8", 2), ("float4", ">f4", 4), ("float2", "i4", 2)]
    wrong += [("uchar4", "f4", 1), ("float2", ml_dtypes.bfloat16, 4), ("longlong2", "f8", 2)]
    kernels = (
        f"__global__ void k{n}(float* x, {each[0]} v) {{ *x = v.y; }}"
        for n, each in enumerate(wrong)
    )
    mod, x = jitcu.load_kernels("lanes", "\n".join(kernels), backend="cpu"), np.zeros(1, "f4")
    for n, (vector, dtype, count) in enumerate(wrong):
        right = (
            np.arange(int(vector[-1]), dtype={"u": "u1", "l": np.longlong, "f": "f4"}[vector[0]])
            + 2
        )
        for value in (right, right.view("u1"), right.tobytes()):
            x[0] = 0
            mod[f"k{n}"][1, 1](x, value)
            assert x[0] == 3
        with pytest.warns(jitcu.UsageWarning, match=f"{vector} v.*astype"):
            mod[f"k{n}"][1, 1](x, np.ones(count, dtype))


def test_a_record_array_fits_a_struct_of_its_size(lib):
    hits = np.zeros((3, 4), HIT)
    hits["cell"] = np.arange(12).reshape(3, 4)
    assert lib.cell(hits, 7) == lib.cell(hits.view(np.recarray), 7) == 7
    assert lib.cell(hits.view("u1"), 7) == 7
    lib.bump(hits[::2, ::-3].T)
    assert hits["cell"].ravel().tolist() == [*range(8), 108, 9, 10, 11]


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (
            np.zeros(2, [("time", "f4"), ("cell", "i4"), ("layer", "i2")]),
            "10 bytes.*12.*align=True",
        ),
        (np.zeros(2, HIT.newbyteorder()), "byte-swapped"),
        (np.zeros(2, [("a", "O"), ("b", "i4")]), "Python objects"),
        (np.zeros(4, HIT)[::2], "not contiguous"),
        (np.zeros(25, "u1")[1:].view(HIT), "misaligned"),
    ],
)
def test_records_that_do_not_fit_are_refused(lib, array, words):
    with pytest.raises(ValueError, match=words):
        lib.cell(array, 0)


def test_records_for_a_tensor_get_advice_that_works(lib):
    with pytest.raises(TypeError, match=r"array of records.*one field"):
        lib.rank(np.zeros(2, HIT))
    assert lib.rank(np.zeros(2, HIT)["cell"]) == 1


def test_a_pointer_to_a_view_is_an_optional_array(lib):
    assert (lib.bias(None), lib.bias(torch.arange(6.0)[::2])) == (-1, 4)
    assert (lib.mask(None), lib.mask(np.ones(48, "u1"))) == (-1, 48)
    x = torch.ones(2)
    lib.clear(None)
    jitcu.torch_op(lib.clear)(x)
    assert x.tolist() == [0, 1] and x._version > 0
    with pytest.raises(
        TypeError, match=r"const View<const float, 1>\* b\) must have dtype float32"
    ):
        lib.bias(np.ones(6))
    with pytest.raises(ValueError, match="must have rank 1"):
        lib.bias(np.ones((2, 3), "f4"))


def test_a_table_of_views_still_comes_as_uint8(lib):
    rows = [np.float32([1]), np.float32([2])]
    table = np.int64([[row.ctypes.data, 1, 1] for row in rows]).view("u1")
    table.flags.writeable = False
    assert lib.from_table(table, 1) == 2


def test_writing_elements_that_share_memory_warns_once_for_each_argument(on_each_route, request):
    lib = cpu(SOURCE, release_gil="fast" in request.node.name, name="overlaps")
    gradient = torch.ones(1, 1).expand(3, 4)
    for call, argument in (
        (lambda: lib.touch_view(gradient), r"touch_view\(\): argument 1 \(View<float, 2> x\)"),
        (lambda: lib.touch(torch.ones(8).unfold(0, 4, 2)), r"touch\(\): argument 1"),
        (lambda: lib.touch_all([torch.ones(2), gradient]), r"touch_all\(\): argument 1"),
    ):
        with pytest.warns(jitcu.UsageWarning, match=f"{argument}.* share memory") as caught:
            call()
            call()
        assert [warning.filename for warning in caught] == [__file__]
    assert lib.rank(gradient) == 2


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-7, 7)), max_size=3))
def test_the_overlap_warning_is_never_false_and_is_exact_for_matrices(lib, dims):
    shape, strides = [size for size, _ in dims], [stride for _, stride in dims]
    array = np.lib.stride_tricks.as_strided(np.zeros(200, "u1")[100:], shape, strides)
    offsets = [np.dot(index, strides) for index in itertools.product(*map(range, shape))]
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # a warning that raised is given again
        try:
            lib.touch(array)
            warned = False
        except jitcu.UsageWarning:
            warned = True
    overlaps = len(set(offsets)) < len(offsets)
    assert warned == overlaps or (len(dims) == 3 and overlaps)


@pytest.mark.parametrize("package", ["jaxlib._jax", "tensorflow.python"])
def test_an_immutable_frameworks_array_is_not_written(lib, package):
    values = np.float32([3])
    array = type("Array", (Legacy,), {"__module__": package})(values)
    with pytest.raises(ValueError, match=r"argument 1 .* is immutable"):
        lib.twice(array, values)
    lib.twice(out := np.float32([0]), array)
    assert (values[0], out[0]) == (3, 6)


def model_of(twice):
    def model(x):
        twice(out := torch.zeros_like(x), x)
        return out + 1

    return model


TRACERS = {
    "make_fx": lambda model, x: make_fx(model)(x),
    "pre_dispatch": lambda model, x: make_fx(model, pre_dispatch=True)(x),
    "jit": lambda model, x: torch.jit.trace(model, x),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_keeps_an_op_and_refuses_a_plain_call(lib, on_each_route, tracer):
    with pytest.raises(ValueError, match=r"twice\(\): argument 1 .* jitcu\.torch_op"):
        TRACERS[tracer](model_of(lib.twice), torch.ones(1))
    traced = TRACERS[tracer](model_of(jitcu.torch_op(lib.twice)), torch.ones(1))
    assert traced(torch.full((1,), 5.0)).item() == 11


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace", "error::torch.jit.TracerWarning")
def test_modes_that_lose_nothing_allow_a_plain_call(lib, on_each_route):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return model_of(lib.twice)(x)

    assert (
        torch.jit.trace(lambda x: Twice.apply(x), torch.ones(1))(torch.full((1,), 5.0)).item() == 11
    )
    with FlopCounterMode(display=False):
        assert model_of(lib.twice)(torch.ones(1)).item() == 3


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_write_never_leaves_a_tangent_stale(lib, on_each_route):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        for written in (dual, dual[1:]):
            with pytest.raises(ValueError, match="forward-mode tangent"):
                lib.twice(written, torch.ones(1))
        lib.twice(plain := torch.zeros(2)[1:], torch.ones(1))
    assert (dual.tolist(), plain.item()) == ([1, 1], 2)


def test_a_first_parameter_that_is_not_named_like_a_stream_warns():
    names = ("stream", "s", "cuda_stream_", "_", "")
    source = "".join(f'extern "C" void f{i}(void* {name}) {{}}\n' for i, name in enumerate(names))
    source += 'extern "C" int paint(void* surface, int n) { return n; }'
    with pytest.warns(jitcu.UsageWarning, match=r"paint\(\).* void\* surface") as caught:
        libraries = [cpu(source), cpu(source)]
    assert [warning.filename.rpartition("/")[2] for warning in caught] == ["support.py"]
    assert libraries[1].paint(3) == 3
