"""Torch extensions: jitcu.cpp_extension beside torch's own load_inline, on the same sources."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from contestants import can_run
from extension_programs import PROGRAMS, Program
from harness import Result, Target, interleave, milliseconds
from torch.utils import cpp_extension

import jitcu
from jitcu.cpp_extension import load_inline

_ROUNDS = 2  # each of torch's builds takes up to a minute
_BUILDS_IN_A_TURN = len(PROGRAMS)
_CALLS = 500
_NEEDS_TORCH = "\nstd::string show(torch::Tensor x) { return c10::str(x.key_set()); }\n"
_NEW_PROCESS = """
import importlib, json, sys, time, torch
if torch.cuda.is_available():
    torch.zeros(1, device="cuda")
times = [time.perf_counter()]
load_inline = importlib.import_module(sys.argv[1]).load_inline
for arguments in json.loads(sys.argv[2]):
    load_inline(**arguments)
    times.append(time.perf_counter())
print((times[1] - times[0]) * 1e3, (times[2] - times[1]) * 1e3)
"""


def measure(device: str) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCH_EXTENSIONS_DIR"] = folder
        built: list[dict[str, Any]] = []  # the arguments of torch's builds
        yield _builds(device, built)
        yield _fallback(device)
        if device == "cpu":
            yield _emulated_build()
        if can_run(device):
            yield _call(device, built[0])
        yield from _cached_loads(built[:2])


_serial = itertools.count(1)


def _arguments(program: Program, device: str, name: str = "", more: str = "") -> dict[str, Any]:
    """Every call gives other kernel and host code, and without `name` another function too."""
    number = next(_serial)
    function = name or f"{program.name}{number}"
    declaration = program.declaration.replace("FUNCTION", function)
    code = program.code[device].replace("FUNCTION", function).replace("NUMBER", str(number))
    sources = {"cpp_sources": code + more}
    if device == "cuda":
        sources = {"cpp_sources": declaration + more, "cuda_sources": code}
    return {"name": function, "functions": [function], **sources}


def _builds(device: str, built: list[dict[str, Any]]) -> Result:
    programs = itertools.cycle(PROGRAMS)

    def lean(arguments: dict[str, Any]) -> None:
        info = jitcu.build_info(load_inline(**arguments))
        assert info.headers == "lean" and not info.cached

    def mistake(arguments: dict[str, Any]) -> None:
        key = "cuda_sources" if device == "cuda" else "cpp_sources"
        arguments[key] = arguments[key].replace("x[i]", "x[idx]", 1)
        with contextlib.suppress(jitcu.CompilationError):
            load_inline(**arguments)
            raise AssertionError("it should have failed")

    def turn(work: Callable[[dict[str, Any]], None], is_edit: bool) -> Callable[[], float]:
        def timed() -> float:
            program = next(programs)
            arguments = _arguments(program, device, program.name if is_edit else "")
            return milliseconds(lambda: work(arguments))

        return lambda: sorted(timed() for _ in range(_BUILDS_IN_A_TURN))[_BUILDS_IN_A_TURN // 2]

    def peer() -> float:
        built.append(_arguments(PROGRAMS[len(built)], device))
        return milliseconds(lambda: cpp_extension.load_inline(**built[-1]))

    ours = {"new": turn(lean, False), "edited": turn(lean, True), "a mistake": turn(mistake, True)}
    first = {"first in an empty cache": milliseconds(lambda: lean(_arguments(PROGRAMS[0], device)))}
    for contestant in ours.values():  # the precompiled headers, and the list of torch's names
        contestant()
    medians = interleave(ours | {"load_inline": peer}, _ROUNDS)
    targets = [Target(name, "load_inline", 0.04) for name in ours]
    return Result("Build of a torch extension", "ms", first | medians, targets)


def _emulated_build() -> Result:
    programs = itertools.cycle(PROGRAMS)

    def cold(kind: str) -> Callable[[], float]:
        def timed() -> float:
            arguments = _arguments(next(programs), kind)
            with (
                tempfile.TemporaryDirectory() as cache,
                mock.patch.dict(os.environ, JITCU_CACHE_DIR=cache),
            ):
                return milliseconds(lambda: load_inline(**arguments, backend="cpu"))

        return lambda: sorted(timed() for _ in range(_BUILDS_IN_A_TURN))[_BUILDS_IN_A_TURN // 2]

    medians = interleave({"emulated": cold("cuda"), "its C++ twin": cold("cpu")}, 3)
    work = "Build of a CUDA extension for the CPU, in an empty cache"
    return Result(work, "ms", medians, [Target("emulated", slack=2000)])


def _fallback(device: str) -> Result:
    def ours() -> float:
        arguments, modules = _arguments(PROGRAMS[0], device, more=_NEEDS_TORCH), []
        took = milliseconds(lambda: modules.append(load_inline(**arguments)))
        assert jitcu.build_info(modules[0]).headers == "torch"
        return took

    def peer() -> float:
        arguments = _arguments(PROGRAMS[0], device, more=_NEEDS_TORCH)
        return milliseconds(lambda: cpp_extension.load_inline(**arguments))

    medians = interleave({"jitcu": ours, "load_inline": peer}, 1)
    work = "First build of an extension that needs torch's own headers"
    return Result(work, "ms", medians, [Target("jitcu", "load_inline", 0.9)])


def _cached_loads(built: list[dict[str, Any]]) -> list[Result]:
    for arguments in built:
        load_inline(**arguments)
    modules = {"jitcu": "jitcu.cpp_extension", "load_inline": "torch.utils.cpp_extension"}
    samples: dict[str, list[list[float]]] = {name: [] for name in modules}
    for _, name in itertools.product(range(3), modules):
        command = [sys.executable, "-c", _NEW_PROCESS, modules[name], json.dumps(built)]
        samples[name].append([*map(float, subprocess.check_output(command).split())])
    works = ("Cached extension in a new process, with the imports", "A second one in that process")
    return [
        Result(
            work,
            "ms",
            {name: sorted(row[column] for row in rows)[1] for name, rows in samples.items()},
            [Target("jitcu", "load_inline", 0.5)],
        )
        for column, work in enumerate(works)
    ]


def _call(device: str, arguments: dict[str, Any]) -> Result:
    x = torch.randn(256, device=device)
    loaders = {"jitcu": load_inline, "load_inline": cpp_extension.load_inline}
    functions = {n: getattr(load(**arguments), arguments["name"]) for n, load in loaders.items()}
    assert torch.equal(functions["jitcu"](x), functions["load_inline"](x))

    def timer(function: Callable[..., Any]) -> Callable[[], float]:
        def timed() -> float:
            started = time.perf_counter()
            for _ in range(_CALLS):
                function(x)
            took = time.perf_counter() - started
            if device == "cuda":
                torch.cuda.synchronize()
            return took / _CALLS * 1e6

        return timed

    contestants = functions | {"torch.empty_like alone": torch.empty_like}
    medians = interleave({name: timer(each) for name, each in contestants.items()}, 101)
    work = "A call that allocates its output" + (" and launches" if device == "cuda" else "")
    return Result(work, "us", medians, [Target("jitcu", "load_inline", 0.7)])
