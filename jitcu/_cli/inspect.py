"""jitcu inspect: show a build's resources, PTX or SASS, and why it was built; or list a pack."""

import argparse
import dataclasses
import json
import os
import shlex
import tempfile
from pathlib import Path

from jitcu._cli.pack import show_pack
from jitcu._text import format_table
from jitcu_core import JitcuError
from jitcu_core._cache import Record, cache_root, file_label
from jitcu_core._cache.eviction import list_slots
from jitcu_core._interface import get_registry
from jitcu_core._load.bundle import read_bundle
from jitcu_core._load.packs.pack_file import is_pack
from jitcu_core._load.rebuild_reason import latest_entry
from jitcu_core.errors import suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", metavar="NAME|BUNDLE|PACK", help="a name means its latest load")
    views = parser.add_mutually_exclusive_group()
    for view, text in (
        ("ptx", "print the PTX"),
        ("sass", "print the machine code"),
        ("log", "print the commands and the compiler's output"),
        ("json", "print all that is known as JSON"),
    ):
        views.add_argument(f"--{view}", dest="view", action="store_const", const=view, help=text)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    root = cache_root()
    entry = None if "/" in args.what else latest_entry(root, file_label(args.what))
    if entry:
        _show(args.view, entry.record, Path(entry.library), entry.library, entry.inputs.change())
    elif os.path.isfile(args.what) and is_pack(args.what):
        show_pack(args.what, args.view)
    elif os.path.isfile(args.what) or "/" in args.what:
        record, image, _ = read_bundle(args.what)
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, os.path.basename(args.what))
            library.write_bytes(image)
            _show(args.view, record, library, args.what, None)
    else:
        # A failed build leaves a slot without an entry, and so do the parts of staged builds.
        labels = {slot.label for slot in list_slots(root)}
        names = [label for label in labels if latest_entry(root, label)]
        raise JitcuError(
            f"The cache {root} has no finished build of {args.what!r}. {suggest(args.what, names)}"
        )


def _show(view: str | None, record: Record, library: Path, place: str, change: str | None) -> None:
    if view in ("ptx", "sass"):
        plugins = get_registry()
        toolchain = plugins.toolchain(plugins.backend(record.backend), record.toolchain)
        print(toolchain.dump(view, library))
    elif view == "log":
        print(*map(shlex.join, record.commands), record.log, sep="\n")
    elif view == "json":
        facts = record.to_json() | {"path": place, "outdated": change}
        print(json.dumps(facts, indent=2, default=str))
    else:
        # Targets that came from the user's own -arch or -gencode show only in the kernels.
        targets = record.targets or sorted({kernel.target for kernel in record.kernels})
        print(f"{record.name}: {record.backend} ({', '.join(targets) or 'default target'})")
        print(f"Path:      {place}")
        print(f"Compiler:  {record.toolchain_version}, {record.seconds:.2f} s")
        if headers := record.headers:  # an extension's functions are known only once it is loaded
            print(f"Headers:   {', because '.join(filter(None, (headers.kind, headers.reason)))}")
        else:
            print(f"Functions: {', '.join(export.name for export in record.exports) or 'none'}")
        print(f"Why built: {record.reason}")
        if change:
            print(f"Outdated:  {change}")
        if record.kernels:
            header = ("target", "registers", "spill st", "spill ld", "stack", "shared", "kernel")
            rows = [(*counts, name) for name, *counts in map(dataclasses.astuple, record.kernels)]
            print(f"\n{format_table([header, *rows])}")
