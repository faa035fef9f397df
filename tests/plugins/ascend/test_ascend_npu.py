"""The Ascend plugin on an NPU:  pytest --jitcu-backends=ascend tests/plugins/ascend/test_ascend_npu.py

test_ascend_torch_npu.py runs these over a fake runtime too, so on the device they only copy.
"""

import threading

import ascend_add
import pytest
import torch

import jitcu
from jitcu_ascend import allow_private_formats
from jitcu_ascend.backend import AscendBackend

pytestmark = pytest.mark.jitcu_backends("ascend")

HOST_FUNCTIONS = r"""
#include <acl/acl.h>
#include <jitcu/ops.h>
#include <kernel_operator.h>
#include <unistd.h>
using namespace jc;
extern "C" {
long stream_of(aclrtStream stream, const Tensor*) { return (long)stream; }
long stream_with_host(aclrtStream stream, const HostTensor&) { return (long)stream; }
int device_of(Stream, const Tensor&, const Tensor*, bool fail) {
  JITCU_CHECK(!fail, "as asked");
  int32_t device = -1;
  aclrtGetDevice(&device);
  return device;
}
long address(Stream, const Tensor& t) { return (long)t.data; }
long stride(Stream, const Tensor& t, int dim) { return t.stride(dim); }
int dtype(Stream, const Tensor& t) { return t.dtype; }
long halves(Stream, View<const half, 1> a, View<const bfloat16_t, 1> b) { return a.size(0) + b.size(0); }
void report(Stream stream, HostTensor& out, const Tensor& t) {
  out.data_ptr<long>()[0] = (long)stream, out.data_ptr<long>()[1] = (long)t.data;
}
void nap(Stream, int microseconds) { usleep(microseconds); }
}
"""


@pytest.fixture(scope="module")
def add(jitcu_backend):
    return jitcu_backend.load_ops("ascend_add", ascend_add.SOURCE).add


@pytest.fixture(scope="module")
def host(jitcu_backend):
    return jitcu_backend.load_ops("host", HOST_FUNCTIONS)


@pytest.fixture
def two_npus(jitcu_backend):
    if torch.npu.device_count() < 2:
        pytest.skip("needs two NPUs")


def empty(*shape, device="npu", **options):
    return torch.empty(*shape, device=device, **options)


def stale_rounds(add, device, rounds=30):
    """Fills an input through torch's queue and calls the kernel at once. The rounds that went wrong."""
    filled = [torch.full((4096,), value + 1.0).pin_memory() for value in range(rounds)]
    a = torch.zeros(4096).to(device)
    outputs = [torch.empty_like(a) for _ in filled]
    for values, c in zip(filled, outputs, strict=True):
        a.copy_(values, non_blocking=True)
        add(c, a, a)
    torch.npu.synchronize(a.device)
    return [i for i, c in enumerate(outputs) if not torch.equal(c.cpu(), 2 * filled[i])]


def test_example(jitcu_backend, capsys):
    ascend_add.main()
    assert "add matches torch on Ascend" in capsys.readouterr().out


@pytest.mark.parametrize("length", [0, 8, 2048, 2056, 50_000])
def test_kernel_on_slices(add, length):
    a, b = torch.randn(length + 8), torch.randn(length)
    c = torch.zeros(length + 8).to("npu")
    add(c[:length], a.to("npu")[8:], b.to("npu"))
    assert torch.equal(c.cpu(), torch.cat([a[8:] + b, torch.zeros(8)]))


def test_kernel_follows_queued_work(add):
    assert stale_rounds(add, "npu") == []


def test_kernel_follows_queued_work_on_a_side_stream(add):
    with torch.npu.stream(torch.npu.Stream()):
        assert stale_rounds(add, "npu") == []


def test_kernel_follows_queued_work_on_another_device(add, two_npus):
    assert stale_rounds(add, "npu:1") == []
    assert torch.npu.current_device() == 0


def test_stream_is_the_current_one_whatever_the_arguments(host):
    tensor = empty(1)
    for stream in (torch.npu.default_stream(), torch.npu.Stream()):
        with torch.npu.stream(stream):
            assert host.stream_of(tensor) == stream.npu_stream != 0
            assert host.stream_of(None) == stream.npu_stream
            assert host.stream_with_host(torch.zeros(1)) == stream.npu_stream


def test_device_guard(host, two_npus):
    first, second = empty(1, device="npu:0"), empty(1, device="npu:1")
    assert host.device_of(second, None, False) == 1
    assert host.stream_of(second) == torch.npu.current_stream(1).npu_stream
    with pytest.raises(jitcu.KernelError, match="as asked"):
        host.device_of(second, None, True)
    assert torch.npu.current_device() == 0
    with torch.npu.device(1):
        assert host.device_of(first, None, False) == 0
        assert torch.npu.current_device() == 1
    with pytest.raises(ValueError, match="npu:1, but an earlier argument is on device 0"):
        host.device_of(first, second, False)


def test_new_thread(host):
    last = torch.npu.device_count() - 1
    tensor, seen = empty(1, device=f"npu:{last}"), []
    thread = threading.Thread(
        target=lambda: seen.extend(
            [host.device_of(tensor, None, False), torch.npu.current_device()]
        )
    )
    thread.start()
    thread.join()
    assert seen == [last, 0]


def test_tensors_arrive_as_they_are(host):
    view = empty(6, 4, dtype=torch.int16).t()[1:, 2:]
    assert host.address(view) == view.data_ptr()
    assert (host.stride(view, 0), host.stride(view, 1)) == (1, 4)
    assert host.dtype(view) == jitcu.library.Tensor.Dtype.INT16.value
    half, bfloat = empty(3, dtype=torch.float16), empty(8, dtype=torch.uint8).view(torch.bfloat16)
    assert host.halves(half, bfloat) == 7
    with pytest.raises(TypeError, match="must have dtype bfloat16, not float16"):
        host.halves(half, half)


def test_writes_are_checked_and_counted(add):
    c, a = empty(8), empty(8)
    with pytest.raises(ValueError, match="is on cpu, but the function runs on ascend"):
        add(c, torch.zeros(8), a)
    with pytest.raises(ValueError, match="requires grad"):
        add(empty(8, requires_grad=True), a, a)
    before = c._version, a._version
    add(c, a, a)
    assert (c._version, a._version) == (before[0] + 1, before[1])


def test_private_formats(host):
    import torch_npu

    torch.npu.config.allow_internal_format = True
    tiled = torch_npu.empty_with_format((32, 32), dtype=torch.float16, device="npu", acl_format=29)
    if int(torch_npu.get_npu_format(tiled)) != 29:
        pytest.skip("this NPU has no private formats")
    with allow_private_formats():
        assert host.address(tiled) == tiled.data_ptr()
    with pytest.raises(ValueError, match=r"private format (FRACTAL_NZ|29).*npu_format_cast"):
        host.address(tiled)
    nchw = torch_npu.empty_with_format((2, 2, 4, 4), device="npu", acl_format=0)
    assert host.address(nchw) == nchw.data_ptr()

    original = jitcu.load_ascend_ops("original", HOST_FUNCTIONS, {"report": "t_t"})
    seen = torch.zeros(2, dtype=torch.int64)
    original.report(seen, tiled)
    assert seen.tolist() == [torch.npu.current_stream().npu_stream, tiled.data_ptr()]


def test_refused_launch(jitcu_backend, add):
    lib = jitcu_backend.load_ops("no_blocks", ascend_add.SOURCE.replace("<<<blocks", "<<<0"))
    a = torch.ones(8).to("npu")
    c = torch.empty_like(a)
    with pytest.raises(jitcu.KernelError, match="ACL error"):
        lib.add(c, a, a)
    add(c, a, a)
    assert c.cpu().tolist() == [2] * 8


def test_events_enclose_the_call(host):
    backend = AscendBackend()
    backend.synchronize()
    assert 0.019 < backend.time_call(lambda: host.nap(20_000)) < 10
