"""The classes and hooks that a plugin implements, and the registry of installed plugins."""

from jitcu_core._interface.backend import DLPACK_CPU, runs_on_host
from jitcu_core._interface.dtypes import DTYPES, dtype_code, dtype_name
from jitcu_core._interface.external_lib import find_library
from jitcu_core._interface.options import flag_list
from jitcu_core._interface.registry import get_registry
from jitcu_core._interface.toolchain import defines_method
