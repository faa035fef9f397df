"""The real ncu with its sample reports, and stand-ins for what it does only on a GPU."""

import functools
import glob
import os
import re
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from optional import missing
from support import ROOT, write_script

import jitcu
from jitcu._cli import main
from jitcu._cli.profile_kernel.ncu import find_ncu


@functools.cache
def _real_ncu():
    own = ROOT / ".venv-ncu"
    try:
        return find_ncu(os.environ.get("JITCU_TEST_NCU") or (str(own) if own.exists() else None))
    except jitcu.ToolchainNotFoundError:
        return None


def real_ncu():
    if not _real_ncu():
        missing("ncu is not installed", required=shutil.which("micromamba"))  # see .ci/ncu-env
    return _real_ncu()


def sample(name):
    """One of the reports that come with Nsight Compute."""
    folder = glob.escape(str(Path(real_ncu().path).resolve().parent))
    for root in (
        folder,
        f"{folder}/../nsight-compute*",
        "/opt/nvidia/nsight-compute/*",
    ):
        for path in glob.glob(f"{root}/extras/samples/*/{name}.ncu-rep"):
            return Path(path)
    pytest.skip("this ncu came without its sample reports")


@pytest.fixture
def profile_kernel(tmp_path, monkeypatch, capfd):
    """Runs the command in an empty folder, and gives what it printed."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def run(ncu, *arguments, status=0):
        found = main(["profile-kernel", *[f"--ncu_path={ncu}"] * bool(ncu), *map(str, arguments)])
        out, err = capfd.readouterr()
        assert found == status, out + err
        return out + err if status else out

    return run


def stand_in(path, body, reader="false"):
    """An ncu that runs the Python `body` in place of profiling, and has `reader` read reports.

    `body` has `words`, the `export` option, and the `command` to profile.
    """
    head = """
        import os, shutil, signal, subprocess, sys, time
        words = sys.argv[1:]
        export, *command = words[words.index("--export") + 1 :]
    """
    python = shlex.join([sys.executable, "-c", textwrap.dedent(head) + textwrap.dedent(body)])
    # Like the real one, a shell script that stays the program's parent.
    cases = [
        "--version) echo Nsight Compute Version 2025.3.1.0 ;;",
        f'--import) {reader} "$@" ;;',
        f'*) {python} "$@"; exit ;;',
    ]
    return write_script(path, "\n".join(['case "$1" in', *cases, "esac"]))


def replaying(path, recording):
    """An ncu that prints the pages in a file made by scripts/record_profile.py."""
    code = """if True:
        import json, sys
        recording, words = json.load(open(sys.argv[1])), sys.argv[2:]
        assert recording["version"] == 1
        if "details" in words:
            print(*recording["details"], sep="\\n")
        else:
            print(*recording["sources"][words[words.index("--launch-skip") + 1]], sep="\\n")
    """
    return stand_in(path, "", shlex.join([sys.executable, "-c", code, str(recording)]))


def table(out, title, kernel=""):
    """The cells of each row under that title, in the first launch of that kernel."""
    launch = out[re.search(rf"^(?=\S).*{re.escape(kernel)}.*\n  ID ", out, re.M).start() :]
    rows = re.search(rf"^  {title}.*\n((?:    .*\n)*)", launch, re.M)[1].splitlines()[1:]
    return [re.split(r"  +", row.strip(), maxsplit=3) for row in rows]
