"""What can build and run on this machine."""

from collections.abc import Callable
from dataclasses import dataclass

from jitcu_core import Backend, Status, Toolchain
from jitcu_core._interface import get_registry


@dataclass(frozen=True)
class BackendStatus:
    """Each of the two is true or false, and has a `reason`."""

    can_build: Status
    can_run: Status


def backends() -> dict[str, BackendStatus]:
    """Every registered backend by name. Runs no compiler, but may start a device's driver."""
    return {name: _status(backend) for name, backend in sorted(get_registry().backends.items())}


def _status(backend: Backend) -> BackendStatus:
    return BackendStatus(
        guarded(lambda: _can_build(get_registry().toolchain(backend, None))),
        guarded(backend.can_run),
    )


def _can_build(toolchain: Toolchain) -> Status:
    compiler = toolchain.find(toolchain.adjust(dict(toolchain.options)))
    return Status(True, f"{' '.join(compiler.command)} (from {compiler.origin})")


def guarded(check: Callable[[], Status]) -> Status:
    """One plugin's failure is its reason, and must not hide the others."""
    try:
        return check()
    except Exception as error:
        return Status(False, str(error) or repr(error))
