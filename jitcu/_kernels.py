"""load_kernels: kernels that are launched from Python, with no host function."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from jitcu_core import CommonOptions
from jitcu_core._call import Kernels, bind_kernels
from jitcu_core._load import obtain, prepare
from jitcu_core._request import ExternalLibs, PathLike, read_kernel_names


def load_kernels(
    name: str,
    sources: PathLike | Sequence[PathLike] | Callable[..., object],
    kernel_names: Iterable[str] | None = None,
    *,
    backend: str,
    toolchain: str | None = None,
    options: CommonOptions | str | None = None,
    defines: Mapping[str, object] | None = None,
    example_args: Sequence[object] | None = None,
    arches: int | str | Iterable[int | str] | None = None,
    external_libs: ExternalLibs = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    force_recompile: bool = False,
    verbose: bool = False,
    strict: bool = True,
    release_gil: bool = True,
    **backend_options: object,
) -> Kernels:
    """Builds the sources' kernels, or finds them built, and returns them.

        source = "__global__ void fill(float* x) { x[threadIdx.x] = 1; }"
        mod = load_kernels("ops", source, backend="cuda")
        mod.fill[1, 32](x)

    `kernel_names` are C++ names, such as "scale<float, 128>"; without them, the kernels written
    out in the sources are bound. The other arguments and the errors are those of `load_ops`.
    docs/kernels.md describes launches.
    """
    for key in ("func_names", "extra_cflags", "extra_ldflags", "build_directory"):
        if key in backend_options:
            raise TypeError(f"{key} is an argument of load_ops, and load_kernels has none such.")
    request = prepare(
        name,
        sources,
        backend=backend,
        launched=True,
        functions=read_kernel_names(kernel_names),
        toolchain=toolchain,
        options=options,
        defines=defines,
        example_args=example_args,
        arches=arches,
        external_libs=external_libs,
        extra_include_paths=extra_include_paths,
        backend_options=backend_options,
    )
    loaded = obtain(request, force=force_recompile, verbose=verbose)
    return bind_kernels(loaded, request.backend, strict, release_gil)
