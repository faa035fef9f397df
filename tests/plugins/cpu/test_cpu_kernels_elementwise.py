"""Threads that run as a loop on the CPU each keep their own index, parameters and variables."""

import pytest
import torch
from emulated import MATRIX, device_of, load

SIZE = 1100
WAYS = [way for way in MATRIX if way.values[0] in ("cpu", "clang", "cuda")]
# Grid, block and shared bytes. With dynamic shared memory, the threads are fibers from the start.
SHAPES = [(9, 128, 0), (3, 50, 0), (3, 50, 4), (1, 1, 0), (4000, 256, 0)]


def run(way, name, shape, argument):
    x = torch.zeros(SIZE, dtype=torch.int32, device=device_of(way))
    visible = x[:argument] if name == "guarded_view" else x
    load(way, "elementwise.cu")[name][shape](visible, argument)
    return x.tolist()


def padded(values):
    return values + [0] * (SIZE - len(values))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_index_is_visited_once(way, shape):
    threads = shape[0] * shape[1]
    for n in (0, 1, 149, 150, 151, 1000):
        for name in ("guarded_view", "returns_early", "first_only"):
            assert run(way, name, shape, n) == padded([1] * min(n, threads)), name
        for name in ("strided", "strided_by_macro"):
            assert run(way, name, shape, n) == padded([1] * n), name


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_helper_sees_the_thread_that_calls_it(way, shape):
    lanes = padded([i % shape[1] for i in range(1000)])
    for name in ("lanes", "lanes_by_template", "lanes_by_noexcept"):
        assert run(way, name, shape, 1000) == lanes, name


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_grid_stride_loop_carries_state_to_its_next_round(way, shape):
    threads = shape[0] * shape[1]
    counted = padded([5 + i // threads for i in range(1000)])
    values = torch.arange(5, 1005, dtype=torch.int32, device=device_of(way))
    assert run(way, "rounds", shape, 5) == counted
    assert run(way, "by_reference", shape, 5) == counted
    assert run(way, "walks", shape, values) == counted


def test_threads_that_share_an_index_all_run():
    assert run("cpu", "strided", (1, (8, 2, 3)), 99) == padded([6] * 99)  # a race on a GPU
