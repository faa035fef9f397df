"""The manual's recipe for compute-sanitizer."""

import os
import subprocess
import sys

import pytest
from optional import missing

from jitcu_cuda.toolkit import find_tool

SCRIPT = '''
import torch, jitcu

source = """__global__ void overrun(float* x) {
  x[threadIdx.x] = 1;
}"""
jitcu.load_kernels("bad", source, backend="cuda").overrun[1, 160](torch.empty(128, device="cuda"))
torch.cuda.synchronize()
'''


@pytest.mark.gpu
def test_it_names_the_line_that_writes_out_of_bounds():
    if not (sanitizer := find_tool("compute-sanitizer")):
        missing("compute-sanitizer is not installed", required=False)
    variables = {"JITCU_OPTIONS": "--generate-line-info", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [sanitizer, "--error-exitcode", "1", sys.executable, "-c", SCRIPT]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert run.returncode and "Invalid __global__ write of size 4" in run.stdout, run
    assert "overrun" in run.stdout and "bad.cu:2" in run.stdout
