"""Finds the functions or kernels in a source, and writes the C++ that exports them."""

from jitcu_core._codegen.function_stub import write_function_units
from jitcu_core._codegen.kernel_stub import write_kernel_units
from jitcu_core._codegen.scan import line_file_names
