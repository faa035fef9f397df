"""Builds kernels with NVRTC, which is a library and no program."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jitcu_core import Compiler, Job, Plan, Probe, Report, Step, Toolchain
from jitcu_cuda import compiler_log
from jitcu_cuda.kernels import file as kernel_file
from jitcu_cuda.nvcc.flags import OPTIONS
from jitcu_cuda.nvrtc.find import INSTALL_HINT, find_nvrtc, load_nvrtc
from jitcu_cuda.nvrtc.headers import Folders, compile_tracked

_HERE = Path(__file__).parent
_INCLUDE_FLAG = re.compile(r"(?:-I|--include-path|-isystem|-idirafter)=?(.*)", re.S)
_FIXES = (
    (
        r'cannot open source file "(?:cuda|crt/|nv/|cooperative_groups|mma\.h|cub/|thrust/)',
        f"Install CUDA's headers with {INSTALL_HINT}.",
    ),
    (
        r'cannot open source file "(?:[a-z_]+|(?:std\w+|math|assert|string|float|limits)\.h)"',
        "NVRTC has no standard library. Math functions, printf and assert need no header, and "
        '<cuda/std/...> has much of the rest. Or pass toolchain="nvcc".',
    ),
    (
        r'"cuda(?:GridDependencySynchronize|TriggerProgrammaticLaunchCompletion)" is undefined',
        'NVRTC lacks that function. Write asm volatile("griddepcontrol.wait;" ::: "memory"), or '
        "griddepcontrol.launch_dependents for the trigger.",
    ),
    (
        r"invalid value for --gpu-architecture",
        "This NVRTC does not know that target. Install another release, or use other arches.",
    ),
    (
        r"kernel launch from __device__|device-side kernel launch",
        "NVRTC takes no host code. Put it under #ifndef __CUDACC_RTC__, or use load_ops.",
    ),
)

# The names whose sources needed what -minimal leaves out, so that their edits do not try it again.
_not_minimal: set[str] = set()


class NvrtcToolchain(Toolchain):
    name = "nvrtc"
    backend = "cuda"
    suffixes = (".cu",)
    options = OPTIONS

    def find(self, settings: Mapping[str, Any]) -> Compiler:
        kernel_file.warn_if_no_disassembler(settings)
        return find_nvrtc()

    def probe(self, compiler: Compiler) -> Probe:
        nvrtc = load_nvrtc(compiler.command[0])
        files = (*nvrtc.files, kernel_file.__file__)
        return Probe("NVRTC release {}.{}".format(*nvrtc.version), files)

    def plan(self, job: Job) -> Plan:
        raise ValueError("NVRTC compiles no host code. Use load_kernels, or the nvcc toolchain.")

    def plan_kernels(self, job: Job) -> Plan:
        flags, folders = _flags(job)
        kernel_file.check_job(job, flags)
        codes: dict[str, kernel_file.Code] = {}

        def compiling(target: str) -> Step:
            words, depfile = [f"-arch={target}", *flags], kernel_file.beside(job, target, "d")

            def action() -> str:
                codes[target], log = _compile(job, words, folders, depfile)
                # In the form that C compilers print, from which the cache learns what to watch.
                listed = "".join(f" {folder}\n" for folder in folders)
                return f'#include "..." search starts here:\n{listed}End of search list.\n{log}'

            return Step((*job.compiler.command, *words, str(job.units[0])), depfile, action=action)

        def pack() -> str:
            kernel_file.write(job, codes)
            return ""

        packing = Step(("pack", str(job.output)), action=pack)
        return kernel_file.plan_of(job, [list(map(compiling, job.targets)), [packing]])

    def read_log(self, text: str) -> Report:
        return compiler_log.read_nvcc_log(text)

    def advise(self, job: Job, log: str) -> str:
        own = (fix for pattern, fix in _FIXES if re.search(pattern, log))
        return next(own, "") or compiler_log.advise(log, job.probe.version)

    def dump(self, kind: str, library: Path) -> str:
        return kernel_file.dump(kind, library)


def _flags(job: Job) -> tuple[list[str], list[str]]:
    """All but the target's, and the folders in which they have NVRTC look for headers."""
    options, given, folders = job.options, [], list(job.include_paths)
    libraries = [flag for flag in job.cflags if re.match(r"-[DUI].|-i(system|dirafter).", flag)]
    words = iter([*job.settings["extra_cuda_cflags"], *libraries])
    for word in words:
        if match := _INCLUDE_FLAG.fullmatch(word):
            folders.append(os.path.abspath(match[1] or next(words, "")))
        elif word in ("-D", "-U"):
            given.append(word + next(words, ""))
        else:
            given.append(word)
    folders += _own_folders(job)

    # NVRTC has no --expt-relaxed-constexpr; with this, a plain constexpr function works as in nvcc.
    flags = ["-default-device", "-Xptxas=-v"]
    if not any(re.match(r"--?std\b", flag) for flag in given):
        flags += [f"-std=c++{options.cxx_standard}"]
    if options.debug:
        flags += ["-G"]
    else:
        flags += ["-lineinfo"] * options.generate_line_info
        flags += [f"-Xptxas=-O{options.opt_level}"] * (options.opt_level < 3)
    flags += ["--use_fast_math"] * options.fast_math
    flags += ["-DNDEBUG"] * (not options.enable_assertions)
    flags += [f"-Xptxas={option}" for option in job.settings["ptxas_options"]]
    # A hit in the driver's cache would skip ptxas, and so lose the kernels' resource figures.
    flags += ["-no-cache"] * (load_nvrtc(job.compiler.command[0]).version >= (12, 9))
    return [*flags, *(f"-I{folder}" for folder in folders), *given], folders


def _own_folders(job: Job) -> list[str]:
    return [*job.compiler.identity, str(_HERE / "include")]


def _compile(
    job: Job, flags: list[str], folders: Sequence[str], depfile: Path
) -> tuple[kernel_file.Code, str]:
    nvrtc, unit = load_nvrtc(job.compiler.command[0]), job.units[0]
    # -minimal saves a fifth of a small build, and leaves out textures and the device runtime.
    minimal = nvrtc.version >= (12, 4) and job.name not in _not_minimal
    where = Folders(folders, [job.include_paths[0], *_own_folders(job)])
    quick = flags + ["-minimal"] * minimal
    output, headers = compile_tracked(nvrtc, unit, quick, where, not job.forced)
    if not output.ok:  # no shortcut may be the cause of an error
        output, headers = compile_tracked(nvrtc, unit, flags, where, False)
        if output.ok:
            _not_minimal.add(job.name)
    if not output.ok:
        raise RuntimeError(output.log)
    if headers is not None:  # else the pipeline warns, and does not cache the build
        escaped = (re.sub(r"([ \t#])", r"\\\1", path) for path in headers)
        depfile.write_bytes(os.fsencode(f"kernels: {' '.join(escaped)}\n"))
    ptx = output.ptx.decode(errors="replace")
    return kernel_file.Code(output.cubin or output.ptx, ptx, output.symbols), output.log
