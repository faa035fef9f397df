"""Registers a loaded function as a torch custom op, which torch.compile keeps in its graph."""

import hashlib
import itertools
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from jitcu._torch_pitfalls import AUTOCAST_IS_HIDDEN, Pitfalls, is_called_by_library, tensors_in
from jitcu._torch_tracing import NAMESPACE, call_flattened, keep_copies, library, specialize_floats
from jitcu_core._call import ARRAY_KINDS, Kind, Param, Signature, hide_from_tracing
from jitcu_core._native import NULLABLE, ON_HOST, WRITTEN, Function, op_kernel

_SCALAR_TYPES: dict[int, str] = {
    Kind.SIGNED: "SymInt",  # so that a size may vary without a recompile
    Kind.UNSIGNED: "SymInt",
    Kind.FLOAT: "float",
    Kind.HALF: "float",
    Kind.BFLOAT: "float",
    Kind.BOOL: "bool",
    Kind.STRING: "str",
}

_ops: dict[Function, Any] = {}
_lock = threading.Lock()


def torch_op(function: Function) -> Callable[..., None]:
    """Registers a loaded function, such as `lib.add`, as a torch custom op and returns the op.

    The op takes the same arguments, and works under `torch.compile(fullgraph=True)`. Its schema
    comes from the C++ signature, in which every array that is not `const` counts as mutated.

    Raises:
        TypeError: The function returns a value, writes no array, or takes a struct or a handle.
    """
    if not isinstance(function, Function):
        raise TypeError(
            "torch_op takes a function of a loaded library, such as lib.add from load_ops, not "
            f"{type(function).__name__}."
        )
    with _lock:
        if function not in _ops:
            _ops[function] = _register(function)
        op: Callable[..., None] = _ops[function]
    return op


def _register(function: Function) -> Any:
    signature = function._signature
    schema = _schema(signature)
    name = _new_name(signature, schema)
    library.define(name + schema, tags=_tags(signature))
    op = getattr(getattr(torch.ops, NAMESPACE), name).default

    writes_list = any(p.kind == Kind.LIST and p.traits & WRITTEN for p in signature.params)
    must_flatten = writes_list and torch.__version__ < "2.5"
    pitfalls = Pitfalls(op, signature)
    is_strict, py_kernels = function._strict, op.py_kernels
    is_grad_enabled = torch.is_grad_enabled
    any_requires_grad = getattr(torch._C, "_any_requires_grad", _any_requires_grad)

    def eager(*args: Any) -> None:
        if not is_strict:  # a strict function guards autograd itself
            _record_writes(signature, args)
        function(*args)
        if (any_requires_grad(*args) or forward_ad._current_level >= 0) and is_grad_enabled():
            pitfalls.check_gradients(args)
        if len(py_kernels) > own_py_kernels or (AUTOCAST_IS_HIDDEN and is_called_by_library()):
            pitfalls.check_autocast(args)

    def traced(*args: Any) -> None:
        _record_writes(signature, args)
        if is_grad_enabled():
            pitfalls.check_gradients(args)
        pitfalls.check_autocast(args)
        with torch._C._AutoDispatchBelowAutograd():
            kept = keep_copies(args, [bool(p.traits & WRITTEN) for p in signature.params])
            if must_flatten:
                call_flattened(op, kept)
            else:
                op(*kept)

    def without_data(*args: Any) -> None:
        _check_meta(signature, args)
        specialize_floats(args)

    for key in ("Conjugate", "Negative"):
        library.impl(name, torch.library.fallthrough_kernel, key)
    torch.library.register_fake(op, without_data, lib=library)
    # Tracing never reaches the function. Only tracing uses py_impl, so eager calls pay nothing.
    op.py_impl(torch._C.DispatchKey.Autograd)(traced)
    own_py_kernels = len(py_kernels)
    # The function serves every device, and sees conj and neg views, because its refusals are
    # clearer than torch's. A strict one needs no Python frame unless there may be cause to warn.
    kernel = op_kernel(
        function if is_strict and not AUTOCAST_IS_HIDDEN else eager,
        eager,
        torch.Tensor,
        py_kernels,
        own_py_kernels,
    )
    library.impl(name, kernel, "CompositeExplicitAutograd")
    # Its name means nothing in another process, which registers the function anew.
    op.__reduce_ex__ = lambda protocol: (torch_op, (function,))
    hide_from_tracing(eager)
    return op


def _schema(signature: Signature) -> str:
    refusal = f"{signature} cannot be a torch op:"
    if signature.result.kind != Kind.VOID:
        raise TypeError(
            f"{refusal} torch.compile cannot trace a number that is returned. Return void, and "
            "write the number to a tensor."
        )
    arguments = []
    for place, (param, name) in enumerate(zip(signature.params, signature.names, strict=True), 1):
        schema_type = _schema_type(param, place)
        if schema_type is None:
            raise TypeError(
                f"{refusal} a schema has no type for argument {place} ({param.spelling}). Pass "
                "a struct's fields one by one, and a handle as an int64_t."
            )
        # The number keeps a name clear of Python's keywords and of torch's own argument names.
        arguments.append(f"{schema_type} {_identifier(name, 'arg')}_{place}")
    if not any(param.traits & WRITTEN for param in signature.params):
        raise TypeError(
            f"{refusal} it writes no array, so torch.compile would drop the call. Remove const "
            "from the parameters that it writes (a const TensorList& is read-only too)."
        )
    return f"({', '.join(arguments)}) -> ()"


def _schema_type(param: Param, place: int) -> str | None:
    tensor = f"Tensor(a{place}!)" if param.traits & WRITTEN else "Tensor"
    if param.kind == Kind.LIST:
        return f"{tensor}[]"
    if param.kind == Kind.POINTER:
        return f"{tensor}?" if param.dtypes else None
    if param.kind in (Kind.TENSOR_POINTER, Kind.VIEW_POINTER) and param.traits & NULLABLE:
        return f"{tensor}?"
    return tensor if param.kind in ARRAY_KINDS else _SCALAR_TYPES.get(param.kind)


def _identifier(name: str, default: str) -> str:
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else default


def _new_name(signature: Signature, schema: str) -> str:
    """Returns a name that is new in this process, and that no other schema has in any process.

    Inductor's caches hold an op's name and look it up when they run. So they serve an edited body
    with its new code, but would misread an op whose schema changed under the same name.
    """
    digest = hashlib.sha256(f"{signature.backend.name} {signature} {schema}".encode()).hexdigest()
    names = (f"{_identifier(signature.name, 'op')}_{digest[:12]}_{n}" for n in itertools.count())
    return next(name for name in names if not hasattr(getattr(torch.ops, NAMESPACE), name))


def _tags(signature: Signature) -> list[Any]:
    # Inductor must not choose another layout: a T* takes only contiguous tensors.
    layout = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)
    tags = [torch.Tag.pt2_compliant_tag, layout]
    # The replay of a CUDA graph skips host code.
    if any(p.traits & ON_HOST for p in signature.params) and hasattr(torch.Tag, "cudagraph_unsafe"):
        tags.append(torch.Tag.cudagraph_unsafe)
    return tags


def _any_requires_grad(*args: Any) -> bool:
    """Stands in for torch's quicker function of this name, which torch 2.4 lacks."""
    return any(tensor.requires_grad for _, _, tensor in tensors_in(args))


def _record_writes(signature: Signature, args: Sequence[Any]) -> None:
    """Refuses to write a tensor that requires grad and bumps versions, as a strict call does."""
    written = [found for found in tensors_in(args) if signature.params[found[0]].traits & WRITTEN]
    for index, item, tensor in written:
        if tensor.requires_grad and torch.is_grad_enabled():
            raise signature.refusal(
                "requires_grad", index, item, tensor, None, -1, 0, (0, 0), (0, 0)
            )
    for _, _, tensor in written:
        torch.autograd.graph.increment_version(tensor)


def _check_meta(signature: Signature, args: Sequence[Any]) -> None:
    """Refuses meta inputs with real outputs, since the fake kernel would leave those unset."""
    tensors = list(tensors_in(args))
    meta = [index for index, _, tensor in tensors if tensor.is_meta]
    if meta and any(
        not tensor.is_meta and signature.params[index].traits & WRITTEN
        for index, _, tensor in tensors
    ):
        raise ValueError(
            f"{signature.name}(): argument {meta[0] + 1} is a meta tensor, which has no data, and "
            "an output is not. Put them on one device."
        )
