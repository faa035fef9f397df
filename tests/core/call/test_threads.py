"""Loads, calls and launches from many threads, which run in parallel on a free-threaded Python."""

import sysconfig

from support import run_python

CODE = """
    import sys, threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    import jitcu, jitcu_cuda

    THREADS = 8
    names = [f"add{i}" for i in range(20)]  # more than a library's table of recent names
    source = "".join(
        f'extern "C" void {name}(void*, long* x) {{ *x += {i} + STEP; }}' for i, name in enumerate(names)
    )
    kinds = [type(f"Array{i}", (np.ndarray,), {}) for i in range(4)]  # each has a route of its own
    start = threading.Barrier(THREADS)
    sys.setswitchinterval(1e-5)

    def work(thread):
        start.wait()
        step, total = thread % 2, np.zeros(1, "i8")
        mod = jitcu.load_kernels("k", "__global__ void one(long* x) { *x += blockDim.x == 1; }", backend="cpu")
        for _ in range(5):
            lib = jitcu.load_ops("threads", source, backend="cpu", defines={"STEP": step}, release_gil=False)
            for turn in range(400):
                getattr(lib, names[turn % 20])(total.view(kinds[turn % 4]))
                mod.one[1, 1](total)
        return total[0] - 2000 * step

    with ThreadPoolExecutor(THREADS) as pool:
        totals = set(map(int, pool.map(work, range(THREADS))))
    print(totals, getattr(sys, "_is_gil_enabled", lambda: True)())
"""


def test_many_threads_load_and_call_at_once(cache):
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert run_python(CODE) == f"{{{100 * sum(range(20)) + 2000}}} {has_gil}"
