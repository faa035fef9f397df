"""torch_npu's current device and stream.

torch_npu hands its operations to a background thread, which a direct launch would overtake. Asking
for the stream waits until that thread has submitted them, but only those of the current device. So
each call switches device, then asks, then launches; a stream must never be remembered.
"""

import sys


def switch_device(device: int) -> int:
    """Makes `device` current and returns the previous one. -1 means that none was chosen."""
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu is None:
        return device
    native, npu = torch_npu._C, torch_npu.npu
    # torch.npu.device uses these private functions too, since the public ones choose device 0 for
    # a thread that has none. An old torch_npu lacks them.
    get_device = getattr(native, "_npu_getDeviceWithoutSet", npu.current_device)
    reset_device = getattr(native, "_npu_maybeExchangeDevice", npu.set_device)
    previous: int = get_device()
    if device < 0:
        reset_device(0)
    elif device != previous:
        npu.set_device(device)
    return previous


def current_stream(device: int) -> int:
    """Returns the stream of `device`, which is current, or is -1 if no tensor is on an NPU."""
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu is None:
        return 0
    npu = torch_npu.npu
    if device < 0:
        if not (npu.is_initialized() or npu.is_available()):
            return 0
        device = npu.current_device()
    # Not the NoWait variant, which skips the wait.
    if raw_stream := getattr(torch_npu._C, "_npu_getCurrentRawStream", None):
        return int(raw_stream(device))
    return int(npu.current_stream(device).npu_stream)
