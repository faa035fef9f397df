"""Builds the sources in this folder with both kinds of headers, and compares what they do.

`cases.h` explains how the C++ cases are written.
"""

import builtins
import hashlib
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import jitcu
from jitcu.cpp_extension import load

FOLDER = Path(__file__).parent
# A case ends at the first ");" after which its indentation ends too.
CASE = re.compile(r"^  (?:RETURNS\(|RUNS\(|RAISES\((\w+),)(.*?)\);\n(?!   |  \})", re.M | re.S)
# After these come signatures, advice or a list of kernels, which differ by release.
ADVICE_FOLLOWS = re.compile(
    r"incompatible function arguments|^CUDA error: .*|^Could not run .*|is not allocated yet"
    r"|not defined for sparse tensors"
)


@dataclass(frozen=True)
class Case:
    text: str
    raises: type[Exception] | None

    @property
    def key(self):
        return self.text.replace(" ", "")


def read_cases(*file_names):
    """The cases of these files, as parameters of a test."""
    cases = []
    for name in file_names:
        for exception, text in CASE.findall((FOLDER / name).read_text(encoding="utf-8")):
            raises = getattr(builtins, exception) if exception else None
            case = Case(" ".join(text.split()), raises)
            cases.append(pytest.param(case, id=f"{name}:{case.text[:60]}"))
    return cases


def build(source_name, headers, flags=(), **options):
    """Builds a source with the "lean" or the "torch" headers."""
    name = f"{Path(source_name).stem}_differences_{headers}"
    flags = [f"-DOPS={name}", "-Wno-deprecated-declarations", *flags]
    module = load(
        name,
        [str(FOLDER / source_name)],
        extra_cflags=flags,
        extra_cuda_cflags=flags,
        headers=headers,
        **options,
    )
    assert jitcu.build_info(module).headers == headers
    return module


def make_inputs(device="cpu"):
    """The two tensors of the cases. All of y is positive."""
    x = [[0.5, -1.25, 2.0, 1.0], [-3.0, 0.1, 4.5, -0.75], [1.5, 6.0, -2.5, 0.0]]
    y = [[1.0, 1.5, 2.0, 2.5], [3.0, 3.5, 4.0, 4.5], [5.0, 5.5, 6.0, 6.5]]
    return {"x": torch.tensor(x, device=device), "y": torch.tensor(y, device=device)}


def observe(function, inputs):
    """Calls `function`, and returns everything that its caller could notice, as plain values.

    `inputs` holds by name the tensors that it uses, which may be changed, aliased or differentiated.
    """
    seen = {"raised": None}
    torch.default_generator.manual_seed(0)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = function()
        except Exception as error:
            result = None
            seen.update(raised=type(error), message=_message(error))
    seen["warnings"] = [(each.category, _message(each.message)) for each in warned]
    seen["modes"] = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    known = dict(inputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seen["inputs"] = {name: _describe_tensor(each) for name, each in inputs.items()}
        seen["writes"] = {n: t._version for n, t in inputs.items() if not t.is_inference()}
        seen["result"] = _describe(result, known)
        seen["gradients"] = _gradients(known)
    return seen


def assert_same(lean, real, where=""):
    """Fails with the places where two observations differ."""
    differences = list(_differences(lean, real, ""))
    if differences:
        pytest.fail("\n".join([f"The builds differ {where}", *differences[:8]]), pytrace=False)


def assert_outcome(seen, raises):
    """Keeps a case from passing because it fails in both builds alike."""
    if raises is None:
        assert seen["raised"] is None, seen["message"]
    else:
        assert issubclass(seen["raised"] or type(None), raises), seen.get("message")


def _differences(lean, real, path):
    if isinstance(lean, dict) and isinstance(real, dict):
        for key in {**real, **lean}:
            yield from _differences(lean.get(key), real.get(key), f"{path}.{key}")
    elif isinstance(lean, list) and isinstance(real, list) and len(lean) == len(real):
        for index, pair in enumerate(zip(lean, real, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif lean != real:
        yield f"{path}\n   lean: {str(lean)[:600]}\n  torch: {str(real)[:600]}"


def _message(error):
    text = str(error)
    if found := ADVICE_FOLLOWS.search(text):
        text = text[: found.end()]
    text = re.sub(r"_differences_(lean|torch)", "", text)
    return re.sub(r"[\w./+-]+\.(h|cpp|cuh|cu)\b\"?(:\d+)?", "FILE", text)


def _describe(value, known):
    """Adds each tensor in `value` to `known`, so that later ones can be seen to alias it."""
    if isinstance(value, list | tuple):
        return [type(value).__name__, *(_describe(each, known) for each in value)]
    if not isinstance(value, torch.Tensor):
        return f"{type(value).__name__} {value!r}"
    described = _describe_tensor(value)
    described["is"] = [name for name, other in known.items() if other is value]
    if value.layout == torch.strided:
        described["shares_storage_with"] = [
            name for name, other in known.items() if torch._C._is_alias_of(other, value)
        ]
    known[f"result {len(known)}"] = value
    return described


def _describe_tensor(tensor):
    described = {
        "class": type(tensor).__name__,
        "dtype": tensor.dtype,
        "device": tensor.device,
        "layout": tensor.layout,
        "shape": tuple(tensor.shape),
        "values": _values(tensor),
        "requires_grad": tensor.requires_grad,
        "grad_fn": _grad_fn_name(tensor),
        "is_view": tensor._is_view(),
        "is_inference": tensor.is_inference(),
    }
    if tensor.layout == torch.strided:
        described.update(strides=tensor.stride(), offset=tensor.storage_offset())
    return described


def _grad_fn_name(tensor):
    try:
        name = tensor.grad_fn and tensor.grad_fn.name()
    except RuntimeError as error:  # a view whose base was changed in a way that autograd forbids
        return _message(error)
    return name


def _values(tensor):
    if tensor.is_meta:
        return None
    tensor = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    if tensor.numel() <= 100:
        return repr(tensor.tolist())  # as text, NaN equals NaN, and -0.0 differs from 0.0
    if tensor.numel() > 1 << 24:
        return None
    return hashlib.sha256(tensor.contiguous().view(torch.uint8).numpy()).hexdigest()


def _gradients(tensors):
    """The gradient of each leaf, for a loss in which every element has a weight of its own."""
    leaves = {name: each for name, each in tensors.items() if each.requires_grad and each.is_leaf}
    if not leaves:
        return None
    try:
        outputs = [each for each in tensors.values() if each.requires_grad]
        weights = [
            torch.arange(1, each.numel() + 1).reshape(each.shape).to(each.device, each.dtype)
            for each in outputs
        ]
        gradients = torch.autograd.grad(outputs, list(leaves.values()), weights)
    except Exception as error:
        return type(error), _message(error)
    return {name: _values(each) for name, each in zip(leaves, gradients, strict=True)}
