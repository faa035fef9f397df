"""jitcu run: run a CUDA program, or a Python script with jitcu in place of torch's extension loaders."""

import argparse
import builtins
import importlib
import os
import runpy
import sys
import zipfile
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from jitcu._cli import run_program

_HOOKED = "torch.utils.cpp_extension"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--backend BACKEND] [OPTIONS] [-m] SCRIPT [ARGS ...]"
    parser.add_argument("--backend", help="build the program, or every extension, for this backend")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    # As two arguments, argparse would drop a "--" that follows the script.
    parser.add_argument(
        "command",
        metavar="SCRIPT [ARGS ...]",
        nargs=argparse.REMAINDER,
        help="a Python script or a .cu file with a main, and its arguments",
    )
    run_program.add_arguments(parser)
    parser.set_defaults(run=_run_program)


def is_script(args: argparse.Namespace) -> bool:
    command = _command(args)
    return args.is_module or not command or not command[0].lower().endswith(".cu")


def _command(args: argparse.Namespace) -> list[str]:
    return list(args.command[1:] if args.command[:1] == ["--"] else args.command)


def _run_program(args: argparse.Namespace) -> None:
    run_program.run_program(args, _command(args))


def run_script(args: argparse.Namespace) -> int:
    command = _command(args)
    problem = _problem(command, args.is_module)
    if run_program.has_program_flags(args):
        problem = "Only a .cu program takes these flags. For a script's builds, set JITCU_OPTIONS."
    if problem:
        print(f"jitcu: {problem}", file=sys.stderr)
        return 2
    _install_here_and_in_workers(args.backend)
    sys.argv = list(command)
    try:
        _run_as_main(command[0], args.is_module)
    except Exception as error:
        traceback = error.__traceback__
        while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            traceback = traceback.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        return 1
    return 0


def _problem(command: list[str], is_module: bool) -> str:
    if not command:
        return "Name what to run, as in: jitcu run train.py"
    if is_module or os.path.exists(command[0]):
        return ""
    if command[0].startswith("python"):
        return f"There is no script {command[0]!r}. Leave that word out: jitcu run train.py"
    return f"There is no script {command[0]!r}. For a module, add -m."


def _run_as_main(script: str, is_module: bool) -> None:
    """runpy's public functions undo __main__ on return, when threads and atexit still need it."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]  # what python -m calls
    path = os.path.join(os.getcwd(), script)
    if is_module:
        sys.path[0] = os.getcwd()
        run_module(script)
    elif os.path.isdir(path) or (os.path.isfile(path) and zipfile.is_zipfile(path)):
        sys.path[0] = path
        run_module("__main__", alter_argv=False)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
        # Scripts find their sources from __file__, which Python makes absolute.
        main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
        with open(path, "rb") as file:
            source = file.read()
        exec(compile(source, path, "exec"), vars(main))


def _install_here_and_in_workers(backend: str | None) -> None:
    """A spawned worker imports the script again, and would build its extensions with torch."""
    from multiprocessing import spawn

    class InstallWhenUnpickled:
        def __reduce__(self) -> tuple[object, ...]:
            return _install_here_and_in_workers, (backend,)

    def data_for_worker(name: str) -> dict[str, Any]:
        return usual_data(name) | {"jitcu": InstallWhenUnpickled()}

    usual_data, spawn.get_preparation_data = spawn.get_preparation_data, data_for_worker
    _install_on_import(backend)


def _install_on_import(backend: str | None) -> None:
    """A script may set variables that torch reads as it is imported, so torch must not come first."""

    def install() -> None:
        importlib.import_module("jitcu.cpp_extension").install(backend)

    class Finder:
        def find_spec(self, name: str, *place: Any) -> ModuleSpec | None:
            if name != _HOOKED:
                return None
            others = (each.find_spec(name, *place) for each in sys.meta_path if each is not self)
            spec = next(filter(None, others))
            assert spec.loader
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                install()

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
            return spec

    if _HOOKED in sys.modules:  # as in a worker of a fork server that has imported it
        install()
    else:
        sys.meta_path.insert(0, Finder())
