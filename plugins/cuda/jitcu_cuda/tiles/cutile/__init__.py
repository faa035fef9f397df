"""The toolchain for cuTile kernels."""
