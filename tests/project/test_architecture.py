"""The rules that keep jitcu, its core and the plugins apart."""

import ast
import json
import re

import pytest
from support import ROOT, run_python

import jitcu_core

CORE = ROOT / "jitcu_core"
PLUGINS = [*sorted(ROOT.glob("plugins/*/jitcu_*")), ROOT / "examples/c_plugin"]
PLUGIN_NAMES = {path.name for path in ROOT.glob("plugins/*/jitcu_*")}
DEVICE_MODULES = {"cuda", "cupy", "torch_npu", "acl", "triton", "nvidia"}
# "cpu" is missing: the core knows host memory, and must only not name the backend, in quotes.
VENDOR_WORDS = re.compile(
    r"(?<![a-z])(cuda|cudart|nvcc|nvrtc|nvidia|cupy|cublas|cutlass|nccl|nvshmem|ascend|bisheng|cann"
    r"|npu|gcc|clang|openmp)(?![a-z])|g\+\+|backend\s*==?\s*[\"']",
    re.IGNORECASE,
)
# A variable and a flag prefix that Unix compiler drivers share, whoever makes them.
DRIVER_CONVENTIONS = re.compile(r"GCC_EXEC_PREFIX|\|gcc-\)|f\(openmp\|")


def imports(folder):
    """Each (place, module, name) that the folder's code imports, or reaches as `module.name`."""
    files = sorted(folder.rglob("*.py"))
    assert files
    for path in files:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = {
            alias.asname or alias.name: alias.name
            for node in nodes
            if isinstance(node, ast.Import)
            for alias in node.names
        }
        for node in nodes:
            place = f"{path.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}"
            if isinstance(node, ast.Import):
                yield from ((place, alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((place, node.module, alias.name) for alias in node.names)
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
                yield place, modules[node.value.id], node.attr


def importers(folder, packages):
    return [
        f"{place} imports {module}"
        for place, module, _ in imports(folder)
        if module.partition(".")[0] in packages
    ]


def test_core_imports_nothing_above_it():
    assert importers(CORE, {"jitcu", *PLUGIN_NAMES, *DEVICE_MODULES}) == []


def test_jitcu_reaches_plugins_only_through_the_registry():
    assert importers(ROOT / "jitcu", PLUGIN_NAMES) == []


@pytest.mark.parametrize("folder", PLUGINS, ids=lambda folder: folder.name)
def test_plugin_uses_only_the_cores_public_names(folder):
    assert importers(folder, {"jitcu", *PLUGIN_NAMES} - {folder.name}) == []
    private = [
        f"{place} uses {module}.{name}"
        for place, module, name in imports(folder)
        if module.startswith("jitcu_core.")
        or (module == "jitcu_core" and name not in (None, *jitcu_core.__all__))
    ]
    assert private == []


def test_core_names_no_backend_compiler_or_device_library():
    files = [path for path in CORE.rglob("*") if path.suffix in (".py", ".pyi", ".c", ".cpp", ".h")]
    assert len(files) > 20
    named = [
        f"{path.relative_to(ROOT)}:{number}: {line.strip()}"
        for path in sorted(files)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if VENDOR_WORDS.search(DRIVER_CONVENTIONS.sub("", line))
    ]
    assert named == []


def test_importing_and_listing_plugins_stay_light():
    code = """
        import json, sys

        def loaded():
            return sorted({name.partition(".")[0] for name in sys.modules})

        import jitcu
        after_import = loaded()
        from jitcu_core._interface.registry import get_registry
        names = [*get_registry().backends, *get_registry().libraries]
        print(json.dumps([after_import, loaded(), names, open("/proc/self/maps").read()]))
    """
    after_import, after_listing, names, mapped = json.loads(run_python(code))
    heavy = {"torch", "numpy", *DEVICE_MODULES}
    assert set(after_import) & {*heavy, *PLUGIN_NAMES} == set()
    assert {"cpu", "cuda", "ascend", "nvshmem"} <= set(names)
    assert set(after_listing) & heavy == set()
    assert re.findall(r"lib(?:cuda|ascendcl|nvshmem|nccl|cublas|torch)\S*", mapped) == []
