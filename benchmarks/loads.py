"""A cached load in a new process, a repeat of it, and `import jitcu`."""

import functools
import gc
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from contestants import PEERS, README_KERNEL, can_run, installed_peers, peer_folder
from harness import Result, Target, interleave, milliseconds

import jitcu

_ROUNDS = 5
_HEADERS = 1000
_MANY = f"jitcu, {_HEADERS:,} headers"


def _load(device: str, many: bool) -> jitcu.Library:
    if not many:
        return jitcu.load_ops("warm", README_KERNEL[device], backend=device)
    source = '#include "all.h"\n' + README_KERNEL[device]
    return jitcu.load_ops("many", source, backend=device, extra_include_paths=[_header_folder()])


def _header_folder() -> Path:
    return Path(os.environ["JITCU_CACHE_DIR"], "headers")


def _write_headers() -> None:
    names = [f"part{index % 20}/h{index}.h" for index in range(_HEADERS)]
    for index, name in enumerate(names):
        (_header_folder() / name).parent.mkdir(parents=True, exist_ok=True)
        (_header_folder() / name).write_text(
            f"constexpr int k{index} = {index};\n" + "// padding\n" * 400
        )
    (_header_folder() / "all.h").write_text("".join(f'#include "{name}"\n' for name in names))
    time.sleep(2)  # until then their timestamps are too fresh to trust, and a load hashes them


def _first_ms(load: Callable[[], object]) -> float:
    gc.collect()  # or what the imports left would be collected during whichever load is unlucky
    return milliseconds(load)


def _child(device: str, many: bool, peer: str) -> dict[str, float]:
    if can_run(device):
        torch.zeros(1, device=device)
    jitcu.backends()  # start_up.py times the imports and the discovery of plugins
    events: list[str] = []
    sys.addaudithook(
        lambda event, _: (
            events.append(event)
            if event.startswith(("subprocess.", "os.posix_spawn", "os.fork"))
            else None
        )
    )
    load = functools.partial(_load, device, many)
    figures = {_MANY if many else "jitcu": _first_ms(load)}
    if not many:
        figures["repeat"] = statistics.median(milliseconds(load) for _ in range(51))
    assert not events, "a cached load started a subprocess"
    if peer in installed_peers(device):
        importlib.import_module("tvm_ffi.cpp" if peer == "tvm-ffi" else "torch.utils.cpp_extension")
        figures[peer] = _first_ms(lambda: PEERS[peer](device, peer_folder(peer, device)))
    return figures


def _python(*arguments: str) -> Any:
    done = subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, cwd="/")
    return json.loads(done.stdout.splitlines()[-1])


def measure(device: str) -> list[Result]:
    _write_headers()
    for many in (False, True):
        _load(device, many)
    for name in installed_peers(device):
        PEERS[name](device, peer_folder(name, device))
    samples: dict[str, list[float]] = {}
    for _ in range(_ROUNDS):
        for many, peer in zip(("", "", "many"), PEERS, strict=True):
            for name, value in _python(os.path.abspath(__file__), device, many, peer).items():
                samples.setdefault(name, []).append(value)
    medians = {name: statistics.median(values) for name, values in samples.items()}
    repeat = {"jitcu": medians.pop("repeat")}
    results = [
        Result(
            "Cached load, new process",
            "ms",
            medians,
            [Target("jitcu", slack=5), Target(_MANY, slack=25)],
        ),
        Result("Cached load, repeated", "ms", repeat, [Target("jitcu", slack=1)]),
    ]
    if device == "cpu":
        timed = "import time; t = time.perf_counter(); {}; print((time.perf_counter() - t) * 1e3)"
        imports = {
            statement: functools.partial(_python, "-c", timed.format(statement))
            for statement in ("import jitcu", "from jitcu import load_ops")
        }
        results.append(
            Result(
                "Import, bare interpreter",
                "ms",
                interleave(imports, 9),
                [Target("import jitcu", slack=50)],
            )
        )
    return results


if __name__ == "__main__":
    print(json.dumps(_child(sys.argv[1], bool(sys.argv[2]), sys.argv[3])))
