"""The cache follows inputs other than headers: objects, libraries and response files."""

import subprocess

import pytest
from cache_support import assert_noticed, edit_in_disguise, outcome, write
from optional import need
from support import cpu, returning

pytestmark = pytest.mark.usefixtures("cache")
CALLER = returning("answer()", 'extern "C" long answer();')


def make(path, value, thin=False):
    """An object, archive or shared library whose `answer()` returns the value."""
    source = write(path.with_suffix(".c"), f"long answer(void) {{ return {value}; }}\n")
    output = path.with_suffix(".o") if path.suffix == ".a" else path
    kind = "-shared" if path.suffix == ".so" else "-c"
    subprocess.run([need("gcc"), kind, "-fPIC", source, "-o", output], check=True)
    if path.suffix == ".a":
        subprocess.run(["ar", "rcsT" if thin else "rcs", path, output], check=True)
    return path


@pytest.mark.parametrize("name", ["answer.o", "libanswer.a"])
def test_edited_object_among_the_sources(tmp_path, name):
    path = make(tmp_path / "my lib (1)" / name, 1)
    assert assert_noticed(lambda: make(path, 2), [CALLER, path]) == f"{path} changed"


@pytest.mark.parametrize("linker", ["bfd", "gold"])
def test_edited_archive_found_by_the_linker(tmp_path, linker):
    need(f"ld.{linker}")
    path = make(tmp_path / "my lib (1)" / "libanswer.a", 1)
    flags = [f"-fuse-ld={linker}", f"-L{path.parent}", "-lanswer"]
    assert_noticed(lambda: make(path, 2), CALLER, extra_ldflags=flags)


def test_edited_member_of_a_thin_archive(tmp_path):
    path = make(tmp_path / "libanswer.a", 1, thin=True)
    assert_noticed(lambda: make(path.with_suffix(".o"), 2), CALLER, extra_ldflags=[str(path)])


def test_edited_archive_inside_a_thin_one(tmp_path):
    inner, outer = make(tmp_path / "inner.a", 1), tmp_path / "outer.a"
    subprocess.run(["ar", "rcsT", outer, inner], check=True)
    assert_noticed(lambda: make(inner, 2), [CALLER, outer])


@pytest.mark.parametrize("spelling", ["-L{}", "-L {}", "-Wl,-L,{}", "@{}.flags"])
def test_new_library_earlier_on_the_path(tmp_path, spelling):
    make(tmp_path / "second" / "libanswer.a", 1)
    write(tmp_path / "first.flags", f"-L{tmp_path}/first")
    write(tmp_path / "second.flags", f"-L{tmp_path}/second")
    flags = [w for name in ("first", "second") for w in spelling.format(tmp_path / name).split()]
    assert_noticed(
        lambda: make(tmp_path / "first" / "libanswer.a", 2),
        CALLER,
        extra_ldflags=[*flags, "-lanswer"],
    )


def test_new_shared_library_beside_an_archive(tmp_path):
    make(tmp_path / "libanswer.a", 1)
    flags = [f"-L{tmp_path}", f"-Wl,-rpath,{tmp_path}", "-lanswer"]
    assert_noticed(lambda: make(tmp_path / "libanswer.so", 2), CALLER, extra_ldflags=flags)


@pytest.mark.parametrize("nested", [False, True])
def test_edited_response_file(tmp_path, nested):
    inner = write(tmp_path / "my flags", "-DVALUE=1\n")
    named = write(tmp_path / "outer", f"-O1 '@{inner}'\n") if nested else inner
    assert_noticed(
        lambda: edit_in_disguise(inner, "1", "2"), returning("VALUE"), extra_cflags=[f"@{named}"]
    )


def test_edited_file_that_the_assembler_embeds(tmp_path):
    blob = write(tmp_path / "blob", "1")
    head = rf'asm(".section .rodata\nblob: .incbin \"{blob}\"\n.text");'
    head += '\nextern "C" __attribute__((visibility("hidden"))) const char blob[];'
    assert_noticed(lambda: write(blob, "2"), returning("blob[0] - '0'", head))


def test_files_that_flags_write_are_not_inputs(tmp_path):
    log = write(tmp_path / "run.log", "")
    kwargs = {
        "extra_cflags": [f"-DLOG={log}", f"-fopt-info-all={tmp_path}/notes"],
        "extra_ldflags": [f"-Wl,-Map={tmp_path}/out.map"],
    }
    assert outcome(cpu(returning(1), **kwargs)) == (1, "built")
    write(log, "a line")
    assert outcome(cpu(returning(1), **kwargs)) == (1, "hit")
