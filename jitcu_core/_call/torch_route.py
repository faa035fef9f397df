"""The general route for torch tensors. It makes every refusal, since the shim hands it odd ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from jitcu_core._call.argument_errors import UnusableArrayError
from jitcu_core._call.torch_shim import start_shim

_NO_DATA = (
    "has no data of its own: it is a meta, fake or wrapper tensor, or its storage was freed. "
    "Pass a plain tensor with memory behind it."
)


def members(kind: type) -> tuple[Any, Any, Any]:
    """Returns the vet, export and mark_written callbacks for a type of tensor."""
    start_shim(torch)
    vet = _vet if kind in (torch.Tensor, torch.nn.Parameter) else _without_overrides(_vet)
    return vet, to_dlpack, torch.autograd.graph.increment_version


def _without_overrides(vet: Callable[[Any, bool], bool]) -> Callable[[Any, bool], bool]:
    def plain(tensor: Any, written: bool) -> bool:
        with torch._C.DisableTorchFunction():
            return vet(tensor, written)

    return plain


def _vet(tensor: Any, written: bool) -> bool:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise UnusableArrayError("is sparse, nested or in an opaque layout. Pass a dense tensor.")
    if tensor.is_quantized:
        raise UnusableArrayError("is quantized. Pass tensor.int_repr() and the scale.")
    # DLPack would pass these on with the wrong sign.
    if tensor.is_conj():
        raise UnusableArrayError("is a lazily conjugated view. Pass tensor.resolve_conj().")
    if tensor.is_neg():
        raise UnusableArrayError("is a lazily negated view. Pass tensor.resolve_neg().")
    try:
        storage = tensor.untyped_storage()
    except RuntimeError as error:
        raise UnusableArrayError(_NO_DATA) from error
    if storage.device.type == "meta" or torch._is_functional_tensor(tensor):
        raise UnusableArrayError(_NO_DATA)
    if count := tensor.numel():
        if not tensor.is_contiguous():
            dims = zip(tensor.shape, tensor.stride(), strict=True)
            count = 1 + sum((size - 1) * stride for size, stride in dims)
        if (tensor.storage_offset() + count) * tensor.itemsize > storage.nbytes():
            raise UnusableArrayError(_NO_DATA)
        # A wrapper's storage has a size and no address, so an offset would pass for one.
        if tensor.data_ptr() == tensor.storage_offset() * tensor.itemsize:
            raise UnusableArrayError(_NO_DATA)
    return bool(written and tensor.requires_grad and torch.is_grad_enabled())
