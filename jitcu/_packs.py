"""`record` and `use_pack`: all the builds and tuning winners of a run, in one file."""

import contextlib
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from jitcu._system_files import SYSTEM_FILES
from jitcu._tuning import sharing
from jitcu._tuning.entries import IDENTITY
from jitcu_core._load.packs import recording, serving
from jitcu_core._load.packs.pack_file import Build, Pack, Winner, is_pack, merged, write_pack
from jitcu_core._request import PathLike
from jitcu_core._system import file_lock, process_rank
from jitcu_core.errors import UsageWarning

_LOCK_TIMEOUT_S = 600


def use_pack(path: PathLike) -> None:
    """Makes later loads look in this pack first, in this process and in those that it starts.

    A load takes a build from it if the sources, the user's own headers, the defines and the options
    are the same, and the target fits. Any other load compiles as usual. A pack is native code: use
    only those that you trust.

    Raises OSError if the file cannot be opened, and JitcuError if it is damaged or from a later jitcu.
    """
    serving.use_pack(os.fsdecode(path))


@contextlib.contextmanager
def record(
    path: PathLike, *, arches: int | str | Iterable[int | str] | None = None
) -> Iterator[None]:
    """Writes a pack of every build and tuning winner that the block uses.

        with jitcu.record("kernels.jitcu", arches=[80, "90a"]):
            warm_up()

    That covers all threads, and the processes that the block starts. Each load that names no
    targets is also built for each of `arches`, so no GPU is needed. The pack replaces the file when
    the block ends without an exception, except that the ranks of one job add to each other's.
    """
    target, listed = os.path.realpath(os.fsdecode(path)), _checked_arches(arches)
    _check_target(target)
    began_ns = _process_start_ns() if process_rank() else None
    before = _stamp(target)
    with tempfile.TemporaryDirectory(
        prefix="jitcu-recording-", ignore_cleanup_errors=True
    ) as folder:
        recording.start_recording(folder, listed, SYSTEM_FILES)
        try:
            sharing.build_all_again()
            yield
        finally:
            recording.stop_recording(folder)
        builds, winners = recording.recorded(folder)
        with file_lock(f"{target}.lock", _LOCK_TIMEOUT_S):
            now = _stamp(target)
            is_shared = now and (now != before or (began_ns is not None and now[0] > began_ns))
            others = [target] if is_shared and is_pack(target) else []
            _write(target, others, builds, winners, lambda name: Path(folder, name).read_bytes())
    if not (builds or winners or others or process_rank()):
        warnings.warn(
            f"The pack {target} is empty, since nothing was loaded while it was recorded. Import "
            "the modules that load their kernels inside the block.",
            UsageWarning,
            stacklevel=3,
        )


def merge(path: PathLike, packs: Sequence[PathLike]) -> None:
    """Of two builds or winners for the same thing, the later pack's is kept."""
    target = os.path.realpath(path)
    _check_target(target)
    _write(target, [os.fspath(pack) for pack in packs], [], [], None)


def _write(
    target: str,
    paths: Sequence[str],
    builds: list[Build],
    winners: list[Winner],
    read_own: Callable[[str], bytes] | None,
) -> None:
    with contextlib.ExitStack() as stack:
        packs = [stack.enter_context(contextlib.closing(Pack(path))) for path in paths]
        homes: dict[str, Callable[[str], bytes]] = {
            name: pack.read for pack in packs for b in pack.builds for name in b.members
        }
        if read_own:
            homes |= {name: read_own for build in builds for name in build.members}
        builds = merged([*(build for pack in packs for build in pack.builds), *builds])
        winners = _merged_winners([*(each for pack in packs for each in pack.winners), *winners])
        write_pack(target, builds, winners, lambda name: homes[name](name))


def _merged_winners(winners: Iterable[Winner]) -> list[Winner]:
    """Processes that agree on a winner may each have built it for other arguments."""
    kept: dict[str, Winner] = {}
    for each in winners:
        identity = json.dumps([each.get(name) for name in IDENTITY], sort_keys=True)
        if (earlier := kept.pop(identity, None)) and earlier["winner"] == each["winner"]:
            each = each | {"builds": earlier["builds"] | each["builds"]}
        kept[identity] = each
    return list(kept.values())


def _check_target(path: str) -> None:
    """Fails before the run, and not after it."""
    if os.path.isdir(path):
        raise IsADirectoryError(21, "Cannot write the pack: it is a folder", path)
    # A device or a pipe has no size either, and the pack would take its place.
    is_replaceable = os.path.isfile(path) and (not os.path.getsize(path) or is_pack(path))
    if os.path.exists(path) and not is_replaceable:
        raise FileExistsError(17, "This file is no pack. Remove it, or choose another name", path)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        tempfile.TemporaryFile(dir=os.path.dirname(path)).close()
    except OSError as error:
        raise OSError(error.errno, f"Cannot write the pack: {error.strerror}", path) from None


def _checked_arches(arches: object) -> list[str]:
    if arches is None:
        return []
    listed = (
        list(arches) if isinstance(arches, Iterable) and not isinstance(arches, str) else [arches]
    )
    for arch in listed:
        if not isinstance(arch, int | float | str):
            raise TypeError(f'arches must hold targets such as 80 or "90a", and {arch!r} is none.')
    return list(map(str, listed))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ino


def _process_start_ns() -> int:
    """A launcher starts its ranks together, so a pack that is newer than this is another rank's."""
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time_ns() - int(age_s * 1e9)
