"""Prints each launch's hot lines."""

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence

from jitcu._cli.profile_kernel.pages import Launch, Line, Source
from jitcu._text import format_duration, format_table
from jitcu_core import JitcuError

PARTS = ("access", "stall", "warning")
_ACCESSES = {"sectors": "Excess global memory accesses", "wavefronts": "Bank conflicts"}
# From the source page's short names to those in ncu's guide and warnings.
_REASONS = {
    "long_sb": "long_scoreboard",
    "short_sb": "short_scoreboard",
    "lg": "lg_throttle",
    "mio": "mio_throttle",
    "tex": "tex_throttle",
    "math": "math_pipe_throttle",
    "imc": "imc_miss",
    "no_inst": "no_instruction",
    "sleep": "sleeping",
}
_TEXT_WIDTH = 100
_INDENT = " " * 4


def show(launches: Sequence[Launch], parts: Collection[str], top: int) -> None:
    # A framework's own kernels have no line info, and their warnings would bury the user's.
    with_lines = [launch for launch in launches if launch.source]
    for launch in with_lines or launches:
        _show(launch, parts, top)
    if with_lines and (others := [launch for launch in launches if not launch.source]):
        print("Without line info (for their warnings, use --kernel TEXT --filter warning)")
        for launch in others:
            print(f"{_INDENT}{_duration(launch):>9}  {_shorten(launch.kernel)}")
    if set(parts) == {"warning"}:
        return
    sys.stdout.flush()
    if not with_lines:
        raise JitcuError(
            "No kernel in the report has line info. Profile with --filepath, which turns it on "
            "for all that jitcu builds. A bundle needs --options=--generate-line-info when it is "
            "built, and other code nvcc's -lineinfo."
        )
    if not any(launch.source and launch.source.has_counters for launch in launches):
        raise JitcuError(
            "ncu shows no counters by line. If a newer ncu wrote the report, point --ncu-path at "
            "that release. Otherwise profile with --filepath, or with `--section SourceCounters`."
        )


def _show(launch: Launch, parts: Collection[str], top: int) -> None:
    print(_plain(launch.kernel))
    shape = f"grid {launch.grid}, block {launch.block}"
    print(f"  ID {launch.index}: {_duration(launch)}, {shape}")
    if launch.source and launch.source.has_counters:
        named: list[Line] = []
        if "access" in parts:
            for unit in _ACCESSES:
                named += _show_excess(launch.source, unit, top)
        if "stall" in parts:
            named += _show_stalls(launch.source, top)
        if named:
            print("\n  Files")
        for file in dict.fromkeys(line.file for line in named):
            print(_INDENT + _plain(file))
    if "warning" in parts:
        _show_findings(launch)
    print()


def _show_excess(source: Source, unit: str, top: int) -> list[Line]:
    def excess(line: Line) -> int:
        return line.counts[unit] - line.counts[f"ideal {unit}"]

    lines = sorted((line for line in source.lines if excess(line) > 0), key=excess, reverse=True)
    remark = f": the worst {top} of {len(lines)} lines" if len(lines) > top else ""
    print(f"\n  {_ACCESSES[unit]}{remark if lines else ': none'}")
    rows = []
    for line in lines[:top]:
        ideal = line.counts[f"ideal {unit}"]
        rows.append((f"{excess(line):,}", f"{line.counts[unit] / ideal:.1f}x" if ideal else "-"))
    _show_lines(source, lines[:top], (f"excess {unit}", "of ideal"), rows)
    return lines[:top]


def _show_stalls(source: Source, top: int) -> list[Line]:
    lines = [line for line in source.lines if _stalls(line.counts)]
    lines.sort(key=lambda line: _stalls(line.counts).total(), reverse=True)
    samples = _stalls(source.total).total()
    if lines:
        print(f"\n  Stalls: {_main_reasons(source.total)} of {samples:,} samples")
    else:
        print("\n  Stalls: none sampled; a longer launch gives more samples")
    rows = [
        (f"{_stalls(line.counts).total() / samples:.0%}", _main_reasons(line.counts))
        for line in lines[:top]
    ]
    _show_lines(source, lines[:top], ("share", "main reasons"), rows)
    return lines[:top]


def _stalls(counts: Counter[str]) -> Counter[str]:
    """Counts the samples by stall reason. A `selected` warp was running, so it is left out."""
    stalls = {k.removeprefix("stall_"): n for k, n in counts.items() if k.startswith("stall_")}
    stalls["other"] = counts["samples"] - sum(stalls.values())  # reasons that have no column
    stalls.pop("selected", None)
    return Counter({_REASONS.get(name, name): n for name, n in stalls.items() if n > 0})


def _main_reasons(counts: Counter[str]) -> str:
    stalls = _stalls(counts)
    shares = [(name, count / stalls.total()) for name, count in stalls.most_common(3)]
    main = [pair for pair in shares if pair[1] >= 0.15] or shares[:1]
    return ", ".join(f"{name} {share:.0%}" for name, share in main)


def _show_findings(launch: Launch) -> None:
    print("\n  Warnings" + ("" if launch.findings else ": none"))
    width = max(40, min(shutil.get_terminal_size((_TEXT_WIDTH, 0)).columns, _TEXT_WIDTH))
    for finding in sorted(launch.findings, key=lambda finding: -(finding.saving or 0)):
        saving = f" (may save {finding.saving:.0f}% of the time)" if finding.saving else ""
        print(f"{_INDENT}{finding.rule}{saving}")
        text = _plain(finding.text)
        for row in textwrap.wrap(text, width - 6, break_long_words=False, break_on_hyphens=False):
            print(f"{_INDENT}  {row}")


def _show_lines(
    source: Source, lines: Sequence[Line], header: Sequence[str], rows: Sequence[Sequence[str]]
) -> None:
    names = Counter(map(os.path.basename, {line.file for line in source.lines}))

    def place(line: Line) -> str:
        name = os.path.basename(line.file)
        return _plain(f"{name if names[name] == 1 else line.file}:{line.number}")

    if lines:
        full = [(place(at), *row, _shorten(at.text)) for at, row in zip(lines, rows, strict=True)]
        print(textwrap.indent(format_table([("line", *header, "source"), *full]), _INDENT))


def _duration(launch: Launch) -> str:
    return "not timed" if launch.duration_ns is None else format_duration(launch.duration_ns)


def _shorten(text: str) -> str:
    text = _plain(text)
    return text if len(text) <= _TEXT_WIDTH else f"{text[: _TEXT_WIDTH - 3]}..."


def _plain(text: str) -> str:
    """Blanks the characters that would break a table's row or control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
