"""Helpers that the tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jitcu

ROOT = Path(__file__).resolve().parents[2]
OPS = "#include <jitcu/ops.h>\nusing namespace jc;\n"
# Without a GPU nvcc needs to be told a target. With one, the tests build for it.
ARCHES = None if os.path.exists("/dev/nvidiactl") else ["90"]


def cpu(source, *args, name="ops", **kwargs):
    return jitcu.load_ops(name, source, *args, backend="cpu", **kwargs)


def cuda(source, *args, name="ops", **kwargs):
    return jitcu.load_ops(name, source, *args, backend="cuda", **{"arches": ARCHES, **kwargs})


def returning(expression, head=""):
    """The source of `long value()`."""
    return f'{head}\nextern "C" long value(void*) {{ return {expression}; }}\n'


def cached(lib):
    return jitcu.build_info(lib).cached


def start_python(code, *args, env=None, **kwargs):
    """A child interpreter. A None in `env` unsets the variable."""
    merged = {**os.environ, **(env or {})}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)],
        env={name: str(value) for name, value in merged.items() if value is not None},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **kwargs},
    )


def run_python(code, *args, **kwargs):
    """What the child printed. It must succeed."""
    with start_python(code, *args, **kwargs) as child:
        try:
            out, err = child.communicate(timeout=300)
        finally:
            child.kill()
    assert child.returncode == 0, f"status {child.returncode}\n{out}\n{err}"
    return out.strip()


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{textwrap.dedent(body)}\n")
    path.chmod(0o755)
    return path
