"""Kills builders at random while many processes load one kernel from one cache.

Each round changes the kernel and releases the processes at once. Some rounds also prune the cache
meanwhile, or make locks do nothing. The script fails on a wrong result, an error, a hang, or a file
or process left behind.
"""

import argparse
import collections
import contextlib
import fcntl
import json
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

import jitcu
from jitcu_core._cache import eviction
from jitcu_core._cache.entry import Entry
from jitcu_core._load.rebuild_reason import latest_entry

SOURCE = '#include "value.h"\nextern "C" long value(void*) {{ return VALUE + {}; }}\n'
HANG_S = 300
WRONG, COMPILED = 3, 4  # exit statuses; 0 is a right value from the cache
FORK = multiprocessing.get_context("fork")


def load(folder: Path, offset: int) -> jitcu.Library:
    return jitcu.load_ops(
        "soak", SOURCE.format(offset), backend="cpu", extra_include_paths=[folder]
    )


def rank(gate: tuple[int, int], folder: Path, offset: int, expected: int, locks: bool) -> None:
    if not locks:
        fcntl.flock = lambda *args: None
    os.close(gate[1])
    os.read(gate[0], 1)
    lib = load(folder, offset)
    sys.exit(WRONG if lib.value() != expected else 0 if jitcu.build_info(lib).cached else COMPILED)


def processes_naming(folder: Path) -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.fsencode(f"{folder}/") in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(int(pid))
    return found


class Soak:
    def __init__(self, folder: Path, processes: int, seed: int) -> None:
        self.folder, self.cache, self.processes = folder, folder / "cache", processes
        self.random = random.Random(seed)
        self.counts = collections.Counter(wrong=0, errors=0, hangs=0, leftovers=0)
        self.header = self.offset = 0
        os.environ.update(JITCU_CACHE_DIR=str(self.cache), JITCU_CACHE_MAX_SIZE="500K")
        (folder / "value.h").write_text("#define VALUE 0\n")
        self.build_s = jitcu.build_info(load(folder, 0)).seconds

    def play(self, number: int) -> None:
        # Every choice is drawn here, so that timing cannot change what a seed means.
        choose = self.random
        if choose.random() < 0.5:
            self.header = number
            (self.folder / "value.h").write_text(f"#define VALUE {number}\n")
        else:
            self.offset = 1000 * number
        locks, pruning = choose.random() > 0.05, choose.random() < 0.25
        kills = [
            (
                choose.uniform(0, 1.1),
                choose.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]),
            )
            for _ in range(min(choose.randint(1, 3), self.processes - 1))
        ]
        self.counts.update(
            rounds=1, rounds_without_locks=int(not locks), rounds_pruned=int(pruning)
        )

        gate = os.pipe()
        arguments = (gate, self.folder, self.offset, self.header + self.offset, locks)
        ranks = [FORK.Process(target=rank, args=arguments) for _ in range(self.processes)]
        for process in ranks:
            process.start()
        for end in gate:
            os.close(end)
        killed = self._harass(ranks, kills, pruning)
        self._judge(ranks, killed)
        self._count_leftovers(killed)
        if latest := latest_entry(str(self.cache), "soak"):  # the machine's load varies
            self.build_s = latest.record.seconds

    def _harass(
        self, ranks: list[BaseProcess], kills: list[tuple[float, signal.Signals]], pruning: bool
    ) -> set[int]:
        """Each kill comes a drawn share of one build's time after a builder is first seen."""
        killed: set[int] = set()
        seen: dict[int, float] = {}
        deadline = time.monotonic() + HANG_S
        while (live := {p.pid for p in ranks if p.is_alive()}) and time.monotonic() < deadline:
            for pid in self._scratch_owners() & live:
                seen.setdefault(pid, time.monotonic())
            victim = next((pid for pid in seen if pid in live - killed), None)
            if kills and victim and time.monotonic() - seen[victim] >= kills[0][0] * self.build_s:
                os.kill(victim, kills.pop(0)[1])
                killed.add(victim)
            if pruning:
                eviction.prune(str(self.cache), 0)
            time.sleep(0.02 if pruning else 0.005)
        return killed

    def _judge(self, ranks: list[BaseProcess], killed: set[int]) -> None:
        outcomes = {0: "hits", COMPILED: "builds", WRONG: "wrong", None: "hangs"}
        for process in ranks:
            other = "kills" if process.pid in killed and (process.exitcode or 0) < 0 else "errors"
            self.counts[outcomes.get(process.exitcode, other)] += 1
            process.kill()
            process.join()
            process.close()

    def _scratch_owners(self) -> set[int]:
        names = os.listdir(self.cache / "tmp")
        return {int(name.split("-")[1]) for name in names if not name.endswith(".lock")}

    def _count_leftovers(self, killed: set[int]) -> None:
        """This round's victims are excused their private folders until the next build."""
        deadline = time.monotonic() + 10
        while (left := processes_naming(self.cache)) and time.monotonic() < deadline:
            time.sleep(0.01)
        found = [f"process {pid}" for pid in left]
        found += [f"the folder of process {pid}" for pid in self._scratch_owners() - killed]
        found += [] if killed else map(str, self.cache.glob("tmp/*.lock"))
        for path in self.cache.glob("cached_ops/soak/*/*"):
            entry = Entry.read(str(path)) if re.fullmatch(r"[0-9a-f]{24}", path.name) else None
            whole = entry and entry.is_whole() and len(os.listdir(path)) == 2
            found += [] if whole or path.name == "soak.cpp" else [str(path)]
        for item in found:
            print(f"Left over: {item}", file=sys.stderr)
        self.counts["leftovers"] += len(found)

    def finish(self) -> None:
        self.counts["wrong"] += load(self.folder, -1).value() != self.header - 1
        self._count_leftovers(set())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--processes", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="jitcu-soak-") as folder:
        soak = Soak(Path(folder), args.processes, args.seed)
        for number in range(1, args.rounds + 1):
            soak.play(number)
            if number % 20 == 0:
                print(dict(soak.counts), file=sys.stderr)
        soak.finish()
    print(json.dumps({**soak.counts, "seconds": round(time.monotonic() - began)}))
    return int(any(soak.counts[fault] for fault in ("wrong", "errors", "hangs", "leftovers")))


if __name__ == "__main__":
    sys.exit(main())
