"""Elementwise kernels run as one loop on the CPU, unless they could tell."""

import re
import subprocess

import pytest
import torch
from emulated import HERE, MATRIX, device_of, emulated, load

import jitcu
from jitcu_cpu.emulator.rewrite import rewrite

INDEX = "blockIdx.x * blockDim.x + threadIdx.x"
GUARD = f"int i = {INDEX}; if (i < n)"
LOOP = f"for (long i = {INDEX}; i < n; i += blockDim.x * gridDim.x)"
WAYS = [way for way in MATRIX if way.values[0] in ("cpu", "clang", "cuda")]


def is_swept(body, before="", parameters="float* x, int n, float a, S s"):
    source = f"{before} __global__ void k({parameters}) {{ {body} }}"
    return "sweep_" in rewrite(f'# 1 "k.cu"\n{source}').text


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "grid, block, shared", [(9, 128, 0), (3, 50, 0), (3, 50, 4), (1, 1, 0), (4000, 256, 0)]
)
def test_each_index_is_visited_once(way, grid, block, shared):
    mod, threads = load(way, "elementwise.cu"), grid * block

    def run(name, n, size=1100):
        x = torch.zeros(size, dtype=torch.int32, device=device_of(way))
        mod[name][grid, block, shared](x[:n] if name == "swept_view" else x, n)
        return x.tolist()

    def first(count, value=lambda i: 1):
        return [value(i) if i < count else 0 for i in range(1100)]

    for n in (0, 1, 149, 150, 151, 1000):
        for name in ("swept_view", "swept_return", "first_only"):
            assert run(name, n) == first(min(n, threads)), name
        assert run("swept_stride", n) == run("swept_macro", n) == first(n)
    assert run("lanes", 1000) == first(1000, lambda i: i % block)
    assert run("rounds", 5) == run("by_reference", 5) == first(1000, lambda i: 5 + i // threads)


def test_threads_that_share_an_index_all_run():
    x = torch.zeros(100, dtype=torch.int32)
    load("cpu", "elementwise.cu").swept_stride[1, (8, 2, 3)](x, 99)  # a race on a GPU
    assert x.tolist() == [6] * 99 + [0]


def test_the_sources_swept_kernels_are_those_that_say_so():
    source = (HERE / "elementwise.cu").read_text().replace("#include", "//")
    expanded = subprocess.check_output(["c++", "-E", "-xc++", "-"], input=source, text=True)
    kernels = re.split(r"void +(?=\w+\()", rewrite(expanded).text)[1:]
    assert len(kernels) == 8
    assert all(("sweep_" in text) == text.startswith("swept_") for text in kernels)


@pytest.mark.parametrize(
    "body",
    [
        f"{GUARD} x[i] = f(x[i]);",
        "auto i = (long long)blockIdx.x * blockDim.x + threadIdx.x; if (i < 2 * n - 1) { s.f(); }",
        f"std::size_t i = ({INDEX}); if (i >= n) return; x[i] = 0; x[i] += a;",
        f"{LOOP} x[i] = a;",
        f"{LOOP} x[i] = a > 0 ? a : fmaf(a, x[i], n);",
        f"int i = {INDEX}; for (; i < n; i += gridDim.x * blockDim.x) x[i] *= a;",
    ],
)
def test_what_is_swept(body):
    assert is_swept(body, "int unused() { return threadIdx.x; }")


@pytest.mark.parametrize(
    "body, before",
    [
        ("int i = blockIdx.x * (blockDim.x + threadIdx.x); if (i < n) x[i] = 0;", ""),
        (f"short i = {INDEX}; if (i < n) x[i] = 0;", ""),
        (f"int i = {INDEX}; if (i <= n) x[i] = 0;", ""),
        (f"int i = {INDEX}; if (i < n || a) x[i] = 0;", ""),
        (f"int i = {INDEX}; if (i < n - i) x[i] = 0;", ""),
        (f"int i = {INDEX}; if (i < *x) x[i] = 0;", ""),
        (f"int j = {INDEX}; int i = j; if (i < n) x[j] = 0;", ""),
        (f"int j = f(); {GUARD} x[i] = 0;", ""),
        (f"{GUARD} x[i] = 0; x[0] = 1;", ""),
        (f"{GUARD} {{ x[i] = 0; }} else {{ x[0] = 1; }}", ""),
        (f"{GUARD} if (a) {{}} x[i] = 0;", ""),
        (f"int i = {INDEX}; if (i >= n) return; else x[i] = 0;", ""),
        (f"{GUARD} atomicAdd(x, 1);", ""),
        (f"{GUARD} s.f();", "struct S { void f() { __syncthreads(); } };"),
        (f"{GUARD} s.f();", "void S::f() { __syncthreads(); }"),
        (f"{GUARD} -s;", "void operator-(S) { __trap(); }"),
        (f"{GUARD} table[0]();", "void f() { __trap(); } F table[] = {f};"),
        (f"{GUARD} other();", "__global__ void other() { __syncthreads(); }"),
        (f"{GUARD} x[i] = 0;", "__global__ void other() { k(); k(); }"),
        (f"{LOOP} x[i++] = 0;", ""),
        (f"{LOOP} x[i] = --a;", ""),
        (f"{LOOP} x[i] = a *= 2;", ""),
        (f"{LOOP} x[i] = n >>= 1;", ""),
        (f"{LOOP} x[i] = s();", ""),
        (f"{LOOP} x[i] = s.next();", ""),
        (f"{LOOP} {{ float& r = a; r += 1; }}", ""),
        (f"{LOOP} {{ Ref r = a; r += 1; }}", "using Ref = float&;"),
        (f"{LOOP} {{ if (a) return; }}", ""),
    ],
)
def test_what_is_not(body, before):
    assert not is_swept(body, before)


def test_an_error_in_the_body_keeps_its_column():
    with pytest.raises(jitcu.CompilationError, match=r"\.cpp:3:19: error: .*typo"):
        emulated(
            f"__global__ void k(int* x, int n) {{\nint i = {INDEX};\nif (i < n) x[i] = typo; }}"
        )
