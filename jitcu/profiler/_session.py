"""TraceSession: the buffer that jitcu/trace.h flushes into."""

import os
import sys
from typing import Any

import torch

from jitcu.profiler._buffer import HEADER, RECORD_BYTES, decode, new_header, records_at
from jitcu.profiler._events import Array, checked_count
from jitcu.profiler._summary import Summary
from jitcu.profiler._timeline import Timeline, write


class TraceSession(torch.Tensor):  # type: ignore[misc]
    """Collects the scopes of `jitcu/trace.h`. Pass it for a `jc::TraceBuffer*` parameter.

    It is a tensor of bytes, so it gets a tensor's checks and stream in every kind of call.

    Args:
        device: Where the traced code runs, such as `"cpu"` or `"cuda:1"`.
        tracks: How many of the newest tracks to keep. Each warp of a launch makes one, and so does
            each `jc::Tracer` on the CPU.
        records: How many of a track's newest records to keep. A scope makes two, an instant one.

    Raises:
        MemoryError: The device has no room for 16 bytes times `tracks` times `records`.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl
    _tracks: int
    _records: int
    _header: Any

    def __new__(cls, device: Any, *, tracks: int = 8192, records: int = 256) -> "TraceSession":
        tracks, records = checked_count("tracks", tracks), checked_count("records", records)
        if torch.device(device).type not in ("cpu", "cuda"):
            raise ValueError(f'A TraceSession lives on "cpu" or "cuda", not on {device!r}.')
        size = records_at(tracks) + tracks * records * RECORD_BYTES
        size += -size % HEADER.itemsize  # a pointer takes only whole structs
        with torch.inference_mode(False):  # or it could be reset only in that mode
            header = torch.from_numpy(new_header(tracks, records)).to(device)
            try:
                memory = header.new_empty(min(size, sys.maxsize))
            except RuntimeError as error:
                raise MemoryError(
                    f"A TraceSession with tracks={tracks}, records={records} needs "
                    f"{size / 2**30:,.1f} GiB on {header.device}. Lower either one."
                ) from error
            self: TraceSession = memory.as_subclass(cls)
        self._header = header
        self._tracks, self._records = tracks, records
        self.reset()
        self._wait()  # so that any stream may use it
        return self

    def __repr__(self) -> str:
        return f"TraceSession({str(self.device)!r}, tracks={self._tracks}, records={self._records})"

    def __reduce_ex__(self, protocol: object) -> Any:
        raise TypeError("A TraceSession cannot be copied or pickled. Its timeline() can.")

    def __deepcopy__(self, memo: object) -> Any:
        return self.__reduce_ex__(None)

    def reset(self) -> None:
        """Forgets all that was recorded. On a GPU this is queued on torch's current stream."""
        self[: records_at(self._tracks)].zero_()
        self[: len(self._header)].copy_(self._header)

    def timeline(self) -> Timeline:
        """Waits for the GPU, and decodes what was recorded since the last reset.

        It raises `ValueError` if other code has overwritten the buffer.
        """
        self._wait()
        return decode(self._read, self._tracks, self._records)

    def summary(self) -> Summary:
        """Returns the count, total and percentiles of each scope, as `Timeline.summary` does."""
        return self.timeline().summary()

    def plot(self, *, max_tracks: int = 16) -> Any:
        """Draws the first `max_tracks` tracks, as `Timeline.plot` does."""
        return self.timeline().plot(max_tracks=max_tracks)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace file or a picture, as `Timeline.write_trace` does."""
        write(self.timeline(), path)

    def _wait(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.device)

    def _read(self, offset: int, size: int) -> Array:
        return self[offset : offset + size].cpu().numpy()  # type: ignore[no-any-return]
