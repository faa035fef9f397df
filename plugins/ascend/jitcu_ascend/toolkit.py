"""Finds CANN and its compiler, bisheng, and asks the compiler what it supports."""

import contextlib
import os
import platform
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jitcu_core import (
    Compiler,
    Probe,
    ToolchainNotFoundError,
    find_programs,
    program_identity,
    run_probe,
)

_HOST = f"{platform.machine()}-linux"
_SETTINGS = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH")
_USUAL_ROOTS = (
    "/usr/local/Ascend/cann",
    "~/Ascend/cann",
    "/usr/local/Ascend/ascend-toolkit/latest",
    "~/Ascend/ascend-toolkit/latest",
)
_COMPILER_FOLDERS = (
    f"{_HOST}/ccec_compiler/bin",
    f"{_HOST}/bin",
    "bin",
    "compiler/bin",
    "tools/bisheng_compiler/bin",
    "tools/ccec_compiler/bin",
    "compiler/ccec_compiler/bin",
)
_VERSION_FILES = (f"{_HOST}/ascend_toolkit_install.info", "compiler/version.info")
_LIBRARY_FOLDERS = ("lib64", f"{_HOST}/lib64", "runtime/lib64")
_HEADER_FOLDERS = ("include", "runtime/include")
# The asc front end finds these itself. Each release has some of them.
_KERNEL_HEADER_FOLDERS = (
    *(f"compiler/tikcpp/tikcfw{tail}" for tail in ("", "/impl", "/interface")),
    *(f"{_HOST}/ascendc/include/basic_api{tail}" for tail in ("", "/impl", "/interface")),
    *(f"{_HOST}/ascendc/include/{name}" for name in ("highlevel_api", "host_api")),
    f"{_HOST}/asc",
    *(f"{_HOST}/asc/include{tail}" for tail in ("", "/basic_api", "/adv_api")),
)
_SOURCE_SET_ENV = "source its set_env.sh, which sets ASCEND_HOME_PATH"

_probes: dict[object, Probe] = {}


def find_bisheng() -> Compiler:
    """Finds the compiler. Its `helpers["toolkit"]` is the root folder of CANN."""
    tried = []
    for variable in _SETTINGS:
        if value := os.environ.get(variable):
            return _from_setting(variable, value)
        tried.append(f"{variable} (unset)")
    for root in map(os.path.expanduser, _USUAL_ROOTS):
        if found := _programs_in(root):
            return _compiler(found, root, "usual folder")
        tried.append(f"{root} (no bisheng)")
    if found := find_programs("bisheng"):
        for folder in map(str, Path(found[0]).resolve().parents):
            if _existing(folder, _VERSION_FILES):
                return _compiler(found, folder, "PATH")
    tried.append(f"PATH ({found[0]} is in no toolkit)" if found else "PATH (no bisheng)")
    raise ToolchainNotFoundError(
        f"bisheng was not found.\nTried: {'; '.join(tried)}.\n"
        f"Install the CANN toolkit and {_SOURCE_SET_ENV}."
    )


def _from_setting(variable: str, value: str) -> Compiler:
    root = os.path.abspath(value)
    if variable == "ASCEND_OPP_PATH":  # it names the toolkit's opp folder
        root = os.path.dirname(root)
    if found := _programs_in(root):
        return _compiler(found, root, variable)
    if os.path.isdir(root) and (found := find_programs("bisheng")):
        return _compiler(found, root, f"PATH, with {variable}")
    raise ToolchainNotFoundError(
        f"{variable} is {value!r}, and there is no bisheng in {root}.\n"
        f"Tried: {', '.join(_COMPILER_FOLDERS)}.\n"
        f"Install the whole CANN toolkit, not only its runtime, and {_SOURCE_SET_ENV}."
    )


def _programs_in(root: str) -> list[str]:
    for folder in _COMPILER_FOLDERS:
        if found := find_programs(f"{root}/{folder}/bisheng"):
            return found
    return []


def _compiler(programs: list[str], root: str, origin: str) -> Compiler:
    identity = (*program_identity(programs), os.path.realpath(root), cann_version(root))
    return Compiler((programs[0],), origin, {"toolkit": root}, identity)


def _existing(root: str, names: Iterable[str]) -> list[str]:
    return [path for name in names if os.path.exists(path := f"{root}/{name}")]


def environment(compiler: Compiler) -> dict[str, str]:
    return {"ASCEND_HOME_PATH": compiler.helpers["toolkit"]}


def library_folders(root: str) -> list[str]:
    return _existing(root, _LIBRARY_FOLDERS)


def header_folders(root: str, for_cce: bool) -> list[str]:
    return _existing(root, _HEADER_FOLDERS + _KERNEL_HEADER_FOLDERS if for_cce else _HEADER_FOLDERS)


def cann_version(root: str) -> str:
    """Reads the version as CANN writes it, such as "8.3.RC1 V100R001C23"."""
    for name in _VERSION_FILES:
        with contextlib.suppress(OSError):
            text = Path(root, name).read_text(errors="replace")
            if values := re.findall(r"^(?:inner)?version=(\S+)", text, re.I | re.M):
                return " ".join(values)
    return "of unknown version"


def probe_bisheng(compiler: Compiler) -> Probe:
    """Compiles an empty source to see if there is an asc front end; no version number tells."""
    program, root = compiler.command[0], compiler.helpers["toolkit"]
    status = os.stat(program)
    key = (compiler.identity, status.st_size, status.st_ctime_ns)
    if key in _probes:
        return _probes[key]

    env = environment(compiler)
    banner = re.search(r"^.*\bversion \d.*$", run_probe([program, "--version"], env), re.M)
    with tempfile.TemporaryDirectory(prefix="jitcu-bisheng-") as folder:
        source = Path(folder, "empty.cpp")
        source.touch()
        command = [program, "-c", "-x", "asc", "--npu-arch=dav-2201", str(source)]
        command += ["-o", f"{source}.o"]
        depfile_refusal = _refusal([*command, "-MD", "-MT", "unit", "-MF", f"{source}.d"], env)
        asc_refusal = _refusal(command, env) if depfile_refusal else ""
    version = f"CANN {cann_version(root)}, {banner[0].strip() if banner else 'bisheng'}"
    if asc_refusal:
        version += ", without the asc front end"
    facts = {"asc_refusal": asc_refusal, "asc_depfile": not depfile_refusal}
    probe = Probe(version, (program, *_existing(root, _VERSION_FILES)), facts)
    if not depfile_refusal:  # a refusal is not remembered: it is quick, and its cause may pass
        _probes[key] = probe
    return probe


def _refusal(command: list[str], env: dict[str, str]) -> str:
    """Runs the command, and returns its output if it failed, or else an empty string."""
    try:
        run_probe(command, env)
    except ToolchainNotFoundError as error:
        if "ended with status" not in str(error):  # killed or timed out, which is no answer
            raise
        return str(error).partition("\n")[2] or "no message"
    return ""
