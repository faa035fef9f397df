"""After any sequence of edits, a load gives what a forced build gives.

JITCU_TEST_SEEDS sets the number of sequences, for a longer run.
"""

import os
import random
import shutil

import pytest
from cache_support import retarget, write
from optional import need
from support import cpu

import jitcu

pytestmark = pytest.mark.usefixtures("cache")
STEPS = 10
HEADERS = ["one.h", "sub/two.h", "copy.h", "asked.h"]
FLAGS = ["-DBIAS=3", "-DBIAS=4", "-Iextra", "-iquoteextra", "@flags"]
SOURCE = r"""
constexpr long values[] = {
#include "one.h"
#include <sub/two.h>
#include "copy.h"
#if __has_include(ASKED)
  77,
#endif
#ifdef BIAS
  BIAS,
#endif
  %d};
asm(".section .rodata\nblob: .incbin \"blob.bin\"\n.text");
extern "C" __attribute__((visibility("hidden"))) const char blob[];
extern "C" long value(void*) {
  long sum = blob[0];
  for (long each : values) sum = 101 * sum + each;
  return sum;
}
"""


class Project:
    """A source, with headers in `last/` that any edit elsewhere can shadow."""

    def __init__(self, root, seed):
        self.root, self.random, self.flags = root, random.Random(seed), []
        self.source = write(root / "src" / "main.cpp", SOURCE % 0)
        for name in [*HEADERS[:3], "blob.bin"]:
            self.put(root / "last" / name)
        write(root / "flags", "")

    def put(self, path):
        # Few texts and few mtimes, so that copies and disguised edits are common.
        path.unlink(missing_ok=True)
        write(path, f"#pragma once\n{self.random.randrange(3)},\n")
        if path.suffix == ".bin":
            write(path, str(self.random.randrange(9)))
        os.utime(path, (1e9, 1e9 + self.random.choice([0, 0, 5])))

    def edit(self):
        """Makes one edit, and describes it."""
        pick = self.random.choice
        name = pick([*HEADERS, "blob.bin"])
        place = self.root / pick(["src", "first", "extra", "current"]) / name
        target = self.root / pick(["v1", "v2"])
        action = pick(["write"] * 4 + ["remove", "link", "link", "folder", "flags", "source"])
        if place.parts[len(self.root.parts)] == "current":  # only ever a link to v1 or v2
            place = target / name
        if action == "write":
            place = pick([place, target / name, self.root / "last" / name])
            self.put(place)
        elif action == "remove":
            place = pick([place, target / name])
            place.unlink(missing_ok=True)
            if self.random.random() < 0.3:
                shutil.rmtree(target, ignore_errors=True)
        elif action == "link" and place != target / name:
            place.parent.mkdir(parents=True, exist_ok=True)
            retarget(place, target / name)
        elif action == "folder":
            retarget(self.root / "current", target)
        elif action == "flags":
            self.flags = self.random.sample(FLAGS, 2)
            write(self.root / "flags", pick(["-Iv1", "-Iv2", ""]))
        elif action == "source":
            write(self.source, SOURCE % self.random.randrange(3))
        return f"{action} {place} {target.name} {self.flags}"

    def load(self, **arguments):
        try:
            return cpu(
                self.source,
                defines={"ASKED": '"asked.h"'},
                extra_cflags=["-w", "-Ifirst", "-Icurrent", *self.flags, "-Ilast"],
                options="--opt-level=0",
                **arguments,
            ).value()
        except jitcu.CompilationError:
            return "an error"


@pytest.mark.parametrize("seed", range(int(os.environ.get("JITCU_TEST_SEEDS", 2))))
def test_load_gives_what_a_forced_build_gives(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("CXX", need(["g++", "clang++"][seed % 2]))
    project, edits = Project(tmp_path / "project", seed), []
    monkeypatch.chdir(project.root)
    assert project.load() != "an error"
    for _ in range(STEPS):
        edits.append(project.edit())
        # Under another name, so that the forced build does not replace what is being checked.
        assert project.load() == project.load(name="forced", force_recompile=True), edits
