"""Traces a CuTe DSL function. Its IR is the cache key, so all that the function refers to counts."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cutlass
from cutlass import cute
from cutlass.base_dsl import Arch

from jitcu_core import CompilationError, Program, Translation
from jitcu_cuda import toolkit
from jitcu_cuda.cutedsl._tracer import switched_by
from jitcu_cuda.targets import machine_targets
from jitcu_cuda.tiles import compiler_log
from jitcu_cuda.tiles.cutedsl.arguments import Arguments, is_stream, python_annotation
from jitcu_cuda.tiles.cutedsl.host import host_source, prefix
from jitcu_cuda.tiles.parameters import cxx_name

_PLAIN_FLAG = re.compile(r"[\w.=+-]+")
_PLACE = re.compile(r"^ *--> (.+?):(\d+)(?::\d+)?$", re.M)
_MESSAGE = re.compile(r"^ *error(?:\[\w+\])?: (.*(?:\n {6,}\S.*)*)", re.M)
_DETECTED_ARCH = re.compile(r"\barch=[^;]*;")  # that of this machine, which --gpu-arch overrides


class _Module(NamedTuple):
    digest: str
    listing: bytes
    entry: str
    types: tuple[str, ...]  # of the function's parameters
    linked: tuple[str, ...]  # bitcode files
    has_kernels: bool
    drops_stream: bool
    uses_tvm_ffi: bool


class _StopError(BaseException):
    """Ends cute.compile after the trace. It is no Exception, which cute.compile would wrap."""


def _unwrapped(function: Any) -> tuple[Any, str]:
    """Returns the Python function inside a source, and the name that the source is bound under."""
    if not callable(function) or isinstance(function, type):
        raise TypeError(
            "The cutedsl toolchain takes one @cute.jit function, or an object whose __call__ is "
            f"one, not {type(function).__name__}."
        )
    inner = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    if getattr(inner, "_decorator_kind", "") != "jit":
        raise TypeError(
            f"{getattr(inner, '__qualname__', inner)} is not a @cute.jit function. Pass the one "
            "that launches the kernels."
        )
    if inner.__name__ == "__call__":
        return inner, type(getattr(function, "__self__", function)).__name__
    return inner, inner.__name__


def prototype(source: Any) -> Callable[..., Any]:
    inner, name = _unwrapped(source)
    signature = inspect.signature(source, eval_str=True)
    declared: Any = functools.wraps(inner, updated=())(lambda: None)
    declared.__name__ = name
    declared.__signature__ = signature.replace(
        parameters=[
            p.replace(annotation=python_annotation(p))
            for p in signature.parameters.values()
            if not is_stream(p)
        ]
    )
    return declared  # type: ignore[no-any-return]


class Traced:
    def __init__(self, program: Program) -> None:
        self.program, self.function = program, program.source
        inner, self.name = _unwrapped(self.function)
        self.code = inner.__code__
        if not getattr(inner, "_preprocessed", False):  # the DSL reads a source once
            compiler_log.check_source(inner)
        self.failure: CompilationError | None = None
        self.targets = machine_targets(program.targets, "cutedsl")
        if unknown := [t for t in self.targets if t not in Arch.__members__]:
            raise ValueError(f"This CuTe DSL does not know {unknown[0]}. Use other arches.")
        self.arguments = Arguments(self.name, self.function, program)
        self.modules = {target: self._trace(target) for target in self.targets}

    def flags(self, target: str) -> list[str]:
        options, ptxas = self.program.options, self.program.settings["ptxas_options"]
        if unsafe := [flag for flag in ptxas if not _PLAIN_FLAG.fullmatch(flag)]:
            raise ValueError(
                f"CuTe DSL cannot pass {unsafe[0]!r} on to ptxas. Remove its punctuation."
            )
        flags = ["--gpu-arch", target, "--opt-level", str(options.opt_level)]
        if options.enable_assertions:
            flags.append("--enable-assertions")
        if options.generate_line_info or options.debug:
            flags.append("--generate-line-info")
        if ptxas:
            flags += ["--ptxas-options", " ".join(ptxas)]
        return flags

    def export(self, target: str, output: Path) -> tuple[bytes, bytes, tuple[str, ...]]:
        """Writes the object file, and returns the cubin, the PTX and the files that were read."""
        if self.failure:  # the pipeline repeats a failed step, to rule out its own stub
            raise self.failure
        # The DSL pastes this folder's name into the text of its pass pipeline.
        with tempfile.TemporaryDirectory(dir=toolkit.safe_temporary_folder()) as dumps:
            try:
                with self._errors_located():
                    compiled = self._compile_as_traced(target, dumps)
                    if compiled.total_added_arguments:
                        raise self._error("needs a workspace, which jitcu cannot pass.")
                    # The export pickles this for Python's loader, and fails on a default stream.
                    compiled.execution_args.signature = inspect.Signature()
                    code = compiled.dump_to_object(prefix(target))
            except CompilationError as error:
                self.failure = error
                raise
            cubin = next(Path(dumps).glob("*.cubin")).read_bytes()
            ptx = next(Path(dumps).glob("*.ptx")).read_bytes()
        output.write_bytes(code)
        return cubin, ptx, self.modules[target].linked

    def _compile_as_traced(self, target: str, dumps: str) -> Any:
        def check(module: _Module) -> None:
            if module != self.modules[target]:
                raise _StopError

        flags = self.flags(target)
        try:
            return self._compile([*flags, "--keep-ptx", "--keep-cubin", "--dump-dir", dumps], check)
        except _StopError:
            raise self._error(
                "gives other code each time that it is traced, so it cannot be cached. Keep random "
                "numbers, counters and addresses out of what it computes in Python."
            ) from None
        except Exception as error:
            if "error: unknown:" in str(error):  # with line information, the same error has a place
                self._compile([*flags, "--generate-line-info"], lambda module: None)
            raise

    def _trace(self, target: str) -> _Module:
        modules = []

        def stop(module: _Module) -> None:
            modules.append(module)
            raise _StopError

        flags = self.flags(target)
        with contextlib.suppress(_StopError), self._errors_located():
            self._compile(flags, stop)
        if not modules or modules[0].uses_tvm_ffi:
            raise ValueError(
                "Unset CUTE_DSL_DRYRUN and CUTE_DSL_ENABLE_TVM_FFI: jitcu exports to C."
            )
        if not modules[0].has_kernels:
            raise self._error("launches no kernel.")
        if modules[0].drops_stream:
            raise self._error(
                f"launches a kernel on the default stream. Pass stream={self.arguments.stream} to "
                "each launch."
            )
        return modules[0]

    def _compile(self, flags: list[str], traced: Callable[[_Module], None]) -> Any:
        def hook(dsl: Any, module: Any, name: str) -> None:
            has_lines = "--generate-line-info" in flags or dsl.envar.lineinfo
            # A pack matches no path.
            traced(_read_module(dsl, module, name, has_lines and not self.program.packed_version))

        bound = self.arguments.bound
        options = {"options": shlex.join(flags), "trace_finalize_hooks": hook}
        with switched_by(self.program.defines):
            return cute.compile(self.function, *bound.args, **bound.kwargs, **options)

    @contextlib.contextmanager
    def _errors_located(self) -> Iterator[None]:
        try:
            yield
        except CompilationError:
            raise
        except Exception as error:
            text = compiler_log.without_colours(str(error))
            places = [(compiler_log.unescaped(file), int(n)) for file, n in _PLACE.findall(text)]
            said = _MESSAGE.findall(text)
            # The first message is a headline, which for an error in the IR says nothing.
            summary = said[-1] if said else f"{type(error).__name__}: {error}"
            raise compiler_log.failure(error, summary, places, self.code, cutlass) from error

    def _error(self, text: str) -> CompilationError:
        place = f"{self.code.co_filename}:{self.code.co_firstlineno}"
        return CompilationError(f"{place}: error: {self.name}() {text}")


def _read_module(dsl: Any, module: Any, name: str, has_lines: bool) -> _Module:
    """Must touch no argument or result in the IR, only types and attributes.

    The DSL wraps such a value in a Tensor or the like, which adds operations that use it. Here they
    would belong to no block and outlive the module, and freeing them then corrupts the heap.
    """
    listing = module.operation.get_asm(enable_debug_info=has_lines)
    text = listing + type(dsl).__name__ + _DETECTED_ARCH.sub("", dsl.envar.cache_key_str())
    parts = [op.operation for op in module.body.operations]
    functions = [op for op in parts if op.name == "func.func"]
    (function,) = (op for op in functions if op.attributes["sym_name"].value == name)
    gpu_modules = [op for op in parts if op.name == "gpu.module"]
    # Without a stream, a launch is given a number that is cast to one.
    defaults = re.findall(r"(%\w+) = cuda\.cast %c0\w* : i64 -> !cuda\.stream", str(function))
    return _Module(
        digest=hashlib.sha256(os.fsencode(text)).hexdigest(),
        listing=os.fsencode(listing),
        entry=name,
        types=tuple(map(str, function.attributes["function_type"].value.inputs)),
        linked=tuple(
            os.path.abspath(path.value)
            for op in gpu_modules
            if "link-libraries" in op.attributes
            for path in op.attributes["link-libraries"]
        ),
        has_kernels=bool(gpu_modules),
        drops_stream=bool(defaults),
        uses_tvm_ffi=dsl.envar.enable_tvm_ffi,
    )


def trace(program: Program) -> Translation:
    traced = Traced(program)
    modules = list(traced.modules.values())
    rules = traced.arguments.specialise(modules[0].types)
    entries = {target: module.entry for target, module in traced.modules.items()}
    text = (
        f"// CuTe DSL {cutlass.__version__}, {' '.join(module.digest for module in modules)}\n"
        + host_source(cxx_name(traced.name), rules, traced.arguments.passed, entries)
    )
    return Translation(text, (cxx_name(traced.name),), traced)
