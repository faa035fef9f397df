"""The file that `load_kernels` builds, and the launcher that opens it and starts its kernels."""
