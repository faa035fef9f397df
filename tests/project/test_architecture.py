"""The rules that keep jitcu, its core and the plugins apart."""

import ast
import functools
import graphlib
import json
import re
from typing import NamedTuple

import pytest
from support import ROOT, run_python

import jitcu_core

CORE = ROOT / "jitcu_core"
BUILT_IN = sorted(ROOT.glob("plugins/*/jitcu_*"))
PLUGINS = [*BUILT_IN, *sorted(ROOT.glob("examples/*_plugin"))]
PLUGIN_NAMES = {path.name for path in BUILT_IN}
DEVICE_MODULES = {"cuda", "cupy", "torch_npu", "acl", "triton", "nvidia"}
# "cpu" is missing: the core knows host memory, and must only not name the backend, in quotes.
VENDOR_WORDS = re.compile(
    r"(?<![a-z])(cuda|cudart|nvcc|nvrtc|nvidia|cupy|cublas|cutlass|nccl|nvshmem|ascend|bisheng|cann"
    r"|npu|gcc|clang|openmp)(?![a-z])|g\+\+|backend\s*==?\s*[\"']",
    re.IGNORECASE,
)
# A variable and flags that all Unix compiler drivers share, and the formatter's comments.
DRIVER_CONVENTIONS = re.compile(r"GCC_EXEC_PREFIX|clang-format|\|gcc-\)|f\(openmp\|")

# A layer imports only from those before it. docs/architecture.md has the core's table.
CORE_LAYERS = [
    "_system",
    "_interface",
    "_process",
    "_cache",
    "_request",
    "_codegen",
    "_build",
    "_host",
    "_load",
    "_call",
]
ORDERS = {
    "jitcu_core": [["errors", "_native"], *([layer] for layer in CORE_LAYERS)],
    "jitcu_cuda": [
        ["device", "_launch", "_cupy"],
        ["targets", "elements", "compiler_log", "options", "toolkit", "recipes"],
        ["kernels"],
        ["nvcc"],
        ["nvrtc"],
        ["cutedsl"],
        ["tiles"],
        ["backend"],
    ],
    "jitcu_cpu": [["processor", "_runtime"], ["emulator"], ["backend", "toolchain"]],
}
# What only a build needs is imported late, so that a cached load does not pay for it.
BUILD_ONLY = (
    "jitcu_core._build.",
    "jitcu_core._codegen.",
    "jitcu_core._process.runner",
    "jitcu_cuda.compiler_log",
    "jitcu_cuda.kernels.compiled",
    "jitcu_cuda.kernels.cubin",
    "jitcu_cuda.kernels.ptx_variables",
    "jitcu_cuda.nvcc.kernels",
    "jitcu_cuda.nvcc.staged.",
    "jitcu_cuda.nvrtc.binding",
    "jitcu_cuda.nvrtc.build",
    "jitcu_cuda.tiles.compiler_log",
)
# Nor does it need these, so no layer's __init__.py imports them, and jitcu/ takes them by name.
SELDOM_NEEDED = (
    "jitcu_core._cache.eviction",
    "jitcu_core._cache.memory_entry",
    "jitcu_core._cache.parts",
    "jitcu_core._call.extension",
    "jitcu_core._call.late_kernels",
    "jitcu_core._load.bundle",
    "jitcu_core._load.dump_dir",
    "jitcu_core._load.packs.pack_file",
    "jitcu_core._load.packs.recording",
    "jitcu_core._load.packs.serving",
    "jitcu_core._load.rebuild_reason",
    "jitcu_core._process.interrupts",
    "jitcu_cuda.device.timing",
    "jitcu_cuda.tiles.cutedsl.pickling",
)
# The only other imports of our own code inside a function, as (importer, imported), and why.
LATE_IMPORTS = {
    ("jitcu_core._interface.registry", "jitcu_core._interface.validation"): "imports pluggy",
    ("jitcu_core._call.array_routes", "jitcu_core._call.torch_route"): "imports torch",
    ("jitcu_core._call.torch_fast_path", "jitcu_core._call.torch_layout"): "the same",
    ("jitcu_core._call.extension", "jitcu_core._host.definitions"): "the same",
    ("jitcu_core._load.kinds", "jitcu_core._host.table"): "the same",
    ("jitcu._loaders", "jitcu._extension.kernels"): "the same",
    ("jitcu", "jitcu._notebook"): "imports IPython",
    ("jitcu._jax.public", "jitcu._jax.op"): "imports JAX",
    ("jitcu._jax.recording", "jitcu._jax.tuned"): "imports torch",
    ("jitcu._tuning.search", "jitcu._tuning.isolation.isolated_trials"): "imports cloudpickle",
    ("jitcu.layout._layout", "jitcu.layout._picture"): "imports NumPy",
    ("jitcu.testing", "jitcu._loaders"): "every pytest run imports jitcu.testing",
    ("jitcu.testing", "jitcu.testing._usable"): "the same",
    ("jitcu.testing.plugin", "jitcu.testing._usable"): "the same",
    ("jitcu.testing.plugin", "jitcu_core"): "the same",
    ("jitcu.testing.plugin", "jitcu_core._interface"): "the same",
    ("jitcu_cuda.device.arrays", "jitcu_cuda.device.cupy_layout"): "only CuPy's users need it",
    ("jitcu_cuda.device.streams", "jitcu_cuda.device.cupy_layout"): "the same",
    ("jitcu_cpu.emulator.launcher", "jitcu_cpu.emulator.variables"): "the same",
    ("jitcu_cuda.kernels.launcher", "jitcu_cuda.kernels.variables"): "the same",
    ("jitcu_cpu.emulator.launcher", "jitcu_cpu._runtime"): "loads the C++ runtime",
    ("jitcu_cpu.toolchain", "jitcu_cpu.emulator.plan"): "compiles many patterns",
    (
        "jitcu_cpu.emulator.rewrite.assembly",
        "jitcu_cpu.emulator.ptx.translator",
    ): "builds a large table",
    ("jitcu_cuda.backend", "jitcu_cuda.device.new_arrays"): "few calls need it",
    ("jitcu_core._call.signature", "jitcu_core._call.new_arrays"): "the same",
    ("jitcu_cuda.tiles.cutedsl.toolchain", "jitcu_cuda.tiles.cutedsl.trace"): "imports the DSL",
    ("jitcu_cuda.tiles.cutile.toolchain", "jitcu_cuda.tiles.cutile.trace"): "imports cuTile",
    ("jitcu_cuda.cutedsl", "jitcu_cuda.cutedsl._math"): "imports the DSL",
    ("jitcu_cuda.cutedsl", "jitcu_cuda.cutedsl._printing"): "the same",
    ("jitcu_cuda.cutedsl._tracer", "jitcu_cuda.cutedsl._ring"): "the same",
}


class Import(NamedTuple):
    importer: str
    module: str
    name: str | None
    is_late: bool


def dotted(package, path):
    return ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


OWN_MODULES = {
    dotted(package, path): path
    for package in (ROOT / "jitcu", CORE, *BUILT_IN)
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.pyi")])
}


@functools.cache
def own_imports():
    """Every import of our code by our code, also in functions and under TYPE_CHECKING."""
    found = []
    for importer, path in OWN_MODULES.items():
        nodes = list(ast.walk(ast.parse(path.read_text())))
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
        late = {inner for function in functions for inner in ast.walk(function)}
        for node in nodes:
            if isinstance(node, ast.Import):
                found += [Import(importer, alias.name, None, node in late) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{importer} has a relative import"
                for alias in node.names:
                    if f"{node.module}.{alias.name}" in OWN_MODULES:
                        found.append(
                            Import(importer, f"{node.module}.{alias.name}", None, node in late)
                        )
                    else:
                        found.append(Import(importer, node.module, alias.name, node in late))
    return [each for each in found if each.module in OWN_MODULES]


def layer_of(module):
    return ".".join(module.split(".")[:2])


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


def test_no_import_circle():
    graph = graphlib.TopologicalSorter()
    for each in own_imports():
        # jitcu's own names load on first use, so importing it imports nothing.
        if each.importer != "jitcu":
            graph.add(each.importer, each.module)
    assert len(list(graph.static_order())) > 150  # it raises a CycleError that lists the circle


@pytest.mark.parametrize("package", ORDERS)
def test_a_layer_imports_only_from_those_before_it(package):
    rank = {f"{package}.{name}": n for n, names in enumerate(ORDERS[package]) for name in names}
    assert {layer_of(name) for name in OWN_MODULES if name.startswith(f"{package}.")} == set(rank)
    rank[package] = len(rank)
    inner = [each for each in own_imports() if {*map(layer_of, each[:2])} <= set(rank)]
    assert inner
    assert [
        each for each in inner if rank[layer_of(each.module)] > rank[layer_of(each.importer)]
    ] == []


def test_jitcu_uses_only_what_a_layer_offers():
    layers = {f"jitcu_core.{layer}" for layer in CORE_LAYERS}
    offered = {(each.importer, each.name) for each in own_imports() if each.importer in layers}
    used = {
        (each.module, each.name)
        for each in own_imports()
        if layer_of(each.module) in layers and each.importer.partition(".")[0] == "jitcu"
        if each.module not in SELDOM_NEEDED
    }
    assert used == offered


def test_own_code_is_imported_late_only_for_a_reason():
    late = {each[:2] for each in own_imports() if each.is_late and each.module not in SELDOM_NEEDED}
    assert {pair for pair in late if not pair[1].startswith(BUILD_ONLY)} == set(LATE_IMPORTS)


def test_each_folder_says_its_job():
    folders = {path.parent for path in OWN_MODULES.values()}
    assert [
        f for f in folders if not ast.get_docstring(ast.parse((f / "__init__.py").read_text()))
    ] == []


def test_the_manual_lists_the_layers_in_order():
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `(_\w+)/` \|", page, re.M)[: len(CORE_LAYERS)] == CORE_LAYERS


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
