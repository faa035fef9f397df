"""A lean extension leaks nothing, and is safe with threads, forks and the end of the process."""

import contextlib
import ctypes
import gc
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import run_python

from jitcu.cpp_extension import load_inline

SOURCE = r"""
#include <csignal>
#include <thread>
using torch::Tensor;
Tensor allocate(Tensor x) { return torch::empty_like(x); }
std::tuple<std::vector<Tensor>, std::string> nested(std::vector<Tensor> all, std::string text,
                                                    at::IntArrayRef, std::optional<Tensor>) {
  return {all, text};
}
void check(Tensor x, std::vector<Tensor>) { Tensor copy = x; TORCH_CHECK(false, "no ", x.sizes()); }
void from_torch(Tensor x) { x.view({3, 77}); }

static Tensor kept = torch::zeros({2});
Tensor swap_kept(Tensor x) { return std::exchange(kept, x); }
int64_t kept_size() { return kept.size(0); }

// It would lose counts if two calls overlapped, which the GIL prevents under pybind11.
int64_t count(Tensor x) {
  static int64_t calls = 0;
  const int64_t before = calls;
  x.sum();
  return calls = before + 1;
}
Tensor in_threads(Tensor x) {
  Tensor y = torch::empty_like(x);
  std::vector<std::thread> threads;
  for (int i = 0; i < x.size(0); ++i) threads.emplace_back([&, i] { y[i] = x[i] * 2; });
  for (auto& thread : threads) thread.join();
  return y;
}

// Under torch, x owns its gradient and the node its inputs, so these sizes stay valid.
int64_t grad_size(Tensor x) {
  const auto sizes = x.grad().sizes(), again = x.grad().sizes();
  const Tensor other = torch::ones({77});
  return sizes[0] + again[0];
}
struct Sized : torch::autograd::Function<Sized> {
  static Tensor forward(torch::autograd::AutogradContext* context, Tensor x) {
    context->save_for_backward({x});
    return x.sum();
  }
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context, std::vector<Tensor>) {
    const auto sizes = context->get_saved_variables()[0].sizes();
    const Tensor other = torch::ones({77});
    return {torch::ones(sizes)};
  }
};
Tensor sized(Tensor x) { return Sized::apply(x); }

void interrupted() {
  torch::NoGradGuard guard;
  raise(SIGINT);
}
int64_t busy(Tensor x) {
  for (int i = 0; i < 100; ++i) x = x * 1;
  return x.size(0);
}
"""
FUNCTIONS = """allocate nested check from_torch swap_kept kept_size count in_threads grad_size sized
    interrupted busy"""


@pytest.fixture(scope="module")
def module():
    return load_inline("lifetimes", SOURCE, functions=FUNCTIONS.split(), headers="lean")


class Mallinfo(ctypes.Structure):
    _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]


def memory_in_use():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    return mallinfo().field7 + 16 * sys.getallocatedblocks()


@pytest.mark.parametrize("calls", [10_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", ["allocate", "nested", "check", "mismatch", "from_torch", "grad"])
def test_nothing_leaks(module, case, calls):
    x = torch.ones(2, 1, 1, 1, 1, 1, 1, 2)  # more dimensions than a handle has room for
    x.grad = x.clone()
    call = {
        "grad": lambda: module.grad_size(x),
        "allocate": lambda: module.allocate(x),
        "nested": lambda: module.nested([x, x], "text" * 9, [1, 2], x),
        "check": lambda: module.check(x, [x]),
        "mismatch": lambda: module.nested([], "text" * 9, [1, 2], "no tensor"),
        "from_torch": lambda: module.from_torch(x),
    }[case]

    def run(count):
        for _ in range(count):
            with contextlib.suppress(RuntimeError, TypeError):
                call()
        return memory_in_use(), sys.getrefcount(x)

    calls //= 20 if case == "from_torch" else 1  # torch is slow to raise
    (before, references), (after, references_after) = run(200), run(calls)
    assert references_after == references
    assert after - before < max(calls * 4, 8000)  # the smallest block has 16 bytes


def test_a_kept_tensor_lives_on_and_follows_changes(module):
    x = torch.ones(3)
    assert module.swap_kept(x).tolist() == [0, 0]
    x.resize_(5)
    assert module.kept_size() == 5
    alive = weakref.ref(x)
    del x
    assert module.swap_kept(torch.zeros(2)) is alive()
    assert alive() is None


def test_the_sizes_of_a_gradient_or_a_saved_tensor_outlive_the_statement(module):
    x = torch.ones(3, requires_grad=True)
    module.sized(x).backward()
    assert module.grad_size(x) == 6
    gradient, x.grad = weakref.ref(x.grad), None
    assert gradient() is None


def test_an_interrupt_passes_through_a_guard(module):
    # The mode puts Python code, where a signal's handler runs, into the guard's destructor.
    with torch.device("cpu"), pytest.raises(KeyboardInterrupt):
        module.interrupted()
        time.sleep(1)
    assert torch.is_grad_enabled()


def test_calls_do_not_overlap(module):
    x = torch.ones(10_000)
    work = lambda: [module.count(x) for _ in range(500)]  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert module.count(x) == 2001


def test_a_functions_own_threads_may_use_tensors(module):
    x = torch.randn(8, 100)
    assert torch.equal(module.in_threads(x), 2 * x)


def test_a_process_forks_and_ends_while_a_thread_is_calling(module):
    code = """
        import os, sys, threading, torch
        from jitcu.cpp_extension import load_inline
        module = load_inline("lifetimes", sys.argv[1], functions=sys.argv[2].split())
        x, started = torch.ones(4), threading.Event()

        def work():
            while module.count(x):  # to free a tensor here would be unsafe in torch itself
                started.set()

        threading.Thread(target=work, daemon=True).start()
        started.wait()
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(module.kept_size())
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        print("done")
    """
    assert run_python(code, SOURCE, FUNCTIONS) == "done"


def test_a_process_ends_slowly_while_a_thread_is_inside_an_operator(module):
    code = """
        import atexit, collections, itertools, os, sys, threading, time, torch
        from jitcu.cpp_extension import load_inline

        atexit.register(lambda: (late.start(), late.join()))
        module = load_inline("lifetimes", sys.argv[1], functions=sys.argv[2].split())
        x = torch.ones(4)
        late = threading.Thread(target=module.busy, args=[x])
        if sys.version_info >= (3, 12):  # it starts no thread at exit
            late.start = late.join = int

        class Last:
            def __del__(self, sleep=time.sleep, busy=module.busy, x=x, write=os.write):
                sleep(0.1)
                write(1, b"%d" % busy(x))

        last = Last()
        calls = map(module.busy, itertools.repeat(x))
        threading.Thread(target=collections.deque, args=[calls, 0], daemon=True).start()
        time.sleep(0.1)
    """
    assert run_python(code, SOURCE, FUNCTIONS) == "4"


def test_a_library_without_threads_keeps_the_gil_until_it_is_released():
    source = """
    #include <unistd.h>
    static volatile bool is_set = false;
    bool wait_for_flag() {
      for (int i = 0; i < 300 && !is_set; ++i) usleep(1000);
      return is_set;
    }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
      m.def("set", [](bool value) { is_set = value; });
      m.def("wait", wait_for_flag);
      m.def("wait_released", [](at::Tensor x) {
        { py::gil_scoped_release released; while (!wait_for_flag()) x.add_(1); }
        return x * 0;
      });
      m.def("count", [](at::Tensor x) {
        static int calls = 0;
        const int before = calls;
        x.sum();
        return calls = before + 1;
      });
    }"""
    module, x = load_inline("no_threads", source, headers="lean"), torch.ones(10_000)
    for wait in (lambda: not module.wait(), lambda: not module.wait_released(x).any()):
        module.set(False)
        setter = threading.Timer(0.2, module.set, [True])
        setter.start()
        assert wait()
        setter.join()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(module.count, [x] * 2000)) == list(range(1, 2001))
