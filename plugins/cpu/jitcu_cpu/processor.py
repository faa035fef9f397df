"""Reads the processor's model and the size of its largest cache from Linux."""

import contextlib
import functools
import platform
import re
from pathlib import Path

from jitcu_core import Device


@functools.cache
def describe_processor() -> Device:
    model, cache_bytes = platform.machine(), 0
    with contextlib.suppress(OSError):
        text = Path("/proc/cpuinfo").read_text(errors="replace")
        if named := re.search(r"^model name\s*: (.+)", text, re.M):
            model = named[1].strip()
        elif arm := re.search(r"(?ms)^CPU implementer\s*: (\w+).*?^CPU part\s*: (\w+)", text):
            model = f"{model} {arm[1]} {arm[2]}"
    with contextlib.suppress(OSError, ValueError):
        for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
            cache_bytes = max(cache_bytes, 1024 * int(path.read_text().strip().removesuffix("K")))
    return Device(model, cache_bytes)
