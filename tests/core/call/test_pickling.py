"""Pickles of libraries, functions, kernels and launches hold the built code."""

import pickle

import numpy as np
import pytest
from support import cpu, run_python

import jitcu

FUNCTIONS = (
    'extern "C" void set(void*, float* x) { *x = 1; } extern "C" int two(void*) { return 2; }'
)
KERNELS = (
    "__global__ void count(int* x) { extern __shared__ int s[]; s[1] = 1; atomicAdd(x, s[1]); }"
)


def kernels():
    return jitcu.load_kernels("counting", KERNELS, backend="cpu")


def test_the_copies_work_in_a_process_with_no_compiler_and_another_cache(tmp_path):
    lib, mod = cpu(FUNCTIONS), kernels()
    lenient = cpu(FUNCTIONS, strict=False)
    launches = mod.count[(2, 3), 4, 8], mod.count.configure(np.size, (1, 5), 8)
    (tmp_path / "held").write_bytes(
        pickle.dumps([lib, lib.set, lenient.set, mod, mod.count, *launches])
    )
    code = """
        import pickle, sys, numpy as np

        lib, strict, lenient, mod, kernel, fixed, computed = pickle.load(open(sys.argv[1], "rb"))
        x = np.zeros(1, "f4")
        x.flags.writeable = False
        try:
            strict(x)
        except ValueError:
            lenient(x)
        counts = [np.zeros(3, "i4") for _ in range(3)]
        for launch, count in zip((kernel[1, 7, 8], fixed, computed), counts):
            launch(count)
        print(lib.two(), x[0], strict is lib.set, type(mod).__name__, *(c[0] for c in counts))
    """
    env = {"PATH": "", "JITCU_CACHE_DIR": tmp_path / "cache"}
    assert run_python(code, tmp_path / "held", env=env) == "2 1.0 True Kernels 7 24 15"


def test_a_model_that_holds_an_op_works_in_another_process(tmp_path):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Identity()
    layer.op = jitcu.torch_op(cpu(FUNCTIONS).set)
    torch.save(layer, tmp_path / "model")
    code = """
        import sys, torch
        torch.load(sys.argv[1], weights_only=False).op(x := torch.zeros(1))
        print(x.item())
    """
    assert run_python(code, tmp_path / "model") == "1.0"


def test_the_functions_of_one_library_share_one_copy_of_its_code():
    lib = cpu(FUNCTIONS)
    assert len(pickle.dumps([lib.set, lib.two])) < len(pickle.dumps(lib.set)) + 100


def test_a_launch_on_a_given_stream_is_refused():
    with pytest.raises(TypeError, match="stream belongs to this process"):
        pickle.dumps(kernels().count.configure(1, 1, stream=64))
