"""Chips' names, and the search for CANN."""

import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ascend import HOST, SETTINGS, make_toolkit
from hypothesis import given
from hypothesis import strategies as st
from support import run_python

import jitcu
from jitcu._cli import main
from jitcu_ascend import toolkit
from jitcu_ascend.backend import AscendBackend
from jitcu_ascend.targets import architecture_of, choose_target, parse_target
from jitcu_core import Binary

CHIPS = {
    "dav-1001": "910A 910ProA 910PremiumA 910ProB 910B",
    "dav-2201": "910B1 910B2 910B2C 910B3 910B4 910B4-1 910_9362 910_9363 910_9381 910_9392",
    "dav-3510": "950PR_9599 950PR_957b 950DT_9581",
    "dav-2002": "310P1 310P3 310P7 310P3Vir01",
    "dav-3002": "310B1 310B4",
}


def with_chip(monkeypatch, chip):
    npu = SimpleNamespace(device_count=lambda: 1, get_device_name=lambda index: chip)
    monkeypatch.setitem(sys.modules, "torch_npu", SimpleNamespace(npu=npu))


@pytest.mark.parametrize("architecture", CHIPS)
def test_reported_names(architecture, monkeypatch):
    for model in CHIPS[architecture].split():
        with_chip(monkeypatch, f"Ascend{model}")
        assert choose_target("", None) == architecture_of(f"ASCEND{model}") == architecture


def test_a_users_910b_is_the_second_generation(monkeypatch):
    with_chip(monkeypatch, "Ascend910B")
    assert choose_target("Ascend910B", None) == "dav-2201"
    assert choose_target("", None) == "dav-1001"


def test_precedence_and_other_backends_arches(monkeypatch):
    with_chip(monkeypatch, "Ascend310P3")
    assert choose_target("dav-9999", ["Ascend910B1"]) == "dav-9999"
    assert choose_target("", [90, "Ascend910B1", "dav-2201"]) == "dav-2201"
    assert choose_target("", "90a") == choose_target("", 90) == "dav-2002"
    with pytest.raises(ValueError, match="dav-2002 and dav-2201"):
        choose_target("", "Ascend910B1,Ascend310P1")


@pytest.mark.parametrize("chip", ["", "Ascend1234"])
def test_an_unknown_chip_asks_for_soc_version(chip, monkeypatch):
    with_chip(monkeypatch, chip)
    with pytest.raises(jitcu.BackendUnavailableError, match=f"chip '{chip}'. Pass soc_version="):
        choose_target("", None)


@given(st.sampled_from(["", "dav-", "dav-c220", "Ascend910B", "Ascend950"]), st.text(max_size=6))
def test_any_name_is_a_plain_target_or_an_error(head, tail):
    try:
        target = parse_target(head + tail, "soc_version")
    except ValueError as error:
        assert repr(head + tail) in str(error)
    else:
        assert re.fullmatch(r"dav-[a-z0-9]{4}(-vec|-cube)?", target)
        assert parse_target(target, "soc_version") == target


def test_a_bundle_for_another_chip_is_refused(monkeypatch):
    with_chip(monkeypatch, "Ascend910B3")
    for target in ("dav-2201", "dav-c220-vec"):
        AscendBackend().prepare_load(Binary("ops", (target,), "", (), (), bundled=True))
    with pytest.raises(jitcu.BackendUnavailableError, match="dav-2002 and this NPU is Ascend910B3"):
        AscendBackend().prepare_load(Binary("ops", ("dav-2002",), "", (), (), bundled=True))


@pytest.fixture
def no_cann(monkeypatch, tmp_path):
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    # No setting hides a real CANN under /usr/local.
    roots = [root for root in toolkit._USUAL_ROOTS if root.startswith("~")]
    monkeypatch.setattr(toolkit, "_USUAL_ROOTS", roots)


def test_search_order(no_cann, monkeypatch, tmp_path):
    def assert_found(root, origin):
        compiler = toolkit.find_bisheng()
        assert (compiler.helpers["toolkit"], compiler.origin) == (str(root), origin)

    monkeypatch.setattr(subprocess, "Popen", None)
    on_path = make_toolkit(tmp_path / "on path")
    monkeypatch.setenv("PATH", str(on_path / HOST / "ccec_compiler/bin"))
    assert_found(on_path, "PATH")
    for usual in ("Ascend/ascend-toolkit/latest", "Ascend/cann"):
        assert_found(make_toolkit(tmp_path / usual), "usual folder")
    folders = ["tools/ccec_compiler/bin", "tools/bisheng_compiler/bin", "bin"]
    for variable, folder in zip(reversed(SETTINGS), folders, strict=True):
        root = make_toolkit(tmp_path / variable, folder=folder)
        monkeypatch.setenv(variable, f"{root}/opp/" if "OPP" in variable else str(root))
        assert_found(root, variable)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    assert_found(tmp_path, "PATH, with ASCEND_HOME_PATH")


def test_a_wrong_setting_does_not_fall_through(no_cann, monkeypatch, tmp_path):
    make_toolkit(tmp_path / "Ascend/cann")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path / "typo"))
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"(?s)ASCEND_HOME_PATH is .*set_env.sh"):
        jitcu.load_ops("ops", "", backend="ascend", soc_version="Ascend910B1")


def test_doctor_lists_the_places_and_the_command(no_cann, capsys):
    main(["doctor"])
    text = capsys.readouterr().out
    for part in ("ASCEND_TOOLKIT_HOME (unset)", "Ascend/cann (no bisheng)", "PATH (no bisheng)"):
        assert part in text
    assert "has not run on hardware" in text
    assert "pytest --jitcu-backends=ascend tests/plugins/ascend/test_ascend_npu.py" in text


def test_versions(tmp_path):
    assert toolkit.cann_version(str(tmp_path)) == "of unknown version"
    info = make_toolkit(tmp_path) / HOST / "ascend_toolkit_install.info"
    (tmp_path / "compiler/version.info").write_text("Version=8.0.T13\nrequired_version=7\n")
    info.write_text("version=8.3.RC1\r\ninnerversion=V100R001C23\r\n")
    assert toolkit.cann_version(str(tmp_path)) == "8.3.RC1 V100R001C23"
    info.unlink()
    assert toolkit.cann_version(str(tmp_path)) == "8.0.T13"


def test_importing_the_plugin_imports_no_framework():
    code = "import sys, jitcu_ascend; print({'torch', 'torch_npu', 'numpy'} & set(sys.modules))"
    assert run_python(code) == "set()"
