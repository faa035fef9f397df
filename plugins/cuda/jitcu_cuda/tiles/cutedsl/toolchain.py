"""Builds a CuTe DSL function: it is traced at each load, and on a miss compiled and linked."""

import dataclasses
import glob
import inspect
import sys
from collections.abc import Callable, Mapping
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
from jitcu_cuda.kernels import kernel_file
from jitcu_cuda.nvcc.toolchain import NvccToolchain

_RUNTIME = "libcuda_dialect_runtime_static.a"
_INSTALL = "Install it with `pip install nvidia-cutlass-dsl~=4.9.0`."


class CuteDslToolchain(NvccToolchain, Translator):
    """nvcc builds the host function that checks the arguments and calls the DSL's own."""

    name = "cutedsl"
    suffixes = (".cpp",)
    options = MappingProxyType({**NvccToolchain.options, "read_only": (), "keep_ir": False})
    plan_kernels = Translator.plan_kernels  # not nvcc's: a @cute.jit function launches by itself

    def find(self, settings: Mapping[str, Any]) -> Compiler:
        folders = map(glob.escape, package_folders("nvidia_cutlass_dsl")[:1])
        runtimes = [path for each in folders for path in glob.glob(f"{each}/cu*/lib/{_RUNTIME}")]
        if not runtimes:
            raise ToolchainNotFoundError(f"CuTe DSL is not installed. {_INSTALL}")
        kernel_file.warn_if_no_disassembler(settings)
        nvcc = super().find({**settings, "keep_sass": False})
        # The runtime for the oldest CUDA release works with every later one.
        return dataclasses.replace(nvcc, helpers={**nvcc.helpers, "runtime": min(runtimes)})

    def probe(self, compiler: Compiler) -> Probe:
        import importlib.metadata

        nvcc, root = super().probe(compiler), Path(compiler.helpers["runtime"]).parents[2]
        libraries = map(str, sorted(root.glob("*/cutlass/_mlir/_mlir_libs/*.so")))
        version = f"CuTe DSL {importlib.metadata.version('nvidia-cutlass-dsl')}, {nvcc.version}"
        return Probe(version, (*nvcc.files, *libraries), nvcc.facts)

    def translate(self, program: Program) -> Translation:
        from jitcu_cuda.tiles.cutedsl.trace import trace

        return trace(program)

    def prototype(self, source: object) -> Callable[..., Any] | None:
        if "cutlass" not in sys.modules or not callable(source):
            return None
        inner = inspect.unwrap(source if inspect.isroutine(source) else type(source).__call__)
        if not hasattr(inner, "_decorator_kind"):
            return None
        from jitcu_cuda.tiles.cutedsl.trace import prototype

        return prototype(source)

    def reduce(self, value: object) -> tuple[Any, ...] | None:
        if not inspect.isfunction(value) or not {"_dsl_cls", "set_name_prefix"} <= set(vars(value)):
            return None
        from jitcu_cuda.tiles.cutedsl.pickling import reduce

        return reduce(value)

    def plan(self, job: Job) -> Plan:
        traced = job.translated
        exports = [_export_step(job, target) for target in traced.targets]
        objects = [_object_path(job, target) for target in traced.targets]
        objects.append(Path(job.compiler.helpers["runtime"]))
        ldflags = (*job.ldflags, "-Wl,--wrap=puts", "-Wl,--wrap=abort")  # see host.h
        # The text names host.h without its folder, so that moving jitcu does not look like an edit.
        folders = (job.include_paths[0], str(Path(__file__).parents[1]), *job.include_paths[1:])
        host = super().plan(
            dataclasses.replace(job, objects=tuple(objects), ldflags=ldflags, include_paths=folders)
        )
        kept = [*host.artifacts, "*.mlir"]  # which is written only for keep_ir
        return Plan([exports, *host.stages], kept, ["*.ptx", "*.cubin"])

    def read_log(self, text: str, target: str = "") -> Report:
        from jitcu_cuda.tiles import compiler_log

        return compiler_log.read_log(text)

    def dump(self, kind: str, library: Path) -> str:
        if kind != "sass":
            return super().dump(kind, library)
        if cubins := sorted(library.parent.glob("*.cubin")):
            return kernel_file.disassemble([path.read_bytes() for path in cubins])
        raise JitcuError(f"{library.name} has no SASS to show.")


def _object_path(job: Job, target: str) -> Path:
    return job.folder / f"jitcu.export.{target}.o"


def _export_step(job: Job, target: str) -> Step:
    from jitcu_cuda.kernels.cubin import read_resources

    def action() -> Report:
        cubin, ptx, linked = job.translated.export(target, _object_path(job, target))
        kernel_file.target_path(job, target, "ptx").write_bytes(ptx)
        kernel_file.target_path(job, target, "cubin").write_bytes(cubin)
        if job.settings["keep_ir"]:
            listing = job.translated.modules[target].listing
            kernel_file.target_path(job, target, "mlir").write_bytes(listing)
        if job.settings["keep_sass"] and toolkit.find_tool("nvdisasm"):
            kernel_file.target_path(job, target, "sass").write_text(
                kernel_file.disassemble([cubin])
            )
        return Report("", kernels=read_resources({target: cubin}), inputs=linked)

    return Step(("cute.compile", job.translated.name, *job.translated.flags(target)), action=action)
