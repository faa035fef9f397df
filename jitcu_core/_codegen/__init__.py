"""Finds the functions or kernels in a source, and writes the C++ that exports them."""
