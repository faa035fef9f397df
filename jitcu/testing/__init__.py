"""Runs one test on every backend: the pytest plugin, and the conformance suite for plugins."""

# Every pytest run on the machine imports this package, so it loads nothing that it can put off.
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jitcu_core._call import Kernels, Library

__all__ = ["BackendUnderTest"]


@dataclass(frozen=True)
class BackendUnderTest:
    """The value of the `jitcu_backend` fixture.

    Attributes:
        name: The backend's name.
        device: Its device for torch, as in `torch.ones(3, device=jitcu_backend.device)`.
    """

    name: str
    device: str

    def load_ops(self, *args: Any, **kwargs: Any) -> "Library":
        """Calls `jitcu.load_ops` with this backend."""
        from jitcu._loaders import load_ops

        return load_ops(*args, backend=self.name, **kwargs)

    def load_kernels(self, *args: Any, **kwargs: Any) -> "Kernels":
        """Calls `jitcu.load_kernels` with this backend, or skips the test if it has no kernels."""
        import pytest

        from jitcu._loaders import load_kernels
        from jitcu_core._interface import get_registry

        if get_registry().backend(self.name).launcher is None:
            pytest.skip(f"the {self.name} backend does not offer load_kernels")
        return load_kernels(*args, backend=self.name, **kwargs)
