"""The build for `load_kernels`: preprocess the CUDA source, rewrite it as C++, and compile that."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType

from jitcu_core import Job, Plan, Step, driver_link_step

INCLUDE_DIR = Path(__file__).with_name("cuda_include")
OPTIONS = MappingProxyType({"shuffle_seed": -1, "strict_barriers": True, "emulated_arch": 90})
_MARK = ".emulated"

# As on a GPU, or the same on every CPU. Fast math is never passed on: a GPU's keeps inf and NaN.
_SEMANTICS = ("-fno-strict-aliasing", "-fsigned-char", "-ffp-contract=off", "-fno-math-errno")
# Each pair is for gcc and for clang. What CUDA allows, and what preprocessed text provokes:
_LENIENCE = (
    ("-Wno-narrowing", "-Wno-psabi"),
    (
        *("-Wno-c++11-narrowing", "-Wno-parentheses-equality", "-Wno-constant-logical-operand"),
        *("-Wno-unused-value", "-Wno-tautological-compare", "-Wno-undefined-inline"),
    ),
)
# Packed stores to threadIdx would make gcc think that any pointer can reach it.
_FOR_GCC = ("-fno-tree-slp-vectorize", "-fno-trapping-math", "-fstack-clash-protection")
# A call before each memory access, and then one before each basic block. See hooks.cpp.
_ACCESS_HOOKS = (
    ("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0"),
    (
        *("-mllvm", "-tsan-distinguish-volatile", "-mllvm", "-tsan-instrument-atomics=0"),
        *("-mllvm", "-tsan-instrument-func-entry-exit=0"),
        *("-mllvm", "-tsan-instrument-read-before-write"),
    ),
)
_BLOCK_HOOKS = (("-fsanitize-coverage=trace-pc",), ("-fsanitize-coverage=bb,trace-pc,no-prune",))
_UNDEFINED = "-fsanitize=alignment,integer-divide-by-zero,shift-exponent,float-cast-overflow"

_ELSEWHERE = "Put it under #ifndef JITCU_EMULATED, with plain CUDA in the #else."
_FIXES = (
    (r"inline PTX|inline_ptx_", f"Inline PTX cannot run on the CPU. {_ELSEWHERE}"),
    (r"nvcuda|wmma|mma\.h", f"Tensor cores cannot run on the CPU. {_ELSEWHERE}"),
    (
        r"CUtensorMap|__pipeline_|memcpy_async|cuda/(pipeline|barrier|ptx)|cuda_pipeline|__cvta_",
        f"TMA and asynchronous copies cannot run on the CPU. {_ELSEWHERE}",
    ),
    (
        r"this_cluster|cluster_group|__cluster",
        f"Thread block clusters cannot run on the CPU. {_ELSEWHERE}",
    ),
    (
        r"['\"](tex\dD|surf\dD|cuda(Texture|Surface)Object_t)",
        f"Textures and surfaces cannot run on the CPU. {_ELSEWHERE}",
    ),
    (
        r"[ '](cuda|cub/|thrust/|cooperative_groups/|curand|cuComplex|crt/)\S*(: No such|' file not)"
        r"|'(__\w+|cuda[A-Z]\w+)' (was not|has not|does not)|(identifier|name) '(__\w+|cuda[A-Z]\w+)'"
        r"|(member of|type in namespace|in namespace) '(cg|cooperative_groups)'",
        "If that is a part of CUDA, the CPU backend lacks it; docs/cpu-kernels.md lists what it "
        f"has. {_ELSEWHERE}",
    ),
)


def plan(job: Job, flags: Sequence[str], preprocessor_flags: Sequence[str]) -> Plan:
    """The flags are those of any C++ unit."""
    from jitcu_cpu.emulator import rewrite

    seed, arch = job.settings["shuffle_seed"], job.settings["emulated_arch"]
    if not -1 <= seed < 1 << 63:
        raise ValueError(f"shuffle_seed must be from 0 to 2**63 - 1, or -1 for none; not {seed}.")
    if not 70 <= arch < 1000:
        raise ValueError(
            f"emulated_arch must be a GPU's version from 70 on, such as 80; not {arch}."
        )
    unit, debug, is_clang = job.units[0], job.options.debug, "clang" in job.probe.version
    expanded, rewritten, depfile = (unit.with_suffix(s) for s in (".i", ".ii", ".d"))
    # Only the rewriting shows which flags are needed, so they go through files.
    unit_flags, hook_flags = unit.with_suffix(".flags"), unit.with_suffix(".hooks.flags")
    objects = [unit.with_suffix(".o"), unit.with_suffix(".hooks.o")]
    hooks = INCLUDE_DIR / "emulator/hooks.cpp"
    unit.with_suffix(_MARK).touch()

    cxx = [*job.compiler.command, *flags, *_SEMANTICS, "-fvisibility=hidden"]
    ours = ["-isystem", str(INCLUDE_DIR), *["-DJITCU_EMULATED_DEBUG_"] * debug]
    preprocess = [*cxx, "-E", *ours, *preprocessor_flags, "-U_FORTIFY_SOURCE"]
    preprocess += [f"-DJITCU_EMULATED_ARCH_={10 * arch}", f"-DJITCU_EMULATED_SEED_={seed}"]
    preprocess += [f"-DJITCU_EMULATED_STRICT_={int(job.settings['strict_barriers'])}"]
    preprocess += ["-include", "emulator/prelude.h", "-MD", "-MF", str(depfile)]
    preprocess += [str(unit), "-o", str(expanded)]

    def to_cxx() -> str:
        text, lockstep = rewrite.rewrite(os.fsdecode(expanded.read_bytes()))
        rewritten.write_bytes(os.fsencode(text))
        more = []
        if lockstep or debug:  # unoptimised, so that the code keeps the source's order and lines
            more += [
                "-O0",
                "-fno-omit-frame-pointer",
                "-fsanitize=thread",
                *_ACCESS_HOOKS[is_clang],
            ]
        more += _BLOCK_HOOKS[is_clang] * lockstep + (_UNDEFINED, "-gdwarf-4") * debug
        unit_flags.write_text(" ".join(more))
        hook_flags.write_text("-DJITCU_LOCKSTEP_" if lockstep else "" if debug else "-O0")
        _add_inputs(depfile, [__file__, rewrite.__file__, str(hooks)])
        return ""

    compile_unit = [*cxx, "-c", *_LENIENCE[is_clang], *_FOR_GCC * (not is_clang)]
    compile_unit += [f"@{unit_flags}", str(rewritten)]
    compile_hooks = [*cxx, "-c", *ours, *preprocessor_flags, "-O1", "-fno-omit-frame-pointer", "-w"]
    compile_hooks += [f"@{hook_flags}", str(hooks)]
    compiles = [
        Step((*command, "-o", str(path)))
        for command, path in zip((compile_unit, compile_hooks), objects, strict=True)
    ]
    wrapped = ["__assert_fail", *["memcpy", "memmove", "memset", "malloc", "free"] * debug]
    linking = ["-Wl,-z,defs", *(f"-Wl,--wrap={name}" for name in wrapped)]
    # A kernel is not linked on a GPU either, so a library's flags are not for it.
    unlinked = dataclasses.replace(job, cflags=(), ldflags=())
    link = driver_link_step(job.compiler.command, unlinked, objects, linking, quick=True)
    rewriting = Step(("rewrite-cuda", str(expanded)), action=to_cxx)
    return Plan([[Step(tuple(preprocess), depfile)], [rewriting], compiles, [link]])


def is_emulated(job: Job) -> bool:
    return job.units[0].with_suffix(_MARK).exists()


def advise(log: str) -> str:
    errors = "\n".join(re.findall(r"^.*(?:error|undefined reference).*", log, re.M))
    return next((fix for pattern, fix in _FIXES if re.search(pattern, errors)), "")


def _add_inputs(depfile: Path, paths: Sequence[str]) -> None:
    target, colon, rest = depfile.read_bytes().partition(b": ")
    words = (re.sub(r"([ \t#])", r"\\\1", path).replace("$", "$$") for path in paths)
    depfile.write_bytes(target + colon + os.fsencode(" ".join([*words, ""])) + rest)
