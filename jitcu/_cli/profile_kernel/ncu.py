"""Finds ncu, and has it print a report's pages.

Reports are read with the ncu program. Its Python module may be missing or lack the rules' results,
and it takes a truncated report for an empty one.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from jitcu._cli.profile_kernel.pages import Launch, read_details, read_source
from jitcu_core import JitcuError, ToolchainNotFoundError, find_folders, find_programs
from jitcu_core._system import max_jobs

SUFFIX = ".ncu-rep"
_USUAL_FOLDERS = (
    "/usr/local/cuda/bin",
    "/opt/cuda/bin",
    "/opt/nvidia/nsight-compute/*",
    "/usr/local/cuda-*/bin",
    "/usr/local/NVIDIA-Nsight-Compute*",
)


class Ncu(NamedTuple):
    path: str
    version: str


def find_ncu(given: str | None) -> Ncu:
    tried = []
    for origin, name in _candidates(given):
        programs = find_programs(name) if name else []
        for program in programs:
            if version := _version(program):
                return Ncu(program, version)
        if programs:  # npm has an ncu too, and a toolkit's may be a script that leads nowhere
            tried.append(f"{origin} ({programs[0]} does not answer --version as Nsight Compute)")
        else:
            tried.append(f"{origin} (no {name})" if name else f"{origin} (unset)")
    raise ToolchainNotFoundError(
        f"Nsight Compute's ncu was not found.\nTried: {'; '.join(tried)}.\n"
        "Install it with the CUDA toolkit or `conda install -c conda-forge nsight-compute`, "
        "or point --ncu-path at it."
    )


def _candidates(given: str | None) -> Iterator[tuple[str, str]]:
    if given:
        given = os.path.expanduser(given)
        for tail in ("/ncu", "/bin/ncu") if os.path.isdir(given) else ("",):
            yield "--ncu-path", given + tail
        return
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        root = os.environ.get(variable, "")
        yield variable, f"{root}/bin/ncu" if root else ""
    yield "PATH", "ncu"
    for prefix in dict.fromkeys(filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix])):
        yield "conda or Python prefix", f"{prefix}/bin/ncu"
    for pattern in _USUAL_FOLDERS:
        for folder in find_folders("", pattern) or [pattern]:
            yield "usual folder", f"{folder}/ncu"


def _version(program: str) -> str | None:
    try:
        _, output = _run_program(program, "--version")
    except OSError:
        return None
    found = re.search(r"Nsight Compute.*?Version (\S+)", output, re.S)
    return found[1] if found else None


def _run_program(*command: str) -> tuple[int, str]:
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**os.environ, "LC_ALL": "C"},  # ncu groups digits as the locale does
    )
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def selection(kernels: Sequence[str], launch: str) -> list[str]:
    """Returns the ncu options that choose launches, for a run or for a saved report."""
    if not kernels and launch == "all":
        return []
    # Hex escapes keep punctuation from acting as a pattern, or as the colons that split --kernel-id.
    pattern = "|".join(re.sub(r"[^\w\x80-\U0010ffff]", _hex_escape, text) for text in kernels)
    name = f"regex:{pattern}" if pattern else ""
    choice = ["--kernel-name", name] if launch == "all" else ["--kernel-id", f"::{name}:{launch}"]
    # By default the instances of a template would count as one kernel.
    return ["--kernel-name-base", "demangled", *choice]


def _hex_escape(match: re.Match[str]) -> str:
    return f"\\x{ord(match[0]):02x}"


def errors_in(log: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"==ERROR== *(.*\S)", log)))


def read_report(ncu: Ncu, report: Path, chosen: Sequence[str] = ()) -> list[Launch]:
    launches = read_details(details_page(ncu, report, chosen))
    with ThreadPoolExecutor(max_jobs()) as pool:
        pages = pool.map(lambda launch: source_page(ncu, report, launch.index), launches)
        for launch, page in zip(launches, pages, strict=True):
            launch.source = read_source(page)
    return launches


def details_page(ncu: Ncu, report: Path, chosen: Sequence[str] = ()) -> str:
    return _page(ncu, report, "--page", "details", *chosen)


def source_page(ncu: Ncu, report: Path, index: int) -> str:
    """Returns one launch's source page. A page of several would not mark where each starts."""
    one = ("--launch-skip", str(index), "--launch-count", "1")
    return _page(ncu, report, "--page", "source", "--print-source", "cuda,sass", *one)


def _page(ncu: Ncu, report: Path, *options: str) -> str:
    plain = ("--config-file", "off", "--csv", "--print-units", "base")
    status, text = _run_program(ncu.path, "--import", str(report), *plain, *options)
    if not status:
        return text
    cause = "\n".join(errors_in(text)[-1:]) or f"It ended with status {status}."
    if re.search("too small|not an Nsight Compute", cause):
        fix = "Give the .ncu-rep file that ncu wrote, or profile again."
    elif "source" in options:  # by now its details were read, so the file is whole
        fix = (
            "Some releases of ncu fail on a kernel's line that is not UTF-8. Save the source as "
            "UTF-8 and profile again, or open the report in ncu-ui."
        )
    else:  # ncu says the same of a newer report and of a damaged one
        fix = (
            "If a newer ncu wrote it, point --ncu-path at that release. Otherwise it is damaged: "
            "copy it again, or profile again."
        )
    raise JitcuError(f"ncu {ncu.version} cannot read {report}.\nIt says: {cause}\n{fix}")
