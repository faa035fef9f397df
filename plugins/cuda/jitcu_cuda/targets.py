"""GPU targets, written `sm_90a` for machine code and `compute_90` for PTX."""

import os
import re
from collections.abc import Iterable, Sequence

from jitcu_core import BackendUnavailableError
from jitcu_cuda.device import driver

_SPELLING = re.compile(r"(sm_?|compute_)?(\d{1,2})\.?(\d)([af]?)(\+ptx)?", re.ASCII)
# The names that TORCH_CUDA_ARCH_LIST also allows.
_FAMILIES = {
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 12.0+PTX",
}
_OWN_TARGET_FLAG = re.compile(r"(-arch|--gpu-architecture|-gencode|--generate-code)(=|$)")


def choose_targets(arches: object, flags: Sequence[str]) -> tuple[str, ...]:
    """`arches`, else the flags' own, else TORCH_CUDA_ARCH_LIST, else this machine's GPUs.

    "auto" skips the variable, and without a GPU leaves the choice to the compiler.
    """
    if arches != "auto" and (given := parse_targets(arches, "arches")):
        return given
    if any(map(_OWN_TARGET_FLAG.match, flags)):
        return ()
    if arches == "auto":
        return _detected(required=False)
    listed = parse_targets(os.environ.get("TORCH_CUDA_ARCH_LIST"), "TORCH_CUDA_ARCH_LIST")
    return listed or _detected(required=True)


def parse_targets(arches: object, origin: str) -> tuple[str, ...]:
    if arches is None:
        return ()
    items = arches if isinstance(arches, Iterable) and not isinstance(arches, str) else [arches]
    targets: list[str] = []
    for word in (word for item in items for word in re.findall(r"[^\s,;]+", str(item).lower())):
        if word == "native":
            targets += _detected(required=True)
        elif word in _FAMILIES:
            targets += parse_targets(_FAMILIES[word], origin)
        elif (match := _SPELLING.fullmatch(word)) and int(match[2]) >= 3:
            version = f"{int(match[2])}{match[3]}{match[4]}"
            targets += [] if match[1] == "compute_" else [f"sm_{version}"]
            targets += [f"compute_{version}"] if match[1] == "compute_" or match[5] else []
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
            'Pass arches=, such as arches=["90a"], to build without one.'
        )
    # From Hopper on, the "a" target has the chip's own instructions, such as warpgroup MMA.
    return tuple(sorted({f"sm_{number}{'a' * (number >= 90)}" for number in found.capabilities}))


def machine_targets(targets: Sequence[str], toolchain: str) -> list[str]:
    """For a compiler that makes no PTX for the driver, and takes no target from nvcc's flags."""
    if found := [target for target in targets if target.startswith("sm_")]:
        return found
    raise ValueError(
        f'The {toolchain} toolchain builds machine code only. Pass arches=, such as arches=["90a"].'
    )


def runs_on(target: str, capability: int) -> bool:
    """Whether a GPU of that compute capability, such as 86, can run code for the target."""
    kind, _, version = target.partition("_")
    number = int(version.rstrip("af"))
    if version.endswith("a"):
        return capability == number
    same_family = capability // 10 == number // 10
    return capability >= number and (
        same_family or (kind == "compute" and not version.endswith("f"))
    )


def gencode_flag(target: str) -> str:
    return f"-gencode=arch=compute_{target.partition('_')[2]},code={target}"
