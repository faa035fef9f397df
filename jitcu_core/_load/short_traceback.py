"""Keeps jitcu's own frames out of the traceback of an error that is about the user's build."""

from types import TracebackType

from jitcu_core.errors import JitcuError


class ShortTraceback:
    """A context for a loader's body. Any other error may be a bug, and keeps all of its frames."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if isinstance(error, JitcuError) and traceback:
            error.__traceback__ = None
            traceback.tb_next = None  # Python 3.10 goes on with this object instead
