"""What the tests of cuTile and CuTe DSL share."""

import importlib.util
import sys

import torch

import jitcu


def meta(*shape, dtype=torch.float32):
    return torch.empty(shape or (1001,), dtype=dtype, device="meta")


def load(toolchain, function, *example_args, name="tile", **options):
    loader = jitcu.load_kernels if toolchain == "cutile" else jitcu.load_ops
    options = {"arches": "90a", "example_args": example_args, **options}
    return loader(name, function, backend="cuda", toolchain=toolchain, **options)


def import_file(path, text, monkeypatch):
    """Both compilers read a function's source, so it must be in a file."""
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, path.stem, module)
    exec(compile(text, str(path), "exec"), vars(module))  # past the .pyc files, which go by mtime
    return module
