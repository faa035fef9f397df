"""Builds with the system's C++ compiler: `CXX`, else g++ or clang++."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from jitcu_core import (
    DRIVER_ENVIRONMENT,
    Compiler,
    Job,
    Plan,
    Probe,
    Step,
    Toolchain,
    ToolchainNotFoundError,
    driver_link_step,
    find_programs,
    inspect_driver,
    program_identity,
)
from jitcu_cpu.emulator import plan as emulation

_NAMES = ("g++", "clang++", "c++")
_DRAFT_NAMES = {23: "2b", 26: "2c"}  # which older compilers need, and newer ones still take


class CxxToolchain(Toolchain):
    name = "cxx"
    backend = "cpu"
    suffixes = (".cpp", ".cc", ".cxx", ".c")
    options = emulation.OPTIONS
    environment = DRIVER_ENVIRONMENT

    def find(self, settings: Mapping[str, Any]) -> Compiler:
        if setting := os.environ.get("CXX", "").strip():
            return _from_setting(setting)
        for name in _NAMES:
            if found := find_programs(name):
                return Compiler((found[0],), "PATH", identity=program_identity(found))
        raise ToolchainNotFoundError(
            f"no C++ compiler was found.\nTried: CXX (unset); PATH (no {', '.join(_NAMES)}).\n"
            "Install g++ or clang++, or set CXX to one."
        )

    def probe(self, compiler: Compiler) -> Probe:
        return inspect_driver(compiler.command)

    def plan(self, job: Job) -> Plan:
        flags = [*_code_flags(job), *["-ffast-math"] * job.options.fast_math, *_header_flags(job)]
        compiles = []
        for unit in job.units:
            is_c = unit.suffix == ".c"
            language = ["-x", "c"] if is_c else [_standard(job)]
            # A -std flag is for the units of its own language.
            extra = [f for f in job.cflags if not f.startswith("-std=") or ("++" in f) != is_c]
            depfile = unit.with_suffix(".d")
            command = [*job.compiler.command, "-c", *language, *flags, *extra]
            command += ["-MD", "-MF", str(depfile), str(unit), "-o", str(unit.with_suffix(".o"))]
            compiles.append(Step(tuple(command), depfile, unit=unit))
        objects = [unit.with_suffix(".o") for unit in job.units]
        return Plan([compiles, [driver_link_step(job.compiler.command, job, objects, quick=True)]])

    def plan_kernels(self, job: Job) -> Plan:
        return emulation.plan(job, [_standard(job), *_code_flags(job)], _header_flags(job))

    def advise(self, job: Job, log: str) -> str:
        if emulation.is_emulated(job):
            return emulation.advise(log)
        is_for_gpu = re.search(r"error: .*'(__global__|__device__|cudaStream_t)'", log)
        fix = 'This is CUDA source. Load it with backend="cuda", or its kernels with load_kernels.'
        return fix if is_for_gpu else ""


def _standard(job: Job) -> str:
    return f"-std=c++{_DRAFT_NAMES.get(job.options.cxx_standard, job.options.cxx_standard)}"


def _code_flags(job: Job) -> list[str]:
    options = job.options
    flags = [f"-O{options.opt_level}", "-fPIC", "-pthread", "-pipe"]
    # Unique symbols are shared by all libraries, so a template's static would outlive an edit.
    # And a header must be listed by the path that was searched, not by where a link led.
    if job.probe.version.startswith("gcc"):
        flags += ["-fno-gnu-unique", "-fno-canonical-system-headers"]
    return flags + (["-g"] if options.debug else ["-g1"] * options.generate_line_info)


def _header_flags(job: Job) -> list[str]:
    flags = ["-DNDEBUG"] * (not job.options.enable_assertions)
    flags += [f"-I{path}" for path in job.include_paths]
    return [*flags, "-Xpreprocessor", "-v"]  # lists the folders searched, which the cache watches


def _from_setting(setting: str) -> Compiler:
    # CXX is a path, which may hold spaces, or a command such as "ccache g++ -m64".
    try:
        words = [setting] if find_programs(setting) else shlex.split(setting)
    except ValueError:
        words = [setting]
    if not (found := find_programs(words[0])):
        raise ToolchainNotFoundError(
            f"CXX is {setting!r}, and there is no such program.\n"
            "Set it to a C++ compiler, or unset it to use g++ or clang++ from PATH."
        )
    launched = [path for word in words[1:2] for path in find_programs(word)]
    return Compiler((found[0], *words[1:]), "CXX", identity=(*program_identity(found), *launched))
