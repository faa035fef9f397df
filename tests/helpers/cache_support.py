"""Helpers for the tests of the cache."""

import contextlib
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from optional import need
from support import cached, cpu, returning, run_python, start_python, write_script

import jitcu

# Opens every child: `load` is support.cpu, and `source` the child's first argument.
PRELUDE = """
import os, sys, jitcu
source = sys.argv[1]
def load(sources=source, **kwargs):
    return jitcu.load_ops("ops", sources, backend="cpu", **kwargs)
def report(lib):
    how = "hit" if jitcu.build_info(lib).cached else "built"
    print(f"{lib.value()} {how}\\n", end="", flush=True)  # in one write, since a fork may report too
"""
FROM_HEADER = returning("VALUE", '#include "value.h"')


@contextlib.contextmanager
def running_child(source, code="report(load())", **kwargs):
    with start_python(PRELUDE + textwrap.dedent(code), source, **kwargs) as child:
        try:
            yield child
        finally:
            child.kill()


def run_child(source, code="report(load())", under=(), **kwargs):
    """`under` is a command that sets something up and then runs its arguments."""
    command = [*under, sys.executable, "-c", PRELUDE + textwrap.dedent(code), source]
    if under:
        return run_python(
            "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])", *command, **kwargs
        )
    return run_python(*command[2:], **kwargs)


def output_of(child):
    out, err = child.communicate(timeout=120)
    assert child.returncode == 0, err
    return out.strip()


def on_tmpfs(folder, options):
    """For `under`: a file system that only the child sees."""
    folder.mkdir()
    mount = f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"'
    return _usable(["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(folder)])


def unprivileged():
    """For `under`: permissions bind the child. Root keeps its uid, to reach its own Python."""
    return (
        _usable(["setpriv", "--bounding-set=-all", "--inh-caps=-all"]) if not os.geteuid() else []
    )


def _usable(command):
    need(command[0])
    trial = subprocess.run([*command, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"not allowed here: {trial.stderr.strip()}")
    return command


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def define(path, value):
    return write(path, f"#define VALUE {value}\n")


def edit_in_disguise(path, old, new):
    """Keeps the size, the mtime and the inode."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def retarget(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def outcome(lib):
    return lib.value(), "hit" if cached(lib) else "built"


def assert_noticed(change, source=FROM_HEADER, load=cpu, **kwargs):
    """The value is 1, and after `change()` it is 2. Each is built once. Returns the reason given."""
    for expected in (1, 2):
        lib = load(source, **kwargs)
        assert outcome(lib) == (expected, "built")
        assert outcome(load(source, **kwargs)) == (expected, "hit")
        if expected == 1:
            change()
    return jitcu.build_info(lib).reason


def wrap_compiler(folder, before=":", after=":"):
    """A script around g++ that runs shell code around each compile, and counts them."""
    log = folder / "compiles"
    log.touch()
    script = f"""
        case " $* " in *" -c "*) ;; *) exec {need("g++")} "$@";; esac
        echo >> '{log}'
        {before}
        g++ "$@" || exit
        {after}
    """
    return str(write_script(folder / "bin" / "wrapped-g++", script)), lambda: len(log.read_text())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Stall:
    """A source whose header is a pipe, which holds the real compiler in mid-build."""

    def __init__(self, folder):
        self.header = folder / "stall.h"
        os.mkfifo(self.header)
        self.source = returning("VALUE", f'#include "{self.header}"')
        self._writer = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.release()

    def wait_for_compiler(self):
        def is_reading():
            with contextlib.suppress(OSError):
                self._writer = open(os.open(self.header, os.O_WRONLY | os.O_NONBLOCK), "w")  # noqa: SIM115
            return self._writer

        wait_until(is_reading)

    def let_others_pass(self):
        define(self.header.with_suffix(".new"), 7).replace(self.header)

    def release(self):
        self.let_others_pass()
        if self._writer:
            with contextlib.suppress(BrokenPipeError), self._writer:
                self._writer.write("#define VALUE 7\n")
            self._writer = None


def compilers_in(cache):
    """The command lines of the processes that work on a build in the cache."""
    found = []
    for path in Path("/proc").glob("[0-9]*/"):
        with contextlib.suppress(OSError):
            found.append((path / "cmdline").read_bytes())
    return [line for line in found if os.fsencode(f"{cache}/tmp/") in line]


def libraries(cache):
    return sorted(cache.glob("cached_ops/*/*/*/*.so"))


def leftovers(cache):
    """Whatever is neither source text nor part of an entry."""
    expected = re.compile(r"\.sizes|manifest|.*\.(so|cpp|cu)")
    files = [path for path in cache.glob("cached_ops/**/*") if path.is_file()]
    return [*cache.glob("tmp/*"), *(path for path in files if not expected.fullmatch(path.name))]
