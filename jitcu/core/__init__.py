"""The loaders of the original jitcu, for programs that were written against it."""

from jitcu._compat.ascend import load_ascend_ops
from jitcu._compat.cuda import load_cuda_ops

__all__ = ["load_ascend_ops", "load_cuda_ops"]
