"""The nvcc toolchain, which builds host functions and kernels."""
