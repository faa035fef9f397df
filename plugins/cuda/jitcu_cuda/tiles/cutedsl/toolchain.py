"""Builds a CuTe DSL function: it is traced at each load, and on a miss compiled and linked."""

import dataclasses
import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from jitcu_core import (
    Compiler,
    JitcuError,
    Job,
    Plan,
    Probe,
    Program,
    Report,
    Step,
    ToolchainNotFoundError,
    Translation,
    Translator,
    package_folders,
)
from jitcu_cuda import toolkit
from jitcu_cuda.kernels import file as kernel_file
from jitcu_cuda.nvcc.toolchain import NvccToolchain
from jitcu_cuda.tiles import compiler_log

_RUNTIME = "libcuda_dialect_runtime_static.a"
_INSTALL = 'Install it with `pip install ".[cutedsl]"` in a clone of jitcu.'


class CuteDslToolchain(NvccToolchain, Translator):
    """nvcc builds the host function that checks the arguments and calls the DSL's own."""

    name = "cutedsl"
    suffixes = (".cpp",)
    options = MappingProxyType({**NvccToolchain.options, "read_only": ()})

    def find(self, settings: Mapping[str, Any]) -> Compiler:
        folders = map(glob.escape, package_folders("nvidia_cutlass_dsl")[:1])
        # The oldest release's works with every later CUDA runtime.
        if not (found := sorted(p for f in folders for p in glob.glob(f"{f}/cu*/lib/{_RUNTIME}"))):
            raise ToolchainNotFoundError(
                f"CuTe DSL (nvidia-cutlass-dsl) is not installed. {_INSTALL}"
            )
        kernel_file.warn_if_no_disassembler(settings)
        nvcc = super().find({**settings, "keep_sass": False})
        return dataclasses.replace(nvcc, helpers={**nvcc.helpers, "runtime": found[0]})

    def probe(self, compiler: Compiler) -> Probe:
        import importlib.metadata

        nvcc, root = super().probe(compiler), Path(compiler.helpers["runtime"]).parents[2]
        own = map(str, [*sorted(root.glob("*/cutlass/_mlir/_mlir_libs/*.so")), *_own_modules()])
        version = f"CuTe DSL {importlib.metadata.version('nvidia-cutlass-dsl')}, {nvcc.version}"
        return Probe(version, (*nvcc.files, *own), nvcc.facts)

    def translate(self, program: Program) -> Translation:
        if program.launched:
            raise ValueError("A @cute.jit function launches its kernels itself. Use load_ops.")
        from jitcu_cuda.tiles.cutedsl.trace import trace

        return trace(program)

    def plan(self, job: Job) -> Plan:
        traced = job.translated
        exports = [_export_step(job, target) for target in traced.targets]
        objects = [job.folder / f"{_stem(target)}.o" for target in traced.targets]
        objects.append(Path(job.compiler.helpers["runtime"]))
        ldflags = (*job.ldflags, "-Wl,--wrap=puts", "-Wl,--wrap=abort")  # see host.h
        host = super().plan(dataclasses.replace(job, objects=tuple(objects), ldflags=ldflags))
        return Plan([exports, *host.stages], host.artifacts, ["*.ptx", "*.cubin"])

    def read_log(self, text: str) -> Report:
        return compiler_log.read_log(text)

    def dump(self, kind: str, library: Path) -> str:
        if kind != "sass":
            return super().dump(kind, library)
        if cubins := sorted(library.parent.glob("*.cubin")):
            return kernel_file.disassemble([path.read_bytes() for path in cubins])
        raise JitcuError(f"{library.name} has no SASS to show.")


def _own_modules() -> list[Path]:
    here = Path(__file__).parent
    return [
        *map(here.joinpath, ("toolchain.py", "trace.py", "../compiler_log.py")),
        here.parents[1] / "nvcc/toolchain.py",
    ]


def _stem(target: str) -> str:
    return f"jitcu.export.{target}"


def _export_step(job: Job, target: str) -> Step:
    traced, depfile = job.translated, job.folder / f"{_stem(target)}.d"

    def action() -> str:
        cubin, ptx, linked = traced.export(target, job.folder / f"{_stem(target)}.o")
        escaped = (re.sub(r"([ \t#])", r"\\\1", path) for path in linked)
        depfile.write_bytes(os.fsencode(f"export: {' '.join(escaped)}\n"))
        kernel_file.beside(job, target, "ptx").write_bytes(ptx)
        kernel_file.beside(job, target, "cubin").write_bytes(cubin)
        if job.settings["keep_sass"] and toolkit.find_tool("nvdisasm", None):
            kernel_file.beside(job, target, "sass").write_text(kernel_file.disassemble([cubin]))
        return compiler_log.resource_lines(cubin, target)

    return Step(("cute.compile", traced.name, *traced.flags(target)), depfile, action=action)
