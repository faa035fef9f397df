"""Builds CUDA kernels as C++ and runs them on the CPU, for `load_kernels`."""
