"""The NVRTC toolchain, which builds kernels without starting a compiler process."""
