"""What a recording holds: every kind of load, later builds, remembered fallbacks and tuning winners."""

import functools
import os
import pickle
import shutil

import numpy as np
import pytest
import torch
from pack_support import index_of, names_in, no_packs_left, rewritten, serve  # noqa: F401
from support import cpu, returning

import jitcu
from jitcu._packs import merge
from jitcu.cpp_extension import load_inline
from jitcu_core import load_helper

TEMPLATES = """
#include "scale.h"
__constant__ int offset = 1;
template <class T> __global__ void shift(T* x) { x[0] += offset; }
"""
NAP = '#include <unistd.h>\nextern "C" int nap(void*) { return usleep(1000 * MS); }'
SCALE = "template <class T, int N> __global__ void scale(T* x) { x[0] *= N; }\n"


def load_templates(folder):
    return jitcu.load_kernels("late", folder / "k.cu", backend="cpu")


def use_templates(mod):
    x = np.ones(1, np.float32)
    jitcu.variable(mod, "offset").write(4)
    mod.shift[1, 1](x)
    mod["scale<float, 3>"][1, 1](x)
    return x[0]


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    (folder / "k.cu").write_text(TEMPLATES), (folder / "scale.h").write_text(SCALE)
    mod = load_templates(folder)  # before the recording, which its later builds then pull it into
    with jitcu.record(folder / "late.jitcu"):
        assert use_templates(mod) == 15
    return folder


def test_instances_and_variables_come_from_the_pack(templates, tmp_path, serve):  # noqa: F811
    folder = shutil.copytree(templates, tmp_path / "moved")
    serve(folder / "late.jitcu")
    mod = load_templates(folder)
    assert use_templates(mod) == 15
    with pytest.raises(jitcu.JitcuError, match=r"lacks scale<float, 4>.*It has: .*scale<float, 3>"):
        mod["scale<float, 4>"]
    assert use_templates(jitcu.load_bundle(jitcu.export(mod, tmp_path / "bundle"))) == 15


def test_a_second_recording_has_the_instances_that_were_built_before_it(templates, tmp_path):
    with jitcu.record(tmp_path / "again.jitcu"):
        use_templates(load_templates(templates))
    assert (tmp_path / "again.jitcu").read_bytes() == (templates / "late.jitcu").read_bytes()


@pytest.mark.slow
def test_an_instance_that_the_pack_lacks_is_built_unless_a_header_changed(templates, tmp_path):
    folder, x = shutil.copytree(templates, tmp_path / "moved"), np.ones(1, np.float32)
    jitcu.use_pack(folder / "late.jitcu")
    mod = load_templates(folder)
    assert jitcu.build_info(mod).pack
    mod["scale<float, 4>"][1, 1](x)
    assert x[0] == 4
    (folder / "scale.h").write_text(SCALE.replace("*=", "+="))
    with pytest.raises(jitcu.JitcuError, match=r"scale\.h has changed since"):
        mod["scale<float, 5>"]


def test_helpers_and_a_stub_without_its_undefined_default(tmp_path, serve):  # noqa: F811
    source = 'int absent();\nextern "C" int f(void*, int x = absent()) { return x + 1; }'

    def run():
        assert load_helper("packed_helper", "int helper;", backend="cpu")
        return cpu(source, name="undefined")

    with jitcu.record(tmp_path / "p.jitcu"):
        run()
    assert names_in(tmp_path / "p.jitcu") == ["packed_helper", "undefined"]
    serve(tmp_path / "p.jitcu")
    assert pickle.loads(pickle.dumps(run())).f(1) == 2


def twice(body="", **arguments):
    source = f"torch::Tensor twice(torch::Tensor x) {{ {body} return 2 * x; }}"
    return load_inline("packed_extension", source, functions=["twice"], **arguments)


def test_a_torch_extension(tmp_path, serve):  # noqa: F811
    with jitcu.record(tmp_path / "p.jitcu"):
        twice()
    serve(tmp_path / "p.jitcu")
    assert twice().twice(torch.ones(1)).item() == 2
    with pytest.raises(jitcu.JitcuError, match="headers: torch here, and the default in the pack"):
        twice(headers="torch")
    with pytest.raises(jitcu.JitcuError, match="implicit headers: False here"):
        twice(no_implicit_headers=True)


def tuned_in(sim, cache_path):
    @jitcu.autotune(jitcu.Config.grid(US=[30, 10, 20]), backend="sim", cache_path=cache_path)
    def work(x, *, US):
        built.append(US)
        lib = cpu(returning("US"), name="candidate", defines={"US": US})
        return lambda x: (sim.launch(lib.value()), lib.value())[1]

    built = work.built = []
    return work


def test_winners_ship_without_the_losers(sim, tmp_path, serve):  # noqa: F811
    x, file = torch.ones(1), tmp_path / "tuned.json"
    with jitcu.record(tmp_path / "p.jitcu"):
        assert tuned_in(sim, file)(x) == 10
    assert names_in(tmp_path / "p.jitcu") == ["candidate"]

    # Another machine has another device, and its builds have other digests.
    sim.model = "Simulated 2"
    with pytest.MonkeyPatch.context() as patch, jitcu.record(tmp_path / "q.jitcu"):
        patch.setenv("LIBRARY_PATH", "/opt/other")
        tuned_in(sim, tmp_path / "other.json")(x)
    merge(tmp_path / "both.jitcu", [tmp_path / "p.jitcu", tmp_path / "q.jitcu"])
    assert [len(build["loads"]) for build in index_of(tmp_path / "both.jitcu")["builds"]] == [2]

    for packs in (["both.jitcu"], ["p.jitcu", "q.jitcu"]):
        serve(*(tmp_path / pack for pack in packs))
        for sim.model in ("Simulated 1", "Simulated 2"):
            work = tuned_in(sim, tmp_path / "none" / "tuned.json")
            assert (work(x), work.built) == (10, [10])
    assert not (tmp_path / "none").exists()

    # On a device with no winners, one of another device stands in.
    sim.model = "Simulated 3"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JITCU_TUNE", "0")
        assert tuned_in(sim, tmp_path / "none" / "tuned.json")(x) == 10

    # A search among the shipped candidates is no whole search, so its winner is not stored.
    for allows in ("1", "0"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JITCU_COMPILE", allows)
            trials = tuned_in(sim, tmp_path / "none" / "tuned.json").results(x)
        assert [trial.status for trial in trials] == ["timed", "failed", "failed"]
    assert not (tmp_path / "none" / "tuned.json").exists()

    # A winner in a tuning file holds too, when its build comes from a pack.
    sim.model = "Simulated 1"
    serve(rewritten(tmp_path / "p.jitcu", tmp_path / "r", lambda index: index["winners"].clear()))
    work = tuned_in(sim, file)
    assert (work(x), work.built) == (10, [10])


@pytest.mark.parametrize("max_trials", [1, 2, 3])
def test_a_guided_search_finds_the_configs_that_were_shipped(sim, tmp_path, serve, max_trials):  # noqa: F811
    def work(x, *, US):
        lib = cpu(returning("US"), name="candidate", defines={"US": US})
        return lambda x: sim.launch(lib.value())

    with jitcu.record(tmp_path / "p.jitcu"):
        work(None, US=20), work(None, US=30)
    serve(tmp_path / "p.jitcu")
    tuner = jitcu.autotune(jitcu.Config.grid(US=range(1, 41)), backend="sim", max_trials=max_trials)
    timed = [t.config.kwargs["US"] for t in tuner(work).results(torch.ones(1)) if t.ms]
    assert timed == [20, 30] if max_trials > 1 else timed in ([20], [30])


def test_a_load_that_the_winner_shares_with_a_loser_ships(sim, tmp_path):
    shared = functools.cache(lambda: cpu(returning("1"), name="shared"))

    @jitcu.autotune(jitcu.Config.grid(US=[30, 10]), backend="sim")
    def work(x, *, US):
        if US == 30:  # as when that candidate is the first to ask
            shared()
        return lambda x: sim.launch(US * shared().value())

    with jitcu.record(tmp_path / "p.jitcu"):
        work(torch.ones(1))
    assert names_in(tmp_path / "p.jitcu") == ["shared"]
    assert "JITCU_RECORDING" not in os.environ


@pytest.mark.slow
def test_an_isolated_worker_records_no_loser_and_uses_the_pack(tmp_path, monkeypatch):
    def work(x, *, MS):
        lib = jitcu.load_ops("napping", NAP, backend="cpu", defines={"MS": MS})
        return lambda x: lib.nap()

    def tuned(*naps):
        return jitcu.autotune(jitcu.Config.grid(MS=naps), isolate=True)(work)

    with jitcu.record(tmp_path / "p.jitcu"):
        assert tuned(50, 0).best_config(torch.ones(1)).kwargs == {"MS": 0}
    assert names_in(tmp_path / "p.jitcu") == ["napping"]
    jitcu.use_pack(tmp_path / "p.jitcu")
    monkeypatch.setenv("JITCU_COMPILE", "0")
    trials = tuned(50, 0).results(torch.ones(2))
    assert [(t.config.kwargs["MS"], t.status) for t in trials] == [(0, "timed"), (50, "failed")]
