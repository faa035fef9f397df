"""An upgrade of jitcu leaves tuning winners standing, and an edit of the user's files does not."""

import hashlib
import json
import shutil

import pytest
from support import ROOT

import jitcu
from jitcu_core._interface import get_registry
from jitcu_core._request import request

SOURCE = (
    '#include <jitcu/ops.h>\n#include "value.h"\nextern "C" int f(void*, int) { return VALUE; }'
)


@pytest.fixture
def header(tmp_path, cache):
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    return tmp_path / "value.h"


def load(folder, N):
    return jitcu.load_ops(
        "w", SOURCE, backend="cpu", defines={"N": N}, extra_include_paths=[folder]
    )


def tunes(folder):
    built = []

    def work(n, *, N):
        built.append(N)
        return load(folder, N).f

    work.__module__, work.__qualname__ = "mine", "work"
    configs = jitcu.Config.grid(N=[1, 2])
    jitcu.autotune(configs, cache_path=folder / "tuned.json", backend="cpu")(work)(0)
    return len(built) > 1


def test_a_winner_outlives_new_headers_of_jitcu_in_a_new_place(header, tmp_path, monkeypatch):
    assert tunes(tmp_path)
    moved = shutil.copytree(request.INCLUDE_DIR, tmp_path / "venv/include")
    with open(moved / "jitcu/ops.h", "a") as file:
        file.write("#include <fenv.h>\n")
    monkeypatch.setattr(request, "INCLUDE_DIR", str(moved))
    assert not tunes(tmp_path)


def test_a_winner_of_the_first_release_stands_until_an_edit(header, tmp_path, cache):
    # Release 0.1.0 wrote this tuning file, and this manifest of the winner's build.
    stored = json.loads((ROOT / "tests/data/tuning_v1_built.json").read_text())
    (entry,), manifest = stored["tuning_file"]["entries"], stored["manifest"]
    # What describes the machine must describe this one.
    here = load(tmp_path, entry["winner"]["N"])._entry
    entry["device"] = get_registry().backend("cpu").describe_device().model
    manifest["record"]["toolchain_version"] = here.record.toolchain_version
    for name in "backend", "compiler", "targets", "environment":
        manifest["key_inputs"][name] = here.key_inputs[name]
    body = json.dumps(manifest)
    build = cache / "cached_ops/w" / stored["key"] / ("0" * 24)
    build.mkdir(parents=True)
    digest = hashlib.sha256(body.encode()).hexdigest()
    (build / "manifest").write_text(f"jitcu-entry-1 {digest}\n{body}")

    for value, lapses in (22, True), (1, False):
        header.write_text(f"#define VALUE {value}\n")
        (tmp_path / "tuned.json").write_text(json.dumps(stored["tuning_file"]))
        assert tunes(tmp_path) == lapses
    shutil.rmtree(build)
    assert not tunes(tmp_path)
