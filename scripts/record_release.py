"""Records the installed jitcu in tests/data/releases/VERSION, which later releases are held to.

Run it once for each release, on x86-64 with nvcc and NVRTC. A bundle keeps the commands that built
it, so install the release and set JITCU_CACHE_DIR under a folder whose name may be published, such
as /opt/jitcu.
"""

import contextlib
import json
import pickle
import pkgutil
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import jitcu

ROOT = Path(__file__).resolve().parents[1]
HELPERS = ROOT / "tests/helpers"


def write_bundles(folder: Path) -> None:
    functions = (HELPERS / "promises/functions.cu").read_text()
    kernels = (HELPERS / "promises/kernels.cu").read_text()
    cuda = {"backend": "cuda", "arches": "90 compute_90"}
    libraries = {
        "cuda_functions": jitcu.load_ops("stored", functions, extra_ldflags=["-s"], **cuda),
        "cuda_kernels": jitcu.load_kernels("stored", kernels, **cuda),
        "cpu_kernels": jitcu.load_kernels("stored", kernels, backend="cpu"),
    }
    for name, library in libraries.items():
        jitcu.export(library, folder / f"{name}.jitcu")


def pickled_code() -> bytes:
    """A pickle of each kind of object that holds built code."""
    source = 'extern "C" void twice(void*, float* out, const float* x) { *out = 2 * *x; }'
    lib = jitcu.load_ops("stored", source, backend="cpu", extra_ldflags=["-s"])
    mod = jitcu.load_kernels("stored", (HELPERS / "promises/kernels.cu").read_text(), backend="cpu")
    kernel = mod.reverse_and_sum
    return pickle.dumps(
        [lib, lib.twice, jitcu.torch_op(lib.twice), mod, kernel, kernel[3, 64, 256]]
    )


def pickled_names(names: Iterable[str]) -> dict[str, str]:
    """A pickle of each public function and class, which names the module that defines it."""
    found = {}
    for name in names:
        with contextlib.suppress(AttributeError, ValueError):
            value = pkgutil.resolve_name(name)
            if callable(value) and getattr(value, "__qualname__", "") == name.rpartition(".")[2]:
                found[name] = pickle.dumps(value, protocol=0).decode()
    return found


def main() -> None:
    sys.path.insert(0, str(HELPERS))
    from promises import api, values

    folder = ROOT / "tests/data/releases" / jitcu.__version__
    folder.mkdir(parents=True)  # fails if the release is already recorded
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in api.describe().items()]
    (folder / "api.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    # Each is pickled apart, so that one that fails to open does not hide the rest.
    pickles = {name: pickle.dumps(value) for name, value in values.make_values().items()}
    (folder / "values.pickle").write_bytes(pickle.dumps(pickles))
    (folder / "names.json").write_text(json.dumps(pickled_names(api.describe()), indent=1) + "\n")
    (folder / "code.pickle").write_bytes(pickled_code())
    write_bundles(folder)
    leftovers = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    shutil.copytree(ROOT / "examples/c_plugin", folder / "c_plugin", ignore=leftovers)


if __name__ == "__main__":
    main()
