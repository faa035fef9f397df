"""The toolchain for cuTile kernels."""

REQUIREMENTS = (
    "cuda-tile~=1.9.0 nvidia-cuda-tileiras~=13.5.0 nvidia-cuda-nvcc~=13.5.0 nvidia-nvvm~=13.5.0"
)
