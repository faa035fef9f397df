"""Builds with nvcc, and links with its host compiler."""

import dataclasses
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from jitcu_core import (
    DRIVER_ENVIRONMENT,
    Compiler,
    JitcuError,
    Job,
    Plan,
    Probe,
    Report,
    Step,
    Toolchain,
    ToolchainNotFoundError,
    driver_link_step,
    run_probe,
)
from jitcu_cuda import compiler_log, toolkit
from jitcu_cuda.device import driver
from jitcu_cuda.kernels import file as kernel_file
from jitcu_cuda.nvcc import kernels as nvcc_kernels
from jitcu_cuda.nvcc.flags import (
    FLAG_VARIABLES,
    OPTIONS,
    NvccFlags,
    check_path,
    checked_flag,
    host_arguments,
    sort_flags,
    user_flags,
)
from jitcu_cuda.nvcc.staged import steps as staged
from jitcu_cuda.targets import gencode_flag

_PROFILE_VARIABLES = ("INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES", "CUDAFE_FLAGS", "PTXAS_FLAGS")
_NO_DISASSEMBLER = (
    "SASS needs cuobjdump and nvdisasm, which were not found. "
    "Install them with `pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm`."
)


class NvccToolchain(Toolchain):
    name = "nvcc"
    backend = "cuda"
    suffixes: tuple[str, ...] = (".cu", ".cpp", ".cc", ".cxx", ".c")
    environment = (*DRIVER_ENVIRONMENT, *FLAG_VARIABLES, *_PROFILE_VARIABLES, staged.SWITCH)
    options = MappingProxyType({**OPTIONS, "nvcc_keep": False})

    def adjust(self, settings: dict[str, Any]) -> dict[str, Any]:
        if settings["nvcc_keep"] or os.environ.get("JITCU_NVCC_KEEP") == "1":
            settings |= {"nvcc_keep": True, "keep_sass": True}
        return settings

    def find(self, settings: Mapping[str, Any]) -> Compiler:
        flags = _user_flags(settings)
        compiler = toolkit.find_nvcc(flags.values.get("-ccbin"))
        if any(
            re.fullmatch(r"(-arch=|--gpu-architecture=)?native", flag) for flag in flags.compile
        ):
            gpus = map(str, driver.devices().capabilities)
            compiler = dataclasses.replace(compiler, identity=(*compiler.identity, *gpus))
        if settings["keep_sass"]:
            helpers = _disassemblers(compiler.command[0])
            if not helpers:
                warnings.warn(_NO_DISASSEMBLER, RuntimeWarning, stacklevel=2)
            compiler = dataclasses.replace(compiler, helpers={**compiler.helpers, **helpers})
        return compiler

    def probe(self, compiler: Compiler) -> Probe:
        return toolkit.probe_nvcc(compiler)

    def plan(self, job: Job) -> Plan:
        check_path(str(job.folder.parent.parent), "cache folder (JITCU_CACHE_DIR)")
        flags = _user_flags(job.settings)
        nvcc = [job.probe.facts["nvcc"], "-ccbin", job.compiler.helpers["host"]]
        nvcc += [*map(gencode_flag, job.targets), *_host_flags(job, flags)]
        env = toolkit.NVCC_ENVIRONMENT

        objects = [unit.with_suffix(".o") for unit in job.units]
        compiles = []
        for unit, output in zip(job.units, objects, strict=True):
            depfile = unit.with_suffix(".d")
            command = [
                *nvcc,
                "-c",
                *_compile_flags(job, flags),
                "--keep",
                "--keep-dir",
                str(job.folder),
            ]
            command += ["-MD", "-MF", str(depfile), str(unit), "-o", str(output)]
            step = Step(tuple(command), depfile, env=env, unit=unit)
            compiles.append(staged.with_staging(step, job, _host_words(job, flags)))
        stages = [compiles]

        if flags.links_device_code:
            linked = job.folder / "device.link.o"
            inputs = [*map(str, objects), *_device_link_inputs(job, flags)]
            inputs += [f"-L{path}" for path in job.probe.facts["library_paths"]]
            command = [*nvcc, "-dlink", "-Xnvlink=-v", *flags.compile, *inputs, "-o", str(linked)]
            stages.append([Step(tuple(command), env=env)])
            objects.append(linked)
        stages.append([_link_step(job, flags, objects)])

        settings = job.settings
        artifacts = [f"*.{kind}" for kind in ("ptx", "cubin", "sass") if settings[f"keep_{kind}"]]
        if "cuobjdump" in job.compiler.helpers:
            stages.append([_sass_step(job)])
        return Plan(stages, ["*"] if settings["nvcc_keep"] else artifacts, retained=["*.ptx"])

    def plan_kernels(self, job: Job) -> Plan:
        check_path(str(job.folder.parent.parent), "cache folder (JITCU_CACHE_DIR)")
        flags = _user_flags(job.settings)
        kernel_file.check_job(job, flags.compile)
        nvcc = [job.probe.facts["nvcc"], "-ccbin", job.compiler.helpers["host"]]
        return nvcc_kernels.plan(
            job, [*nvcc, *_host_flags(job, flags), *_compile_flags(job, flags)]
        )

    def read_log(self, text: str) -> Report:
        return compiler_log.read_nvcc_log(text)

    def advise(self, job: Job, log: str) -> str:
        return compiler_log.advise(log, job.probe.version)

    def dump(self, kind: str, library: Path) -> str:
        if kernel_file.is_one(library):
            return kernel_file.dump(kind, library)
        if kind == "ptx" and (files := sorted(library.parent.glob("*.ptx"))):
            return "\n".join(path.read_text(errors="replace") for path in files)
        if kind != "sass":
            raise JitcuError(f"{library.name} has no {kind.upper()} to show.")
        try:
            nvcc = toolkit.find_nvcc(None).command[0]
        except ToolchainNotFoundError:
            nvcc = None
        if not (tools := _disassemblers(nvcc)):
            raise JitcuError(_NO_DISASSEMBLER)
        return _disassemble(tools, library)


def _user_flags(settings: Mapping[str, Any]) -> NvccFlags:
    return sort_flags(user_flags(settings["extra_cuda_cflags"]))


def _host_flags(job: Job, flags: NvccFlags) -> list[str]:
    return host_arguments(_host_words(job, flags), str(job.folder / "host.flags"))


def _host_words(job: Job, flags: NvccFlags) -> list[str]:
    words = ["-fPIC", *(f"-I{path}" for path in job.include_paths)]
    # Unique symbols are shared by all libraries, so a template's static would outlive an edit.
    # And a header must be listed by the path that was searched, not by where a link led.
    words += ["-fno-gnu-unique", "-fno-canonical-system-headers"] * job.probe.facts[
        "host"
    ].startswith("gcc")
    words += ["-Xpreprocessor", "-v"]  # lists the folders searched, which the cache watches
    words += [flag for flag in (*flags.host, *job.cflags) if not flag.startswith("-std=c++")]
    return words


def _compile_flags(job: Job, flags: NvccFlags) -> list[str]:
    options, host = job.options, (*flags.host, *job.cflags)
    # The user's flag replaces ours: nvcc warns about a repeat, and puts its -O after the host's.
    words = []
    if "-O" not in flags.values and not any(flag.startswith("-O") for flag in host):
        words += [f"-O{options.opt_level}"]
    if "-std" not in flags.values:
        given = [flag for flag in host if flag.startswith("-std=c++")]
        words += given[-1:] or [f"-std=c++{options.cxx_standard}"]
    if options.debug or not {"-G", "--device-debug"}.isdisjoint(flags.compile):
        words += ["-g", "-G"]
    else:
        words += ["-lineinfo"] * options.generate_line_info
        words += [f"-Xptxas=-O{options.opt_level}"] * (options.opt_level < 3)
    words += ["--use_fast_math"] * options.fast_math
    words += ["-DNDEBUG"] * (not options.enable_assertions)
    words += ["--expt-relaxed-constexpr", "-Xptxas=-v"]
    words += ["--extended-lambda"] * any(map(_has_device_lambdas, job.units))
    words += [f"-Xptxas={option}" for option in job.settings["ptxas_options"]]
    return [*map(checked_flag, words), *flags.compile]


def _has_device_lambdas(unit: Path) -> bool:
    """Whether the unit's source uses parallel.h. The flag would add 40% to any other small build."""
    paths = re.findall(rb'^#include "(.+)"$', unit.read_bytes(), re.MULTILINE)
    texts = (Path(os.fsdecode(path)).read_bytes() for path in paths if os.path.isfile(path))
    return any(b"jitcu/parallel.h" in text or b"JITCU_LAMBDA" in text for text in texts)


def _device_link_inputs(job: Job, flags: NvccFlags) -> list[str]:
    """The archives and objects in which the device linker may find code."""
    words = [*map(str, job.objects), *flags.link, *job.ldflags]
    inputs = [
        word
        for word, previous in zip(words, ["", *words], strict=False)
        if previous != "-Xlinker" and re.fullmatch(r"-L.+|-l[^:].*|[^-].*\.[ao]", word)
    ]
    for word in inputs:
        check_path(checked_flag(word) if word.startswith("-l") else word, "device link input")
    return [word for word in inputs if word != "-lcuda"]


def _link_step(job: Job, flags: NvccFlags, objects: list[Path]) -> Step:
    folders = job.probe.facts["library_paths"]
    runtime = [f"-L{folder}" for folder in folders] + ["-lcudadevrt"] * flags.links_device_code
    cudart = flags.values.get("-cudart", "static")
    runtime += {"static": ["-lcudart_static"], "shared": ["-lcudart"]}.get(cudart, [])
    # So that the toolkit's other libraries, such as cuBLAS, are found at load.
    for folder in folders:
        runtime += [] if folder.endswith("stubs") else ["-Xlinker", "-rpath", "-Xlinker", folder]
    runtime += ["-lrt", "-ldl"]
    # guard.h defines the wrapper, and a library with no function to bind does not include it.
    if any(b'/guard.h"' in unit.read_bytes() for unit in job.units):
        runtime += ["-Wl,--wrap=__cudaPushCallConfiguration"]
    # The driver's functions are found at load; naming it would tie the library to having one.
    ldflags = tuple(flag for flag in (*flags.link, *job.ldflags) if flag != "-lcuda")
    ldflags = tuple(_versioned(flag, folders) for flag in ldflags)
    job = dataclasses.replace(job, cflags=(*flags.host, *job.cflags), ldflags=ldflags)
    runtime = [_versioned(flag, folders) for flag in runtime]
    return driver_link_step([job.compiler.helpers["host"]], job, objects, runtime, quick=True)


def _versioned(flag: str, folders: Sequence[str]) -> str:
    """NVIDIA's wheels have libcublas.so.13 and no libcublas.so, so -lcublas must name the file."""
    if not re.fullmatch(r"-l\w+", flag):
        return flag
    names = sorted(
        path.name for folder in folders for path in Path(folder).glob(f"lib{flag[2:]}.so*")
    )
    return f"-l:{names[0]}" if names and not names[0].endswith(".so") else flag


def _disassemblers(nvcc: str | None) -> dict[str, str]:
    cuobjdump, nvdisasm = (toolkit.find_tool(name, nvcc) for name in ("cuobjdump", "nvdisasm"))
    return {"cuobjdump": cuobjdump, "nvdisasm": nvdisasm} if cuobjdump and nvdisasm else {}


def _disassemble(tools: Mapping[str, str], library: Path) -> str:
    env = {"PATH": os.path.dirname(tools["nvdisasm"])}
    try:
        return run_probe([tools["cuobjdump"], "--dump-sass", str(library)], env)
    except ToolchainNotFoundError as error:
        if "does not contain device code" in str(error):
            return ""
        raise


def _sass_step(job: Job) -> Step:
    def write() -> str:
        listing = _disassemble(job.compiler.helpers, job.output)
        job.units[0].with_suffix(".sass").write_text(listing, errors="replace")
        return ""

    return Step((job.compiler.helpers["cuobjdump"], "--dump-sass", str(job.output)), action=write)
