"""The build for `load_kernels`: preprocess the CUDA source, rewrite it as C++, and compile that."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType

from jitcu_core import Job, Plan, Step, driver_link_step
from jitcu_cpu.emulator.instrumentation import Instrumentation

_INCLUDE_DIR = Path(__file__).with_name("cuda_include")
_HOOKS = _INCLUDE_DIR / "emulator/hooks.cpp"
EMULATOR_OPTIONS = MappingProxyType(
    {"shuffle_seed": -1, "strict_barriers": True, "emulated_arch": 90, "check_races": False}
)

# These make C++ behave as on a GPU, or at least alike on every CPU. -ffast-math is never passed,
# since a GPU's fast math keeps inf and NaN.
_SEMANTICS = "-fno-strict-aliasing -fsigned-char -ffp-contract=off -fno-math-errno"
# The warnings are about code that CUDA allows, or that only looks odd once it is preprocessed. gcc's
# SLP vectoriser would pack the stores to threadIdx, and then assume that any pointer can reach it.
_UNIT_FLAGS = {
    "gcc": "-Wno-narrowing -Wno-psabi -fno-tree-slp-vectorize -fno-trapping-math "
    "-fstack-clash-protection",
    "clang": "-Wno-c++11-narrowing -Wno-parentheses-equality -Wno-constant-logical-operand "
    "-Wno-unused-value -Wno-tautological-compare -Wno-undefined-inline",
}

# What the emulator lacks, by the pattern of the compiler's error about it.
_UNSUPPORTED = {
    r"inline PTX|inline_ptx_": "Inline PTX",
    r"nvcuda|wmma|mma\.h": "Tensor cores",
    r"CUtensorMap|__pipeline_|memcpy_async|cuda/(pipeline|barrier|ptx)|cuda_pipeline|__cvta_": (
        "TMA and asynchronous copies"
    ),
    r"this_cluster|cluster_group|__cluster": "Thread block clusters",
    r"['\"](tex\dD|surf\dD|cuda(Texture|Surface)Object_t)": "Textures and surfaces",
}
_MISSING_CUDA_NAME = (
    r"[ '](cuda|cub/|thrust/|cooperative_groups/|curand|cuComplex|crt/)\S*(: No such|' file not)"
    r"|'(__\w+|cuda[A-Z]\w+)' (was not|has not|does not)|(identifier|name) '(__\w+|cuda[A-Z]\w+)'"
    r"|(member of|type in namespace|in namespace) '(cg|cooperative_groups)'"
)


def plan_emulated(job: Job, flags: Sequence[str], preprocessor_flags: Sequence[str]) -> Plan:
    """Plans the build. The flags are those that the toolchain gives any C++ unit."""
    from jitcu_cpu.emulator.rewrite import rewrite  # late, as its patterns are slow to compile

    unit = job.units[0]
    family = "clang" if "clang" in job.probe.version else "gcc"
    expanded, rewritten = unit.with_suffix(".i"), unit.with_suffix(".ii")
    # Only the rewrite shows which flags the two compiles need, so it writes them to these files.
    unit_flags, hooks_flags = unit.with_suffix(".flags"), unit.with_suffix(".hooks.flags")
    unit_object, hooks_object = unit.with_suffix(".o"), unit.with_suffix(".hooks.o")
    unit_depfile, hooks_depfile = unit.with_suffix(".d"), unit.with_suffix(".hooks.d")
    unit.with_suffix(".emulated").touch()  # for is_emulated

    cxx = [*job.compiler.command, *flags, *_SEMANTICS.split(), "-fvisibility=hidden"]
    checks = Instrumentation(family, job.options.debug, job.settings["check_races"])
    headers = ["-isystem", str(_INCLUDE_DIR), *preprocessor_flags, *checks.defines()]
    wrapped = ["__assert_fail", *checks.wrapped_functions()]

    preprocess = [*cxx, "-E", *headers, *_option_defines(job), "-U_FORTIFY_SOURCE"]
    preprocess += ["-include", "emulator/prelude.h", "-MD", "-MF", str(unit_depfile)]
    preprocess += [str(unit), "-o", str(expanded)]

    def rewrite_as_cxx() -> str:
        text, lockstep = rewrite(os.fsdecode(expanded.read_bytes()))
        rewritten.write_bytes(os.fsencode(text))
        unit_flags.write_text(" ".join(checks.unit_flags(lockstep)))
        hooks_flags.write_text(" ".join(checks.hooks_flags(lockstep)))
        return ""

    compile_unit = [*cxx, "-c", *_UNIT_FLAGS[family].split(), f"@{unit_flags}"]
    compile_unit += [str(rewritten), "-o", str(unit_object)]
    compile_hooks = [*cxx, "-c", *headers, "-fno-omit-frame-pointer", "-w", f"@{hooks_flags}"]
    compile_hooks += ["-MD", "-MF", str(hooks_depfile), str(_HOOKS), "-o", str(hooks_object)]
    # A kernel is not linked on a GPU either, so the flags of external libraries are left out.
    link = driver_link_step(
        job.compiler.command,
        dataclasses.replace(job, cflags=(), ldflags=()),
        [unit_object, hooks_object],
        ["-Wl,-z,defs", *(f"-Wl,--wrap={name}" for name in wrapped)],
        quick=True,
    )
    rewriting = Step(("rewrite-cuda", str(expanded)), action=rewrite_as_cxx)
    compiles = [Step(tuple(compile_unit)), Step(tuple(compile_hooks), hooks_depfile)]
    return Plan([[Step(tuple(preprocess), unit_depfile)], [rewriting], compiles, [link]])


def _option_defines(job: Job) -> list[str]:
    seed, arch = job.settings["shuffle_seed"], job.settings["emulated_arch"]
    if not -1 <= seed < 1 << 63:
        raise ValueError(f"shuffle_seed must be from 0 to 2**63 - 1, or -1 for none; not {seed}.")
    if not 70 <= arch < 1000:
        raise ValueError(
            f"emulated_arch must be a GPU's version from 70 on, such as 80; not {arch}."
        )
    values = {"ARCH": 10 * arch, "SEED": seed, "STRICT": int(job.settings["strict_barriers"])}
    return [f"-DJITCU_EMULATED_{name}_={value}" for name, value in values.items()]


def is_emulated(job: Job) -> bool:
    """Whether `plan_emulated` planned this job."""
    return job.units[0].with_suffix(".emulated").exists()


def advise_emulated(log: str) -> str:
    """Suggests a fix if the build failed on a part of CUDA that the emulator lacks."""
    errors = "\n".join(re.findall(r"^.*(?:error|undefined reference).*", log, re.M))
    fix = "Put it under #ifndef JITCU_EMULATED, with plain CUDA in the #else."
    for pattern, feature in _UNSUPPORTED.items():
        if re.search(pattern, errors):
            return f"{feature} cannot run on the CPU. {fix}"
    if re.search(_MISSING_CUDA_NAME, errors):
        return (
            "If that is a part of CUDA, the CPU backend lacks it; docs/cpu-kernels.md lists what "
            f"it has. {fix}"
        )
    return ""
