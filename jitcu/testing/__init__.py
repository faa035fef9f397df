"""Runs one test on every backend: the pytest plugin, and the conformance suite for plugins."""

# Every pytest run on the machine imports this package, so it loads nothing that it can put off.
from dataclasses import dataclass
from typing import Any

import jitcu

__all__ = ["BackendUnderTest"]


@dataclass(frozen=True)
class BackendUnderTest:
    """What the `jitcu_backend` fixture gives."""

    name: str
    device: str  # for torch, as in `torch.ones(3, device=...)`

    def load_ops(self, *args: Any, **kwargs: Any) -> "jitcu.Library":
        """`jitcu.load_ops` for this backend."""
        return jitcu.load_ops(*args, backend=self.name, **kwargs)

    def load_kernels(self, *args: Any, **kwargs: Any) -> "jitcu.Library":
        """`jitcu.load_kernels` for this backend. If it offers none, the test is skipped."""
        import pytest

        from jitcu_core._interface import get_registry

        if get_registry().backend(self.name).launcher is None:
            pytest.skip(f"the {self.name} backend does not offer load_kernels")
        return jitcu.load_kernels(*args, backend=self.name, **kwargs)
