"""A stand-in for bisheng: checks the command line, then builds for the CPU with clang++.

Like bisheng it reads a source twice. The device pass makes nothing, and the depfile is the host
pass's alone. argv[1] names its quirks: no-asc, no-depfile, refuses-depfile, no-device-exceptions.
"""

import os
import re
import subprocess
import sys
import tempfile

quirks, *args = sys.argv[1:]
CLANG = "clang++"


def fail(message):
    sys.exit(f"bisheng: error: {message}")


def take(flag):
    """Removes every use of a flag that has its value in the next word."""
    values = []
    while flag in args:
        values.append(args.pop(args.index(flag) + 1))
        args.remove(flag)
    return values


def take_matching(pattern):
    taken = [word for word in args if re.fullmatch(pattern, word, re.DOTALL)]
    args[:] = [word for word in args if word not in taken]
    return taken


def run(*command, **options):
    done = subprocess.run([CLANG, *command], **options)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def compile_source(source, output):
    if not os.path.getsize(source):
        return open(output, "w").close()
    flags = [word for word in args if re.match(r"-([DIUOg]|std=|fPIC|W[^l])", word)] + paired
    host = ["-D__NPU_HOST__"] * (language == "asc")
    device = ["-D__NPU_DEVICE__"] * (language == "asc") + ["-D__CCE_AICORE__"]
    device += ["-fno-exceptions"] * ("no-device-exceptions" in quirks)
    # Only asc knows where Ascend C's headers are.
    flags += [f"-I{home}/compiler/tikcpp/tikcfw"] * (language == "asc")
    flags += ["-include", f"{os.path.dirname(__file__)}/builtins.h", f'-DSTAND_IN_ARCH="{arch}"']
    host += ["-MD", "-MF", *depfiles] if depfiles and "no-depfile" not in quirks else []
    for macros, goal in ((device, ["-fsyntax-only"]), (host, ["-c", "-o", output])):
        text = run("-E", "-x", "c++", *flags, *macros, source, stdout=subprocess.PIPE)
        text = re.sub(rb"<<<(.*?)>>>", rb" * ::stand_in::Launch(\1)", text)
        language_flags = [word for word in flags + macros if re.match(r"-([OWf]|std=)", word)]
        run(*language_flags, *goal, "-x", "c++-cpp-output", "-", input=text)


if args == ["--version"]:
    print("clang version 15.0.5 (stand-in)")
    sys.exit()
home = os.environ.get("ASCEND_HOME_PATH") or fail("ASCEND_HOME_PATH is not set")
last_language = max((i for i, word in enumerate(args) if word in ("asc", "cce")), default=-1)
if any(word.endswith((".cpp", ".asc")) for word in args[: last_language + 1]):
    fail("a source comes before -x")
language = next(iter(take("-x")), None)
(output,), depfiles, _ = take("-o"), take("-MF"), take("-MT")
paired = [word for flag in ("-I", "-include") for value in take(flag) for word in (flag, value)]
if "no-asc" in quirks and language == "asc":
    fail("language not recognized: 'asc'")
if take_matching("-MD") and "refuses-depfile" in quirks and language == "asc":
    fail("unknown argument: '-MD'")
settings = [setting.partition("=")[0] for setting in take("-mllvm")]
if len(set(settings)) < len(settings):
    fail("an -mllvm option may only occur zero or one times")
arches = take_matching(r"--npu-arch=dav-\d{4}|--cce-aicore-arch=dav-[cm]\d{3}(-vec|-cube)?")
if len(arches) != 1 or (language != "cce" and "--cce" in arches[0]):
    fail(f"{arches} does not suit -x {language}")
arch = arches[0].partition("=")[2]

sources = take_matching(r"/.*\.(cpp|asc|cce|cc)")
if "-c" in args:
    compile_source(*sources, output)
    sys.exit()
if bool(sources) != (language == "cce"):
    fail("-x asc does not belong on a link line")
with tempfile.TemporaryDirectory() as folder:
    objects = [f"{folder}/{index}.o" for index in range(len(sources))]
    for source, built in zip(sources, objects, strict=True):
        compile_source(source, built)
    run("-Qunused-arguments", *objects, *args, "-o", output)
