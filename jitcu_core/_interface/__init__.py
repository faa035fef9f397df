"""The classes and hooks that a plugin implements, and the registry of installed plugins."""

from jitcu_core._interface.backend import (
    Backend,
    Binary,
    Device,
    ElementType,
    Launcher,
    LaunchShape,
    NativeFunction,
    NativeKernel,
    RawArray,
    Status,
    launcher_of,
    runs_on_host,
)
from jitcu_core._interface.compiler_log import (
    Diagnostic,
    KernelResources,
    Report,
    read_compiler_log,
    read_depfile,
    read_link_trace,
)
from jitcu_core._interface.dtypes import (
    ANY_DTYPE,
    DTYPE_CODES,
    DTYPES,
    dtype_code,
    dtype_mask,
    dtype_name,
    mask_names,
)
from jitcu_core._interface.external_lib import ExternalLib, FoundLib, find_library
from jitcu_core._interface.hooks import INTERFACE_VERSION, hookimpl
from jitcu_core._interface.options import CommonOptions, flag_list, merge_options
from jitcu_core._interface.registry import get_registry, register_plugin
from jitcu_core._interface.toolchain import (
    Compiler,
    Job,
    Parts,
    Plan,
    Probe,
    Program,
    Staging,
    Step,
    Toolchain,
    Translation,
    Translator,
    defines_method,
)
