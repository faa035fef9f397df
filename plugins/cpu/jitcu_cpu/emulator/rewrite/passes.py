"""Makes one text of a source's two readings: with __CUDA_ARCH__ for the device, and without it.

The device's reading is the base. A host function gets its body from the host's, and a function for
both sides gets both bodies, of which it picks one when it runs.
"""

from collections.abc import Iterator, Sequence

from jitcu_cpu.emulator.rewrite.alignment import differences
from jitcu_cpu.emulator.rewrite.outline import (
    DEVICE_WORDS,
    Declaration,
    declarations,
    device_lambdas,
    outside_angles,
)
from jitcu_cpu.emulator.rewrite.source import (
    ATTRIBUTES,
    DETAIL,
    NAME,
    OWN_HEADERS,
    Source,
    sections_of,
)

_SPECIFIERS = DEVICE_WORDS | {"__host__", "inline", "static"}
_WAY_OUT = "Put the #if inside a function, or test JITCU_EMULATED too."


def merge(device_text: str, host_text: str) -> str:
    ours, theirs = _library_texts(device_text), _library_texts(host_text)
    differing = {
        file
        for file, text in ours.items()
        if "__device__" in text and text.split() != theirs.get(file, text).split()
    }
    return _Merger(Source(device_text, differing), Source(host_text, differing)).run()


def _library_texts(text: str) -> dict[str, str]:
    sections, libraries = sections_of(text)
    parts: dict[str, list[str]] = {
        file: [] for file in libraries if not any(folder in file for folder in OWN_HEADERS)
    }
    for section in sections:
        if section.file in parts:
            parts[section.file].append(text[section.start : section.end])
    return {file: "".join(texts) for file, texts in parts.items()}


def _words(source: Source, first: int, last: int) -> tuple[str, ...]:
    return tuple(source.words[first : last + 1])


def _placed(source: Source, first: int, last: int) -> str:
    """The text of these tokens, under a marker that gives their line."""
    return _marker(source, first) + source.text[source.tokens[first].start : source.end_of(last)]


def _marker(source: Source, at: int) -> str:
    return f'\n# {source.line(at)} "{source.file(at)}"\n'


def _declared_names(source: Source, item: Declaration) -> Iterator[str]:
    """There are several in `int a = 1, b = 2;` and in an enum."""
    words, name, is_wanted, is_enum = source.words, "", True, False
    for at in outside_angles(source, item.first, (item.body or item.last) + 1):
        word = words[at]
        is_enum |= word == "enum"
        if word in ("static_assert", "operator"):
            return
        if word == "{" and is_enum:
            inside = source.outside_brackets(at + 1, source.closer(at))
            yield from (words[each] for each in inside if words[each - 1] in ("{", ","))
        if word in ("=", "{", "[", "(", ";", ",") and words[at - 1] not in ATTRIBUTES and name:
            yield from [name] if is_wanted and name != "enum" else []
            is_wanted = word == "," and item.body is None
        elif NAME.fullmatch(word):
            name = word


def _has_unclear_angles(source: Source, item: Declaration) -> bool:
    """If a `<` was a comparison and not taken for one, the item may hide the functions after it."""
    reached = [source.words[at] for at in outside_angles(source, item.first, item.last + 1)]
    has_brace = "{" in source.words[item.first : item.last]
    return item.body is None and has_brace and reached[-1:] != [source.words[item.last]]


class _Merger:
    def __init__(self, device: Source, host: Source) -> None:
        self.device, self.host = device, host
        self.on_host = list(declarations(host))
        self.edits: list[tuple[int, int, str]] = []  # by offsets into the device's text
        self.differing: dict[str, str] = {}  # by name: the one whose declaration has the #if

    def run(self) -> str:
        device, host = self.device, self.host
        if device.words == host.words:
            return device.text
        on_device = list(declarations(device))
        for start, end, host_start, host_end in differences(
            [_words(device, item.first, item.last) for item in on_device],
            [_words(host, item.first, item.last) for item in self.on_host],
        ):
            before = on_device[start - 1].last if start else None
            self._merge_run(before, on_device[start:end], self.on_host[host_start:host_end])
        self._check_differing_names()
        pieces, done = [], 0
        for start, end, text in sorted(self.edits, key=lambda edit: edit[:2]):
            pieces += [device.text[done:start], text]
            done = end
        return "".join([*pieces, device.text[done:]])

    def _merge_run(
        self, before: int | None, ours: Sequence[Declaration], theirs: Sequence[Declaration]
    ) -> None:
        """`before` is the last token that comes before the run in the device's reading."""
        device, host = self.device, self.host
        names = {name for item in ours if not item.body for name in _declared_names(device, item)}
        functions = [item for item in ours if item.body is not None]
        for item in theirs:
            twin = next((each for each in functions if self._are_twins(each, item)), None)
            if _has_unclear_angles(host, item):
                raise host.error(
                    item.first,
                    "on the CPU, put brackets around a comparison in a template's arguments.",
                )
            shared = names.intersection(_declared_names(host, item))
            if twin:
                functions.remove(twin)
                self._merge_function(twin, item)
                before = twin.last
            elif item.body is None and shared:
                self.differing.update((name, name) for name in shared)
            elif self._is_only_for_host(item, ours):
                self._insert(before, _placed(host, item.first, item.last))

    def _are_twins(self, ours: Declaration, theirs: Declaration) -> bool:
        device, host = self.device, self.host
        if ours.parameters is None or theirs.parameters is None:
            return False
        heads = [
            [word for word in item.head(source) if word not in _SPECIFIERS]
            for item, source in ((ours, device), (theirs, host))
        ]
        places = [
            (source.file(at), source.line(at), source.words[at - 1])
            for at, source in ((ours.parameters, device), (theirs.parameters, host))
        ]
        return heads[0] == heads[1] or places[0] == places[1]

    def _is_only_for_host(self, item: Declaration, ours: Sequence[Declaration]) -> bool:
        words = _words(self.host, item.first, item.last)
        if item.body is not None:
            return item.runs_on_host(self.host)
        if (
            words[-1] != ";"
        ):  # a scope's head or closing brace, which may stand for one of the device's
            return all(each.body or self.device.words[each.last] == ";" for each in ours)
        return DEVICE_WORDS.isdisjoint(words)

    def _insert(self, before: int | None, text: str) -> None:
        device = self.device
        if not device.words:
            self.edits.append((len(device.text), len(device.text), f"{text}\n"))
            return
        # Before the next token, since the text may need the headers that lie between the two.
        at = 0 if before is None else before + 1
        if at < len(device.words):
            offset, marker = device.tokens[at].start, _marker(device, at)
        else:
            offset, marker = len(device.text), "\n"
        self.edits.append((offset, offset, text + marker))

    def _merge_function(self, ours: Declaration, theirs: Declaration) -> None:
        device, host = self.device, self.host
        assert ours.parameters and ours.body and theirs.parameters and theirs.body
        if not theirs.runs_on_host(host):
            return
        if not ours.runs_on_device(device):
            if lambdas := list(device_lambdas(device, ours)):
                self._check_only_lambdas_differ(ours, theirs, lambdas)
            else:
                self._replace(ours.first, ours.last, _placed(host, theirs.first, theirs.last))
        elif _words(device, ours.parameters, ours.body) != _words(
            host, theirs.parameters, theirs.body
        ):
            raise device.error(
                ours.parameters,
                f"on the CPU, a function for both sides may test __CUDA_ARCH__ only in its body. {_WAY_OUT}",
            )
        elif _words(device, ours.body, ours.last) != _words(host, theirs.body, theirs.last):
            # The compiler may evaluate it, and then cannot tell which side is asking.
            if "constexpr" in ours.head(device):
                name = host.words[theirs.parameters - 1]
                self.differing[name] = name
            own, other = (
                _placed(device, ours.body, ours.last),
                _placed(host, theirs.body, theirs.last),
            )
            self._replace(
                ours.body, ours.last, f"{{ if ({DETAIL}on_device_()) {own} else __host__ {other} }}"
            )

    def _replace(self, first: int, last: int, text: str) -> None:
        start, end = self.device.tokens[first].start, self.device.end_of(last)
        self.edits.append((start, end, text + _marker(self.device, last)))

    def _check_only_lambdas_differ(
        self, ours: Declaration, theirs: Declaration, lambdas: list[tuple[int, int]]
    ) -> None:
        def without(source: Source, item: Declaration, ranges: list[tuple[int, int]]) -> list[str]:
            # One that the host may call too would need both bodies.
            own = [(a, b) for a, b in ranges if "__host__" not in source.words[a - 1 : a + 2]]
            inside = {at for first, last in own for at in range(first, last + 1)}
            return [source.words[at] for at in range(item.first, item.last) if at not in inside]

        other = list(device_lambdas(self.host, theirs))
        if without(self.device, ours, lambdas) != without(self.host, theirs, other):
            raise self.device.error(
                lambdas[0][0],
                "on the CPU, a host function with a __device__ lambda may test __CUDA_ARCH__ only "
                "inside that lambda. Move the test to a function of its own.",
            )

    def _check_differing_names(self) -> None:
        """A constant or a type has only the device's meaning, so host code must not use it at any remove."""
        host, known = self.host, 0
        while known < len(self.differing):  # a function may be defined after its use
            known = len(self.differing)
            for item in self.on_host:
                words = range(item.parameters or item.first, item.last)
                use = next((at for at in words if host.words[at] in self.differing), None)
                if use is not None and (item.body is None or item.runs_on_host(host)):
                    self._follow_use(item, use)

    def _follow_use(self, item: Declaration, use: int) -> None:
        host = self.host
        cause = self.differing[host.words[use]]
        # The calls of an operator do not name it, so it counts as one that the host calls.
        if item.body and (not item.runs_on_device(host) or "operator" in item.head(host)):
            raise host.error(
                use,
                f"host code uses {cause}, whose declaration depends on __CUDA_ARCH__, and on the "
                f"CPU it has only the device's meaning. {_WAY_OUT}",
            )
        for name in _declared_names(host, item):
            self.differing.setdefault(name, cause)
