"""Tuned functions whose shapes change: buckets, dynamic=True, and JITCU_TUNE=0."""

import dataclasses
import functools
import inspect
import json
import pickle
import warnings
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import cpu, returning

import jitcu
from jitcu import Config, autotune, bucket
from jitcu._tuning import candidates, tuner
from jitcu._tuning.selectors import TableSelector
from jitcu._tuning.size_reads import ANY_SIZE, NO_SIZE, Reads, find_reads
from jitcu._tuning.sizes import ALL_DIMS, EXACT, FREE, ROUNDED, Rule

pytestmark = pytest.mark.usefixtures("cache")
ONE = [Config({})]
FILL = """__global__ void fill(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i + 1;
}"""


def by_length(sim, sizes=(8, 64, 512), **kwargs):
    """The config nearest to the length wins. `built` lists what it builds."""
    built = []

    @autotune(Config.grid(SIZE=sizes), backend="sim", **kwargs)
    def work(x, *args, SIZE, **keywords):
        built.append(SIZE)
        return lambda x, *_, **__: sim.launch(1e3 * (1 + abs(np.log2(len(x) / SIZE)))) or SIZE

    work.built = built
    return work


def stored_keys(cache):
    (path,) = (cache / "tuning").iterdir()
    return [entry["key"] for entry in json.loads(path.read_text())["entries"]]


@pytest.mark.parametrize("ones", [torch.ones, np.ones], ids=["torch", "numpy"])
@pytest.mark.parametrize("key", [None, bucket("x"), lambda x: (len(x) - 1).bit_length()])
def test_a_dynamic_candidate_serves_every_length_of_its_key(sim, ones, key):
    work, x = by_length(sim, key=key, dynamic=True), ones(600)
    assert [work(x[:n]) for n in (5, 40, 300)] == [8, 64, 512] and len(work.built) == 9
    for low, winner in (5, 8), (33, 64), (257, 512):
        assert {work(x[:n]) for n in range(low, winner + 1)} == {winner}
    assert len(work.built) == 9 and len(work._table) <= 6
    restarted = by_length(sim, key=key, dynamic=True)
    assert [restarted(x[:n]) for n in (7, 8)] == [8, 8] and restarted.built == [8]


def test_a_bucket_alone_shares_the_winner_and_builds_for_each_shape(sim):
    work = by_length(sim, key=[bucket("x")])
    assert [work(np.ones(n)) for n in (40, 50, 50)] == [64] * 3 and work.built[3:] == [64]


def test_the_key_of_a_bucket_is_readable(sim, cache):
    key = [bucket("x", dim=[0, -1]), bucket("n"), bucket("m"), bucket("more"), "mode"]
    work = autotune(ONE, key, backend="sim")(lambda x, n, m, more, mode: lambda *_: sim.launch(500))
    work(torch.ones(5, 3, 9), 1025, -3, [np.ones((3, 6))[:, ::2], None, 0], 7)
    work(torch.ones(1, 3, 4).mT, np.int64(1024), None, (), 7)
    assert stored_keys(cache) == [
        {
            "x": "float32[<=8,3,<=16] contiguous on cpu",
            "n": "<=2048",
            "m": ">=-4",
            "more": ["float64[<=4,<=4] strided on cpu", None, "<=0"],
            "mode": 7,
        },
        {
            "x": "float32[<=1,4,<=4] strided except in dim1 on cpu",
            "n": "<=1024",
            "m": None,
            "more": [],
            "mode": 7,
        },
    ]


@st.composite
def arrays(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 16]), min_size=2, max_size=2))
    array = np.empty(shape, draw(st.sampled_from(["f2", "f4", "i8", "c16"])))
    array = draw(st.sampled_from([array, array.T, array[::2], array[:, ::2]]))
    return torch.from_numpy(array) if draw(st.booleans()) else array


INTEGERS = st.sampled_from([0, 1, 2, 3, 4, 5, 8, 9, -1, -3, -4, 2**62 + 1, 2**63 - 1, -(2**63)])
RULES = [
    EXACT,
    FREE,
    ROUNDED,
    bucket("x", 0).rule,
    bucket("x", -1).rule,
    Rule(2),
    Rule(read=ALL_DIMS),
    Rule(read=ALL_DIMS, is_coarse=True),
    Rule(rounded=1, read_from_end=1),
]


@given(st.sampled_from(RULES), st.lists(arrays(), min_size=12) | st.lists(INTEGERS, min_size=12))
def test_the_native_fingerprint_tells_apart_what_python_does(rule, values):
    class Fingerprints(TableSelector):
        def _choose(self, fingerprint, x):
            return lambda x: fingerprint

    tuner.start_fast_path()
    fingerprint_of = Fingerprints()
    fingerprint_of._native_rules[0] = rule
    pairs = {(fingerprint_of(value), Fingerprints._describe(value, rule)) for value in values}
    assert len(pairs) == len({native for native, _ in pairs})
    if all(isinstance(native, bytes) for native, _ in pairs):
        assert len(pairs) == len({described for _, described in pairs})


def test_all_but_sizes_still_tells_dynamic_candidates_apart(sim):
    @autotune(ONE, key=[], dynamic=True, backend="sim")
    def work(x):
        token = object()
        return lambda x: sim.launch(500) or token

    groups = [
        [torch.ones(3, 4), torch.ones(9, 1), torch.ones(0, 2)],
        [torch.ones(3, 4).T, torch.ones(5, 6).T],
        [torch.ones(3, 4)[:, :2]],
        [torch.ones(3, 4).double()],
        [torch.ones(3), torch.ones(8)],
        [1, 2, 2**70],
        [np.int64(1), np.int64(9)],
        [[1, torch.ones(2)], [7, torch.ones(9)]],
        [{"n": 1}, {"n": 2}],
        *([value] for value in (True, False, None, "a", "b", [1], torch.int8)),
    ]
    tokens = [{work(value) for value in group} for group in groups]
    assert [len(some) for some in tokens] == [1] * len(groups)
    assert len(set.union(*tokens)) == len(groups)


def test_a_rule_follows_its_argument_however_that_is_passed(sim):
    @autotune(ONE, key=["mode", bucket("rest"), "flag"], dynamic=True, backend="sim")
    def work(n, mode=0, *rest, flag=0, **others):
        built.append(text := f"{mode} {flag}")
        return lambda *args, **kwargs: sim.launch(500) or text

    built = []
    for n in range(5, 9):
        assert [work(n), work(mode=1, n=n), work(n, 2, n), work(n, flag=3, other=n)] == [
            *("0 0", "1 0", "2 0", "0 3")
        ]
        assert [work(mode=n, n=1), work(1, flag=n)] == [f"{n} 0", f"0 {n}"]
    assert len(built) == 3 + 3 + 8  # `others` may be read, so its alignment counts


def filling(make, **kwargs):
    built = []

    @autotune(Config.grid(BLOCK=[32]), key=[], dynamic=True, **kwargs)
    def fill(out, n: int, *, BLOCK):
        built.append(n)
        return make(jitcu.load_kernels("fill", FILL, backend="cpu").fill, n, BLOCK)

    fill.built = built
    return fill


def following_the_length(kernel, n, BLOCK):
    return kernel[lambda out, n: -(-n // BLOCK), BLOCK]


def holding_the_length(kernel, n, BLOCK):
    return kernel[lambda *args: -(-n // BLOCK), BLOCK]


def holding_a_grid(kernel, n, BLOCK):
    grid = (-(-n // BLOCK),)
    return lambda *args: kernel[grid, BLOCK](*args)


class HoldingTheLength:
    def __init__(self, kernel, n, BLOCK):
        self.kernel, self.n, self.block = kernel, n, BLOCK

    def __call__(self, *args):
        self.kernel[-(-self.n // self.block), self.block](*args)


def with_a_fixed_grid(kernel, n, BLOCK):
    return kernel[-(-n // BLOCK), BLOCK]


def with_a_block_of_that_length(kernel, n, BLOCK):
    return kernel[lambda *args: 1, n]


@pytest.mark.parametrize(
    ("make", "builds", "warning"),
    [
        (following_the_length, 1, None),
        (holding_the_length, 20, "hold sizes of n"),
        (HoldingTheLength, 20, "hold sizes of n"),
        (holding_a_grid, 20, "hold sizes of n"),
        (with_a_block_of_that_length, 20, "hold sizes of n"),
        (with_a_fixed_grid, 20, "has a fixed grid"),
    ],
)
def test_a_size_that_is_built_in_gives_a_warning_and_the_right_result(make, builds, warning):
    fill = filling(make)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in [*range(41, 440, 20)] * 2:
            fill(out := torch.zeros(n), n)
            assert out.tolist() == list(range(1, n + 1))
    assert len(fill.built) == builds
    assert [warning in str(each.message) for each in caught] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("key", "in_source"), [([], False), ([bucket("x")], True), (np.ndim, False)]
)
def test_a_size_that_is_compiled_in_is_built_for_each_value_of_it_alone(key, in_source):
    @autotune(ONE, key, dynamic=True)
    def width(x):
        built.append(x.shape[1])
        source, defines = (x.shape[1], {}) if in_source else ("N", {"N": x.shape[1]})
        value = cpu(returning(source), defines=defines).value
        return lambda x: value()

    built = []
    shapes = [(rows, columns) for rows in range(21, 26) for columns in (50, 60)]
    assert [width(np.ones(shape)) for shape in shapes] == [50, 60] * 5
    assert len(built) == 3  # the third shows that the second's new code came from no edit


@pytest.mark.parametrize("given", [int, np.int64, np.ones, torch.ones])
def test_a_power_of_two_that_divides_a_size_may_be_built_in(sim, given):
    @autotune(ONE, key=[], dynamic=True, backend="sim")
    def work(x):
        n = len(x) if np.ndim(x) else x
        built.append(facts := (bool(n % 4 == 0), bool(n % 256 == 0), bool(n == 1)))
        return lambda x: sim.launch(500) or facts

    built = []
    for n in range(1024, 0, -1):
        assert work(given(n)) == (n % 4 == 0, n % 256 == 0, n == 1)
    assert len(built) <= 13


def test_a_function_that_reads_no_open_size_is_built_once_even_with_a_fixed_grid():
    @autotune(ONE, key=[bucket("out", dim=0)], dynamic=True)
    def fill(out, n):
        built.append(out.dtype)
        return jitcu.load_kernels("fill", FILL, backend="cpu").fill[out.shape[-1], 32]

    built = []
    for rows in range(32, 16, -1):
        fill(out := torch.zeros(rows, 2), 2 * rows)
        assert out.flatten().tolist() == list(range(1, 2 * rows + 1))
    assert len(built) == 1


@pytest.mark.parametrize(
    ("function", "reads"),
    [
        (lambda x, y: (y, lambda x: len(x)), NO_SIZE),
        (lambda x, y: (y, x.dtype, x.device.index, x.dim()), NO_SIZE),
        (lambda a, x: a.shape[0] + a.size(2) + a.shape[-1], Reads(0b101, 0b1)),
        (lambda x, y: (x, y.dtype), ANY_SIZE),
        (lambda x, y: len(x if y else y), ANY_SIZE),
        (lambda x, y: x.shape[y], ANY_SIZE),
        (lambda x, y: x.shape[1:], ANY_SIZE),
        (lambda x, y: max(x.size, 1), ANY_SIZE),
        (lambda x, y: x.T, ANY_SIZE),
        (lambda x, y: lambda: x, ANY_SIZE),
        (lambda x, y: [len(x) for _ in y], ANY_SIZE),
        (lambda x, y: "{x.size}".format(**locals()), ANY_SIZE),
        (lambda *args: args, ANY_SIZE),
        (lambda *args: 1, NO_SIZE),
        (max, ANY_SIZE),
    ],
)
def test_any_use_of_an_argument_that_may_read_a_size_counts(function, reads):
    assert find_reads(function, inspect.signature(lambda x, y: None))["x"] == reads


@pytest.mark.parametrize("tunes", [True, False])
@pytest.mark.parametrize("dynamic", [True, False])
def test_a_winner_does_not_serve_the_sizes_that_prune_refuses(sim, forbid, dynamic, tunes):
    if not tunes:
        forbid()
    key, prune = [bucket("x")], lambda x, SIZE: len(x) % SIZE != 0
    work = by_length(sim, [64, 8, 2], key=key, prune=prune, dynamic=dynamic)
    assert [work(np.ones(n)) for n in (64, 40, 34, 48, 64)] == [64, 8, 2, 8, 64]
    assert work.best_config(np.ones(34)).kwargs == {"SIZE": 2}
    with pytest.raises(ValueError, match=r"for every config|every config is pruned"):
        work(np.ones(33))


@pytest.mark.parametrize("builds_it_in", [False, True])
def test_prune_is_asked_at_every_length(sim, builds_it_in):
    @autotune(
        Config.grid(STEP=[1, 3, 5]),
        [],
        dynamic=True,
        backend="sim",
        prune=lambda x, STEP: len(x) % STEP,
    )
    def work(x, *, STEP):
        width = x.shape[1] if builds_it_in else 7
        return lambda x: sim.launch(1e3 / STEP) or (STEP, width)

    steps = [work(np.ones((n, 7)))[0] for n in (15, 15, 9, 7, 45, 21, 11)]
    assert steps == [5, 5, 3, 1, 5, 3, 1]


@pytest.mark.parametrize("dynamic", [False, True])
def test_configs_that_prune_frees_at_another_size_are_checked_and_stored(sim, forbid, dynamic):
    def define():
        options = {"reference": lambda x: x.add_(1), "dynamic": dynamic, "backend": "sim"}

        @autotune(
            Config.grid(V=[0, 1, 2]),
            bucket("x"),
            prune=lambda x, V: (V == 0) != (len(x) % 4 == 0),
            **options,
        )
        def work(x, *, V):  # 0 is for aligned lengths, and 1 is wrong
            return lambda x: sim.launch(500) or x.add_(1 + (V == 1))

        return work

    def check(work, lengths):
        for n in lengths:
            assert work(torch.zeros(n)).eq(1).all()
            assert work.results(torch.zeros(n))[0].status == "timed"
            assert work.best_config(torch.zeros(n)).kwargs == {"V": 2 if n % 4 else 0}

    check(define(), (1000, 1001))
    forbid()
    check(define(), (1003, 1004))


def test_an_added_config_that_a_bucket_prunes_starts_no_search(sim):
    options = {"key": bucket("x"), "prune": lambda x, SIZE: len(x) < SIZE}
    assert by_length(sim, [8, 64, 512], **options)(np.ones(100)) == 64
    for sizes, built in (([8, 64, 512, 1024], [64]), ([8, 64, 96, 512, 1024], [64, 96])):
        work = by_length(sim, sizes, **options)
        assert work(np.ones(100)) == built[-1] and work.built == built


def test_the_nearest_key_does_not_depend_on_what_is_pruned(sim, forbid):
    options = {"key": bucket("x"), "prune": lambda x, SIZE: 2 * len(x) < SIZE}
    assert [by_length(sim, **options)(np.ones(n)) for n in (8, 64)] == [8, 64]
    forbid()
    assert by_length(sim, **options)(np.ones(300)) == 64


@dataclasses.dataclass
class Model:
    dim: int
    shape: tuple


@pytest.mark.parametrize(
    "build",
    [
        lambda model, BLOCK: functools.partial(lambda size, model: size, model.dim),
        lambda model, BLOCK: functools.partial(lambda size, model: size, model.shape[1]),
        lambda model, BLOCK: functools.partial(lambda size, model: size, float(vars(model)["dim"])),
        lambda model, BLOCK: functools.partial(
            lambda model, BLOCK: BLOCK, BLOCK=min(BLOCK, model.dim)
        ),
        lambda model, BLOCK: ignoring(cpu(returning(f"{model.dim}.0f")).value),
        lambda model, BLOCK: ignoring(
            cpu(returning("BLOCK"), defines={"BLOCK": min(BLOCK, model.dim)}).value
        ),
    ],
)
def test_a_size_is_found_in_a_field_in_a_float_and_under_a_settings_name(build):
    work = autotune([Config({"BLOCK": 1024})], dynamic=True, backend="cpu")(build)
    assert [work(Model(n, (1, n))) for n in (601, 777)] == [601, 777]


def ignoring(function):
    return lambda model: function()


@pytest.mark.parametrize("key", [["p"], ["p", "q"], ["rest"]])
def test_a_float_in_the_key_counts_however_it_is_passed(sim, key):
    @autotune(ONE, key, dynamic=True, backend="sim")
    def work(p=0.5, *rest, q=0.5):
        held = {"p": p, "rest": rest, "q": q}
        return lambda *args, **kwargs: sim.launch(500) or held

    for value in (0.5, 0.25, 0.5, 0.25):
        calls = [((), {}), ((value, value), {}), ((), {"p": value}), ((0.5,), {"q": value})]
        for args, kwargs in calls:
            passed = {"p": args[0] if args else 0.5, "rest": args[1:], "q": 0.5} | kwargs
            held = work(*args, **kwargs)
            assert [held[name] for name in key] == [passed[name] for name in key]


def test_an_argument_follows_its_rule_at_any_position(sim):
    @autotune(ONE, bucket("sizes"), dynamic=True, backend="sim")
    def work(*sizes):
        built.append(None)
        return lambda *sizes: sim.launch(500)

    built = []
    for last, builds in ((5, 1), (8, 1), (9, 2)):
        work(*[3] * 20, last)
        assert len(built) == len(work._table) == builds


def test_a_coincidence_costs_one_build(sim):
    @autotune(ONE, key=[], dynamic=True, backend="sim")
    def work(n):
        built.append(n)
        threads = 256
        return lambda n: sim.launch(500) or n + threads

    built = []
    assert [work(n) - n for n in (256, 256, 768, 1280, 256)] == [256] * 5
    assert built == [256, 768]
    assert len(work._table) == 1


def test_an_edit_reaches_every_dynamic_candidate(tmp_path):
    (header := tmp_path / "value.h").write_text("#define VALUE 1\n")

    @autotune(ONE, dynamic=True, backend="cpu")
    def work(n):
        value = cpu(returning("VALUE", '#include "value.h"'), extra_include_paths=[tmp_path]).value
        return lambda n: value()

    assert work(100) == 1
    header.write_text("#define VALUE 22\n")
    assert [work(n) for n in (101, 1000, 102)] == [1, 22, 22]


def test_stored_winners_with_different_code_are_each_built_once(sim):
    def restart():
        @autotune(Config.grid(N=[50, 60]), dynamic=True, backend="sim")
        def work(n, *, N):
            built.append(cpu(returning("N"), defines={"N": N}).value())
            return lambda n: sim.launch(1000 if (n > 100) == (N == 60) else 9000)

        return work

    for builds in (4, 2):
        built, work = [], restart()
        for n in (20, 200, 21, 201):
            work(n)
        assert len(built) == builds


def test_a_dynamic_function_is_a_torch_op():
    fill = filling(following_the_length)
    op = jitcu.torch_op(fill, outputs=lambda n: torch.empty(n))
    assert [op(n).sum().item() for n in (41, 99, 199)] == [861, 4950, 19900] and fill.built == [41]


def length_of(x, *, N):
    return len


class Measurer:
    @autotune(Config.grid(N=[1]), key=[bucket("x")], dynamic=True)
    def length(self, x, *, N):
        self.builds = getattr(self, "builds", 0) + 1
        return len


def test_a_dynamic_function_is_a_method_and_is_pickled():
    measurer = pickle.loads(pickle.dumps(Measurer()))
    assert [measurer.length(np.ones(n)) for n in (5, 6, 7)] == [5, 6, 7] and measurer.builds == 1
    original = autotune(Config.grid(N=[1]), [bucket("x", 0)], dynamic=True)(length_of)
    copy = pickle.loads(pickle.dumps(original))
    assert [copy(np.ones(n)) for n in (5, 6, 9)] == [5, 6, 9] and len(copy._table) == 2


def test_forgetting_candidates_gives_one_warning_and_winners_make_room(sim, monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_CANDIDATES", 4)
    shared, each_its_own = by_length(sim, [8], key=[]), by_length(sim, [8])
    with pytest.warns(jitcu.UsageWarning, match="more than 4 kinds.*dynamic=True") as caught:
        assert {shared(np.ones(n)) for n in range(1, 30)} == {8}
    assert len(caught) == 1 and len(shared._table) <= 8
    for n in [*range(1, 20)] * 2:
        each_its_own(np.ones(n))
    assert len(each_its_own.built) == 19


@pytest.mark.parametrize(
    ("key", "argument", "error", "text"),
    [
        (lambda: [bucket(3)], 1, TypeError, "takes the name of an argument"),
        (lambda: [bucket("x", 0.5)], 1, TypeError, "dim must be an integer"),
        (lambda: [bucket("x", [])], 1, ValueError, "at least one dimension"),
        (lambda: [bucket("xx")], 1, ValueError, "Did you mean 'x'"),
        (lambda: ["x", bucket("x")], 1, ValueError, "in two ways"),
        (lambda: [bucket("x")], 0.5, TypeError, "an array or an integer, not float"),
        (lambda: [bucket("x")], [0.5], TypeError, "an array or an integer, not float"),
        (lambda: [bucket("x", 0)], 1, TypeError, "must be an array, not int"),
        (lambda: [bucket("x", -2)], np.ones(2), ValueError, "x has 1 dimension"),
        (lambda: lambda x: [bucket("x")], 1, TypeError, "works only in a list"),
    ],
)
def test_a_bad_bucket_is_named(sim, key, argument, error, text):
    with pytest.raises(error, match=text):
        autotune(ONE, key(), backend="sim")(lambda x: id)(argument)


@pytest.fixture
def forbid(sim, monkeypatch):
    """Sets JITCU_TUNE=0, after which timing anything fails the test."""

    def forbid():
        monkeypatch.setenv("JITCU_TUNE", "0")
        sim.time_call = lambda function: pytest.fail("it times a candidate")

    return forbid


@pytest.mark.parametrize("dynamic", [False, True])
def test_without_tuning_the_nearest_winner_stands_in(sim, cache, forbid, monkeypatch, dynamic):
    for n in (8, 64, 512):
        by_length(sim, dynamic=dynamic)(torch.ones(n))
    before = stored_keys(cache)
    forbid()
    work, syncs = by_length(sim, dynamic=dynamic), sim.syncs
    winners = [work(torch.ones(n)) for n in (64, 1, 12, 30, 100, 200, 10**5)]
    assert winners == work.built == [64, 8, 8, 64, 64, 512, 512] and sim.syncs == syncs
    assert work.results(torch.ones(64))[0].status == "timed"
    first, *others = work.results(torch.ones(100))
    assert (first.status, first.ms, len(others)) == ("skipped", None, 2)
    assert "nearest key's winner stands in" in first.message
    assert work(torch.ones(300).double()) == work(torch.ones(300, 2)) == 512
    assert stored_keys(cache) == before
    monkeypatch.setenv("JITCU_TUNE", "1")
    del sim.time_call
    tuning = by_length(sim, dynamic=dynamic)
    assert tuning(torch.ones(100)) == 64 and len(tuning.built) == 3


def test_the_nearest_winner_has_the_same_dtype_and_is_not_pruned(sim, forbid):
    for x in torch.ones(8), torch.ones(512), torch.ones(64).double():
        by_length(sim)(x)
    forbid()
    assert by_length(sim)(torch.ones(60)) == 8
    assert by_length(sim, prune=lambda x, SIZE: SIZE == 8)(torch.ones(60)) == 512
    assert by_length(sim, [64, 7])(torch.ones(9)) == 64
    with pytest.raises(ValueError, match="every config is pruned"):
        by_length(sim, prune=lambda x, SIZE: True)(torch.ones(60))


def test_with_no_winner_the_first_config_stands_in(sim, cache, forbid):
    forbid()
    sim.user_captures = True
    assert by_length(sim)(torch.ones(512)) == 8
    assert by_length(sim, prune=lambda x, SIZE: SIZE == 8)(torch.ones(512)) == 64
    assert not (cache / "tuning").exists()


def test_winners_of_another_version_or_device_do_not_stand_in(sim, forbid):
    by_length(sim)(torch.ones(512))
    forbid()
    assert [by_length(sim, version=each)(torch.ones(500)) for each in (None, 2)] == [512, 8]
    sim.model = "Simulated 2"
    assert by_length(sim)(torch.ones(500)) == 8


def test_without_tuning_an_added_config_waits_and_new_winners_are_seen(sim, forbid, monkeypatch):
    by_length(sim, [8, 64])(torch.ones(512))
    monkeypatch.setenv("JITCU_TUNE", "0")
    server = by_length(sim)
    assert [server(torch.ones(n)) for n in (512, 7)] == server.built == [64, 64]
    monkeypatch.delenv("JITCU_TUNE")
    by_length(sim)(torch.ones(8))
    forbid()
    assert server(torch.ones(9)) == 8


def test_a_packs_winner_stands_in_and_is_recorded_unchanged(sim, forbid, monkeypatch, tmp_path):
    with jitcu.record(tuned := tmp_path / "tuned.jitcu"):
        by_length(sim)(torch.ones(512))
    monkeypatch.setenv("JITCU_PACKS", str(tuned))
    forbid()
    with jitcu.record(used := tmp_path / "used.jitcu"):
        assert by_length(sim, cache_path=tmp_path / "none.json")(torch.ones(3)) == 512
    first, second = (json.loads(zipfile.Path(p, "pack.json").read_text()) for p in (tuned, used))
    assert first["winners"] == second["winners"] != []


def test_a_stand_in_that_does_not_build_or_is_wrong_gives_way(sim, forbid):
    def double(x, *, N):
        assert N != 1, "no such tile"
        return lambda x: x.mul_(N)

    def tuned(*choices):
        configs = Config.grid(N=choices)
        return autotune(configs, reference=lambda x: x.mul_(2), backend="sim")(double)

    forbid()
    work, x = tuned(1, 3, 2), torch.ones(2)
    assert work(x).tolist() == [2, 2]
    assert [trial.status for trial in work.results(x)] == ["skipped", "failed", "wrong"]
    with pytest.raises(jitcu.JitcuError, match=r"(?s)JITCU_TUNE=0 forbids.*no such tile.*differs"):
        tuned(1, 3)(x)
    assert x.tolist() == [2, 2]


def test_a_bad_value_of_the_variable_is_named(sim, monkeypatch):
    monkeypatch.setenv("JITCU_TUNE", "off")
    with pytest.raises(ValueError, match=r"JITCU_TUNE must be 0.*not 'off'"):
        by_length(sim)(torch.ones(1))
