"""Finds nvcc and its host compiler, and asks nvcc where the rest of its own toolkit is."""

import fnmatch
import glob
import os
import re
import sys
from collections.abc import Iterator

from jitcu_core import (
    Compiler,
    Probe,
    ToolchainNotFoundError,
    find_programs,
    inspect_driver,
    package_folders,
    program_identity,
    run_probe,
)
from jitcu_cuda.nvcc.flags import FLAG_VARIABLES, check_path

# nvcc would read the variables itself, past the checks that they get here.
NVCC_ENVIRONMENT = dict.fromkeys(FLAG_VARIABLES, "")

_SETTINGS = {"CUDACXX": "", "CUDA_HOME": "/bin/nvcc", "CUDA_PATH": "/bin/nvcc"}
_USUAL_ROOTS = ("/usr/local/cuda", "/opt/cuda", "/usr/local/cuda-*", "/usr/lib/cuda")
_INNER_TOOLS = (
    "bin/nvcc",
    "bin/nvcc.profile",
    "bin/cudafe++",
    "bin/ptxas",
    "bin/fatbinary",
    "bin/nvlink",
)


def find_nvcc(host_setting: str | None) -> Compiler:
    tried = []
    for origin, name, explicit in _places():
        if found := name and find_programs(name):
            host = _find_host(host_setting)
            identity = (*program_identity(found), *program_identity(host))
            return Compiler((found[0],), origin, {"host": host[0]}, identity)
        if explicit:
            raise ToolchainNotFoundError(
                f"{origin} is set, and {name} is not a program.\n"
                f"Point {origin} at a CUDA toolkit that has nvcc, or unset it."
            )
        tried.append(f"{origin} (no {name})" if name else origin)
    raise ToolchainNotFoundError(
        f"nvcc was not found.\nTried: {'; '.join(tried)}.\n"
        'Install the CUDA toolkit or `pip install "cuda-toolkit[nvcc,cccl]"`, or set CUDA_HOME to '
        "the folder that holds bin/nvcc."
    )


def _places() -> Iterator[tuple[str, str, bool]]:
    for variable, tail in _SETTINGS.items():
        value = os.environ.get(variable)
        yield (variable, value + tail, True) if value else (f"{variable} (unset)", "", False)
    yield "PATH", "nvcc", False
    wheels = wheel_roots()
    for root in wheels:
        # cuTile's compiler brings a later nvcc, which fails on the headers that are already there.
        nvcc, headers = (_wheel_release(root, package) for package in ("nvcc", "crt"))
        if nvcc and headers and nvcc != headers:
            yield f"NVIDIA's wheels (nvcc is {nvcc} and nvidia-cuda-crt {headers})", "", False
        else:
            yield "NVIDIA's wheels", f"{root}/bin/nvcc", False
    if not wheels:
        yield "NVIDIA's wheels (not installed)", "", False
    for prefix in dict.fromkeys(filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix])):
        yield "conda or Python prefix", f"{prefix}/bin/nvcc", False
    for pattern in _USUAL_ROOTS:
        for root in _newest_first(glob.glob(pattern)) or [pattern]:
            yield "usual folder", f"{root}/bin/nvcc", False


def wheel_roots() -> list[str]:
    found = (matches(folder, "cu[0-9]*") for folder in package_folders("nvidia"))
    return [root for roots in found for root in _newest_first(roots)]


def matches(root: str, pattern: str) -> list[str]:
    """As glob, less dangling links. Every load asks, and glob would take twice as long."""
    paths = [root]
    for part in pattern.split("/"):
        if "*" in part or "[" in part:
            paths = [f"{path}/{name}" for path in paths for name in _names_like(path, part)]
        else:
            paths = [f"{path}/{part}" for path in paths]
    return [path for path in paths if os.access(path, os.F_OK)]


def _names_like(folder: str, pattern: str) -> list[str]:
    try:
        return [name for name in fnmatch.filter(os.listdir(folder), pattern) if name[0] != "."]
    except OSError:
        return []


def _wheel_release(root: str, package: str) -> str:
    site = glob.escape(os.path.dirname(os.path.dirname(root)))
    found = glob.glob(f"{site}/nvidia_cuda_{package}-*.dist-info")
    return ".".join(found[0].rsplit("-", 2)[1].split(".")[:2]) if found else ""


def _newest_first(paths: list[str]) -> list[str]:
    return sorted(paths, key=lambda path: [int(n) for n in re.findall(r"\d+", path)], reverse=True)


def _find_host(flag: str | None) -> list[str]:
    settings = {"-ccbin": flag} | {
        name: os.environ.get(name) for name in ("NVCC_CCBIN", "CUDAHOSTCXX")
    }
    for origin, value in settings.items():
        if value:
            if found := find_programs(f"{value}/g++" if os.path.isdir(value) else value):
                return found
            raise ToolchainNotFoundError(
                f"{origin} is {value!r}, and there is no such program.\n"
                "Set it to a C++ compiler that nvcc supports."
            )
    if found := find_programs("g++") or find_programs("clang++"):
        return found
    raise ToolchainNotFoundError(
        "nvcc needs a host C++ compiler.\nTried: NVCC_CCBIN (unset); CUDAHOSTCXX (unset); "
        "PATH (no g++, clang++).\nInstall g++, or set NVCC_CCBIN to a compiler."
    )


def probe_nvcc(compiler: Compiler) -> Probe:
    """nvcc on PATH may be a link or a script, so its root is the one that it reports."""
    nvcc = _past_links(compiler.command[0])
    check_path(nvcc, "path of nvcc")
    check_path(compiler.helpers["host"], "host compiler")
    host = inspect_driver([compiler.helpers["host"]])
    command = [nvcc, "-ccbin", compiler.helpers["host"], "--dryrun", "-E", "-x", "cu", os.devnull]
    steps = run_probe(command, NVCC_ENVIRONMENT | safe_temporary_folder())
    variables = dict(re.findall(r"^#\$ (\w+)=(.*)$", steps, re.MULTILINE))
    top = os.path.normpath(variables.get("TOP") or f"{variables.get('_HERE_', '/usr/bin')}/..")
    check_path(top, "CUDA toolkit's folder")
    numbers = dict(re.findall(r"-D__CUDACC_VER_(\w+?)__=(\d+)", steps))
    release = "{MAJOR}.{MINOR}.{BUILD}".format_map(numbers) if len(numbers) >= 3 else "unknown"

    inner = [f"{top}/{tool}" for tool in _INNER_TOOLS]
    inner += [
        f"{variables.get('CICC_PATH')}/cicc",
        f"{variables.get('NVVMIR_LIBRARY_DIR')}/libdevice.10.bc",
    ]
    # The wheels keep their libraries in lib/, which their nvcc does not mention.
    folders = [
        *re.findall(r'"-L([^"]+)"', variables.get("LIBRARIES", "")),
        f"{top}/lib64",
        f"{top}/lib",
    ]
    library_paths = list(dict.fromkeys(map(os.path.normpath, filter(os.path.isdir, folders))))
    return Probe(
        f"nvcc release {release} on {host.version}",
        (*compiler.command, *filter(os.path.isfile, inner), *host.files),
        {"nvcc": nvcc, "root": top, "library_paths": library_paths, "host": host.version},
    )


def _past_links(nvcc: str) -> str:
    """nvcc looks for its toolkit beside the path that it was started by, even if that is a link."""
    if os.path.exists(f"{nvcc}.profile"):
        return nvcc
    real = os.path.realpath(nvcc)
    return real if os.path.exists(f"{real}.profile") else nvcc


def safe_temporary_folder() -> dict[str, str]:
    """Even a dry run starts the host compiler through a shell, on a file in TMPDIR."""
    folder = os.environ.get("TMPDIR", "/tmp")
    is_plain = re.fullmatch(r"[\w./+-]+", folder) and os.access(folder, os.W_OK)
    return {"TMPDIR": folder if is_plain else "/tmp"}


def find_tool(name: str, nvcc: str | None) -> str | None:
    """A disassembler. These read any toolkit's output, so one from elsewhere will do."""
    roots = [os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))] if nvcc else []
    wheels = wheel_roots()
    wheels += package_folders("triton/backends/nvidia")
    names = [*(f"{root}/bin/{name}" for root in roots), name]
    names += [f"{root}/bin/{name}" for root in (*wheels, "/usr/local/cuda")]
    return next((found[0] for found in map(find_programs, names) if found), None)
