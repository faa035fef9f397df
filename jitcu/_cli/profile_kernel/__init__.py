"""jitcu profile-kernel: run a script under Nsight Compute, and show each kernel's hot lines."""

import argparse
import os
import sys
from pathlib import Path

from jitcu._cli.profile_kernel.ncu import SUFFIX, find_ncu, read_report, selection
from jitcu._cli.profile_kernel.run import profile
from jitcu._cli.profile_kernel.show import PARTS, show
from jitcu_core import JitcuError, find_programs
from jitcu_core._interface import flag_list


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, metavar, text in (
        ("filepath", "SCRIPT", "the script to run"),
        ("output-filename", "NAME", "keep the report as NAME.ncu-rep; default: the script's stem"),
        ("report", "FILE", "read this saved report, and run nothing"),
        ("ncu-path", "PATH", "ncu, or its folder"),
        ("exe-path", "PROGRAM", "what runs the script (default: this Python), or a program to run"),
        ("ncu-args", "TEXT", "more options for the run, as in --ncu-args='--set full'"),
    ):
        spellings = dict.fromkeys([name, name.replace("-", "_")])
        parser.add_argument(*(f"--{word}" for word in spellings), metavar=metavar, help=text)
    add = parser.add_argument
    add("--filter", action="append", choices=PARTS, help="show only this; may be repeated")
    text = "only kernels with this in their name; may be repeated"
    add("--kernel", action="append", default=[], metavar="TEXT", help=text)
    text = "which launch of each kernel; default: the first, or all that a saved report has"
    add("--launch", type=_launch, metavar="N|all", help=text)
    add("--top", type=_positive, default=5, metavar="N", help="lines in a table; default: 5")
    add("arguments", nargs="*", metavar="ARGUMENT", help="for the script, after --")
    parser.set_defaults(run=_run)


def _launch(text: str) -> str:
    return text if text == "all" else str(_positive(text))


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _run(args: argparse.Namespace) -> None:
    if not args.report and (args.filepath or "").endswith((SUFFIX, ".ncu-repz")):
        args.report, args.filepath = args.filepath, None
    if args.report:
        for_a_run = (args.filepath, args.exe_path, args.output_filename, args.ncu_args)
        if any(for_a_run) or args.arguments:
            raise ValueError(
                "A saved report is only read. Leave out the script, its arguments, "
                "--exe-path, --output-filename and --ncu-args."
            )
        report = _saved_report(args.report)
        ncu = find_ncu(args.ncu_path)
        chosen = selection(args.kernel, args.launch or "all")
        launches = read_report(ncu, report, chosen)
        if not launches and chosen:
            raise JitcuError(f"{report} holds no such launch. Check --kernel and --launch.")
        if not launches:
            raise JitcuError(f"{report} holds no launch. Profile the script again.")
    else:
        command, report = _command(args), _destination(args)
        ncu, chosen = find_ncu(args.ncu_path), selection(args.kernel, args.launch or "1")
        launches = profile(ncu, command, report, chosen, flag_list("--ncu-args", args.ncu_args))
    show(launches, args.filter or PARTS, args.top)


def _saved_report(name: str) -> Path:
    for suffix in ("", SUFFIX):
        if (path := _absolute(name + suffix)).is_file():
            return path
    raise FileNotFoundError(f"There is no report {name}. Give the path of an .ncu-rep file.")


def _command(args: argparse.Namespace) -> list[str]:
    if not args.filepath and not args.exe_path:
        raise ValueError("Give a script with --filepath, or a saved report with --report.")
    program = os.path.expanduser(args.exe_path or sys.executable)
    if not (found := find_programs(program) or find_programs(f"./{program}")):
        raise FileNotFoundError(f"{program} is not a program. Give --exe-path an executable file.")
    if not args.filepath:
        return [found[0], *args.arguments]
    if not (script := _absolute(args.filepath)).is_file():
        raise FileNotFoundError(f"There is no script {args.filepath}. Check --filepath.")
    return [found[0], str(script), *args.arguments]


def _destination(args: argparse.Namespace) -> Path:
    name = args.output_filename or "."
    if name == "~" or os.path.basename(name) in ("", ".", ".."):
        name = os.path.join(name, Path(args.filepath or args.exe_path).stem)
    path = _absolute(name if name.endswith(SUFFIX) else name + SUFFIX)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give another --output-filename.")
    return path


def _absolute(name: str) -> Path:
    """Makes a path absolute, so that neither ncu nor Python reads a leading - or @ as an option."""
    return Path(os.path.expanduser(name)).absolute()
