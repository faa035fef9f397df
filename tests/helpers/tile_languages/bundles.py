"""Exports the kernels of the GPU tests and the benchmark, for a machine without their compilers.

    python tests/helpers/tile_languages/bundles.py FOLDER [--arch 90a]

There, set JITCU_TEST_BUNDLES to the folder.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

import jitcu

NAMES = {
    "cutile": ("add", "matmul", "mixed", "in_place", "any_layout"),
    "cutedsl": ("add", "matmul", "mixed", "narrow"),
}


def build(toolchain, name, **options):
    features = importlib.import_module(f"tile_languages.{toolchain}_features")
    return getattr(features, f"load_{name}")(**options)


def obtain(toolchain, name):
    """From JITCU_TEST_BUNDLES, or else built for this machine's GPU."""
    if folder := os.environ.get("JITCU_TEST_BUNDLES"):
        return jitcu.load_bundle(Path(folder, f"{toolchain}_{name}.jitcu"))
    return build(toolchain, name, arches=None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder")
    parser.add_argument("--arch", default="90a")
    args = parser.parse_args()
    root = Path(__file__).resolve().parents[3]
    sys.path[:1] = [str(root / "tests/helpers"), str(root / "examples")]
    for language, names in NAMES.items():
        for each in names:
            lib = build(language, each, arches=args.arch)
            print(jitcu.export(lib, Path(args.folder, f"{language}_{each}.jitcu")))
