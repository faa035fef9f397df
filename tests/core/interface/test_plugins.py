"""The registry of plugins, and what a third party can do through it."""

import ctypes
import json
import os
import py_compile
import shutil
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from optional import need
from plugin_support import fresh_registry, install_example, plugin, write_distribution
from support import OPS, ROOT, cached, cpu, returning, run_python

import jitcu
from jitcu._cli import main
from jitcu_core import (
    INTERFACE_VERSION,
    Backend,
    ExternalLib,
    KernelResources,
    Plan,
    RawArray,
    Report,
    Status,
    Step,
    Toolchain,
    hookimpl,
    register_plugin,
)
from jitcu_core._interface.registry import get_registry
from jitcu_cpu.toolchain import CxxToolchain

DLPACK_EXTENSION = 12
GOOD_PLUGIN = """
    from jitcu_core import ExternalLib, hookimpl

    class Good(ExternalLib):
        name = "good"
        cflags = ("-DGOOD=5",)

    @hookimpl
    def jitcu_external_libs():
        return [Good()]
"""


class Toy(Backend):
    name = "toy"
    default_toolchain = "toycc"
    device_types = (DLPACK_EXTENSION,)

    def can_run(self):
        return Status(True, "a toy")


class ToyToolchain(CxxToolchain):
    name = "toycc"
    backend = "toy"


def changed(kind, **attributes):
    return type(kind.__name__, (kind,), attributes)()


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A folder on the path, from which the next use of the registry reads entry points."""
    fresh_registry(monkeypatch)
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield tmp_path / "site"
    for path in (tmp_path / "site").glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_built_ins_come_through_entry_points():
    plugins = get_registry()
    assert plugins.broken == {}
    assert {plugins.owners["Backend", name] for name in ("cpu", "cuda", "ascend")} == {
        "cpu",
        "cuda",
        "ascend",
    }
    for name in ("cublas", "cutlass", "nccl", "nvshmem", "openmp"):
        assert plugins.owners["ExternalLib", name] == "libs"


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import a_driver_that_is_absent", "No module named 'a_driver_that_is_absent'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit('no licence')", "SystemExit: no licence"),
        ("x = 1", "has no hook"),
        (
            "import jitcu_core\n@jitcu_core.hookimpl\ndef jitcu_backends(): raise OSError('no bus')",
            "OSError: no bus",
        ),
        (
            f"JITCU_INTERFACE = {INTERFACE_VERSION + 1}",
            f"written for version {INTERFACE_VERSION + 1} of the plugin interface, and this jitcu "
            f"has version {INTERFACE_VERSION}. Upgrade",
        ),
    ],
)
def test_broken_plugin_costs_only_itself(site, capsys, code, why):
    write_distribution(site, "a_broken", code)
    write_distribution(site, "b_good", GOOD_PLUGIN)
    assert cpu(returning("GOOD"), external_libs=["good"]).value() == 5

    main(["doctor", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert not report["plugins"]["a_broken"]["ok"]
    assert why in report["plugins"]["a_broken"]["reason"]
    assert report["libraries"]["good"]["ok"]


def test_unknown_names_mention_broken_plugins(site):
    write_distribution(site, "a_broken", "raise ImportError('no driver')")
    for error, arguments in [
        (jitcu.BackendUnavailableError, {"backend": "theirs"}),
        (ValueError, {"backend": "cpu", "toolchain": "theirs"}),
        (KeyError, {"backend": "cpu", "external_libs": ["theirs"]}),
    ]:
        with pytest.raises(error, match=r"'theirs'.*\s*.*a_broken did not load: .*no driver"):
            jitcu.load_ops("ops", returning(1), **arguments)


def test_clash_of_names_costs_the_newcomer(site):
    # Its entry point has a built-in's name too, and its module sorts first.
    write_distribution(site, "a_clash", GOOD_PLUGIN.replace('"good"', '"openmp"'), "libs")
    assert get_registry().library("openmp").cflags == ("-fopenmp",)
    (name, why), *others = get_registry().broken.items()
    assert (name, others) == ("libs (a_clash)", [])
    assert "'openmp' is already taken by plugin libs" in why


def test_plugin_may_register_another_while_it_is_imported(site):
    write_distribution(site, "b_good", GOOD_PLUGIN)
    (site / "inner.py").write_text((site / "b_good.py").read_text().replace('"good"', '"inner"'))
    with (site / "b_good.py").open("a") as file:
        file.write("import inner, jitcu_core\njitcu_core.register_plugin(inner)\n")
    assert {"good", "inner"} <= set(get_registry().libraries)


def test_register_plugin_adds_a_backend():
    class Plugin:
        @hookimpl
        def jitcu_backends(self):
            yield Toy()

        @hookimpl
        def jitcu_toolchains(self):
            return [ToyToolchain()]

    assert "toy" not in jitcu.backends()
    register_plugin(Plugin())
    status = jitcu.backends()["toy"]
    assert status.can_build
    assert status.can_run == Status(True, "a toy")
    assert jitcu.load_ops("ops", returning(9), backend="toy").value() == 9


def test_toolchain_for_a_built_in_backend_has_options_of_its_own():
    class Loud(CxxToolchain):
        name = "loud"
        options = {"volume": "1"}  # noqa: RUF012

        def plan(self, job):
            job.units[0].write_text(
                f"#define VOLUME {job.settings['volume']}\n" + job.units[0].read_text()
            )
            return super().plan(job)

    register_plugin(plugin(jitcu_toolchains=[Loud()]))
    assert cpu(returning("VOLUME"), toolchain="loud").value() == 1
    assert cpu(returning("VOLUME"), toolchain="loud", volume="11").value() == 11
    assert cpu(returning(3), volume="11").value() == 3  # another toolchain's option is ignored


def test_one_backends_failing_check_does_not_hide_the_others():
    register_plugin(plugin(jitcu_backends=[changed(Toy, can_run=lambda self: 1 / 0)]))
    statuses = jitcu.backends()
    assert statuses["toy"].can_run == Status(False, "division by zero")
    assert "has no toolchain 'toycc'" in statuses["toy"].can_build.reason
    assert statuses["cpu"].can_run


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"jitcu_backend": []}, "unknown hook 'jitcu_backend'.*The hooks are jitcu_backends, "),
        ({"jitcu_backends": None}, "must return a list of Backend instances, not None"),
        ({"jitcu_backends": Toy()}, "must return a list of Backend instances"),
        ({"jitcu_backends": [Toy]}, "Backend instances, not .<class"),
        ({"jitcu_backends": [Toy(), Toy()]}, "'toy' is already taken by plugin mine"),
        ({"jitcu_backends": [changed(Toy, name="cpu")]}, "'cpu' is already taken by plugin cpu"),
        ({"jitcu_backends": [changed(Toy, device_types=1)]}, "device_types must be a tuple"),
        ({"jitcu_toolchains": [CxxToolchain()]}, "Toolchain name 'cxx' is already taken"),
        ({"jitcu_toolchains": [changed(ToyToolchain, suffixes=".c")]}, "needs its comma"),
        ({"jitcu_toolchains": [changed(ToyToolchain, options=("a",))]}, "map each name"),
        ({"jitcu_toolchains": [changed(ToyToolchain, options={"n": 0.5})]}, "an int, a str or a"),
        ({"jitcu_toolchains": [changed(ToyToolchain, options={"debug": True})]}, "common options"),
        (
            {"jitcu_toolchains": [changed(ToyToolchain, options={"extra_cuda_cflags": ""})]},
            "is a tuple in the (cxx|nvcc) toolchain",
        ),
        ({"jitcu_external_libs": [ExternalLib()]}, "ExternalLib must set name"),
        ({"jitcu_external_libs": [changed(ExternalLib, name="z", links="z")]}, "links must be a"),
        (
            {"jitcu_external_libs": [changed(ExternalLib, name="z", settings={"a": "-x"})]},
            r"settings\['a'\] must be a tuple",
        ),
    ],
)
def test_faulty_plugin_is_refused_whole(hooks, message):
    sound = {
        "jitcu_backends": [Toy()],
        "jitcu_toolchains": [ToyToolchain()],
        "jitcu_external_libs": [changed(ExternalLib, name="toylib")],
    }
    before = dict(get_registry().owners)
    with pytest.raises(jitcu.JitcuError, match=f"Plugin mine: .*{message}"):
        register_plugin(plugin(**sound | hooks))
    assert get_registry().owners == before
    register_plugin(plugin(**sound))  # none of its names was taken
    assert "toy" in get_registry().backends


def test_hook_without_its_mark_is_an_error():
    forgetful = plugin(jitcu_backends=[Toy()])
    forgetful.jitcu_toolchains = lambda: [ToyToolchain()]
    with pytest.raises(
        jitcu.JitcuError, match=r"no hook named jitcu_toolchains\. Mark .*@hookimpl"
    ):
        register_plugin(forgetful)


class ToyArray:
    """An array of a framework that knows nothing of DLPack. Its "device" memory is the host's."""

    __module__ = "toyframework.arrays"

    def __init__(self, values, device, read_only=False):
        self.memory, self.device, self.read_only = np.array(values, np.int32), device, read_only


@pytest.fixture
def toy():
    """A device backend made of Python callables alone, and the state of its pretended runtime."""
    device, events = ctypes.c_int(0), []
    streams = {0: 0x100, 1: 0x200}

    def switch_device(index):
        events.append(f"device {index}")
        previous, device.value = device.value, index
        return previous

    def current_stream(index):
        events.append(f"stream of {index}")
        return streams[device.value if index < 0 else index]

    def read(array):
        if array.memory.size == 0:
            raise ValueError("a toy array cannot be empty")
        memory = array.memory
        place = (DLPACK_EXTENSION, array.device, array.read_only)
        return RawArray(memory.ctypes.data, memory.shape, memory.strides, "int32", *place)

    backend = changed(
        Toy,
        switch_device=staticmethod(switch_device),
        stream_getter=lambda self, framework: current_stream,
        array_reader=lambda self, framework: read if framework == "toyframework" else None,
    )
    register_plugin(plugin(jitcu_backends=[backend], jitcu_toolchains=[ToyToolchain()]))
    source = """
    extern "C" uint64_t stream(Stream s, const Tensor*) { return uint64_t(s); }
    extern "C" int device(Stream, const Tensor&, uint64_t current) { return *(int*)current; }
    extern "C" void fail(Stream, const Tensor&) { JITCU_CHECK(false, "as asked"); }
    extern "C" void transpose(Stream, View<int, 2> out, View<const int, 2> in) {
      for (int i = 0; i < in.size(0); ++i)
        for (int j = 0; j < in.size(1); ++j) out(j, i) = in(i, j);
    }
    """
    # Built anew, since a mapped library stays bound to the backend object that first loaded it.
    lib = jitcu.load_ops("toy", OPS + source, backend="toy", force_recompile=True)
    return SimpleNamespace(lib=lib, device=device, streams=streams, events=events)


def test_python_array_reader(toy):
    source, out = ToyArray([[1, 2, 3], [4, 5, 6]], 0, read_only=True), ToyArray(np.zeros((3, 2)), 0)
    toy.lib.transpose(out, source)
    assert out.memory.tolist() == [[1, 4], [2, 5], [3, 6]]
    for arguments, message in [
        ((source, out), "read-only"),
        ((out, ToyArray([[]], 0)), "a toy array cannot be empty"),
        ((out, ToyArray(source.memory, 1)), "device"),
        ((out, source.memory), "toy"),  # NumPy's memory is not the device's
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            toy.lib.transpose(*arguments)


def test_python_stream_getter_is_asked_at_each_call(toy):
    assert toy.lib.stream(ToyArray([1], 1)) == 0x200
    toy.streams[1] = 0x7FFF_0000_0300
    assert toy.lib.stream(ToyArray([1], 1)) == 0x7FFF_0000_0300
    assert toy.lib.stream(None) == 0x100
    del toy.streams[1]
    with pytest.raises(KeyError):
        toy.lib.stream(ToyArray([1], 1))
    assert toy.device.value == 0


def test_python_switch_device_surrounds_the_call(toy):
    assert toy.lib.device(ToyArray([1], 1), ctypes.addressof(toy.device)) == 1
    assert toy.events == ["device 1", "stream of 1", "device 0"]
    with pytest.raises(jitcu.KernelError, match="as asked"):
        toy.lib.fail(ToyArray([1], 1))
    assert toy.device.value == 0


def test_example_package_is_short():
    files = [path for path in (ROOT / "examples/c_plugin").iterdir() if path.is_file()]
    assert sum(len(path.read_text().splitlines()) for path in files) < 100


def test_example_package_installs_and_works_by_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install_example(tmp_path / "example"))
    assert jitcu.backends()["c"].can_build
    need("zlib")
    # `class` and the missing cast make this C and not C++.
    source = """
    #include <stdint.h>
    #include <zlib.h>
    typedef struct { void* data; int32_t ndim; int64_t *shape, *strides; int dtype; } Tensor;

    void checksum(void* stream, Tensor* out, Tensor* bytes) {
      int64_t* class = out->data;
      *class = crc32(0, bytes->data, bytes->shape[0]);
    }
    """

    def load():
        specs = {"checksum": "t_t"}
        return jitcu.load_ops("crc", source, backend="c", func_specs=specs, external_libs=["zlib"])

    out, data = torch.zeros(1, dtype=torch.int64), torch.arange(200, dtype=torch.uint8)
    load().checksum(out, data)
    assert out.item() == zlib.crc32(bytes(range(200)))
    assert cached(load())
    # Its library serves the other backends too.
    lib = cpu(returning("adler32(0, nullptr, 0)", "#include <zlib.h>"), external_libs=["zlib"])
    assert lib.value() == 1


@pytest.mark.parametrize("form", ["source", "bytecode", "link", "zip"])
def test_an_edit_to_any_module_of_a_plugin_rebuilds(tmp_path, cache, form):
    package = tmp_path / "site/mine"
    code = """
        import dataclasses
        from jitcu_core import hookimpl
        from jitcu_cpu.toolchain import CxxToolchain
        from mine.parts.flags import FLAG

        class Mine(CxxToolchain):
            name = "mine"

            def plan(self, job):
                return super().plan(dataclasses.replace(job, cflags=(FLAG,)))

        @hookimpl
        def jitcu_toolchains():
            return [Mine()]
    """
    write_distribution(package.parent, "mine", code)
    package.mkdir()
    package.with_suffix(".py").rename(package / "__init__.py")
    if form == "link":
        (tmp_path / "elsewhere").mkdir()
        (package / "parts").symlink_to(tmp_path / "elsewhere")
    (package / "parts").mkdir(exist_ok=True)
    (package / "parts/__init__.py").touch()
    load = """
        import jitcu
        source = 'extern "C" int value(void*) { return VALUE; }'
        lib = jitcu.load_ops("ops", source, backend="cpu", toolchain="mine")
        print(lib.value(), jitcu.build_info(lib).cached, jitcu.build_info(lib).reason)
    """

    def loaded_with(value):
        flags, path = package / "parts/flags.py", package.parent
        flags.write_text(f"FLAG = '-DVALUE={value}'")
        os.utime(flags, (1e9, 1e9))
        if form == "bytecode":
            py_compile.compile(flags, f"{flags}c")
            flags.unlink()
        elif form == "zip":
            path = shutil.make_archive(tmp_path / "plugin", "zip", path)
        return run_python(load, env={"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": 1})

    assert loaded_with(1).startswith("1 False")
    if form == "source":
        assert loaded_with(1).startswith("1 True")  # as after a reinstall of the same release
    assert loaded_with(2) == "2 False jitcu or one of its plugins changed"


@pytest.fixture
def with_action(monkeypatch, cache):
    """Loads with a toolchain whose plan starts with the given action."""
    fresh_registry(monkeypatch)
    actions = []

    class Acting(CxxToolchain):
        name = "acting"

        def plan(self, job):
            return Plan([[Step(("act",), action=actions[-1])], *super().plan(job).stages])

    register_plugin(plugin(jitcu_toolchains=[Acting()]))

    def load(action):
        actions.append(action)
        return jitcu.build_info(cpu(returning(1), toolchain="acting"))

    return load


def test_an_action_reports_what_it_read_and_searched(with_action, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    (second / "table.h").write_text("1")
    resources = KernelResources("k", "t", 1, 2, 3, 4, 5)
    report = Report(
        "done", search_paths=[str(first)], inputs=[f"{second}/table.h"], kernels=[resources]
    )
    info = with_action(lambda: report)
    assert (info.log[:4], info.kernels) == ("done", (resources,))
    assert with_action(lambda: report).cached
    (second / "table.h").write_text("2")
    assert with_action(lambda: report).reason == f"{second}/table.h changed"
    (first / "table.h").write_text("3")
    assert str(first) in with_action(lambda: report).reason


def test_an_action_with_unknown_inputs_is_not_cached(with_action):
    assert [with_action(lambda: Report("", inputs=None)).cached for _ in range(2)] == [False] * 2


def test_a_killed_action_is_reported_as_out_of_memory(with_action):
    with pytest.raises(jitcu.CompilationError, match="ran out of memory"):
        with_action(lambda: Report("", killed=True))


def test_a_toolchain_builds_for_the_loaders_whose_plans_it_defines(monkeypatch):
    fresh_registry(monkeypatch)
    with pytest.raises(jitcu.JitcuError, match="must define plan, plan_kernels or both"):
        lazy = changed(
            CxxToolchain, name="lazy", plan=Toolchain.plan, plan_kernels=Toolchain.plan_kernels
        )
        register_plugin(plugin(jitcu_toolchains=[lazy]))
    only_kernels = changed(CxxToolchain, name="only_kernels", plan=Toolchain.plan)
    register_plugin(plugin(jitcu_toolchains=[only_kernels]))
    with pytest.raises(ValueError, match=r"for load_ops\. Use load_kernels, or .* toolchains: cxx"):
        cpu(returning(1), toolchain="only_kernels")
