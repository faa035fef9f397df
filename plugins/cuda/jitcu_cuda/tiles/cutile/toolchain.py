"""Builds a cuTile kernel: its front end makes Tile IR at each load, and tileiras a cubin on a miss."""

import functools
import glob
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from jitcu_core import (
    Compiler,
    Job,
    Plan,
    Probe,
    Program,
    Report,
    Step,
    ToolchainNotFoundError,
    Translation,
    Translator,
    find_programs,
    package_folders,
    run_probe,
)
from jitcu_cuda import toolkit
from jitcu_cuda.kernels import kernel_file
from jitcu_cuda.options import kept_files
from jitcu_cuda.tiles.cutile import REQUIREMENTS

_INSTALL = f"Install it with `pip install {REQUIREMENTS}`."
_HELPERS = ("bin/ptxas", "lib*/libnvvm.so*", "nvvm/lib64/libnvvm.so*", "nvvm/libdevice/*.bc")


class CuTileToolchain(Translator):
    name = "cutile"
    backend = "cuda"
    suffixes = (".cu",)
    options = MappingProxyType({"keep_cubin": False, "keep_sass": False, "keep_ir": False})

    def find(self, settings: Mapping[str, Any]) -> Compiler:
        packages = package_folders("cuda/tile")
        if not packages:
            raise ToolchainNotFoundError(f"cuTile (cuda-tile) is not installed. {_INSTALL}")
        kernel_file.warn_if_no_disassembler(settings)
        for origin, name in _places():
            if found := find_programs(name):
                return Compiler((os.path.realpath(found[0]),), origin, identity=(packages[0],))
        tried = "; ".join(f"{origin} (no {name})" for origin, name in dict.fromkeys(_places()))
        raise ToolchainNotFoundError(f"tileiras was not found.\nTried: {tried}.\n{_INSTALL}")

    def probe(self, compiler: Compiler) -> Probe:
        root, version = glob.escape(_root(compiler)), Path(compiler.identity[0], "VERSION")
        files = [path for pattern in _HELPERS for path in sorted(glob.glob(f"{root}/{pattern}"))]
        return Probe(
            f"cuTile {version.read_text().strip()}, tileiras release {_release(compiler)}",
            (*compiler.command, *files, str(version)),
        )

    def translate(self, program: Program) -> Translation:
        from jitcu_cuda.tiles.cutile.trace import trace

        release = program.packed_version.rpartition(" ")[2] or _release(program.compiler)
        return trace(program, ".".join(release.split(".")[:2]))

    def prototype(self, source: Any) -> Callable[..., Any] | None:
        if not _is_kernel(source):
            return None
        from jitcu_cuda.tiles.cutile.trace import prototype

        return prototype(source)

    def reduce(self, value: Any) -> tuple[Any, ...] | None:
        kind: Any = type(value)
        by_target: Any = getattr(sys.modules.get("cuda.tile"), "ByTarget", None)
        if by_target and kind is by_target:
            # The marker of a missing default would not be itself after a pickle.
            default = {"default": value._default} if isinstance(value._default, int | None) else {}
            return functools.partial(kind, **value._by_target, **default), ()
        if not _is_kernel(value):
            return None
        return functools.partial(kind, **vars(value._compiler_options)), (value._pyfunc,)

    def plan_kernels(self, job: Job) -> Plan:
        from jitcu_cuda.kernels.cubin import read_resources

        traced, options = job.translated, job.options
        # tileiras takes ptxas and NVVM from there, and fails with those of another release.
        env = dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), _root(job.compiler))
        cubins = {target: kernel_file.target_path(job, target, "out") for target in traced.codes}
        compiles = []
        for target, code in traced.codes.items():
            source = kernel_file.target_path(job, target, "tileirbc")
            source.write_bytes(code.bytecode)
            if job.settings["keep_ir"]:
                kernel_file.target_path(job, target, "tileir").write_text(traced.listings[target])
            flags = [f"-O{min(code.opt_level, options.opt_level)}"]
            if options.debug:
                flags = ["-O0", "--device-debug"]
            elif options.generate_line_info:
                flags.append("--lineinfo")
            files = (str(source), "-o", str(cubins[target]))
            command = (*job.compiler.command, f"--gpu-name={code.chip}", *flags, *files)
            compiles.append(Step(command, env=env))

        def pack() -> Report:
            images = {target: path.read_bytes() for target, path in cubins.items()}
            kernel_file.pack(job, traced.contents, images)
            return Report("", kernels=read_resources(images))

        kept = kept_files(job) + (["*.tileir", "*.tileirbc"] if job.settings["keep_ir"] else [])
        return Plan([compiles, [Step(("pack", str(job.output)), action=pack)]], kept)

    def read_log(self, text: str, target: str = "") -> Report:
        from jitcu_cuda.tiles import compiler_log

        return compiler_log.read_log(text)

    def advise(self, job: Job, log: str) -> str:
        if "--gpu-name option" in log:
            return "This tileiras does not know that target. Use other arches, or a later release."
        return f"Check the kernel at {job.translated.place}."

    def dump(self, kind: str, library: Path) -> str:
        return kernel_file.dump(kind, library)


def _is_kernel(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("cuda.tile"), "kernel", ()))


def _places() -> Iterator[tuple[str, str]]:
    """As in cuTile, the wheels and PATH come first: CUDA_HOME is often an older toolkit, for nvcc."""
    for root in toolkit.wheel_roots():
        yield toolkit.WHEELS, f"{root}/bin/tileiras"
    yield "PATH", "tileiras"
    for origin, root in toolkit.cuda_roots():
        yield origin, f"{root}/bin/tileiras"


def _root(compiler: Compiler) -> str:
    return str(Path(compiler.command[0]).parent.parent)


def _release(compiler: Compiler) -> str:
    return _ask_release(compiler.command[0], os.stat(compiler.command[0]).st_ctime_ns)


@functools.cache
def _ask_release(tileiras: str, changed_ns: int) -> str:
    if found := re.search(r", V(\d+\.\d+[\d.]*)", run_probe([tileiras, "--version"])):
        return found[1]
    raise ToolchainNotFoundError(f"{tileiras} does not say which release it is. {_INSTALL}")
