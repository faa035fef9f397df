"""Reads the details page and the source page that `ncu --csv` prints.

They only look like CSV: quotes inside a cell are not doubled. So a row is split at `","`, and any
surplus goes back into its one cell of free text.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from jitcu._cli.profile_kernel.headers import is_library_header
from jitcu_core import JitcuError

_SEPARATOR = '","'
_COUNTERS = {
    "L2 Theoretical Sectors Global": "sectors",
    "L2 Theoretical Sectors Global Ideal": "ideal sectors",
    "L1 Wavefronts Shared": "wavefronts",
    "L1 Wavefronts Shared Ideal": "ideal wavefronts",
    "Warp Stall Sampling (All Samples)": "samples",
    "Warp Stall Sampling (All Cycles)": "samples",
}

_Location = tuple[str, int]  # a file and a line number


class Finding(NamedTuple):
    """One of ncu's warnings."""

    rule: str
    text: str
    saving: float | None  # percent of the kernel's time


class Line(NamedTuple):
    file: str
    number: int
    text: str
    counts: Counter[str]  # by the values of _COUNTERS, and "stall_<reason>"


class Source(NamedTuple):
    lines: list[Line]
    total: Counter[str]  # counts each instruction once, though inlined code is under several lines
    has_counters: bool


@dataclass
class Launch:
    index: int  # in the report
    kernel: str
    grid: str
    block: str
    duration_ns: float | None = None
    findings: list[Finding] = field(default_factory=list)
    source: Source | None = None  # None without line info


def read_details(page: str) -> list[Launch]:
    launches: dict[str, Launch] = {}
    header: list[str] = []
    # A rule's text may span lines.
    for raw in re.split(r'\n(?="(?:\d+|ID)","|==[A-Z]+==)', page.strip()):
        if raw.startswith('"ID"'):
            header = _split(raw)
            for label in ("Kernel Name", "Metric Name", "Metric Value"):
                if label not in header:
                    raise _unknown_form(f"a table without the column {label!r}")
        elif header and raw.startswith('"'):
            cells = _split(raw)
            if "Rule Description" in header:
                cells = _rejoin(cells, len(header), header.index("Rule Description"))
            row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
            shape = (row.get("Grid Size", ""), row.get("Block Size", ""))
            launch = Launch(int(row["ID"]), row["Kernel Name"], *shape)
            _add_row(launches.setdefault(row["ID"], launch), row)
        elif raw and not raw.startswith("==") and not header:
            raise _unknown_form(f"the line {raw[:80]!r}")
    return list(launches.values())


def _add_row(launch: Launch, row: dict[str, str]) -> None:
    if row["Metric Name"] == "Duration" and row.get("Metric Unit") in ("ns", "nsecond"):
        launch.duration_ns = _number(row["Metric Value"])
    if row.get("Rule Type") in ("OPT", "WRN", "ERR"):
        # A "local" estimate is of one unit's efficiency, not of the kernel's time.
        is_of_time = row.get("Estimated Speedup Type") == "global"
        saving = _number(row["Estimated Speedup"]) if is_of_time else None
        launch.findings.append(Finding(row["Rule Name"], row["Rule Description"], saving))


def read_source(page: str) -> Source | None:
    """Parses a table for each file, in which a line of source is followed by its instructions."""
    texts: dict[_Location, str] = {}
    addresses: dict[_Location, set[str]] = {}
    instructions: dict[str, Counter[str]] = {}
    header: list[str] = []
    columns: dict[int, str] = {}
    file, location, has_counters = "", None, False
    for raw in page.split("\n"):
        cells = _split(raw) if raw.startswith('"') else ["no row"]
        if cells[0] == "File Path":
            file, location = os.path.normpath(_SEPARATOR.join(cells[1:])), None
        elif cells[0] == "Line No":
            header, columns = cells, _counter_columns(cells)
            has_counters |= bool(columns)
        elif header and cells[0].isdecimal():
            location = (file, int(cells[0]))
            text = _rejoin(cells, len(header), 1)[1].strip()
            texts[location] = "" if text == "<Unable to open source file>" else text
        elif header and not cells[0] and len(cells) == len(header) and cells[2].startswith("0x"):
            counts = {name: round(_number(cells[i]) or 0) for i, name in columns.items()}
            instructions[cells[2]] = Counter({name: n for name, n in counts.items() if n > 0})
            if location:
                addresses.setdefault(location, set()).add(cells[2])
    if not header and page.startswith('"'):
        raise _unknown_form("a source page without the column 'Line No'")
    if not addresses:
        return None

    def total(some: Iterable[str]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for address in some:
            counts.update(instructions[address])
        return counts

    # A library's cost is also under the line that calls it, which is the one to edit.
    headers = set(filter(is_library_header, {file for file, _ in addresses}))
    foreign = {location for location in addresses if location[0] in headers}
    own = {address for location in addresses.keys() - foreign for address in addresses[location]}
    lines = []
    for location, listed in addresses.items():
        counted = listed - own if location in foreign else listed
        if counted:
            lines.append(Line(*location, texts[location], total(counted)))
    return Source(lines, total(instructions), has_counters)


def _counter_columns(header: list[str]) -> dict[int, str]:
    if header[1:3] != ["Source", "Address"]:
        raise _unknown_form(f"the columns {header[:3]}")
    return {
        index: _COUNTERS.get(label, label)
        for index, label in enumerate(header)
        if label in _COUNTERS or re.fullmatch(r"stall_\w+", label)
    }


def _split(raw: str) -> list[str]:
    return raw.rstrip().removesuffix(",")[1:-1].split(_SEPARATOR)


def _rejoin(cells: list[str], width: int, free: int) -> list[str]:
    """Joins the surplus cells back into the column of free text, whose index is `free`."""
    if len(cells) <= width:
        return cells
    end = free + 1 + len(cells) - width
    return [*cells[:free], _SEPARATOR.join(cells[free:end]), *cells[end:]]


def _number(cell: str) -> float | None:
    if cell.lower() in ("", "-", "n/a", "nan", "-nan", "(!) n/a", "(!) nan"):
        return None
    try:
        return float(cell)
    except ValueError:
        raise _unknown_form(f"{cell!r} in place of a number") from None


def _unknown_form(what: str) -> JitcuError:
    return JitcuError(
        f"ncu printed {what}, which jitcu cannot read. Open the report in ncu-ui, or point "
        "--ncu-path at a release from 2023.2 to 2026.1."
    )
