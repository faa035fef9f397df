"""A fake CANN toolkit: a stand-in compiler and runtime, on which the real torch-npu can start."""

import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

from optional import need
from support import ROOT, write_script

HERE = Path(__file__).parent
HOST = f"{platform.machine()}-linux"
ENVIRONMENT = ROOT / ".venv-ascend"
SETTINGS = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH")
_LIBRARIES = ("runtime", "hccl", "acl_op_compiler", "ge_runner", "graph", "acl_tdt_channel")


def make_toolkit(root, quirks="", folder=f"{HOST}/ccec_compiler/bin"):
    """All but the libraries."""
    command = shlex.join([sys.executable, "-IS", str(HERE / "bisheng.py"), quirks])
    write_script(root / folder / "bisheng", f'exec {command} "$@"')
    for name in ("opp", "runtime", "include", "compiler/tikcpp/tikcfw", HOST):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "compiler/tikcpp/tikcfw/kernel_operator.h").symlink_to(HERE / "kernel_operator.h")
    (root / HOST / "ascend_toolkit_install.info").write_text("package_name=x\nversion=8.3.RC1\n")
    return root


def make_runtime(folder, torch_npu=None, flags=()):
    """With `torch_npu`, its package's folder, the runtime has every function that it looks for."""
    need("clang++")
    folder.mkdir(parents=True)
    names = _wanted_by(torch_npu) if torch_npu else ()
    rest = folder / "rest.c"
    rest.write_text("".join(f"__attribute__((weak)) long {n}() {{ return 0; }}\n" for n in names))
    build = ["gcc", "-shared", "-fPIC", "-w"]
    main = ["-Wl,-soname,libascendcl.so", "-o", folder / "libascendcl.so", "-lstdc++"]
    subprocess.run([*build, *flags, HERE / "runtime.cpp", rest, *main], check=True)
    # torch_npu looks for each function in a library of its own.
    forward = ["-Wl,--no-as-needed,-rpath,$ORIGIN", f"-L{folder}", "-lascendcl"]
    for name in _LIBRARIES if torch_npu else _LIBRARIES[:1]:
        subprocess.run([*build, *forward, "-o", folder / f"lib{name}.so"], check=True)
    return folder


def _wanted_by(torch_npu):
    libraries = [*torch_npu.glob("*.so"), *torch_npu.glob("lib/*.so")]
    listing = subprocess.run(["nm", "-Du", *libraries], capture_output=True, text=True, check=True)
    names = re.findall(r" ((?:acl|rt[A-Z]|Hccl|Msprof|_ZNK?2ge)\w+)$", listing.stdout, re.M)
    names += re.findall(r"\baclrt\w+(?=\()", (torch_npu / "include/acl/acl_rt.h").read_text())
    return sorted({*names, "aclSetCompileopt"})
