"""The pack as a file: writing, merging, listing and damage, and the stored one of version 1."""

import json
import multiprocessing
import os
import platform
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from pack_support import names_in, no_packs_left, rewritten, serve  # noqa: F401
from stored_pack import load_all, tuned
from support import ROOT, cpu, returning

import jitcu
from jitcu._cli import main

STORED = ROOT / "tests/data/pack_v1.jitcu"


def load(name):
    return cpu(returning(len(name)), name=name)


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs")
    for name in ("a", "bb"):
        with jitcu.record(folder / name):
            load(name)
    return folder


def test_the_stored_pack_of_version_1_still_serves(sim, tmp_path, serve):  # noqa: F811
    if platform.machine() != "x86_64":
        pytest.skip("the stored pack is for x86-64")
    serve(STORED)
    lib, mod, on_gpu = load_all(tmp_path)
    x = np.full(1, 2, np.float32)
    mod.scale[1, 1](x, 3)
    assert (lib.value(), x[0]) == (42, 6)
    assert jitcu.build_info(on_gpu).targets == ("sm_80",) and on_gpu["scale<float>"]
    built = []
    assert (tuned(sim, built)(torch.ones(1)), built) == (10, [10])


def test_merging_and_listing(packs, tmp_path, capsys, serve):  # noqa: F811
    both = str(tmp_path / "new" / "both")
    assert main(["pack", "-o", both, "--merge", str(packs / "a"), str(STORED)]) == 0
    assert main(["pack", "-o", both, "--merge", both, str(packs / "bb"), str(packs / "a")]) == 0
    assert "both: 10 builds, 1 tuning winner, " in capsys.readouterr().out
    assert main(["inspect", both]) == 0
    listing = capsys.readouterr().out
    for expected in ("load_kernels  sm_90a", "later: scale<float>", "US=10", 'Simulated 1  {"x"'):
        assert expected in listing
    assert main(["inspect", both, "--json"]) == 0
    assert [b["name"] for b in json.loads(capsys.readouterr().out)["builds"]] == names_in(both)
    assert main(["inspect", both, "--sass"]) == 1
    serve(both)
    assert [load(name).value() for name in ("a", "bb")] == [1, 2]


def test_a_recording_replaces_the_file_unless_it_fails(packs, tmp_path):
    pack = tmp_path / "p"
    pack.write_bytes((packs / "a").read_bytes())
    jitcu.use_pack(pack)
    with pytest.raises(ZeroDivisionError), jitcu.record(pack):
        load("bb").value() / 0
    assert names_in(pack) == ["a"]
    with jitcu.record(pack), jitcu.record(tmp_path / "inner"):
        load("bb")
    assert names_in(pack) == names_in(tmp_path / "inner") == ["bb"]
    assert jitcu.build_info(load("a")).pack == pack  # it stays as it was when it was opened
    jitcu.use_pack(pack)
    assert [jitcu.build_info(load(name)).pack for name in ("a", "bb")] == [None, pack]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inner", "p"]
    with pytest.warns(jitcu.UsageWarning, match="is empty"), jitcu.record(pack):
        pass


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_workers_are_recorded_even_from_a_pack(packs, tmp_path, serve):  # noqa: F811
    serve(packs / "a", packs / "bb")
    with jitcu.record(tmp_path / "p"), ThreadPoolExecutor() as threads:
        worker = multiprocessing.get_context("fork").Process(target=load, args=("a",))
        worker.start(), worker.join()
        threads.submit(load, "bb").result()
    serve(tmp_path / "p")
    assert [load(name).value() for name in ("a", "bb")] == [1, 2]


def test_a_wrong_file_is_refused_by_name(packs, tmp_path, monkeypatch):
    later = rewritten(packs / "a", tmp_path / "later", lambda index: index.update(version=2))
    with pytest.raises(jitcu.JitcuError, match=f"{later} is a pack of version 2.*Upgrade jitcu"):
        jitcu.use_pack(later)
    for change in ({"files": []}, {"targets": [1]}, {"bundle": "absent"}, {"loads": []}):
        odd = rewritten(packs / "a", tmp_path / "odd", lambda i, c=change: i["builds"][0].update(c))
        with pytest.raises(jitcu.JitcuError, match=f"{odd} is not a jitcu pack, or is damaged"):
            jitcu.use_pack(odd)
    with pytest.raises(jitcu.JitcuError, match="is a bundle, and no pack"):
        jitcu.use_pack(bundle := jitcu.export(load("a"), tmp_path / "bundle"))
    with pytest.raises(jitcu.JitcuError, match="is a pack, and no bundle"):
        jitcu.load_bundle(packs / "a")
    os.mkfifo(pipe := tmp_path / "pipe")
    for other in (bundle, pipe):
        with pytest.raises(FileExistsError, match="no pack"), jitcu.record(other):
            pytest.fail("the run must not start")
    with pytest.raises(FileNotFoundError, match=r"Cannot open the pack.*absent"):
        jitcu.use_pack(tmp_path / "absent")
    monkeypatch.setenv("JITCU_PACKS", f"{packs / 'a'}:{tmp_path / 'absent'}")
    with pytest.raises(jitcu.JitcuError, match=r"absent.*Correct JITCU_PACKS"):
        load("a")


def test_damage_anywhere_is_refused_by_name_or_harmless(packs, tmp_path, serve):  # noqa: F811
    whole, chance, refused = (packs / "bb").read_bytes(), random.Random(0), 0
    variants = [whole[:size] for size in (0, 10, len(whole) // 2, len(whole) - 1)]
    variants.append(whole.replace(b"\n", b"\r\n"))
    for place in chance.sample(range(len(whole)), 60):
        variants.append(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
    for number, data in enumerate(variants):
        (path := tmp_path / f"{number}.jitcu").write_bytes(data)
        try:
            serve(path)
            # Each folder has a copy of its own, which is read from the pack.
            lib = cpu(returning(2), name="bb", extra_include_paths=[tmp_path / str(number)])
            assert lib.value() == 2
        except jitcu.JitcuError as error:
            assert f"{path} is not a jitcu pack, or is damaged" in str(error)
            assert main(["inspect", str(path)]) == 1
            refused += 1
    assert refused > 50


def test_a_build_for_another_machine_is_a_miss(packs, tmp_path, monkeypatch, serve):  # noqa: F811
    serve(packs / "a")
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(jitcu.JitcuError, match=r"was built for \w+ and this machine is riscv64"):
        cpu(returning(1), name="a", extra_include_paths=[tmp_path])  # a copy that is not mapped yet
