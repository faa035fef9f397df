"""Keeps torch.compile away from jitcu's own Python code."""

import contextlib
import sys


def hide_from_tracing(*callbacks: object) -> None:
    """Keeps torch.compile from compiling the Python callbacks that the dispatcher calls."""
    # The public torch.compiler.disable takes a second to import. Without this one, only time is lost.
    with contextlib.suppress(KeyError, AttributeError, TypeError):
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        for code in filter(None, (getattr(callback, "__code__", None) for callback in callbacks)):
            frames.set_code_exec_strategy(code, skip)
