"""The toolchain for CuTe DSL functions."""
