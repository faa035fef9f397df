"""The flags that make a compiler call hooks.cpp, for lockstep, debug checks and the race check."""

from typing import NamedTuple

# These make the compiler call hooks.cpp before each memory access, and before each basic block.
_ACCESS_HOOKS = {
    "gcc": "--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0",
    "clang": "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-atomics=0 "
    "-mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-instrument-read-before-write",
}
_BLOCK_HOOKS = {
    "gcc": "-fsanitize-coverage=trace-pc",
    "clang": "-fsanitize-coverage=bb,trace-pc,no-prune",
}
# g++ places no hook for a struct that a call takes or returns, as in `s[i] = make_float4(...)`, unless it
# calls the struct's copy functions. It also expands a small memcpy or memset in place, without one.
_EVERY_ACCESS = {
    "gcc": "-fno-elide-constructors -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset",
    "clang": "",
}
_DEBUG_CHECKS = "-fsanitize=alignment,integer-divide-by-zero,shift-exponent,float-cast-overflow"


class Instrumentation(NamedTuple):
    family: str  # "gcc" or "clang"
    debug: bool
    check_races: bool
    can_poison_locals: bool  # g++ can from release 12

    def defines(self) -> list[str]:
        """For the units and for hooks.cpp. JITCU_EMULATED_RACES_ is 2 for errors and 1 for warnings."""
        defines = ["-DJITCU_EMULATED_DEBUG_"] if self.debug else []
        if self.debug or self.check_races:
            defines.append(f"-DJITCU_EMULATED_RACES_={2 if self.check_races else 1}")
        return defines

    def wrapped_functions(self) -> list[str]:
        if self.debug or self.check_races:
            return ["memcpy", "memmove", "memset", "malloc", "free"]
        return []

    def unit_flags(self, lockstep: bool) -> list[str]:
        flags = []
        # Unoptimised, so that the code keeps the source's order and lines.
        if lockstep or self.debug or self.check_races:
            flags += ["-O0", "-fno-omit-frame-pointer", "-fsanitize=thread"]
            flags += _ACCESS_HOOKS[self.family].split()
        if lockstep:
            flags.append(_BLOCK_HOOKS[self.family])
        if self.debug:
            flags.append(_DEBUG_CHECKS)
        if self.debug and self.can_poison_locals:
            flags.append("-ftrivial-auto-var-init=pattern")
        if self.debug or self.check_races:
            flags += ["-gdwarf-4", *_EVERY_ACCESS[self.family].split()]
        return flags

    def hooks_flags(self, lockstep: bool) -> list[str]:
        # A plain build calls no hook, so -O0 saves time.
        level = "-O1" if lockstep or self.debug or self.check_races else "-O0"
        return [level, f"-DJITCU_LOCKSTEP_={int(lockstep)}"]
