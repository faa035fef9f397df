"""`jitcu profile-kernel` running a script: under a stand-in for ncu, and under the real one."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import ncu_support
import pytest
import slow_transposes
from ncu_support import real_ncu, replaying, sample, stand_in, table
from optional import need
from support import ARCHES, ROOT, write_script

from jitcu._cli.profile_kernel import ncu as finder

profile_kernel = ncu_support.profile_kernel

RECORDING = ROOT / "tests/data/slow_transposes.json"
RUN_IT = """
    if status := subprocess.call(command):
        sys.exit(f"==ERROR== The application returned an error code ({status}).")
"""
HOST_CODE = """
#ifndef __CUDACC_RTC__
extern "C" void both(cudaStream_t stream, long out, long in, int n) {
  dim3 grid(n / 32, n / 32), block(32, 32);
  transpose_direct<<<grid, block, 0, stream>>>((float*)out, (float*)in, n);
  transpose_tiled<<<grid, block, 0, stream>>>((float*)out, (float*)in, n);
}
#endif
"""
LOADS = {
    "load_ops": "jitcu.load_ops('ops', source, backend='cuda', arches=arches)",
    "drop-in": "jitcu.load_cuda_ops('ops', source, {'both': 'i64_i64_i32'}, arches)",
    "nvrtc": "jitcu.load_kernels('ops', source, backend='cuda', arches=arches, options='--no-generate-line-info')",
}
LOADER_HEAD = f"import jitcu\nsource, arches = {slow_transposes.SOURCE + HOST_CODE!r}, {ARCHES}\n"


def planted(word):
    """The number and the text of the example's line with that comment."""
    lines = enumerate(slow_transposes.SOURCE.split("\n"), 1)
    return next((number, text.strip()) for number, text in lines if f"// {word}" in text)


def assert_both_faults(out, file):
    warps = slow_transposes.N**2 // 32
    number, text = planted("uncoalesced")  # 32 sectors a warp, where 4 would do
    assert table(out, "Excess global", "transpose_direct") == [
        [f"{file}:{number}", f"{28 * warps:,}", "8.0x", text]
    ]
    number, text = planted("bank conflict")
    assert table(out, "Bank conflicts", "transpose_tiled") == [
        [f"{file}:{number}", f"{31 * warps:,}", "32.0x", text]
    ]
    assert table(out, "Bank conflicts", "transpose_direct") == []
    assert table(out, "Excess global", "transpose_tiled") == []
    assert table(out, "Stalls", "transpose_direct") and table(out, "Stalls", "transpose_tiled")
    assert "UncoalescedGlobalAccess" in out and "UncoalescedSharedAccess" in out


@pytest.mark.gpu
def test_the_examples_faults_are_found(profile_kernel):
    need("nvrtc")
    script = ROOT / "examples/slow_transposes.py"
    out = profile_kernel(real_ncu().path, "--filepath", script, "--output_filename", "a %p/-b %h")
    assert "both transposes match torch" in out and "Without line info" in out
    assert_both_faults(out, "slow_transposes.cu")
    assert os.listdir("a %p") == ["-b %h.ncu-rep"]


@pytest.mark.gpu
@pytest.mark.parametrize("loader", ["load_ops", "drop-in"])
def test_they_are_found_behind_host_code_in_one_launch_of_many(profile_kernel, loader):
    n = slow_transposes.N
    Path("k.py").write_text(
        f"{LOADER_HEAD}import torch\nlib = {LOADS[loader]}\na, b = torch.zeros(2, {n}, {n}, device='cuda')\n"
        f"for _ in range(25): lib.both(a.data_ptr(), b.data_ptr(), {n})\ntorch.cuda.synchronize()\n"
    )
    out = profile_kernel(real_ncu().path, "--filepath=k.py", "--kernel=transpose_", "--launch=2")
    assert_both_faults(out, "ops.cu")
    assert len(re.findall(r"^  ID \d", out, re.M)) == 2 and "Without line info" not in out


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("code", "message"), [("pass", "No kernel was profiled"), ("1 / 0", "The script failed")]
)
def test_the_real_ncu_on_a_script_that_launches_nothing(profile_kernel, code, message):
    Path("k.py").write_text(code)
    assert message in profile_kernel(real_ncu().path, "--filepath=k.py", status=1)
    assert os.listdir() == ["k.py"]


def test_the_examples_faults_are_found_in_the_recording(profile_kernel, tmp_path):
    out = profile_kernel(replaying(tmp_path / "ncu", RECORDING), "--report", RECORDING)
    assert_both_faults(out, "slow_transposes.cu")


@pytest.mark.slow
@pytest.mark.parametrize("loader", LOADS)
def test_a_source_string_gets_line_info_beside_the_users_options(
    profile_kernel, tmp_path, monkeypatch, loader
):
    nvdisasm, cuobjdump = need("nvdisasm"), need("cuobjdump")
    need("nvrtc" if loader == "nvrtc" else "nvcc")
    monkeypatch.setenv("JITCU_OPTIONS", "--no-generate-line-info --keep-ptx --dump-dir 'a b'")
    edits = 3 if loader == "nvrtc" else 1  # the third uses a precompiled header
    Path("k.py").write_text(
        f"{LOADER_HEAD}for _ in range({edits}):\n  source += '//'\n  lib = {LOADS[loader]}\n"
        "print('built', jitcu.build_info(lib).path)"
    )
    out = profile_kernel(stand_in(tmp_path / "ncu", RUN_IT), "--filepath=k.py", status=1)
    built = re.search("built (.*)", out)[1]
    assert list(Path("a b").glob("*.ptx"))
    if zipfile.is_zipfile(built):
        with zipfile.ZipFile(built) as archive:
            cubins = [
                data for data in map(archive.read, archive.namelist()) if data[:4] == b"\x7fELF"
            ]
        Path("k.cubin").write_bytes(cubins[0])
    else:
        subprocess.run([cuobjdump, "-xelf", "all", built], check=True, capture_output=True)
    listing = "".join(
        subprocess.check_output([nvdisasm, "-g", path], text=True)
        for path in Path().glob("*.cubin")
    )
    for word, instruction in (("uncoalesced", "LDG"), ("bank conflict", "LDS")):
        number, text = planted(word)
        file = re.search(
            rf'## File "(.*)", line {number}\n(?:(?!.*## File).*\n)*?.* {instruction}', listing
        )[1]
        assert Path(file).read_text().split("\n")[number - 1].strip() == text


def test_the_example_runs():
    need("nvrtc")
    assert "transpose_tiled" in subprocess.check_output(
        [sys.executable, slow_transposes.__file__], text=True
    )


def exporting(path, after=""):
    """Runs the script, then has the real ncu write a sample to the place asked for."""
    ncu = real_ncu().path
    copy = [ncu, "--import", str(sample("addConstDouble3")), "--export"]
    body = f"{RUN_IT}\n    subprocess.run([*{copy}, export], check=True, capture_output=True)\n    {after}"
    return stand_in(path, body, shlex.quote(ncu))


@pytest.mark.parametrize(
    ("options", "report"),
    [
        ([], "-my %p é.ncu-rep"),
        (["--output_filename=-a %h/%q{HOME} 100%"], "-a %h/%q{HOME} 100%.ncu-rep"),
        (["--output-filename", "@out.ncu-rep"], "@out.ncu-rep"),
    ],
)
def test_a_run_keeps_its_report_and_all_names_stay_text(profile_kernel, tmp_path, options, report):
    Path("-my %p é.py").write_text("import sys; print(sys.argv[1:])")
    Path(report).parent.mkdir(exist_ok=True)
    Path(report).write_text("earlier")
    ncu = exporting(tmp_path / "an ncu/ncu").parent
    out = profile_kernel(ncu, "--filepath=-my %p é.py", *options, "--", "--top", "a b", "$HOME")
    assert out.startswith(f"['--top', 'a b', '$HOME']\nReport: {Path.cwd()}/{report}\n")
    assert len(table(out, "Excess global")) == 2
    assert Path(report).read_bytes().startswith(b"NVR")
    assert {str(path) for path in Path().rglob("*") if path.is_file()} == {"-my %p é.py", report}
    assert not list(Path().rglob(".jitcu-*"))


@pytest.mark.parametrize("folder", [".", "..", "~", "new/"])
def test_a_folder_gets_a_report_named_for_the_script(profile_kernel, tmp_path, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("k.py").touch()
    ncu = stand_in(tmp_path / "ncu", "open(export, 'w').write('some'); sys.exit(1)")
    profile_kernel(ncu, "--filepath=k.py", "--output_filename", folder, status=1)
    assert Path(folder, "k.partial.ncu-rep").expanduser().read_text() == "some"


def test_what_a_failed_run_measured_is_kept_apart(profile_kernel, tmp_path):
    Path("k.py").touch()
    Path("k.ncu-rep").write_text("earlier")
    out = profile_kernel(exporting(tmp_path / "ncu", "sys.exit(9)"), "--filepath=k.py", status=1)
    assert "ended with status 9" in out and f"{Path.cwd()}/k.partial.ncu-rep" in out
    assert Path("k.ncu-rep").read_text() == "earlier"
    assert len(table(profile_kernel(real_ncu().path, "--report=k.partial"), "Excess global")) == 2


def test_the_command_leaves_the_clocks_and_takes_the_users_options(profile_kernel, tmp_path):
    ncu = stand_in(tmp_path / "ncu", "import json; print(json.dumps(words))")
    program = write_script(Path.cwd() / "my program", "")

    def words(*options):
        return json.loads(profile_kernel(ncu, *options, status=1).splitlines()[0])

    plain = words("--exe_path=my program", "--", "x")
    assert "--clock-control none" in shlex.join(plain) and "--kernel-id :::1" in shlex.join(plain)
    assert plain[-2:] == [str(program), "x"]
    own = words(
        "--exe-path=./my program",
        "--filepath",
        __file__,
        "--launch=all",
        "--ncu-args=--set=full --clock-control base",
    )
    assert own[-2:] == [str(program), __file__]
    assert not {"none", "--set", "--kernel-id"} & set(own) and {"--set=full", "base"} <= set(own)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Check that nvidia-smi works"),
        (
            ["--kernel=a::b<(int)1>", "--launch=3", "--ncu-args=--set full"],
            "Check that nvidia-smi works",
        ),
        (["--kernel=[", "--launch=all", "--ncu-args=-s 2 -c 1"], "Check that nvidia-smi works"),
        (["--ncu-args=--bogus"], "Check --ncu-args"),
    ],
)
def test_the_real_ncu_takes_the_options_and_misses_its_driver(profile_kernel, options, message):
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("there is a driver")
    Path("k.py").touch()
    assert message in profile_kernel(real_ncu().path, "--filepath=k.py", *options, status=1)
    assert os.listdir() == ["k.py"]


def refusing(error):
    return f"print('==ERROR== {error}\\n==ERROR== The application returned an error code (1).', file=sys.stderr); sys.exit(1)"


@pytest.mark.parametrize(
    ("body", "code", "messages"),
    [
        (
            refusing("ERR_NVGPUCTRPERM - no permission"),
            "",
            ["NVreg_RestrictProfilingToAdminUsers=0", "SYS_ADMIN"],
        ),
        (refusing("a driver resource was unavailable."), "", ["dcgmi profile --pause"]),
        (refusing("Cuda driver is not compatible"), "", ["Update the driver"]),
        (refusing("Profiling is not supported on device 0."), "", ["--list-chips"]),
        (refusing("LaunchFailed"), "", ["failed: LaunchFailed", "narrow it with --kernel"]),
        (RUN_IT, "1 / 0", ["ZeroDivisionError", "The script failed"]),
        (RUN_IT, "import os; os.write(2, b'\\xff\\n' * 99999)", ["No kernel was profiled"]),
        ("open(export, 'w').close()", "", ["cannot read"]),
    ],
    ids=[
        "refused",
        "busy",
        "old driver",
        "new GPU",
        "other",
        "script fails",
        "no launch",
        "bad report",
    ],
)
def test_a_failed_run_names_the_fix_and_keeps_the_earlier_report(
    profile_kernel, tmp_path, body, code, messages
):
    Path("k.py").write_text(code)
    Path("k.ncu-rep").write_text("earlier")
    out = profile_kernel(stand_in(tmp_path / "ncu", body), "--filepath=k.py", status=1)
    assert [
        message for message in [*messages, "k.ncu-rep is unchanged"] if message not in out
    ] == []
    assert ("The script failed" in out) == (code == "1 / 0")
    assert Path("k.ncu-rep").read_text() == "earlier" and sorted(os.listdir()) == [
        "k.ncu-rep",
        "k.py",
    ]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    "signals", [[signal.SIGINT], [signal.SIGTERM], [signal.SIGINT] * 2], ids=str
)
def test_an_interrupt_ends_ncu_and_loses_nothing(tmp_path, signals):
    body = f"""
        def finish(*_):
            time.sleep(0.2)
            with open(export, "w") as file:
                file.write("some")
            print("finished", flush=True)
            time.sleep({300 * (len(signals) - 1)})
            sys.exit(1)
        signal.signal(signal.SIGINT, finish)
        print(os.getpid(), flush=True)
        time.sleep(300)
    """
    ncu = stand_in(tmp_path / "ncu", body)
    (tmp_path / "ncu.ncu-rep").write_text("earlier")
    with subprocess.Popen(
        [sys.executable, "-m", "jitcu", "profile-kernel", f"--ncu-path={ncu}", f"--exe-path={ncu}"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        pid = int(child.stdout.readline())
        child.send_signal(signals[0])
        assert child.stdout.readline() == "finished\n"
        for number in signals[1:]:
            child.send_signal(number)
        err = child.communicate(timeout=60)[1]
    assert child.returncode == 130 and "Interrupted" in err and "Traceback" not in err
    reports = {path.name: path.read_text() for path in tmp_path.iterdir() if path != ncu}
    assert reports == {"ncu.ncu-rep": "earlier", "ncu.partial.ncu-rep": "some"}
    deadline = time.monotonic() + 10
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_process_that_the_script_leaves_behind_is_not_waited_for(profile_kernel, tmp_path):
    ncu = stand_in(tmp_path / "ncu", "print(subprocess.Popen(['sleep', '300']).pid)")
    pid = int(profile_kernel(ncu, "--filepath", __file__, status=1).split()[0])
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)


def test_ncu_is_sought_past_a_namesake_and_the_newest_wins(profile_kernel, tmp_path, monkeypatch):
    for variable in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", str(write_script(tmp_path / "npm/ncu", "echo 17.1.0").parent))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(finder, "_USUAL_FOLDERS", [f"{tmp_path}/opt/*"])
    out = profile_kernel(None, "--filepath", __file__, status=1)
    assert "CUDA_HOME (unset)" in out and "npm/ncu does not answer" in out and "--ncu-path" in out
    for place in ("opt/2025.9", "opt/2025.10", "cuda/bin"):
        stand_in(tmp_path / place / "ncu", "")
    assert finder.find_ncu(None) == (f"{tmp_path}/opt/2025.10/ncu", "2025.3.1.0")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert finder.find_ncu(None).path == f"{tmp_path}/cuda/bin/ncu"
    assert "--ncu-path (no /nowhere)" in profile_kernel(
        "/nowhere", "--filepath", __file__, status=1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give a script with --filepath"),
        (["--filepath=absent.py"], "There is no script absent.py"),
        (["--filepath=k.py", "--exe_path=k.py"], "k.py is not a program"),
        (["--report=absent"], "There is no report absent"),
        (["--report=k.py", "--filepath=k.py"], "A saved report is only read"),
        (["--filepath=k.py", "--output_filename=k.py/out"], "Give another --output-filename"),
        (["--filepath=k.py", "--output_filename=folder"], "is a folder"),
        (["--filepath=k.py", "--ncu-args='"], "Check its quotes"),
    ],
)
def test_a_bad_argument_is_refused_before_the_run(profile_kernel, tmp_path, options, message):
    Path("k.py").touch()
    Path("folder.ncu-rep").mkdir()
    out = profile_kernel(stand_in(tmp_path / "ncu", "print('started')"), *options, status=1)
    assert message in out and "started" not in out
