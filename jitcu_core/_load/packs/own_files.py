"""Names the user's files in a pack, and tells whether a build would still find the same ones.

A file is named by the folder of the load's that it lies in, such as "source 0/common.h" or
"include 1/lib/a.h", or by its absolute path if it lies in none. One that a thin archive or a linker
script refers to has that file's name, a NUL, and the reference.
"""

import codecs
import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.manifest import DATED, FILE, settled_stamp
from jitcu_core._load.load_observer import own_packages
from jitcu_core._load.packs.pack_file import Build
from jitcu_core._request.linker_inputs import referenced_names
from jitcu_core._request.request import Request
from jitcu_core._request.sources import OBJECT_SUFFIXES
from jitcu_core._system.files import INCLUDE_DIR, digest_of, list_folder, real_path
from jitcu_core._system.frozen import NamedTuple

_INCLUDE_OPTION = r"-I|-isystem|-iquote|-idirafter|--include-path(?==|$)"
_INCLUDE_FLAG = rf"({_INCLUDE_OPTION})=?"
_HIDES_FLAGS = ("@", "-Wp,", "-Xcompiler", "-optf", "--options-file")
_EMBEDS = rb"(?i)#\s*embed|incbin"
_WORKING_FOLDER = "working folder"  # the label of a file that a flag names by a relative path
_SEARCH_PATH = "search path"  # that of a file which the environment's folders, such as CPATH, have
_OPTIONAL = ("/", "library ", _SEARCH_PATH)  # such a file may be a toolkit's, and need not be here
_REFERS_TO = "\0"  # no path can contain it
_TEXT = "text "  # marks a digest that does not depend on line ends or a byte order mark
_MAX_DEPTH = 8  # of the search for nearby files, which a link could lead in a circle


class Folders(NamedTuple):
    """The places in which a load's own files are, by their labels."""

    paths: dict[str, str]
    sources: frozenset[str]  # the files whose contents are among the arguments
    request: Request

    def find(self, file: str) -> str | None:
        """The path of a file here, or None if the load has no such folder."""
        if _REFERS_TO in file:
            referrer, _, reference = file.rpartition(_REFERS_TO)
            path = self.find(referrer)
            return path and os.path.join(os.path.dirname(path), reference)
        if file.startswith("/"):
            return file
        label, _, rest = file.partition("/")
        if label == _SEARCH_PATH:
            places = (f"{folder}/{rest}" for folder in _search_path(self.request))
            return next(filter(os.path.isfile, places), None)
        folder = os.getcwd() if label == _WORKING_FOLDER else self.paths.get(label)
        return folder and (f"{folder}/{rest}" if rest else folder)


class Watched(NamedTuple):
    """What a build depends on besides its arguments. `Build` explains the fields."""

    files: dict[str, str]
    names: frozenset[str]
    nearby: list[str]


def folders_of(request: Request) -> Folders:
    given = request.given
    assert given
    paths = {}
    for number, source in enumerate(request.sources):
        if source.path and not source.is_object:
            paths[f"source {number}"] = os.path.dirname(source.path)
        elif source.path:
            paths[f"object {number}"] = source.path
    flags = _given_flags(request)
    flagged = without_folders(flags)[1]
    if any(flag.startswith(_HIDES_FLAGS) for flag in flags):
        flagged += [path for path in _values(flags, _INCLUDE_OPTION) if path not in flagged]
    paths |= {f"include {n}": path for n, path in enumerate(given.include_paths)}
    paths |= {f"flag {n}": os.path.abspath(path) for n, path in enumerate(flagged)}
    for name, folders in given.libraries.items():
        paths |= {f"library {name} {n}": path for n, path in enumerate(folders)}
    sources = (source.path for source in request.sources if source.path and not source.is_object)
    return Folders(paths, frozenset(map(os.path.normpath, sources)), request)


def watched_by(
    asked: Request, built: Request, entry: Entry, system_files: re.Pattern[str]
) -> Watched:
    """Picks the user's files from those that a build read. In doubt, a file is the user's."""
    folders, inputs = folders_of(asked), entry.inputs
    name_of = _Namer(folders, built, system_files)
    read = zip(inputs.paths, inputs.kinds, strict=True)
    paths = {name: p for p, kind in read if kind in (FILE, DATED) and (name := name_of(p))}
    texts = [os.fsencode(" ".join([asked.defines, *asked.flags]))]
    texts += [source.data for source in asked.sources]
    texts += [Path(p).read_bytes() for p in paths.values() if not p.endswith(OBJECT_SUFFIXES)]
    # A listing of the load's folders shows neither of these kinds of name.
    quoted = (
        name for text in texts for name in re.findall(rb'["<]([^"<>\s][^"<>\n]*)(?=[">])', text)
    )
    spelt = {os.fsdecode(name) for name in quoted if name.startswith(b"/") or b"../" in name}
    spelt = {name for name in spelt if os.path.basename(name) in inputs.names}

    fixed = spelt | _flagged_files(asked, paths.values())
    for name, path in list(paths.items()):
        if path in fixed and path[0] == "/":  # that very file is read even if the project moves
            paths[path] = path
        if name[0] == "/" and path not in spelt:
            # As the compiler spelt it, a header above a search folder still starts with that folder.
            paths[_in_search_path(asked, name) or _in_search_path(asked, path) or name] = path
    paths = _with_references(paths, fixed)
    is_text = not asked.has_foreign_sources and not any(re.search(_EMBEDS, t) for t in texts)
    files = {}
    for name, path in paths.items():
        data = Path(path).read_bytes()
        files[name] = _TEXT + digest_of(plain_text(data)) if is_text else digest_of(data)

    forced = _values(asked.flags, "--?(?:include|imacros|pre-include)(?!-)")
    spelt |= {f"{_WORKING_FOLDER}/{name}" for name in forced if not os.path.isabs(name)}
    # A source may be renamed, and its name would make each load's list another.
    own = {os.path.basename(source.path) for source in built.sources if source.path}
    names = inputs.names - (own - {os.path.basename(file) for file in files}) | spelt
    return Watched(files, names, _nearby_files(folders, files, names))


def file_differences(request: Request, build: Build, names: frozenset[str]) -> list[str]:
    found, folders = [], folders_of(request)

    def is_needed(file: str) -> bool:
        """One that the text spells out is, unless this machine lacks its whole folder."""
        if _REFERS_TO in file:
            return os.path.isfile(folders.find(file.rpartition(_REFERS_TO)[0]) or "")
        is_spelt_here = file in names and os.path.isdir(os.path.dirname(file))
        return is_spelt_here or not file.startswith(_OPTIONAL)

    for file, digest in build.files.items():
        path = folders.find(file)
        if path and (now := _current_digests(path)):
            found += [] if digest in now else [f"{path} differs"]
        elif is_needed(file):
            found.append(f"{path} is missing" if path else f"no folder is given for {file}")
    if not found and (nearby := _nearby_files(folders, build.files, names)) != build.nearby:
        for file in sorted({*nearby} ^ {*build.nearby}):
            if file in nearby or is_needed(file):
                state = "new" if file in nearby else "missing"
                found.append(f"{folders.find(file) or file} is {state}, and the build looks for it")
    return list(dict.fromkeys(found))  # a file may have two names


def digests_here(request: Request, build: Build) -> dict[str, str]:
    """The plain digests of those of a matching build's files that are here, by their paths."""
    paths = filter(None, map(folders_of(request).find, build.files)) if build.files else ()
    return {os.path.normpath(path): now[0] for path in paths if (now := _current_digests(path))}


def plain_text(data: bytes) -> bytes:
    """A compiler reads a file alike with CRLF line ends or a byte order mark, as git may leave it."""
    if b"\0" in data:
        return data
    plain = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return data if plain == data or re.search(_EMBEDS, data) else plain


def without_folders(flags: Iterable[str]) -> tuple[list[str], list[str]]:
    """Splits flags from the include folders that they name."""
    kept, folders, words = [], [], iter(flags)
    for word in words:
        found = re.match(_INCLUDE_FLAG, word)
        kept.append(found[1] if found else word)
        if found:
            folders.append(word[found.end() :] or next(words, ""))
    return kept, folders


class _Namer:
    """Gives a file that a build read its name in a pack, or "" if it is not the user's."""

    def __init__(self, folders: Folders, built: Request, system_files: re.Pattern[str]) -> None:
        self._sources, self._system_files = folders.sources, system_files
        self._theirs = {
            f"{spelling}/": label
            for label, path in reversed(folders.paths.items())
            for spelling in _spellings(path)
        }
        others = {f"{spelling}/" for path in _other_folders(built) for spelling in _spellings(path)}
        self._others = others - self._theirs.keys()
        programs = [*built.compiler.command[:1], *built.compiler.helpers.values()]
        self._programs = [spelling for path in programs for spelling in _spellings(path)]

    def __call__(self, listed: str) -> str:
        path = listed if os.path.isabs(listed) else os.path.join(os.getcwd(), listed)
        plain = os.path.normpath(path)
        # As the compiler spelt it, a header above the source's folder still starts with that folder.
        if not any(f"{path}/".startswith(folder) for folder in self._theirs):
            path = plain
        within = (folder for folder in self._theirs if f"{path}/".startswith(folder))
        folder = max(within, key=len, default="")
        if plain in self._sources or self._is_foreign(plain, folder):
            return ""
        if folder:
            return f"{self._theirs[folder]}/{path[len(folder) :].lstrip('/')}".rstrip("/")
        return plain if os.path.isabs(listed) else f"{_WORKING_FOLDER}/{listed}"

    def _is_foreign(self, path: str, folder: str) -> bool:
        """jitcu and the compiler may be installed within the user's folder."""
        if any(path.startswith(other) for other in self._others if len(other) > len(folder)):
            return True
        has_compiler = not folder or any(each.startswith(folder) for each in self._programs)
        return has_compiler and bool(self._system_files.search(path, max(len(folder) - 1, 0)))


def _flagged_files(request: Request, read: Iterable[str]) -> set[str]:
    """The files that a flag names, and those that were read from a folder which -L names."""
    from jitcu_core._build.hidden_inputs import named_files, with_response_files

    assert request.given
    flags = [*_given_flags(request), *request.given.ldflags]
    searched = set(map(os.path.normpath, _values(flags, "-L|--library-path")))
    found = {path for path in read if os.path.normpath(os.path.dirname(path)) in searched}
    return {*named_files(with_response_files(flags)), *found}


def _in_search_path(request: Request, path: str) -> str:
    """The file's name in the innermost folder of the search path that has it, or "" if none does."""
    within = (folder for folder in _search_path(request) if path.startswith(f"{folder}/"))
    folder = max(within, key=len, default="")
    return folder and _SEARCH_PATH + path[len(folder) :]


def _with_references(paths: dict[str, str], fixed: Collection[str]) -> dict[str, str]:
    """Names a file by the thin archive or script that refers to it, since the linker finds it so."""
    read = {os.path.abspath(path) for path in paths.values()}
    pending, referenced = list(paths.items()), {}
    for name, path in pending:
        for reference in referenced_names(path):
            target = os.path.join(os.path.dirname(path), reference)
            # A script may mention its own name, or that of the script which led to it.
            if os.path.abspath(target) in read and reference not in name.split(_REFERS_TO):
                referenced[name + _REFERS_TO + reference] = target
                pending.append((name + _REFERS_TO + reference, target))
    # Where such a file lay when it was recorded says nothing about a copy of the project.
    old_names = {os.path.abspath(path) for path in referenced.values()}.difference(fixed)
    return {name: path for name, path in paths.items() if name not in old_names} | referenced


def _nearby_files(folders: Folders, files: Collection[str], names: frozenset[str]) -> list[str]:
    """The files that the build did not read, but whose names it looked for.

    One that appears could take the place of a header, and `__has_include` notices one that leaves.
    """
    headers = (
        file for file in files if not file.endswith(OBJECT_SUFFIXES) and _REFERS_TO not in file
    )
    labels = {*folders.paths, *(file.rpartition("/")[0] for file in headers)}
    places = [each for each in labels if each and not each.startswith(("object ", _SEARCH_PATH))]
    present = []
    for place in places:
        if folder := folders.find(place):
            present += [f"{place}/{rest}" for rest in _watched_files(folder, names, _MAX_DEPTH)]
    for name in _paths_among(names):
        is_whole = name.startswith(("/", f"{_WORKING_FOLDER}/"))
        sought = [name] if is_whole else [f"{place}/{name}" for place in places]
        present += [file for file in sought if os.path.isfile(folders.find(file) or "")]
    read = {os.path.normpath(path) for path in map(folders.find, files) if path} | folders.sources
    # Which of the files at absolute paths the build reads depends on where the project is.
    unread = (
        f for f in present if f[0] == "/" or os.path.normpath(folders.find(f) or "") not in read
    )
    return sorted({*unread} - {*files})


@functools.lru_cache(maxsize=64)
def _paths_among(names: frozenset[str]) -> list[str]:
    return [name for name in names if "/" in name]


def _given_flags(request: Request) -> list[str]:
    given = request.given
    assert given
    lists = [given.cflags, *(v for _, v in sorted(given.settings.items()) if isinstance(v, tuple))]
    return [flag for flags in lists for flag in flags]


def _search_path(request: Request) -> list[str]:
    """The folders that the compiler's command and environment add."""
    variables = request.environment
    words = [*request.compiler.command[1:], *" ".join(variables.values()).split()]
    folders = _values(words, f"{_INCLUDE_OPTION}|-L")
    for name, value in variables.items():
        folders += value.split(os.pathsep) if name.endswith("PATH") else []
    return [os.path.abspath(folder) for folder in folders]


def _values(flags: Sequence[str], option: str) -> list[str]:
    """Also looks in response files, and among the flags that are passed on to another tool."""
    from jitcu_core._build.hidden_inputs import option_values, with_response_files

    return list(option_values(with_response_files(flags), option))


def _other_folders(request: Request) -> list[str]:
    """The folders of jitcu and of the compiler, and all that jitcu added to the user's."""
    given = request.given
    assert given
    flags = [
        *request.cflags,
        *(f for v in request.settings.values() if isinstance(v, tuple) for f in v),
    ]
    linked = [flag for flag in request.ldflags if flag not in given.ldflags]
    folders = [INCLUDE_DIR, *own_packages(request), *request.include_paths]
    folders += [*without_folders(flags)[1], *map(os.path.dirname, filter(os.path.isabs, linked))]
    folders += filter(
        os.path.isabs, request.compiler.identity
    )  # such as the folders of its headers
    for program in request.compiler.command[:1]:
        folders.append(os.path.normpath(f"{real_path(program)}/../../include"))
    return folders


def _spellings(folder: str) -> set[str]:
    return {form.rstrip("/") for form in (folder, os.path.normpath(folder), real_path(folder))}


def _watched_files(folder: str, names: frozenset[str], depth: int) -> Iterator[str]:
    for name in names & _listing(folder, settled_stamp([folder]) or object()):
        path = f"{folder}/{name}"
        if os.path.isfile(path):
            yield name
        elif depth:
            yield from (f"{name}/{rest}" for rest in _watched_files(path, names, depth - 1))


# A stamp that is too new to trust is replaced by an object that equals no other.
@functools.lru_cache(maxsize=256)
def _listing(folder: str, stamp: object) -> frozenset[str]:
    return frozenset(list_folder(folder))


def _current_digests(path: str) -> tuple[str, ...]:
    """The file's plain digest and its digest as text, or nothing if it cannot be read."""
    return _digests_at(path, settled_stamp([path]) or object())


@functools.lru_cache(maxsize=1 << 14)
def _digests_at(path: str, stamp: object) -> tuple[str, ...]:
    if not os.path.isfile(path):
        return ()
    try:
        data = Path(path).read_bytes()
    except OSError:
        return ()
    digest, plain = digest_of(data), plain_text(data)
    return digest, _TEXT + (digest if plain is data else digest_of(plain))
