"""A jitcu plugin: the backend "c", which builds C11 with `cc`, and the library "zlib"."""

import os
from collections.abc import Mapping
from typing import Any

import jitcu_core as core

JITCU_INTERFACE = 1


class CBackend(core.Backend):
    name = "c"
    default_toolchain = "cc"
    device_types = (1,)  # DLPack's code for host memory

    def can_run(self) -> core.Status:
        return core.Status(True, "it runs on the host")


class CcToolchain(core.Toolchain):
    name = "cc"
    backend = "c"
    suffixes = (".c", ".cpp")  # source text is C; jitcu's entry code is always C++
    environment = core.DRIVER_ENVIRONMENT

    def find(self, settings: Mapping[str, Any]) -> core.Compiler:
        name = os.environ.get("CC") or "cc"
        if not (found := core.find_programs(name)):
            raise core.ToolchainNotFoundError(f"{name} was not found. Install gcc, or set CC.")
        return core.Compiler((found[0],), "CC or PATH", identity=core.program_identity(found))

    def probe(self, compiler: core.Compiler) -> core.Probe:
        return core.inspect_driver(compiler.command)

    def plan(self, job: core.Job) -> core.Plan:
        objects = [unit.with_suffix(".o") for unit in job.units]
        options = job.options
        flags = ["-fPIC", f"-O{options.opt_level}", *(f"-I{path}" for path in job.include_paths)]
        flags += ["-g"] * options.debug + ["-ffast-math"] * options.fast_math
        flags += [] if options.enable_assertions else ["-DNDEBUG"]
        flags += ["-Xpreprocessor", "-v"]  # lists the folders searched, which the cache watches
        # With gcc's unique symbols, a C++ template's static would outlive an edit.
        flags += ["-fno-gnu-unique"] * job.probe.version.startswith("gcc")

        compiles = []
        for unit, output in zip(job.units, objects, strict=True):
            standard = "-std=gnu11" if unit.suffix == ".c" else f"-std=c++{options.cxx_standard}"
            depfile = unit.with_suffix(".d")
            command = [*job.compiler.command, standard, *flags, *job.cflags]
            command += ["-MD", "-MF", str(depfile), "-c", str(unit), "-o", str(output)]
            compiles.append(core.Step(tuple(command), depfile, unit=unit))
        return core.Plan([compiles, [core.driver_link_step(job.compiler.command, job, objects)]])


class Zlib(core.ExternalLib):
    name = "zlib"
    header = "zlib.h"
    links = ("z",)
    env_vars = ("ZLIB_ROOT",)
    folders = ("$CONDA_PREFIX", "/usr/local", "/usr")
    install_hint = "Install zlib1g-dev or zlib-devel."


@core.hookimpl
def jitcu_backends() -> list[core.Backend]:
    return [CBackend()]


@core.hookimpl
def jitcu_toolchains() -> list[core.Toolchain]:
    return [CcToolchain()]


@core.hookimpl
def jitcu_external_libs() -> list[core.ExternalLib]:
    return [Zlib()]
