"""The OpenCL example, installed as a package and run on PoCL, and faulty launchers made from it."""

import pytest
from optional import need
from plugin_support import install_example, run_suite, write_distribution
from support import ROOT

pytestmark = pytest.mark.slow

# Each fault of a launcher or of its toolchain, and the conformance test that must catch it.
CATCHES = {
    "unwatched_headers": "test_kernel_header_edit_rebuilds",
    "unread_log": "test_kernel_error_names_its_line",
    "lost_defines": "test_launch_gets_scalars_and_defines",
    "lost_options": "test_kernel_assertions_follow_the_options",
    "lost_source": "test_no_kernel_source_is_left_out",
    "lost_shared_bytes": "test_launch_gets_its_shared_memory",
    "mixed_up_kernels": "test_named_kernels_keep_their_types",
    "swapped_sizes": "test_launch_gets_its_grid_and_block",
    "swallowed_errors": "test_impossible_launch_raises",
    "reopened_file": "test_opened_kernels_do_not_need_their_file",
}
FAULTY = """
    import contextlib, dataclasses, os
    from jitcu_core import KernelError, Plan, Report, hookimpl
    from jitcu_opencl import OpenCLBackend, OpenCLLauncher, OpenCLToolchain

    plan = OpenCLToolchain().plan_kernels

    def around(fault):
        return lambda kernel, path, kernels: kernel._replace(
            launcher=lambda *args: fault(kernel.launcher, path, *args)
        )

    def swap(launch, path, shape, *args):
        launch(shape._replace(grid=shape.block, block=shape.grid), *args)

    def swallow(launch, path, *args):
        with contextlib.suppress(KernelError):
            launch(*args)

    def unwatched(self, job):
        return Plan([[dataclasses.replace(plan(job).stages[0][0], follows_includes=False)]])

    def changed(members):
        return {"plan_kernels": lambda self, job: plan(dataclasses.replace(job, **members(job)))}

    TOOLCHAINS = {
        "unwatched_headers": {"plan_kernels": unwatched},
        "unread_log": {"read_log": lambda self, text: Report(text)},
        "lost_defines": changed(lambda job: {"defines": {}}),
        "lost_options": changed(lambda job: {"options": type(job.options)()}),
        "lost_source": changed(lambda job: {"sources": job.sources[:1]}),
    }
    LAUNCHERS = {
        "mixed_up_kernels": lambda kernel, path, kernels: kernels["add"],
        "swapped_sizes": around(swap),
        "lost_shared_bytes": around(lambda launch, path, shape, *args: launch(shape._replace(shared_bytes=0), *args)),
        "swallowed_errors": around(swallow),
        "reopened_file": around(lambda launch, path, *args: os.stat(path) and launch(*args)),
    }

    class Launcher(OpenCLLauncher):
        def __init__(self, name):
            self.default_toolchain, self.change = name, LAUNCHERS.get(name, lambda kernel, *_: kernel)

        def open(self, path):
            kernels = super().open(path)
            return {name: self.change(kernel, path, kernels) for name, kernel in kernels.items()}

    @hookimpl
    def jitcu_backends():
        for name in TOOLCHAINS | LAUNCHERS:
            members = {"name": name, "default_toolchain": name, "launcher": Launcher(name)}
            yield type(name, (OpenCLBackend,), members)()

    @hookimpl
    def jitcu_toolchains():
        for name in TOOLCHAINS | LAUNCHERS:
            members = {"name": name, "backend": name, **TOOLCHAINS.get(name, {})}
            yield type(name, (OpenCLToolchain,), members)()
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """One child runs all of it: the suite on the example and on each fault, and a project's tests."""
    need("opencl")
    folder = tmp_path_factory.mktemp("opencl")
    site = install_example(folder / "example", ROOT / "examples/opencl_plugin")
    write_distribution(site, "faulty", FAULTY)
    (folder / "test_use.py").write_text((ROOT / "tests/helpers/opencl_use.py").read_text())
    faults = (f"({name} and {test})" for name, test in CATCHES.items())
    only = " or ".join(["opencl]", "test_matrix", *faults])
    # Otherwise PoCL compiles a kernel again for each block size.
    env = {"POCL_CACHE_DIR": str(folder / "pocl"), "POCL_WORK_GROUP_SPECIALIZATION": "0"}
    backends = ["opencl", "cpu", *CATCHES]
    return run_suite(folder, backends, "test_use.py", "-k", only, site=site, env=env)[1]


def test_it_conforms(outcomes):
    assert outcomes["opencl"]["failed"] == set()
    assert outcomes["opencl"]["passed"] > set(CATCHES.values())
    assert len(outcomes["opencl"]["passed"]) >= 17
    assert "test_scalars_arrive" in outcomes["opencl"]["skipped"]  # it offers no load_ops


def test_it_takes_part_in_the_matrix_compare_and_autotune(outcomes):
    assert outcomes["opencl"]["passed"] > {"test_matrix", "test_compare", "test_autotune"}
    assert "test_what_would_abort_or_hang_pocl_is_refused" in outcomes["opencl"]["passed"]
    assert outcomes["cpu"]["passed"] == {"test_matrix"}


def test_each_fault_of_a_launcher_is_caught(outcomes):
    assert {name: outcomes[name]["failed"] for name in CATCHES} == {
        name: {test} for name, test in CATCHES.items()
    }
