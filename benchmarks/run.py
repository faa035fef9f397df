"""Measures jitcu beside its peers on the CPU and the GPU, prints the figures and writes JSON."""

import argparse
import dataclasses
import importlib
import importlib.metadata
import json
import os
import platform
import re
import tempfile
from pathlib import Path

import torch
from contestants import can_run, installed_peers
from harness import Result

import jitcu
from jitcu_core._call import start_fast_path

# builds comes first: it times the peers' one cold build, which the others then use.
SUITES = (
    "builds",
    "calls",
    "keywords",
    "no_compiler",
    "allocating",
    "loads",
    "start_up",
    "packs",
    "kernels",
    "launches",
    "templates",
    "rebuilds",
    "real_headers",
    "host_edit",
    "extensions",
    "elementwise",
    "device_math",
    "custom_op",
    "jax_op",
    "timers",
    "tuning",
    "searches",
    "timelines",
    "tiles",
    "cpu_kernels",
    "tuned_kernels",
)
WITHOUT_A_DEVICE = (
    "builds",
    "loads",
    "packs",
    "rebuilds",
    "real_headers",
    "host_edit",
    "extensions",
    "tuning",
    "tiles",
)


def describe_machine(devices: list[str]) -> dict[str, object]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    stub = 'extern "C" void f(void*) {}'
    return {
        "cpu": f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        "gpu": torch.cuda.get_device_name() if can_run("cuda") else None,
        "python": platform.python_version(),
        "jitcu": jitcu.__version__,
        "torch": torch.__version__,
        "tvm-ffi": importlib.metadata.version("apache-tvm-ffi")
        if "tvm-ffi" in installed_peers()
        else None,
        "compilers": [
            jitcu.build_info(jitcu.load_ops("probe", stub, backend=device)).toolchain_version
            for device in devices
        ],
    }


def show(device: str, result: Result) -> dict[str, object]:
    print(f"\n{result.work} [{device}]")
    for name, value in result.medians.items():
        print(f"  {value:12,.2f} {result.unit:<3} {name}")
    for text, met in result.verdicts():
        print(f"  {'met' if met else 'MISSED':>12}     {text}", flush=True)
    return dataclasses.asdict(result) | {"device": device, "targets": dict(result.verdicts())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument(
        "--device", nargs="+", choices=("cpu", "cuda"), help="default: all that work"
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("results.json"))
    args = parser.parse_args()
    devices = args.device or ["cpu", *["cuda"] * bool(jitcu.backends()["cuda"].can_build)]
    if "cuda" in devices and not can_run("cuda"):
        print("There is no GPU, so of CUDA only builds and loads are measured, for sm_90a.")
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0a")
    if "tvm-ffi" not in installed_peers():
        print("tvm-ffi is left out: install the bench extra to include it.")

    with tempfile.TemporaryDirectory(prefix="jitcu-bench-") as cache:
        os.environ["JITCU_CACHE_DIR"] = cache
        # These last for the whole run, since CuPy goes on using the folder that it first saw.
        os.environ |= {f"{peer}_CACHE_DIR": f"{cache}/{peer}" for peer in ("CUPY", "TRITON")}
        machine = describe_machine(devices)
        print(json.dumps(machine, indent=2))
        print(f"Torch fast path: {start_fast_path().reason}")
        rows = []
        for suite in (suite for suite in SUITES if suite in args.only):
            for device in (d for d in devices if can_run(d) or suite in WITHOUT_A_DEVICE):
                rows += [
                    show(device, result)
                    for result in importlib.import_module(suite).measure(device)
                ]
                args.output.write_text(
                    json.dumps({"machine": machine, "results": rows}, indent=2) + "\n"
                )
    print(f"\nWrote {args.output}")


if __name__ == "__main__":
    main()
