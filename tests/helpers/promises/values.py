"""One value of each public class that a user may pickle. Stored pickles are compared with these,
so a value may be added but never changed."""

from pathlib import Path

import numpy as np

import jitcu
import jitcu_core as core
from jitcu import profiler
from jitcu.benchmark import Measurement
from jitcu.core.externals import ResolvedExternal
from jitcu.layout import Layout, Swizzle
from jitcu.library import Tensor
from jitcu.testing import BackendUnderTest


def make_values():
    """A dict from each class's name to its value."""
    config = jitcu.Config({"TILE": (8, 4), "EPS": 0.5, "MODE": "fast"})
    resources = core.KernelResources("add", "sm_90", 32, 4, 8, 16, 1024)
    options = core.CommonOptions(opt_level=1, link_libraries=("m",))
    diagnostic = core.Diagnostic("no such name", "ops.cu", 3, 7)
    compiler = core.Compiler(("/usr/bin/g++",), "PATH", {"host": "g++"}, ("12",))
    probe = core.Probe("gcc 12", ("/usr/bin/g++",), {"root": "/usr"})
    step = core.Step(("g++", "-c"), Path("ops.d"), env={"LANG": "C"})
    folder, library = Path("/opt/cache"), Path("/opt/cache/ops.so")
    build = ("ops", "cuda", library, True, "it is new", 0.5, "nvcc 13.0", ("sm_90",))
    job = ("ops", compiler, probe, folder, (), (), library, ("sm_90",), options)
    error = jitcu.CompilationError("ops.cu(3): no such name")
    error.command, error.toolchain_version = ("nvcc", "ops.cu"), "nvcc 13.0"
    error.targets, error.log = ("sm_90",), "1 error"
    timeline = _timeline()
    values = [
        jitcu.BackendStatus(core.Status(True, "found"), core.Status(False, "no driver")),
        jitcu.BuildInfo(*build, (("nvcc", "ops.cu"),), "a log", (resources,), (folder / "a.ptx",)),
        jitcu.CompileOptions(opt_level=2, fast_math=True, ptxas_options=("-v",), keep_ptx=True),
        jitcu.Trial(config, "timed", 0.25, "a note"),
        config,
        error,
        jitcu.BackendUnavailableError("no driver"),
        jitcu.CompilerWarning("unused variable"),
        jitcu.JitcuError("damaged"),
        jitcu.KernelError("the sizes differ"),
        jitcu.ToolchainNotFoundError("no nvcc"),
        Measurement((1.0, 2.0, 4.0), "cuda", "graph", True, 1e9, 1e6, 4800.0),
        Layout((8, (2, 4)), (8, (4, 1)), Swizzle(2, 1, 3)),
        Swizzle(2, 1, 3),
        Tensor.Dtype.FLOAT32,
        timeline,
        timeline.summary(),
        timeline.summary()["load"],
        profiler.EventType.kInstant,
        ResolvedExternal("nccl", folder, [folder / "include"], [folder / "lib"], ["nccl"], []),
        BackendUnderTest("cuda", "cuda"),
        core.Binary("ops", ("sm_90",), "nvcc 13.0", ("libc.so.6",), ("puts",), True),
        core.Device("H100", 50 << 20, 3.35e12),
        core.ElementType(("float16",), "cuda_fp16.h"),
        core.FoundLib(name="zlib", root=folder, origin="ZLIB_ROOT", ldflags=("-lz",)),
        core.Job(*job, {"keep_ptx": True}, ("include",), ("-O1",), ("-lm",)),
        core.LaunchShape((4, 1, 1), (32, 2, 1), (2, 1, 1), 1024, False, True),
        core.NativeFunction(4096),
        core.NativeKernel([(b"float", 1, 2, 3, 4, 5, 6)], 4096, 8192, print),
        core.Plan([[step]], ["a.ptx"]),
        core.Program("text", (1,), {"N": 2}, True, compiler, ("sm_90",), options, {}),
        core.RawArray(4096, (2, 3), (12, 4), "float32", 2, 1, True),
        core.Report("a log", [diagnostic], "a warning", ["include"], [resources]),
        core.Status(False, "no driver"),
        core.Translation("text", ("add",), b"payload"),
        *(resources, options, diagnostic, compiler, probe, step),
    ]
    return {type(value).__name__: value for value in values}


def _timeline():
    times = [("start_ns", "i8"), ("duration_ns", "i8")]
    fields = [("track", "i4"), ("name", "i4"), *times, ("instant", "?"), ("partial", "?")]
    rows = [(0, 0, 0, 40, False, False), (0, 1, 50, 0, True, False), (1, 0, 10, 20, False, False)]
    tracks = (("SM 0", "block 0 warp 0"), ("SM 1", "block 1 warp 0"))
    return profiler.Timeline(np.array(rows, fields), ("load", "done"), tracks, 3, ("a note",))
