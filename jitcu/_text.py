"""Formats the tables, durations and sizes that jitcu prints."""

from collections.abc import Container, Sequence


def format_table(rows: Sequence[Sequence[object]], right: Container[int] = ()) -> str:
    """Aligns the rows' cells in columns. `right` has the indices of those to align on the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [
            cell.rjust(widths[index]) if index in right else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        ]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def time_unit(ns: float) -> tuple[str, int]:
    """Returns the unit that suits a duration, and the nanoseconds in that unit."""
    for unit, size in (("s", 10**9), ("ms", 10**6), ("us", 10**3)):
        if ns >= size * 0.99995:  # which rounds to 1
            return unit, size
    return "ns", 1


def format_duration(ns: float) -> str:
    """Gives four significant digits and a unit, as in `12.35 us`."""
    unit, size = time_unit(ns)
    rounded = float(f"{ns / size:.4g}")
    return f"{rounded:g} {unit}"


def format_size(size: int) -> str:
    for unit, unit_size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= unit_size:
            return f"{size / unit_size:.1f} {unit}"
    return f"{size} B"
