"""The folders and switches of the original jitcu, read from the environment at each access.

`JITCU_INCLUDE_DIR` holds jitcu's headers, `JITCU_WORKSPACE_DIR` is the cache's root, and
`JITCU_JIT_DIR` is the `cached_ops` folder in that root.
"""

from pathlib import Path

from jitcu_core._cache import cache_root
from jitcu_core._system import INCLUDE_DIR, is_enabled

__all__ = ["JITCU_INCLUDE_DIR", "JITCU_JIT_DIR", "JITCU_WORKSPACE_DIR"]

JITCU_INCLUDE_DIR = Path(INCLUDE_DIR)
JITCU_JIT_DIR: Path
JITCU_WORKSPACE_DIR: Path
_SWITCHES = ("JITCU_ENABLE_PROFILER", "JITCU_FORCE_RECOMPILE", "JITCU_NVCC_KEEP", "JITCU_VERBOSE")


def __getattr__(name: str) -> Path | bool:
    if name == "JITCU_WORKSPACE_DIR":
        return Path(cache_root())
    if name == "JITCU_JIT_DIR":
        return Path(cache_root(), "cached_ops")
    if name in _SWITCHES:
        return is_enabled(name)
    raise AttributeError(f"module 'jitcu.env' has no attribute {name!r}")
