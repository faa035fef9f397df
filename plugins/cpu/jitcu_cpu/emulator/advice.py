"""Suggests a fix when a build fails on a part of CUDA that the emulator lacks."""

import re

_NO_HOST_CODE = "jitcu_launch_calls_need_load_ops"
# By the pattern of the compiler's or the linker's error.
_UNSUPPORTED = {
    r"CUtensorMap|cuTensorMap|cuda/ptx": "TMA",
    r"this_cluster|cluster_group|__cluster|block clusters": "Thread block clusters",
    r"\b(tex\dD|surf\dD|cuda\w*(Texture|Surface|Array))": "Textures and surfaces",
    r"\bcuda\w*(Graph(?!ics)|Capture)": "CUDA graphs",
    r"\b(cublas|cudnn|cufft|cusparse|cusolver|nccl|npp)\w*": "CUDA's host libraries",
}
_MISSING_CUDA_NAME = (
    r"[ '](cuda|cub/|thrust/|cooperative_groups/|curand|cuComplex|crt/)\S*(: No such|' file not)"
    r"|'(__\w+|cuda[A-Z]\w+)' (was not|has not|does not)|(identifier|name) '(__\w+|cuda[A-Z]\w+)'"
    r"|(member of|type in namespace|in namespace) '(cg|cub|cuda|thrust|cooperative_groups)'"
    r"|undefined reference to .(cu(da|rand)?[A-Z]|cub::|cooperative_groups::)|which is not emulated"
)
_FIX = "Put it under #ifndef JITCU_EMULATED, with plain CUDA in the #else."


def advise_emulated(log: str, has_lean_headers: bool) -> str:
    errors = "\n".join(re.findall(r"(?:error: |undefined reference).*", log))
    if _NO_HOST_CODE in errors:
        return 'Only kernels run under load_kernels. Use load_ops with toolchain="emulator".'
    if "did you mean" in errors:
        return ""
    if "PTX" in errors:
        return (
            "docs/cpu-ptx.md lists the instructions that the CPU has. emulated_arch=80 often makes a "
            f"source avoid Hopper's. Otherwise: {_FIX}"
        )
    if re.search(r"'__(shfl(_up|_down|_xor)?|any|all|ballot)'", errors):
        return "GPUs since Volta have only the form that ends in _sync and takes a mask. Use that."
    if has_lean_headers and re.search(
        r"\b(torch|ATen|c10|THC|pybind11)/\S*(: No such|' file not)", errors
    ):
        return f"The lean headers lack it, and torch's own cannot be used on the CPU. {_FIX}"
    for pattern, feature in _UNSUPPORTED.items():
        if re.search(pattern, errors):
            return f"{feature} cannot run on the CPU. {_FIX}"
    if re.search(_MISSING_CUDA_NAME, errors):
        return (
            "If that is a part of CUDA, the CPU backend lacks it; docs/cpu-kernels.md lists what "
            f"it has. {_FIX}"
        )
    return ""
