"""Binds a mapped library to the native dispatcher, and writes the errors of its calls."""

from jitcu_core._call.keywords import Default
from jitcu_core._call.library import Kernels, Library, bind
from jitcu_core._call.params import ARRAY_KINDS, Kind, Param, element_dtypes
from jitcu_core._call.signature import Signature, compiled_code
from jitcu_core._call.torch_fast_path import start_fast_path
from jitcu_core._system.tracing import hide_from_tracing
