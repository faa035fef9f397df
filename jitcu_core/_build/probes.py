"""Caches a compiler's probe within the process, for as long as its programs are unchanged."""

import os
import re

from jitcu_core._build.hidden_inputs import behind_scripts
from jitcu_core._cache.manifest import settled_stamp
from jitcu_core._interface.toolchain import Probe
from jitcu_core._request.request import Request
from jitcu_core._system.files import stamp_files

# A script that does more than hand its arguments on may pick another compiler at each run.
_FORWARDER = re.compile(r'#![^\n]*\n\s*exec "?[\w./+-]+"? "\$@"\s*')

_known: dict[str, tuple[Probe, list[str], bytes]] = {}


def compiler_identity(request: Request) -> str:
    return repr([request.toolchain.name, request.key_inputs["compiler"], request.environment])


def probe_compiler(request: Request, reuse: bool) -> Probe:
    key = compiler_identity(request) + os.environ.get("PATH", "")
    if reuse and (known := _known.get(key)) and stamp_files(known[1]) == known[2]:
        return known[0]
    probe = request.toolchain.probe(request.compiler)
    scripts = behind_scripts(probe.files)
    stamps = settled_stamp(scripts)
    if stamps and all(not text or _FORWARDER.fullmatch(text) for text in scripts.values()):
        _known[key] = (probe, list(scripts), stamps)
    return probe
