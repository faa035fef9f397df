"""Builds CUDA kernels and their host code as C++, and runs them on the CPU."""
