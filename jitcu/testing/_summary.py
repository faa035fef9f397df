"""The closing table of tests by backend. It reads only reports, which xdist's workers send too."""

from collections import Counter, defaultdict

import pytest

from jitcu._text import format_table

# A test's phases may end differently; the one that comes last here counts.
_OUTCOMES = ("passed", "xpassed", "xfailed", "skipped", "failed")


class BackendTable:
    def __init__(self) -> None:
        # By test function, then backend, then test ID.
        self.results: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        self.unusable: dict[str, str] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        backend = getattr(report, "jitcu_backend", None)
        if backend is None or report.outcome not in _OUTCOMES:  # other plugins add "rerun"
            return
        outcome: str = report.outcome
        if hasattr(report, "wasxfail"):
            outcome = "xpassed" if report.passed else "xfailed"
        path, _, test = report.nodeid.partition("::")
        cell = self.results[f"{path}::{test.partition('[')[0]}"][backend]
        cell[report.nodeid] = max(outcome, cell.get(report.nodeid, outcome), key=_OUTCOMES.index)
        if reason := getattr(report, "jitcu_unusable", ""):
            self.unusable.setdefault(backend, reason)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if not self.results:
            return
        backends = sorted({backend for cells in self.results.values() for backend in cells})
        one_file = len({test.partition("::")[0] for test in self.results}) == 1
        totals: dict[str, Counter[str]] = {backend: Counter() for backend in backends}
        rows = [["test", *backends]]
        for test, cells in sorted(self.results.items()):
            rows.append([test.partition("::")[2] if one_file else test])
            for backend in backends:
                counts = Counter(cells.get(backend, {}).values())
                totals[backend] += counts
                tally = _tally(counts)
                rows[-1].append(tally.removeprefix("1 ") if counts.total() == 1 else tally)
        rows.append(["total", *map(_tally, totals.values())])

        terminalreporter.section("jitcu: tests by backend")
        for row, line in zip(rows, format_table(rows).split("\n"), strict=True):
            failed = any("failed" in cell.replace(",", " ").split() for cell in row[1:])
            terminalreporter.line(line, red=failed)
        for backend, reason in sorted(self.unusable.items()):
            terminalreporter.line(f"{backend} is not usable: {reason}")


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in _OUTCOMES if counts[name]) or "-"
