"""Tuning in two gloo ranks under torchrun, whose simulated devices favour different configs."""

import json
import os
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

RANK = """
import gc, json, os, sys, weakref
import torch, torch.distributed as dist
import jitcu, simulated

sim, folder, report = simulated.install(), sys.argv[1], {}

def run(name, costs, configs="abcd", file="", **options):
    built = []

    @jitcu.autotune(jitcu.Config.grid(NAME=list(configs)), backend="sim", **options,
                    group=lambda: dist.group.WORLD, cache_path=f"{folder}/{file or name}{rank}.json")
    def work(x, *, NAME):
        built.append(NAME)
        us = costs[NAME][rank]
        if us == "crash":
            return lambda x: setattr(sim, "broken", True)
        return lambda x: (sim.launch(1 / (1 / us)), x.add_(1), NAME)[2]

    x = torch.zeros(1)
    try:
        report[name] = {"winner": work(x), "x": x.item(), "built": built,
                        "ms": [round(t.ms or 0, 6) for t in work.results(x)]}
    except Exception as error:
        report[name], sim.broken = str(error), False

gc.disable()
dist.init_process_group("gloo")
rank = dist.get_rank()
costs = {"a": (10, 90), "b": (80, 10), "c": (30, 40), "d": (500, 500)}
run("cold", costs)
run("both warm", costs, file="cold")
run("first warm", costs, file="none" if rank else "cold")
run("second warm", costs, file="cold" if rank else "nil")
run("fails on one", costs | {"c": (30, 0)})
run("pruned on one", costs, prune=lambda x, NAME: rank and NAME == "c")
run("one config", costs, "d")
run("crash", costs | {"b": (1, "crash")})
run("after the crash", costs | {"b": (1, "crash")}, file="crash")
run("other configs", costs, "ab" if rank else "ac")
many = {str(n): (100 + (n - 37) ** 2,) * 2 for n in range(100)}
run("guided", many, many, max_trials=20)
run("guided crash", dict.fromkeys(many, (1, "crash")), many, max_trials=20)

@jitcu.autotune(jitcu.Config.grid(N=[0, 1, 2]), backend="cpu", isolate=True,
                group=lambda: dist.group.WORLD, cache_path=f"{folder}/isolated{rank}.json")
def isolated(*, N):
    return os.abort if N == rank else int

report["isolated"] = [(t.config.kwargs["N"], t.status) for t in isolated.results()]
def by_alignment(dynamic):
    @jitcu.autotune(jitcu.Config.grid(VEC=[1, 4]), jitcu.bucket("n"), dynamic=dynamic, backend="sim",
                    prune=lambda n, VEC: n % VEC, group=lambda: dist.group.WORLD,
                    cache_path=f"{folder}/aligned{dynamic}{rank}.json")
    def work(n, *, VEC):
        return lambda n: sim.launch(1000 / VEC) or VEC
    return work

for dynamic in (False, True):
    work = by_alignment(dynamic)
    report[f"aligned {dynamic}"] = [work(1000), work(1004 + rank), by_alignment(dynamic)(1000 + rank)]

group = weakref.ref(dist.group.WORLD)
dist.destroy_process_group()
report["group ended"] = group() is None
open(f"{folder}/report{rank}", "w").write(json.dumps(report))
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "rank.py").write_text(RANK)
    paths = ":".join(filter(None, [str(ROOT / "tests/helpers"), os.environ.get("PYTHONPATH")]))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, *local, folder / "rank.py", folder],
        env={**os.environ, "PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    by_rank = [json.loads((folder / f"report{rank}").read_text()) for rank in range(2)]
    return {name: [report[name] for report in by_rank] for name in by_rank[0]}


def test_ranks_share_the_candidates_and_agree_on_the_best_for_the_slowest(reports):
    first, second = reports["cold"]
    assert (set(first["built"][:2]), set(second["built"][:2])) == ({"a", "c"}, {"b", "d"})
    assert [(each["winner"], each["x"]) for each in (first, second)] == [("c", 1)] * 2
    assert first["ms"] == second["ms"] == [0.04, 0.08, 0.09, 0.5]


@pytest.mark.parametrize("name", ["both warm", "first warm", "second warm"])
def test_one_warm_rank_is_enough(reports, name):
    assert [(each["winner"], each["built"]) for each in reports[name]] == [("c", ["c"])] * 2


@pytest.mark.parametrize(
    ("name", "winner"),
    [("fails on one", "b"), ("pruned on one", "b"), ("one config", "d"), ("after the crash", "c")],
)
def test_the_winner_works_on_every_rank(reports, name, winner):
    assert [each["winner"] for each in reports[name]] == [winner] * 2


def test_one_ranks_trouble_is_an_error_on_all_and_no_hang(reports):
    assert all("NAME=b crashed the device" in error for error in reports["crash"])
    assert "failed on rank 1" in reports["crash"][0]
    assert all("configs differ" in error for error in reports["other configs"])


def test_ranks_share_a_guided_search(reports):
    first, second = reports["guided"]
    assert first["winner"] == second["winner"] and first["ms"] == second["ms"]
    assert len({*first["built"], *second["built"]}) == sum(map(bool, first["ms"])) == 20
    assert max(len(first["built"]), len(second["built"])) <= 10 + 4  # with the finalists
    assert all("crashed the device" in error for error in reports["guided crash"])


@pytest.mark.parametrize("dynamic", [False, True])
def test_ranks_whose_sizes_prune_differently_neither_hang_nor_run_a_pruned_config(reports, dynamic):
    assert reports[f"aligned {dynamic}"] == [[4, 4, 1], [4, 1, 1]]


def test_each_rank_has_its_own_worker(reports):
    assert reports["isolated"] == [[[2, "timed"], [0, "crashed"], [1, "crashed"]]] * 2


def test_no_error_keeps_the_group_alive(reports):
    assert reports["group ended"] == [True, True]
