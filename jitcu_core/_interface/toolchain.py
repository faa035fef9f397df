"""Toolchain: a compiler, and the values that pass between it and the pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol

from jitcu_core._interface.compiler_log import Report, read_compiler_log
from jitcu_core._interface.options import CommonOptions
from jitcu_core.errors import JitcuError


@dataclass(frozen=True)
class Compiler:
    """A compiler as found without running it. All but `origin` go into the cache key."""

    command: tuple[str, ...]
    origin: str  # the setting or place that led to it
    helpers: Mapping[str, str] = field(default_factory=dict)  # other programs, by role
    identity: tuple[str, ...] = ()  # whatever else decides which programs would run


@dataclass(frozen=True)
class Probe:
    """What running the compiler reveals. A change to any of `files` outdates its builds."""

    version: str
    files: tuple[str, ...]
    facts: Mapping[str, Any] = field(default_factory=dict)  # for the toolchain's own plan


class Parts(Protocol):
    """Files kept in the cache between builds. A key must cover all that decides its file.

    The compiler's identity and the toolchain's environment variables are added to every key.
    """

    def fetch(self, key: bytes, path: Path) -> bool:
        """Creates `path`, which must only be read, if a file was kept under the key."""

    def keep(self, key: bytes, path: Path) -> None:
        """Keeps a file of the build's folder, which must not change afterwards."""


@dataclass(frozen=True)
class Job:
    """One build. Paths are absolute; steps run in the caller's working directory."""

    name: str
    compiler: Compiler
    probe: Probe
    folder: Path  # private to this build, and its TMPDIR
    units: tuple[Path, ...]  # what to compile: each wraps a source and keeps its suffix
    objects: tuple[Path, ...]  # object files and libraries given as sources
    output: Path
    targets: tuple[str, ...]
    options: CommonOptions
    settings: Mapping[str, Any]  # the toolchain's own options
    include_paths: tuple[str, ...]
    cflags: tuple[str, ...]
    ldflags: tuple[str, ...]
    parts: Parts | None = None
    forced: bool = False  # nothing of an earlier build may be reused
    translated: Any = None  # a Translator's `Translation.payload`


# Yields steps to run side by side and gets their outputs, or a JitcuError if one of them failed.
# Returns the log.
Staging = Generator[Sequence["Step"], Sequence[str], str]


@dataclass(frozen=True)
class Step:
    """A command, or an in-process `action` that returns its log or a `Report` and raises to fail."""

    command: tuple[str, ...]
    depfile: Path | None = None  # a Make rule that the step writes, naming what it read
    traces_inputs: bool = False  # its standard output names the files that it read, one a line
    action: Callable[[], str | Report] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    # Further arguments that only make it quicker. If it fails with them, it runs again without.
    shortcut: tuple[str, ...] = ()
    # The one unit that it works on. If so, it reads nothing that another unit's step writes, and
    # names its files `<unit's stem>.*`; a later build may then take those and skip the step.
    unit: Path | None = None
    # Does the command's work by other steps. If it raises, the command runs, or with none the
    # step fails.
    staging: Callable[["Step"], Staging] | None = None


@dataclass(frozen=True)
class Plan:
    """Stages run in order, and a stage's steps in parallel."""

    stages: Sequence[Sequence[Step]]
    artifacts: Sequence[str] = ()  # patterns of the files in the folder that the user asked for
    retained: Sequence[str] = ()  # patterns of further files to keep, for `Toolchain.dump`


class Toolchain(ABC):
    """A compiler: how to find it, and which commands build a job with it.

    Define `plan` to build for `load_ops`, `plan_kernels` to build for `load_kernels`, or both. The
    core runs the steps, and does all caching and locking. Creating a toolchain must be cheap.
    """

    name: str
    backend: str
    # The source suffixes that it compiles. Source text gets the first.
    suffixes: tuple[str, ...]
    # Its own options with their defaults, each a bool, an int, a str, or a tuple of flags.
    options: Mapping[str, int | str | tuple[str, ...]] = MappingProxyType({})
    # The environment variables that change what the compiler makes.
    environment: tuple[str, ...] = ()

    def adjust(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The final values of its own options; runs at every load."""
        return settings

    @abstractmethod
    def find(self, settings: Mapping[str, Any]) -> Compiler:
        """Locates the compiler or raises ToolchainNotFoundError. Runs at every load: no subprocess."""

    @abstractmethod
    def probe(self, compiler: Compiler) -> Probe:
        """Asks the compiler who it is. Runs only before a real build, and may be remembered."""

    def plan(self, job: Job) -> Plan:
        """For `load_ops`: the steps that turn `job.units` into the shared object `job.output`."""
        raise ValueError(f"The {self.name} toolchain does not build for load_ops.")

    def plan_kernels(self, job: Job) -> Plan:
        """For `load_kernels`: the steps that turn one unit into `job.output`, for the launcher to open."""
        raise ValueError(f"The {self.name} toolchain does not build for load_kernels.")

    def read_log(self, text: str) -> Report:
        """Reads one step's output; by default, in the form `file:line:column: error: text`."""
        return read_compiler_log(text)

    def advise(self, job: Job, log: str) -> str:
        """A fix for a failed build, if the log shows a well-known cause."""
        return ""

    def dump(self, kind: str, library: Path) -> str:
        """A listing of a built library's code. The plan's retained files lie beside it."""
        raise JitcuError(f"The {self.name} toolchain has no {kind.upper()} to show.")


def defines_method(toolchain: Toolchain, method: str) -> bool:
    """Whether the toolchain has its own version of a method of `Toolchain`."""
    return getattr(getattr(toolchain, method), "__func__", None) is not getattr(Toolchain, method)


@dataclass(frozen=True)
class Program:
    """A load whose source is a Python object, with the caller's arguments as they were given."""

    source: object
    example_args: tuple[object, ...]
    defines: Mapping[str, object]
    launched: bool  # it came from load_kernels
    compiler: Compiler
    targets: tuple[str, ...]
    options: CommonOptions
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Translation:
    """What stands in for a Python object from the cache key on."""

    text: str  # source text, which must change whenever the built code would
    names: tuple[str, ...]  # the functions or kernels of the text that are bound
    payload: Any = None  # for the plan, as `job.translated`


class Translator(Toolchain):
    """A toolchain whose source is a Python object, such as a function in a kernel language."""

    @abstractmethod
    def translate(self, program: Program) -> Translation:
        """Runs at every load. For a fault in the program, raises CompilationError(log)."""
