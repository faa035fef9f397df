"""Builds for `load_kernels` with nvcc: PTX for each target, and then its machine code."""

import re
from collections.abc import Sequence

from jitcu_core import Job, Plan, Step
from jitcu_cuda import toolkit
from jitcu_cuda.kernels import file as kernel_file
from jitcu_cuda.kernels.file import Code, beside

_SYMBOL = re.compile(r"^(.*\.global .*\bjitcu_symbol_(\d+)) = ([^;]+);", re.M)


def plan(job: Job, nvcc: Sequence[str]) -> Plan:
    """`nvcc` is the command with all flags but the target's."""
    unit, env = job.units[0], toolkit.NVCC_ENVIRONMENT
    symbols: dict[str, list[str]] = {}
    compiles, assembles = [], []
    for target in job.targets:
        ptx, cubin, depfile = (beside(job, target, kind) for kind in ("ptx", "cubin", "d"))
        command = [*nvcc, "-ptx", f"-arch=compute_{target.partition('_')[2]}"]
        command += ["-MD", "-MF", str(depfile), str(unit), "-o", str(ptx)]
        compiles.append(Step(tuple(command), depfile, env=env))
        if target.startswith("sm_"):
            command = [*nvcc, "-cubin", f"-arch={target}", str(ptx), "-o", str(cubin)]
            assembles.append(Step(tuple(command), env=env))

    def read_symbols() -> str:
        for target in job.targets:
            path = beside(job, target, "ptx")
            text = path.read_text(errors="surrogateescape")
            found = {int(index): symbol for _, index, symbol in _SYMBOL.findall(text)}
            symbols[target] = [found[index] for index in range(len(found))]
            # The addresses have served; left in, the driver would have to relocate them.
            path.write_text(_SYMBOL.sub(r"\1;", text), errors="surrogateescape")
        return ""

    def pack() -> str:
        codes = {}
        for target in job.targets:
            image = beside(job, target, "cubin" if target.startswith("sm_") else "ptx").read_bytes()
            ptx = beside(job, target, "ptx").read_text(errors="replace")
            codes[target] = Code(image, ptx, symbols[target])
        kernel_file.write(job, codes)
        return ""

    reading = Step(("read-symbols", str(job.folder)), action=read_symbols)
    packing = Step(("pack", str(job.output)), action=pack)
    return kernel_file.plan_of(job, [compiles, [reading], assembles, [packing]])
