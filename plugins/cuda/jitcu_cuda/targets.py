"""GPU targets, written `sm_90a` for machine code and `compute_90` for PTX."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence

from jitcu_core import BackendUnavailableError
from jitcu_cuda.device import driver

_SPELLING = r"(?a)(sm_?|compute_)?(\d{1,2})\.?(\d)([af]?)(\+ptx)?"
# The names that TORCH_CUDA_ARCH_LIST also allows.
_FAMILIES = {
    "kepler": "3.5+PTX",
    "kepler+tesla": "3.7",
    "maxwell": "5.0 5.2+PTX",
    "maxwell+tegra": "5.3",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "volta+tegra": "7.2",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ampere+tegra": "8.7",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 12.0+PTX",  # these also run on 10.3 and 12.1, which CUDA 12.8 lacks
    "blackwell+tegra": "11.0",
    "rubin": "10.7+PTX",
}
_OWN_TARGET_FLAG = r"(-arch|--gpu-architecture|-gencode|--generate-code)(=|$)"


def choose_targets(arches: object, flags: Sequence[str]) -> tuple[str, ...]:
    """Takes `arches`, else a target in the flags, else TORCH_CUDA_ARCH_LIST, else this machine's GPUs.

    "auto" skips the variable. An empty result leaves the choice to the compiler and its flags.
    """
    if arches != "auto" and (given := parse_targets(arches, "arches")):
        return given
    if any(re.match(_OWN_TARGET_FLAG, flag) for flag in flags):
        return ()
    if arches == "auto":
        return _detected(required=False)
    return _listed() or _detected(required=True)


def _listed() -> tuple[str, ...]:
    return parse_targets(os.environ.get("TORCH_CUDA_ARCH_LIST"), "TORCH_CUDA_ARCH_LIST")


def is_listed_in_variable(targets: Sequence[str]) -> bool:
    """Whether these are the targets that TORCH_CUDA_ARCH_LIST asks for."""
    with contextlib.suppress(ValueError, BackendUnavailableError):  # then they came from arches=
        return bool(targets) and tuple(targets) == _listed()
    return False


def is_target(word: str) -> bool:
    word = word.lower()
    is_named = word in ("auto", "native") or word.removesuffix("+ptx") in _FAMILIES
    return is_named or bool(re.fullmatch(_SPELLING, word))


def parse_targets(arches: object, origin: str) -> tuple[str, ...]:
    if arches is None:
        return ()
    items = arches if isinstance(arches, Iterable) and not isinstance(arches, str) else [arches]
    targets: list[str] = []
    for word in re.findall(r"[^\s,;]+", " ".join(map(str, items)).lower()):
        if word == "native":
            targets += _detected(required=True)
        elif (family := word.removesuffix("+ptx")) in _FAMILIES:
            targets += parse_targets(_FAMILIES[family], origin)
            if family != word:
                targets.append(ptx_target(targets[-1]))
        elif (match := re.fullmatch(_SPELLING, word)) and int(match[2]) >= 3:
            version = f"{int(match[2])}{match[3]}{match[4]}"
            if match[1] != "compute_":
                targets.append(f"sm_{version}")
            if match[1] == "compute_" or match[5]:
                targets.append(f"compute_{version}")
        else:
            raise ValueError(
                f'{origin} holds {word!r}, which is not a GPU target. Write it as 90, "90a", '
                '"sm_90a", "9.0+PTX", or "compute_90" for PTX alone.'
            )
    return tuple(sorted(set(targets)))


def _detected(required: bool) -> tuple[str, ...]:
    found = driver.devices()
    if required and not found.capabilities:
        raise BackendUnavailableError(
            f"Cannot tell which GPU to build for: {found.problem}. "
            'Pass arches=, such as arches=["90a"], to build without one; for a torch extension, set '
            'TORCH_CUDA_ARCH_LIST. To run CUDA code on the CPU, pass backend="cpu", and with '
            'load_ops also toolchain="emulator".'
        )
    return tuple(sorted(set(map(native_target, found.capabilities))))


def native_target(capability: int) -> str:
    """From Hopper on, the "a" target has the chip's own instructions, such as warpgroup MMA."""
    return f"sm_{capability}a" if capability >= 90 else f"sm_{capability}"


def capability_of(target: str) -> int:
    return int(target.partition("_")[2].rstrip("af"))


def preference(target: str) -> tuple[bool, int, bool]:
    """A sort key: machine code beats PTX, a later target an earlier one, and a suffix none."""
    return target.startswith("sm_"), capability_of(target), target.endswith(("a", "f"))


def machine_targets(targets: Sequence[str], toolchain: str) -> list[str]:
    """Leaves out the PTX targets, for a compiler that makes only machine code."""
    if found := [target for target in targets if target.startswith("sm_")]:
        return found
    raise ValueError(
        f'The {toolchain} toolchain builds machine code only. Pass arches=, such as arches=["90a"].'
    )


def runs_on(target: str, capability: int) -> bool:
    """Whether a GPU of that compute capability, such as 86, can run code for the target."""
    built_for = capability_of(target)
    if target.endswith("a"):
        return capability == built_for
    if target.startswith("compute_") and not target.endswith("f"):
        return capability >= built_for
    return capability >= built_for and capability // 10 == built_for // 10


def ptx_target(target: str) -> str:
    return target.replace("sm_", "compute_")
