"""Imports tensor-layouts. If it is missing, only its use raises, so that help(jitcu) works."""

from typing import Any

library: Any


class _Missing:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ModuleNotFoundError(
            'jitcu.layout needs tensor-layouts. Run `pip install "tensor-layouts>=0.3.2,<0.4"`.',
            name="tensor_layouts",
        )


try:
    import tensor_layouts

    library = tensor_layouts
except ModuleNotFoundError:
    library = _Missing()
