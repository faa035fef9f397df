"""Builds for `load_kernels` with nvcc: PTX for each target, and then its machine code."""

import re
from collections.abc import Sequence

from jitcu_core import Job, Plan, Step
from jitcu_cuda.kernels import kernel_file
from jitcu_cuda.kernels.kernel_file import Code, target_path
from jitcu_cuda.nvcc.find import NVCC_ENVIRONMENT
from jitcu_cuda.options import kept_files
from jitcu_cuda.targets import ptx_target

_SYMBOL = re.compile(r"^(.*\.global .*\bjitcu_symbol_(\d+)) = ([^;]+);", re.M)


def kernels_plan(job: Job, nvcc: Sequence[str]) -> Plan:
    """`nvcc` is the command with all flags but the target's."""
    symbols: dict[str, list[str]] = {}
    compiles, assembles = [], []
    for target in job.targets:
        ptx, cubin, depfile = (target_path(job, target, kind) for kind in ("ptx", "cubin", "d"))
        command = [*nvcc, "-ptx", f"-arch={ptx_target(target)}"]
        command += ["-MD", "-MF", str(depfile), str(job.units[0]), "-o", str(ptx)]
        compiles.append(Step(tuple(command), depfile, env=NVCC_ENVIRONMENT))
        if target.startswith("sm_"):
            command = [*nvcc, "-cubin", f"-arch={target}", str(ptx), "-o", str(cubin)]
            assembles.append(Step(tuple(command), env=NVCC_ENVIRONMENT))

    def read_symbols() -> str:
        for target in job.targets:
            path = target_path(job, target, "ptx")
            text = path.read_text(errors="surrogateescape")
            found = {int(index): symbol for _, index, symbol in _SYMBOL.findall(text)}
            symbols[target] = [found[index] for index in range(len(found))]
            # The addresses are no longer needed, and the driver would have to relocate them.
            path.write_text(_SYMBOL.sub(r"\1;", text), errors="surrogateescape")
        return ""

    def pack() -> str:
        codes = {}
        for target in job.targets:
            ptx = target_path(job, target, "ptx")
            image = target_path(job, target, "cubin") if target.startswith("sm_") else ptx
            text = ptx.read_text(errors="replace")
            codes[target] = Code(image.read_bytes(), text, symbols[target])
        return kernel_file.write(job, codes)

    reading = Step(("read-symbols", str(job.folder)), action=read_symbols)
    packing = Step(("pack", str(job.output)), action=pack)
    return Plan([compiles, [reading], assembles, [packing]], kept_files(job), retained=["*.ptx"])
