"""Whether a test can use a backend here."""

import functools

from jitcu._backends import guarded
from jitcu_core import Status
from jitcu_core._interface import get_registry
from jitcu_core._load import prepare


def usable(name: str, needs_device: bool) -> Status:
    checks = (_can_run, _can_build, _torch_has_device) if needs_device else (_can_build,)
    for check in checks:
        status = guarded(functools.partial(check, name))
        if not status:
            return status
    return Status(True)


def _can_run(name: str) -> Status:
    return get_registry().backend(name).can_run()


def _can_build(name: str) -> Status:
    prepare("a test", "", backend=name)  # finds the compiler and the targets, or raises
    return Status(True)


def _torch_has_device(name: str) -> Status:
    device = get_registry().backend(name).torch_device
    if device == "cpu":
        return Status(True)
    import torch

    try:
        torch.empty(1, device=device)
    except Exception as error:
        return Status(False, f"torch cannot use the device {device!r}: {error}")
    return Status(True)
