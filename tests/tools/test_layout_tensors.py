"""The tensors of jitcu.layout: their elements against real CuTe, and their values against torch."""

import operator
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from layout_cases import COUNT, SEED, RandomArguments, cxx_type, with_cute
from optional import need

from jitcu import layout as cute
from jitcu.layout import (
    Layout,
    Swizzle,
    composition,
    local_partition,
    local_tile,
    make_fragment_like,
    make_layout,
    make_tensor,
    size,
)


@pytest.fixture(autouse=True)
def installed():
    need("tensor-layouts")


def by_index(tensor):
    values = tensor.to_torch()
    return values.permute(*reversed(range(values.dim()))).flatten().tolist()


def test_notation():
    t = make_tensor(torch.randn(7, 15, dtype=torch.bfloat16))
    f = make_fragment_like(t, torch.float16)
    assert str(t) == "tensor<ptr<bf16, gmem> o (7,15):(15,1)>"
    assert str(f) == "tensor<ptr<f16, rmem> o (7,15):(1,7)>"
    assert str(f.load()) == "tensor_value<vector<105xf16> o (7, 15)>"
    assert str(local_tile(t, (4, 5), (1, 2))) == "tensor<ptr<bf16, gmem> o (4,5):(15,1)>"
    assert str(t[None, 2]) == str(t[:, 2]) == "tensor<ptr<bf16, gmem> o (7):(15)>"
    swizzled = make_tensor(np.zeros(512, "i4"), Layout((8, 64), (64, 1), Swizzle(3, 3, 3)), "smem")
    assert str(swizzled[1, None]) == "tensor<ptr<i32, smem> o Sw<3,3,3> o 64 o (64):(1)>"
    assert (size(t), cute.rank(f.load()), cute.depth(t), t.stride) == (105, 2, 1, (15, 1))


class RandomParts(RandomArguments):
    """Each method returns a function of a tensor, and the same as C++ on the tensor `t`."""

    def coordinate(self, shape):
        def item(mode):
            return None if self.chance(0.45) else self.randrange(size(mode))

        return self.like(shape, item, 0.25)

    def tiler_for(self, layout):
        if layout.swizzle:
            return tuple(self.choice((1, 2)) for _ in layout.shape)
        return self.tiler(layout.shape)

    def projection(self, count):
        """Says where a mode is added, and gives the projection that drops it again."""
        where = self.randint(0, count)
        marks = (*[1] * where, None, *[1] * (count - where))
        return (lambda items, extra: (*items[:where], extra, *items[where:])), marks

    def slice(self, layout):
        place = self.coordinate(layout.shape)
        return lambda t: t[place], f"t({cxx(place)})"

    def slice_of_a_tile(self, layout):
        tiler = self.tiler_for(layout)
        name = self.choice(["composition", "logical_divide", "zipped_divide", "flat_divide"])
        place = self.coordinate(getattr(cute, name)(layout, tiler).shape)
        return lambda t: getattr(cute, name)(t, tiler)[
            place
        ], f"{name}(t, {cxx(tiler)})({cxx(place)})"

    def local_tile(self, layout):
        tiler = self.tiler_for(layout)
        rest = cute.zipped_divide(layout, tiler)[1].shape
        args = [tiler, self.coordinate(rest)]
        if isinstance(tiler, tuple) and isinstance(args[1], tuple):
            args[1] = args[1][: len(tiler)]
            if self.chance(0.5):
                add, marks = self.projection(len(tiler))
                args = [add(args[0], 8), add(args[1], 5), marks]
        return lambda t: local_tile(t, *args), f"local_tile(t, {', '.join(map(cxx, args))})"

    def local_partition(self, layout):
        shape = [
            self.choice((1, 2, 2, 4, (2, 2))) for _ in range(self.randint(1, cute.rank(layout)))
        ]
        marks = ()
        if self.chance(0.3):
            add, *marks = self.projection(len(shape))
            shape = add(shape, 2)
        order = iter(self.sample(range(16), 16))
        shape = shape[0] if len(shape) == 1 and self.chance(0.5) else tuple(shape)
        threads = cute.make_ordered_layout(shape, self.like(shape, lambda _: next(order)))
        args = [threads, self.randrange(size(threads)), *marks]
        return lambda t: local_partition(
            t, *args
        ), f"local_partition(t, {', '.join(map(cxx, args))})"

    def fragment(self, layout):
        def numbered(tensor):
            fragment = make_fragment_like(tensor)
            assert fragment.shape == tensor.shape
            return cute.flatten(make_tensor(torch.arange(1 << 16), fragment.layout))

        return numbered, "flatten(make_tensor(t.data(), make_fragment_like(t).layout()))"


def cxx(value):
    return f"{cxx_type(value)}{{}}"


def random_parts(kind):
    """Yields parts of tensors whose elements are their own offsets, with the C++ that makes each."""
    generator, memory = RandomParts(f"{SEED} {kind}"), torch.arange(1 << 16)
    while True:
        # CuTe slices a swizzled layout only if its modes line up with the swizzle's bits.
        layout = generator.layout()
        if generator.chance(0.2):
            shape = tuple(generator.choice((2, 4, 8)) for _ in range(generator.randint(2, 3)))
            order = generator.sample(range(len(shape)), len(shape))
            layout = composition(generator.swizzle(), cute.make_ordered_layout(shape, order))
        try:
            take, text = getattr(generator, kind)(layout)
            part = take(make_tensor(memory, layout))
            if isinstance(part, cute.Tensor) and size(part) <= 4096 and by_index(part):
                yield layout, part, text
        except ValueError:  # test_layout.py compares what the algebra refuses
            continue
        except IndexError as error:  # a negative stride
            assert "outside its memory" in str(error)


SHOW = """
#include <cute/tensor.hpp>
#include <cstdio>
using namespace cute;
template <class Expected, class T> void show(T const& part) {
  printf("%d", std::is_void_v<Expected> || std::is_same_v<Expected, typename T::layout_type>);
  for (int i = 0; i < size(part); ++i) printf(" %d", int(part(i)));
  puts("");
}
"""


@pytest.mark.slow
def test_parts_hold_the_elements_that_cute_gives(capfd):
    kinds = ["slice", "slice_of_a_tile", "local_tile", "local_partition", "fragment"]
    cases = [c for k in kinds for _, c in zip(range(COUNT), random_parts(k), strict=False)]
    # CuTe often turns a swizzled slice into another kind of layout, so only its elements compare.
    body = "".join(
        f"{{ auto t = make_tensor(counting_iterator<int>(0), {cxx(layout)});\n"
        f"  show<{'void' if layout.swizzle else part.layout.cxx_type}>({text}); }}\n"
        for layout, part, text in cases
    )
    with_cute(f'{SHOW}extern "C" void run(void*) {{\n{body}fflush(stdout); }}').run()
    lines = capfd.readouterr().out.splitlines()
    for (layout, part, text), line in zip(cases, lines, strict=True):
        assert list(map(int, line.split())) == [1, *by_index(part)], f"{text}, t = {layout}: {part}"


@given(st.integers(0, 1 << 32))
def test_loads_stores_and_slices_follow_the_layout(seed):
    generator = RandomParts(seed)
    layout = generator.layout(small=True, swizzles=0.3)
    offsets = [layout(index) for index in range(size(layout))]
    if min(offsets) < 0:
        return
    memory = torch.arange(max(offsets) + cute.cosize(layout))
    tensor = make_tensor(memory, layout)
    assert by_index(tensor) == by_index(tensor.load()) == offsets
    assert tensor[size(layout) - 1] == tensor.load()[size(layout) - 1] == offsets[-1]
    place = generator.coordinate(layout.shape)
    if isinstance(tensor[place], cute.Tensor):
        assert by_index(tensor[place]) == by_index(tensor.load()[place])

    expected = memory.tolist()
    for index, offset in enumerate(offsets):
        expected[offset] = -index
    tensor.store(-make_tensor(torch.arange(size(layout)), layout.shape).load())
    assert memory.tolist() == expected


def test_threads_copy_a_tile_through_swizzled_memory():
    x, y = torch.randn(16, 128), torch.zeros(16, 128)
    shared = make_tensor(torch.zeros(512), Layout((8, 64), (64, 1), Swizzle(3, 3, 3)), "smem")
    source, target = (local_tile(make_tensor(each), (8, 64), (1, 1)) for each in (x, y))
    writers, readers = Layout((2, 8), (8, 1)), make_layout((8, 2))
    for thread in range(16):
        values = local_partition(source, writers, thread).load()
        local_partition(shared, writers, thread).store(values)
    for thread in range(16):
        fragment = make_fragment_like(local_partition(shared, readers, thread))
        fragment.store(2 * local_partition(shared, readers, thread).load() + 1)
        local_partition(target, (8, 2), thread).store(fragment.load())
    assert torch.equal(y[8:, 64:], 2 * x[8:, 64:] + 1) and not y[:8].any() and not y[:, :64].any()


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", BINARY.split())
def test_operators_are_torchs(name):
    operation = getattr(operator, name)
    a, b = torch.arange(1, 7).view(2, 3), torch.tensor([3, 2])
    x, y = make_tensor(a).load(), make_tensor(b).load()
    pairs = [((x, y), (a, b[:, None])), ((y, x), (b[:, None], a)), ((x, 2), (a, 2))]
    for ours, torchs in [*pairs, ((2, x), (2, a)), ((np.int64(2), x), (2, a))]:
        assert operation(*ours).shape == (2, 3)
        torch.testing.assert_close(operation(*ours).to_torch(), operation(*torchs), rtol=0, atol=0)
    assert by_index(abs(-x)) == by_index(~~x) == by_index(x.to(torch.float16)) == [1, 4, 2, 5, 3, 6]


@pytest.mark.parametrize(
    "dtype", ["bool", "uint16", "bfloat16", "float8_e4m3fn", "float64", "complex128"]
)
def test_every_dtype_loads_and_stores(dtype):
    array = torch.tensor([[0, 1, 1], [0, 0, 1]]).to(getattr(torch, dtype))
    fragment = make_fragment_like(make_tensor(array))
    assert by_index(fragment) == [0] * 6
    fragment.store(make_tensor(array).load())
    fragment[1, 0] = True
    assert fragment.to_torch().tolist() == [[0, 1, 1], [1, 0, 1]] and fragment.dtype == array.dtype
    assert list(fragment.load()[None, 0]) == [0, 1]


def test_a_number_is_stored_exactly_or_refused():
    for dtype, number in (("uint64", 2**63 + 1), ("float32", 2**70), ("bool", np.True_)):
        tensor = make_tensor(np.zeros(2, dtype))
        tensor.store(number)
        assert list(tensor) == [number] * 2
    for dtype, number in (("uint8", -1), ("int8", 300), ("int8", np.int64(128)), ("int64", 2**63)):
        with pytest.raises(OverflowError, match="out of range"):
            make_tensor(np.zeros(2, dtype)).store(number)


def test_memory_is_shared_and_results_are_copies():
    array = np.zeros((4, 6))
    tensor = make_tensor(array[1:, ::2].T)
    before, copy = tensor.load(), tensor.to_torch()
    tensor[None, 1] = 0.1
    tensor[2, None] = torch.tensor([1, 2, 3])
    assert array[1:, ::2].tolist() == [[0, 0, 1], [0.1, 0.1, 2], [0, 0, 3]]
    assert array.sum() == 6.2 and not before.to_torch().any() and not copy.any()
    assert list(pickle.loads(pickle.dumps(tensor[2, None]))) == [1, 2, 3]

    weights = torch.ones(2, requires_grad=True)
    loss = (weights * weights).sum()
    make_tensor(weights)[0] = 5
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_a_tile_may_overhang_until_it_is_read():
    array = torch.arange(8 * 15).view(8, 15)
    tile = local_tile(make_tensor(array[:7]), (4, 5), (1, 2))
    assert by_index(tile[2, None]) == [100, 101, 102, 103, 104]
    reads = tile.load, tile.to_torch, lambda: tile[3, 0], lambda: list(tile)
    for access in (*reads, lambda: tile.store(0)):
        with pytest.raises(IndexError, match=r"offset 115, outside its memory of 105 .* predicate"):
            access()
    assert array.flatten().tolist() == list(range(120))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("make_tensor([1, 2])", TypeError, "not list"),
        ("make_tensor(torch.ones(4), (2, 3))", ValueError, "offsets 0 to 3"),
        ("make_tensor(torch.ones(4), Layout(2, -1))", ValueError, "no negative stride"),
        ("make_tensor(torch.ones(4), memspace='shared')", ValueError, "one of gmem, smem"),
        ("make_tensor(np.broadcast_to(1, 3))", ValueError, "read-only"),
        ("make_tensor((torch.ones(2) * 1j).conj())", ValueError, "conjugated"),
        ("make_tensor(torch.ones(1), Layout(1 << 40, 0)).load()", ValueError, "too large"),
        ("make_fragment_like(t, np.float32)", TypeError, "one of torch's"),
        ("make_fragment_like(torch.ones(2))", TypeError, "Expected a Layout"),
        ("t[4, 0]", IndexError, r"\(4,0\) lies outside the shape \(4,6\): 4 is not from 0 to 3"),
        ("t[None, -1]", IndexError, "-1 is not from 0 to 5"),
        ("t[1, 2, 3]", ValueError, "not nested as"),
        ("t[1:3, 0]", TypeError, "use local_tile"),
        ("t[1.0]", TypeError, "not 1.0"),
        ("t.store(t)", TypeError, r"Use its load\(\)"),
        ("t.store(0.5)", TypeError, r"Cannot store f32 .* \.to\(torch.int64\)"),
        ("t.store(t.load() / 2)", TypeError, "Cannot store f32"),
        ("t.store(torch.ones(6, 4))", ValueError, r"sizes \(4, 6\)"),
        ("t[None, 0].store(t.load())", ValueError, r"Cannot store the shape \(4,6\)"),
        ("t.load() + t[0, None].load()", ValueError, r"\(4,6\) and \(6\) do not match"),
        ("t.load() + t", TypeError, r"not a jitcu.layout.Tensor. Use its load\(\)"),
        ("t.load() == t.to_torch()", TypeError, "not a torch.Tensor. Use make_tensor"),
        ("t.to_torch() != t.load()", TypeError, "not a torch.Tensor"),
        ("bool(t.load() > 0)", TypeError, "neither true nor false"),
        ("local_tile(torch.ones(4), 2, 0)", TypeError, "from make_tensor, not a torch.Tensor"),
        ("local_tile(t, (2, 2), (2, 0))", IndexError, "2 is not from 0 to 1"),
        ("local_tile(t, (2, 2), (0, 0), (1, None, 1))", ValueError, "proj=.* is not nested"),
        ("local_tile(t, (2, 2), (0, 0), (None, None))", ValueError, "drops every mode"),
        ("local_partition(t, (2, 2), 4)", IndexError, "no place for thread 4"),
        ("local_partition(t, Layout((2, 2), (1, 4)), 2)", IndexError, "no place for thread 2"),
        ("local_partition(t, Layout((2, 2), (1, 0)), 0)", ValueError, "positive strides"),
        ("complement(t)", TypeError, "Pass its layout"),
        (
            "composition(t, Layout((2, 2), (2, 1), Swizzle(1, 0, 1)))[1, :].layout",
            ValueError,
            "inside",
        ),
    ],
)
def test_bad_input(call, error, message):
    tensor = make_tensor(torch.arange(24), (4, 6))
    with pytest.raises(error, match=message):
        eval(call, {**vars(cute), "t": tensor, "np": np, "torch": torch})
    assert by_index(tensor) == list(range(24))


@pytest.mark.gpu
def test_memory_on_a_gpu():
    array = torch.arange(24.0, device="cuda").view(4, 6)
    tile = local_tile(make_tensor(array), (2, 3), (1, 1))
    fragment = make_fragment_like(tile)
    fragment.store(tile.load() * 2)
    tile.store(fragment.load())
    tile[0, 0] = -1
    assert array[2:, 3:].tolist() == [[-1, 32, 34], [42, 44, 46]]
