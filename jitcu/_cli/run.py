"""jitcu run: run a Python script, with jitcu in place of torch's extension loaders."""

import argparse
import importlib.util
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="build every extension for this backend")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", metavar="ARGS", nargs=argparse.REMAINDER)
    parser.set_defaults(run=run_script)


def run_script(args: argparse.Namespace) -> int:
    if not args.is_module and not os.path.exists(args.script):
        print(f"jitcu: There is no script {args.script!r}. For a module, add -m.", file=sys.stderr)
        return 2
    _install_on_import(args.backend)
    sys.argv = [args.script, *args.arguments]
    if args.is_module:
        sys.path[0] = os.getcwd()
        runpy.run_module(args.script, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(args.script))
        runpy.run_path(args.script, run_name="__main__")
    return 0


def _install_on_import(backend: str | None) -> None:
    """A script may set variables that torch reads as it is imported, so torch must not come first."""

    class Finder:
        def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
            if name != "torch.utils.cpp_extension":
                return None
            sys.meta_path.remove(self)
            spec = importlib.util.find_spec(name)
            assert spec and spec.loader
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                importlib.import_module("jitcu.cpp_extension").install(backend)

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
            return spec

    sys.meta_path.insert(0, Finder())
