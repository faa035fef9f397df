"""The emulator's build: preprocess the CUDA sources, rewrite them as C++, and compile that."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from jitcu_core import JitcuError, Job, Plan, Staging, Step, driver_link_step
from jitcu_cpu.emulator import flags
from jitcu_cpu.emulator.instrumentation import Instrumentation
from jitcu_cpu.emulator.rewrite import Mode, rewrite
from jitcu_cpu.emulator.rewrite.passes import merge
from jitcu_cpu.emulator.rewrite.source import LEAN_HEADERS, OWN_HEADERS, sections_of, unescaped
from jitcu_cpu.emulator.rewrite.units import kept_apart

_HOOKS = flags.INCLUDE_DIR / "emulator/hooks.cpp"
# Only C's names stay visible, so that the linker can drop each C++ function that nothing reaches.
_EXPORTS = "{ local: _Z*; };"
_SECTIONS = ("-ffunction-sections", "-fdata-sections")
# A source of kernels gets what nvcc includes unasked only if it seems to need that, which saves time.
# A word that these miss is the compiler's error, and never a wrong result.
_NEEDS_PRELUDE = {
    "host_prelude.h": r"<<\s*<|\b(?:cuda(?!Grid|Trigger)[A-Z]\w+|main|CLOCKS_PER_SEC|str(?:n?cmp|len|cpy))\b",
    "std_prelude.h": r"\bstd\s*::|\b(?:ptrdiff_t|U?(?:INT|LONG|LLONG|SHRT|CHAR)_M(?:IN|AX)|CHAR_BIT)\b"
    r"|\b(?:__(?:v(?!isibility)[acihmns]|dp2a|ull2|fmaf_ieee|barrier_sync|prof_)|erfcx|cyl_bessel|fdivide\b|r?normf?\s*\()",
}
# In place of these headers, a source that clashes with the runtime API gets what kernels use of them.
_BARE_HEADERS = {
    "cuda_runtime.h": "#include <limits.h>\n#include <string.h>\n",
    "cuda_runtime_api.h": "",
    "cuda.h": "",
}


class EmulatedBuild:
    """`code_flags` and `preprocessor_flags` are those that the toolchain gives any C++ unit."""

    def __init__(
        self,
        job: Job,
        code_flags: Sequence[str],
        preprocessor_flags: Sequence[str],
        has_host_code: bool,
    ) -> None:
        self.job = job
        self.units = [unit for unit in job.units if unit.suffix == ".cu" or not has_host_code]
        self.mode = Mode(has_host_code, len(self.units) <= 1)
        self.family = "clang" if "clang" in job.probe.version else "gcc"
        is_old_gcc = job.probe.version.startswith("gcc version 11.")
        self.checks = Instrumentation(
            self.family, job.options.debug, job.settings["check_races"], not is_old_gcc
        )
        # Only the rewrite shows which flags the compiles need, so it writes them to these files.
        self.unit_flags, self.hooks_flags = job.folder / "unit-flags", job.folder / "hooks-flags"
        self.hooks_object = job.folder / "emulator hooks.o"  # a unit's name has no space

        self.headers = ["-isystem", str(flags.INCLUDE_DIR), *flags.option_defines(job)]
        self.headers += self.checks.defines()
        self.cxx = [*job.compiler.command, *code_flags, f"-O{job.options.opt_level}"]
        self.cxx += flags.SEMANTICS.split()
        self.cxx += _SECTIONS
        self.plain_unit_flags = [*self.headers, *_SECTIONS]
        if has_host_code:
            self.cxx += ["-fvisibility-inlines-hidden", "-fno-semantic-interposition"]
        else:
            self.cxx.append("-fvisibility=hidden")
        self.preprocessor_flags = list(preprocessor_flags)
        self.users_flags = list(flags.from_nvcc_flags(job.settings["extra_cuda_cflags"]))
        if has_host_code and not job.torch_extension:
            self.users_flags[:0] = flags.without_fast_math(job.cflags)

    def plan(self, other_steps: Sequence[Step] = ()) -> Plan:
        """`other_steps` compile the units that are not CUDA."""
        stages = [[self._preprocess(unit) for unit in self.units]]
        if self.mode.has_host_code:
            stages.append([self._preprocess_for_host(unit) for unit in self.units])
        stages.append([Step(("rewrite-cuda", *map(str, self.units)), action=self._rewrite)])
        stages.append([*map(self._compile, self.units), *other_steps, self._compile_hooks()])
        return Plan([*filter(None, stages), [self._link()]])

    def _preprocessor(self, unit: Path, suffix: str, prelude: str = "") -> Step:
        command = [*self.cxx, "-E", "-x", "c++", *self.headers, *self.preprocessor_flags]
        command += ["-U_FORTIFY_SOURCE", "-include", "emulator/prelude.h"]
        command += ["-include", f"emulator/{prelude}"] if prelude else []
        command += ["-DJITCU_HOST_CODE_"] if self.mode.has_host_code else []
        command += [] if self.mode.is_only_unit else ["-DJITCU_SEVERAL_UNITS_"]
        command += ["-DJITCU_HOST_PASS_"] if suffix == ".host" else []
        depfile = unit.with_suffix(f"{suffix}.d")
        command += [*self.users_flags, "-MD", "-MF", str(depfile), str(unit)]
        return Step((*command, "-o", str(unit.with_suffix(f"{suffix}.i"))), depfile)

    def _preprocess(self, unit: Path) -> Step:
        if self.mode.has_host_code:
            return self._preprocessor(unit, "", "host_prelude.h")

        def with_prelude_if_needed(step: Step) -> Staging:
            (log,) = yield [dataclasses.replace(step, staging=None)]
            code = _users_code(_read(unit.with_suffix(".i")))
            for prelude, words in _NEEDS_PRELUDE.items():
                if re.search(words, code):
                    (log,) = yield [self._preprocessor(unit, "", prelude)]
                    break
            return log

        return dataclasses.replace(self._preprocessor(unit, ""), staging=with_prelude_if_needed)

    def _preprocess_for_host(self, unit: Path) -> Step:
        def if_it_may_differ(step: Step) -> Staging:
            if not _tests_arch(_read(unit.with_suffix(".i")), step.command):
                unit.with_suffix(".host.d").touch()
                return ""
            (log,) = yield [dataclasses.replace(step, staging=None)]
            return log

        step = self._preprocessor(unit, ".host", "host_prelude.h")
        return dataclasses.replace(step, staging=if_it_may_differ)

    def _rewrite(self) -> str:
        texts = []
        for unit in self.units:
            text, for_host = _read(unit.with_suffix(".i")), unit.with_suffix(".host.i")
            texts.append(merge(text, _read(for_host)) if for_host.exists() else text)
        results = [rewrite(text, self.mode) for text in kept_apart(texts)]
        lockstep = any(result.lockstep for result in results)
        for unit, result in zip(self.units, results, strict=True):
            unit.with_suffix(".ii").write_bytes(os.fsencode(result.with_facts(lockstep)))
        self.unit_flags.write_text(" ".join(self.checks.unit_flags(lockstep)))
        self.hooks_flags.write_text(" ".join(self.checks.hooks_flags(lockstep)))
        return ""

    def _compile(self, unit: Path) -> Step:
        command = [*self.cxx, "-c", *flags.UNIT_FLAGS[self.family].split()]
        if self.family == "clang":
            command.append("-Wno-unused-command-line-argument")
        elif not self.mode.has_host_code:
            command.append("-fwhole-program")  # so that no time goes to host functions
        command += [*self.users_flags, f"@{self.unit_flags}", "-o", str(unit.with_suffix(".o"))]

        def bare_if_that_fails(step: Step) -> Staging:
            """As under NVRTC, kernels may declare `time` or std::move. Errors are the first try's."""
            try:
                (log,) = yield [dataclasses.replace(step, staging=None)]
            except JitcuError:
                if not re.search(r"/emulator/(std_prelude\.h|api/)", _read(unit.with_suffix(".i"))):
                    raise
                yield [self._preprocess_bare(unit)]
                result = rewrite(_read(unit.with_suffix(".bare.i")), self.mode)
                bare = unit.with_suffix(".bare.ii")
                bare.write_bytes(os.fsencode(result.with_facts(result.lockstep)))
                (log,) = yield [Step((*command, str(bare)))]
            return log

        staging = None if self.mode.has_host_code else bare_if_that_fails
        return Step((*command, str(unit.with_suffix(".ii"))), staging=staging)

    def _preprocess_bare(self, unit: Path) -> Step:
        folder = self.job.folder / "bare headers"
        folder.mkdir(exist_ok=True)
        for name, text in _BARE_HEADERS.items():
            (folder / name).write_text(text)
        return Step((*self._preprocessor(unit, ".bare").command, "-I", str(folder)))

    def _compile_hooks(self) -> Step:
        depfile = self.hooks_object.with_suffix(".d")
        command = [*self.cxx, "-c", *self.headers, *self.preprocessor_flags, "-fvisibility=hidden"]
        command += [
            "-fno-omit-frame-pointer",
            "-w",
            f"@{self.hooks_flags}",
            "-MD",
            "-MF",
            str(depfile),
        ]
        return Step((*command, str(_HOOKS), "-o", str(self.hooks_object)), depfile)

    def _link(self) -> Step:
        job = self.job
        wrapped = ["__assert_fail", *self.checks.wrapped_functions()]
        own = [
            "-Wl,-z,defs",
            "-Wl,--gc-sections",
            *(f"-Wl,--wrap={name}" for name in wrapped),
            "-ldl",
        ]
        if self.mode.has_host_code:
            (job.folder / "exports").write_text(_EXPORTS)
            own += ["-Xlinker", f"--version-script={job.folder}/exports"]
            cflags = flags.without_cuda_libraries([*job.cflags, *self.users_flags])
            job = dataclasses.replace(
                job, cflags=cflags, ldflags=flags.without_cuda_libraries(job.ldflags)
            )
        else:  # a kernel is not linked on a GPU either
            job = dataclasses.replace(job, cflags=(), ldflags=())
        # The linker keeps the first copy of an inline function, which must be one that kernels can call.
        units = [*self.units, *(unit for unit in job.units if unit not in self.units)]
        objects = [*(unit.with_suffix(".o") for unit in units), self.hooks_object]
        return driver_link_step(job.compiler.command, job, objects, own, quick=True)


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())


def _users_code(text: str) -> str:
    sections, libraries = sections_of(text)
    own = (each for each in sections if each.file not in libraries or LEAN_HEADERS in each.file)
    return "".join(text[each.start : each.end] for each in own)


def _tests_arch(text: str, command: Sequence[str]) -> bool:
    """Whether a flag names __CUDA_ARCH__, or a file does that was not written for the emulator."""
    names = {unescaped(section.file) for section in sections_of(text)[0]}
    paths = [Path(name) for name in names if not any(folder in name for folder in OWN_HEADERS)]
    is_in_file = any(b"__CUDA_ARCH_" in path.read_bytes() for path in paths if path.is_file())
    return is_in_file or any("__CUDA_ARCH_" in flag for flag in command)
