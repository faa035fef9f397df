"""Where the cache lies, who may enter it, and file systems that fail."""

import builtins
import ctypes
import errno
import fcntl
import json
import os
import shutil
import stat
import subprocess
from hashlib import sha256

import pytest
from cache_support import leftovers, libraries, on_tmpfs, outcome, run_child, unprivileged, write
from hypothesis import given
from hypothesis import strategies as st
from support import cpu, returning, run_python

import jitcu
from jitcu_core._cache.store import cache_root, file_label

pytestmark = pytest.mark.usefixtures("cache")
REPORT_OR_ERROR = """
def attempt(*args):
    try:
        report(load(*args))
    except jitcu.JitcuError as error:
        print(repr(str(error)))
"""
# As in a container run under a uid that has no account.
NO_ACCOUNT = "import pwd; pwd.getpwuid = lambda uid: {}[uid]\n"
LOG_TO_STDOUT = "import logging; logging.basicConfig(stream=sys.stdout)\n"


def failing(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize(
    ("explicit", "xdg", "expected"),
    [
        ("/a", "/b", "/a"),
        ("~/a", "", "/home/me/a"),
        ("", "/b", "/b/jitcu"),
        ("", "relative", "/home/me/.cache/jitcu"),
        ("", "", "/home/me/.cache/jitcu"),
    ],
)
def test_location(monkeypatch, explicit, xdg, expected):
    for name, value in {
        "JITCU_CACHE_DIR": explicit,
        "XDG_CACHE_HOME": xdg,
        "HOME": "/home/me",
    }.items():
        monkeypatch.setenv(name, value)
    assert cache_root() == expected


@pytest.fixture
def homeless(tmp_path):
    """Runs a child as a user with no cache setting, and a temporary folder of its own."""
    (tmp_path / "tmp").mkdir()
    (tmp_path / "cwd").mkdir()

    def run(home, code):
        env = {
            "HOME": home,
            "TMPDIR": tmp_path / "tmp",
            "JITCU_CACHE_DIR": None,
            "XDG_CACHE_HOME": None,
        }
        code = NO_ACCOUNT + LOG_TO_STDOUT + REPORT_OR_ERROR + code
        return run_child(returning(1), code, unprivileged(), env=env, cwd=tmp_path / "cwd")

    return run


@pytest.mark.parametrize("home", ["unset", "missing", "read-only"])
def test_unusable_home_gives_way_to_a_private_folder(tmp_path, homeless, home):
    (tmp_path / "read-only").mkdir(0o555)
    path, before = None if home == "unset" else tmp_path / home, set(tmp_path.rglob("*"))
    fallback = tmp_path / "tmp" / f"jitcu-{os.geteuid()}"
    warning, *results = homeless(path, "attempt(); attempt()").split("\n")
    assert f"Using {fallback} instead. Set JITCU_CACHE_DIR" in warning
    assert results == ["1 built", "1 hit"]
    assert homeless(path, "attempt()").endswith("1 hit")
    assert stat.S_IMODE(fallback.stat().st_mode) == 0o700
    assert set(tmp_path.rglob("*")) - set(fallback.rglob("*")) == before | {fallback}


def test_import_writes_nothing(tmp_path, homeless):
    (tmp_path / "home").mkdir()
    homeless(tmp_path / "home", "import jitcu.core, jitcu.env; jitcu.env.JITCU_JIT_DIR")
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize("flaw", ["open to all", "a link"])
def test_fallback_that_is_not_private_is_refused(tmp_path, homeless, flaw):
    fallback = tmp_path / "tmp" / f"jitcu-{os.geteuid()}"
    if flaw == "a link":
        fallback.symlink_to(tmp_path / "cwd")
    else:
        fallback.mkdir()
        fallback.chmod(0o777)
    error = homeless(None, "attempt()")
    assert "is not private to this user" in error and "JITCU_CACHE_DIR" in error
    assert not list(fallback.iterdir())


def test_read_only_cache_serves_hits_and_names_the_setting_on_a_miss(cache):
    cpu(returning(1))
    folders = [cache, *(path for path in cache.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o500)
    try:
        code = REPORT_OR_ERROR + "attempt(); attempt(source + ';')"
        hit, miss = run_child(returning(1), code, unprivileged()).split("\n")
    finally:
        for folder in folders:
            folder.chmod(0o700)
    assert hit == "1 hit"
    assert f"The cache {cache} cannot be written" in miss and "Set JITCU_CACHE_DIR" in miss


def test_cache_path_that_is_a_file(cache):
    write(cache, "mine")
    with pytest.raises(jitcu.JitcuError, match=r"cannot be written .* Set JITCU_CACHE_DIR"):
        cpu(returning(1))
    assert cache.read_text() == "mine"


@pytest.mark.parametrize("exists", [False, True])
def test_cache_is_private_whatever_the_umask(cache, exists):
    if exists:
        cache.mkdir()
        cache.chmod(0o755)
    assert run_child(returning(1), umask=0) == "1 built"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.iterdir())}
    assert modes == {"cache": 0o755 if exists else 0o700, "cached_ops": 0o700, "tmp": 0o700}


@pytest.mark.parametrize(
    "name", ["../up", "/tmp/x", "a/b", "..", ".", "", "a\0b", "a\nb", "x" * 129]
)
def test_name_that_is_no_label_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=r"^name "):
        cpu(returning(1), name=name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["..\\up ~ $(touch x) '\"", "-o", ".sizes", "@核", "x" * 128])
def test_odd_name_stays_in_the_cache(tmp_path, cache, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    lib = cpu(returning(1), name=name)
    assert (lib.value(), lib.lib_path.parents[3]) == (1, cache / "cached_ops")
    assert list(tmp_path.iterdir()) == [cache]


@given(st.text(min_size=1))
def test_any_label_is_one_plain_file_name(name):
    label = file_label(name)
    assert label.isascii() and label[0] not in ".-+@"
    assert label.translate(str.maketrans("_.+-", "aaaa")).isalnum()


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.so", lambda data: b""),
        ("*.so", lambda data: data[: len(data) // 2]),
        ("*.so", lambda data: data[:4096].ljust(len(data), b"\0")),
        ("*.so", None),
        ("manifest", lambda data: data[: len(data) // 2]),
        ("manifest", lambda data: data.replace(b'"value"', b'"valve"')),
        ("manifest", lambda data: b"\xff" + data[::-1]),
        ("manifest", None),
    ],
)
def test_damaged_entry_is_rebuilt_once(cache, pattern, damage):
    assert run_child(returning(1)) == "1 built"
    (path,) = libraries(cache)[0].parent.glob(pattern)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    lib = cpu(returning(1))
    assert (*outcome(lib), jitcu.build_info(lib).reason) == (
        1,
        "built",
        "its cache entry was damaged",
    )
    assert (outcome(cpu(returning(1))), libraries(cache)) == ((1, "hit"), [lib.lib_path])


def test_copied_cache_still_hits(tmp_path, cache, monkeypatch):
    cpu(returning(1))
    monkeypatch.setenv("JITCU_CACHE_DIR", str(shutil.copytree(cache, tmp_path / "copy")))
    shutil.rmtree(cache)
    assert outcome(cpu(returning(1))) == (1, "hit")


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_nfs_without_locks(cache, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    assert [outcome(cpu(returning(1))) for _ in "ab"] == [(1, "built"), (1, "hit")]
    assert not leftovers(cache)


@pytest.mark.parametrize(
    ("suffix", "failures", "expected"),
    [("manifest", 2, "hit"), ("manifest", 1000, "built"), (".so", 1, "hit")],
)
def test_nfs_stale_handle(tmp_path, monkeypatch, suffix, failures, expected):
    run_child(returning(1))
    real, left = open, [*range(failures)]

    def stale(path, *args, **kwargs):
        if str(path).endswith(suffix) and left:
            left.pop()
            failing(errno.ESTALE)()
        return real(path, *args, **kwargs)

    monkeypatch.setattr(builtins, "open", stale)
    monkeypatch.setattr("pathlib.Path.open", stale)
    assert outcome(cpu(returning(1), build_directory=tmp_path / "shown")) == (1, expected)
    assert len(left) < failures


def test_nfs_hides_the_winners_entry(cache, monkeypatch):
    run_child(returning(1))
    (winner,), real = libraries(cache), os.listdir
    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", lambda path: [] if "cached_ops" in str(path) else real(path))
        assert outcome(cpu(returning(1))) == (1, "built")
    assert (winner.exists(), leftovers(cache)) == (True, [])


@pytest.mark.parametrize("worked", [True, False])
def test_nfs_rename_fails(cache, monkeypatch, caplog, worked):
    real = os.rename

    def rename(source, target):
        publishes = "cached_ops" in str(target)
        if worked or not publishes:
            real(source, target)
        if publishes:
            failing(errno.ENOENT if worked else errno.ENOTEMPTY)()

    monkeypatch.setattr(os, "rename", rename)
    assert cpu(returning(1)).value() == 1
    assert (len(libraries(cache)), "using it uncached" in caplog.text) == (worked, not worked)
    assert not leftovers(cache)


def test_noexec_temporary_folder(tmp_path):
    under = on_tmpfs(tmp_path / "tmp", "noexec")
    assert run_child(returning(1), under=under, env={"TMPDIR": tmp_path / "tmp"}) == "1 built"


def test_noexec_cache(cache):
    code = """
import glob
for _ in "ab":
    attempt()
    print(glob.glob(os.environ["JITCU_CACHE_DIR"] + "/**/*.so", recursive=True))
"""
    lines = run_child(returning(1), REPORT_OR_ERROR + code, on_tmpfs(cache, "noexec")).split("\n")
    assert "mounted noexec. Set JITCU_CACHE_DIR" in lines[0]
    assert lines[:2] == lines[2:] and ".so" in lines[1]


def test_library_that_cannot_be_mapped_is_not_taken_for_damaged(cache, tmp_path):
    needed = tmp_path / "libnot_on_the_path.so"
    command = [
        "g++",
        "-shared",
        f"-Wl,-soname,{needed.name}",
        "-x",
        "c++",
        os.devnull,
        "-o",
        needed,
    ]
    subprocess.run(command, check=True)
    flags = {"extra_ldflags": ["-Wl,--no-as-needed", needed]}
    for _ in "ab":
        with pytest.raises(jitcu.JitcuError, match="Cannot load"):
            cpu(returning(1), **flags)
    ctypes.CDLL(needed)
    assert (outcome(cpu(returning(1), **flags)), len(libraries(cache))) == ((1, "hit"), 1)


def test_disk_fills_at_each_stage(cache):
    code = """
root = os.environ["JITCU_CACHE_DIR"]
for free in (0, 4, 8, 16, 24, 32, 40, 48):
    disk = os.statvfs(root)
    with open(f"{root}/filler", "wb") as file:
        file.write(bytes(max(0, disk.f_bavail * disk.f_frsize - free * 1024)))
    attempt(source + "\\n" * free)
    os.unlink(f"{root}/filler")
attempt()
print(os.listdir(f"{root}/tmp"))
"""
    *squeezed, roomy, left = run_child(
        returning(1), REPORT_OR_ERROR + code, on_tmpfs(cache, "size=4m")
    ).split("\n")
    assert "The disk is full" in squeezed[0]
    assert [line for line in squeezed if line != "1 built" and "The disk is full" not in line] == []
    assert (roomy, left) == ("1 built", "[]")


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT])
def test_no_room_for_the_manifest(cache, monkeypatch, number):
    real = os.replace
    with monkeypatch.context() as patch:
        patch.setattr(
            os, "replace", lambda a, b: (failing(number) if "manifest" in b else real)(a, b)
        )
        with pytest.raises(jitcu.JitcuError, match=r"The disk is full.*jitcu cache prune"):
            cpu(returning(1))
    assert (libraries(cache), leftovers(cache)) == ([], [])
    assert outcome(cpu(returning(1))) == (1, "built")


def test_an_entry_with_fields_of_another_release_is_rebuilt(cache):
    assert run_child(returning(1)) == "1 built"
    (manifest,) = cache.glob("cached_ops/ops/*/*/manifest")
    header, _, body = manifest.read_bytes().partition(b"\n")
    body = json.dumps(json.loads(body) | {"later": 1}).encode()
    manifest.write_bytes(
        b"%s %s\n%s" % (header.split()[0], sha256(body).hexdigest().encode(), body)
    )
    assert run_child(returning(1)) == "1 built"


def test_an_entry_whose_path_this_locale_cannot_spell_is_passed_over(cache, tmp_path):
    source = 'extern "C" int f(void*) { return 7; }'
    (file := tmp_path / "café.cpp").write_text(source)
    jitcu.load_ops("spelled", file, backend="cpu")
    code = f"import jitcu; print(jitcu.load_ops('spelled', {source!r}, backend='cpu').f())"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_python(code, env=ascii_only).strip() == "7"
