"""The NPUs of this machine, as torch_npu sees them."""

from typing import NamedTuple


class Devices(NamedTuple):
    number: int = 0
    chip: str = ""  # the runtime reports one name for all of them
    problem: str = ""


def devices() -> Devices:
    """Counts the NPUs. This imports torch_npu, but initializes no device."""
    try:
        import torch_npu

        if number := torch_npu.npu.device_count():
            return Devices(number, torch_npu.npu.get_device_name(0))
    except Exception as error:  # its checks at import raise several types
        if isinstance(error, ModuleNotFoundError) and error.name == "torch_npu":
            return Devices(
                problem="torch-npu is not installed (pip install torch-npu, but only beside CANN: "
                "elsewhere it breaks `import torch`)"
            )
        cause = str(error).strip().partition("\n")[0].rstrip(". ")
        return Devices(
            problem=f"torch_npu does not start ({cause}); it needs CANN's set_env.sh sourced, and "
            "a CPU build of torch of its own version"
        )
    return Devices(problem="torch_npu finds no NPU")
