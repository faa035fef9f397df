"""Writes a failed build's message: the first error and its line, any known fix, and the log."""

import re
import shlex
import signal
from collections.abc import Sequence

from jitcu_core._build.hidden_inputs import option_values, with_response_files
from jitcu_core._cache.store import FULL_DISK_FIX
from jitcu_core._interface.compiler_log import Diagnostic
from jitcu_core._interface.toolchain import Job
from jitcu_core._process.schedule import Outcome
from jitcu_core._request.request import Request
from jitcu_core._system.settings import build_timeout_s
from jitcu_core.errors import CompilationError

_ADVICE_COLUMNS = 2000
# As GNU ld, and gold or lld, report it.
_UNDEFINED = r"undefined (?:reference to [`']|(?:hidden )?symbol: )([^'\n]+)"
_KILLED = re.compile(r"Killed signal|died due to signal 9|command: Killed|^Killed$", re.M)
_FIXES_UNLESS_EXTENSION = (
    (
        r"(?:torch/|ATen/|pybind11/|Python\.h).*(?:No such file|not found)",
        "Load a torch extension with jitcu.cpp_extension. Other sources need no torch or Python "
        "header: include <jitcu/ops.h> and take jc::Tensor or jc::View parameters.",
    ),
    (
        r"error.*\bOwnedTensor\b.*(?:does not name|was not|has not|is undef)"
        r"|no (?:type|member) named '(?:OwnedTensor|(?:empty|zeros)(?:_like)?)' in namespace 'jc'"
        r"|'(?:OwnedTensor|(?:empty|zeros)(?:_like)?)' is not a member of 'jc'"
        r'|namespace "jc" has no member "(?:OwnedTensor|(?:empty|zeros)(?:_like)?)"',
        "Include <jitcu/alloc.h>, and write jc:: before its names.",
    ),
    (
        r"""error.*['"](?:jc|Tensor|View|Stream|HostTensor|TensorList|JITCU_CHECK)['"] """
        r"""(?:has not|does not|was not|is undef)"""
        r"|(?:undeclared identifier|unknown type name|no template named) "
        r"'(?:jc|Tensor|View|Stream|HostTensor|TensorList|JITCU_CHECK)'|View is not a template"
        r"|name followed by \"::\" must be a class or namespace name\n.*jc::",
        "Include <jitcu/ops.h>, and write jc:: before its names.",
    ),
)
_FIXES = (
    (r"No space left on device|Disk quota exceeded", FULL_DISK_FIX),
    (
        r"fatal error: .*(?:No such file or directory|file not found)|cannot open source file",
        "Add the header's folder to extra_include_paths, or its library to external_libs.",
    ),
    (
        r"cannot find -l|unable to find library",
        "Add the library's folder with extra_ldflags=['-L/folder', '-Wl,-rpath,/folder'].",
    ),
    (
        r"multiple definition|duplicate symbol",
        "Define it in one source only, or mark it inline or static.",
    ),
    (
        r"stray '\\\d+'|extended character|unexpected character|unrecognized token",
        "The line holds a character that is not C++, such as a curly quote or a no-break space. "
        "Retype it.",
    ),
    (
        r"only available with '-std=c\+\+2|is a C\+\+2\w extension"
        r"""|error: (?:unknown type name|identifier) ['"](?:concept|consteval|requires)['"]""",
        "Pass options=CompileOptions(cxx_standard=20).",
    ),
)


def compilation_error(request: Request, job: Job, outcome: Outcome) -> CompilationError:
    report = outcome.report
    first = report.errors[0] if report.errors else None
    by_signal = outcome.status in (-signal.SIGKILL, 128 + signal.SIGKILL)
    killed = not outcome.timed_out and bool(by_signal or _KILLED.search(report.log))
    if outcome.timed_out:
        opening = f"The compiler was stopped at the limit of {build_timeout_s()} s."
        fix = "Raise JITCU_BUILD_TIMEOUT, or split the source."
    elif killed:
        opening = "The compiler was killed, probably because the machine ran out of memory."
        fix = "Lower JITCU_JOBS, or split the source. The next load tries again."
    elif problem := old_standard_problem(outcome.step.command):
        opening, fix = problem, ""
    else:
        opening = (
            _opening(first, job, outcome, report.log) if first else _status(outcome, report.log)
        )
        # A log quotes source lines of any length, on which a pattern could take quadratic time.
        log = "\n".join(line[:_ADVICE_COLUMNS] for line in report.log.split("\n"))
        fixes = _FIXES if request.headers else _FIXES_UNLESS_EXTENSION + _FIXES
        fix = request.toolchain.advise(job, log) or next(
            (advice for pattern, advice in fixes if re.search(pattern, log)), ""
        )
    error = build_error(
        opening + (f"\nFix: {fix}" if fix else ""),
        f'"{request.name}" for {request.backend.name}',
        outcome.step.command,
        job.probe.version,
        request.targets,
        report.log,
    )
    error._killed = killed
    if "jitcu_detail" in report.log and (symbol := re.search(_UNDEFINED, report.log)):
        error._undefined = symbol[1]
    return error


def translation_error(request: Request, toolchain_version: str, log: str) -> CompilationError:
    errors = request.read_log(log).errors
    return build_error(
        _quote(errors[0]) if errors else log.strip().partition("\n")[0],
        f'"{request.name}" for {request.backend.name}',
        (),
        toolchain_version,
        request.targets,
        log,
    )


def build_error(
    opening: str,
    subject: str,
    command: tuple[str, ...],
    toolchain_version: str,
    targets: tuple[str, ...],
    log: str,
) -> CompilationError:
    message = (
        f"{opening}\n\nWhile building {subject} ({', '.join(targets) or 'default target'}) "
        f"with {toolchain_version}.\n"
        + (f"Command: {shlex.join(command)}\n" if command else "")
        + (f"Log:\n{log}" if log.strip() else "")
    )
    error = CompilationError(printable(message).rstrip())
    error.command, error.toolchain_version = command, toolchain_version
    error.targets, error.log = targets, printable(log)
    return error


def printable(text: str) -> str:
    """Replaces bytes that are not UTF-8, which compilers echo from source lines."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def old_standard_problem(command: Sequence[str]) -> str:
    """The cause and the fix if the command ends up with a standard before C++17, and else ""."""
    words = [each for word in command for each in with_response_files([word])]
    standards = [value for value in option_values(words, "--?std(?!lib)") if "++" in value]
    if not standards or not standards[-1].endswith(("98", "03", "0x", "11", "1y", "14")):
        return ""
    return (
        f"The flags ask for {standards[-1]}, but jitcu's own code needs C++17 or later.\n"
        f"Fix: Remove -std={standards[-1]} from the flags. Most older code compiles as C++17."
    )


def _status(outcome: Outcome, log: str) -> str:
    """Describes a failure in whose log the toolchain found no error."""
    last = log.strip().rpartition("\n")[2]
    if last.startswith("error: "):  # as an action reports one, where no compiler ran
        return last
    return f"The compiler ended with status {outcome.status}" + (f": {last}" if last else ".")


def _opening(error: Diagnostic, job: Job, outcome: Outcome, log: str) -> str:
    """The error, placed in the user's own text wherever the compiler's report allows."""
    units = [str(unit) for unit in job.units if str(unit) in outcome.step.command]
    # A unit is the defines, an #include of one source, and the stub.
    includes = (re.fullmatch(r'#include "(.*)"', line) for unit in units for line in _lines(unit))
    source = next((match[1] for match in includes if match), None)
    if source is None or error.file == source:
        return _quote(error)

    line = _line(error) if error.file in units else ""
    if line.startswith("#define"):
        return f"In defines: {error.message}\n      | {line}" + _cause(log, source)
    if line.startswith("#include") or error.message.startswith("At end of source"):
        last = max((n for n, text in enumerate(_lines(source), 1) if text), default=1)
        message = error.message.removeprefix("At end of source: ") + " at the end of the source"
        error = Diagnostic(message, source, last)
    return _quote(error) + _cause(log, source) if error.file else error.message


def _cause(log: str, source: str) -> str:
    """The line of the source that led to an error elsewhere: a template's use, or an open brace."""
    path = re.escape(source)
    found = re.search(
        rf"^{path}[:(](\d+)[:\d)]*: +(?:required from|note[^:]*: (?:in |to match|while ))"
        rf"|at line (\d+) of {path}$",
        log,
        re.MULTILINE,
    )
    if not found:
        return ""
    return "\n" + _quote(Diagnostic("note: it comes from here", source, int(found[1] or found[2])))


def _quote(error: Diagnostic) -> str:
    if not error.file:
        return error.message
    place = f"{error.file}:{error.line}" + (f":{error.column}" if error.column else "")
    line = _line(error)
    return f"{place}: {error.message}" + (f"\n{error.line:5} | {line[:400]}" if line else "")


def _line(error: Diagnostic) -> str:
    return next((text for n, text in enumerate(_lines(error.file), 1) if n == error.line), "")


def _lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return [line.rstrip() for line in file]
    except OSError:
        return []
