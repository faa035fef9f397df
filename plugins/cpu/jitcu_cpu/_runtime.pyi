from collections.abc import Sequence

launcher: int  # the address of the jitcu_launcher function

# Returns each kernel's parameter types and launcher state, and whether the build is a debug one.
def open_library(
    path: str, /
) -> tuple[list[tuple[Sequence[tuple[bytes, int, int, int, int, int, int]], int] | None], bool]: ...

# Describes this thread's last failed launch: whether it was refused before it ran, the message, the
# source file and line, and, if there is no file, the call stack as offsets into the library.
def failure() -> tuple[bool, bytes, bytes, int, tuple[int, ...]]: ...
