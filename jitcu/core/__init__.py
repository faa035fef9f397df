"""The loaders of the original jitcu, for programs that were written against it."""

import sys

from jitcu._compat.ascend import load_ascend_ops
from jitcu._compat.cuda import load_cuda_ops

__all__ = ["load_ascend_ops", "load_cuda_ops"]


# Pickles of release 0.1.0 name these modules.
sys.modules["jitcu.core._ascend"] = sys.modules["jitcu.core._cuda"] = sys.modules[__name__]
