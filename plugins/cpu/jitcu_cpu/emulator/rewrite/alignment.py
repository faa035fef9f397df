"""Finds where two sequences differ. difflib alone takes cubic time if many of their items repeat."""

import bisect
import difflib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence


def differences(
    ours: Sequence[Hashable], theirs: Sequence[Hashable]
) -> Iterator[tuple[int, int, int, int]]:
    """Yields the start and the end of each differing run, in `ours` and then in `theirs`."""
    start = other = 0
    for end, other_end in [*_anchors(ours, theirs), (len(ours), len(theirs))]:
        gaps = ours[start:end], theirs[other:other_end]
        if gaps[0] != gaps[1]:
            matcher = difflib.SequenceMatcher(None, *gaps, autojunk=False)
            for kind, a, b, c, d in matcher.get_opcodes():
                if kind != "equal":
                    yield start + a, start + b, other + c, other + d
        start, other = end + 1, other_end + 1


def _anchors(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest series of items that each side has once, and in the same order."""
    own_counts, other_counts = Counter(ours), Counter(theirs)
    places = {item: at for at, item in enumerate(theirs) if other_counts[item] == 1}
    ends: list[int] = []  # for each length, the earliest place in `theirs` where a series ends
    links: dict[int, tuple[int, int]] = {}  # by that place: the one in `ours`, and the one before
    for at, item in enumerate(ours):
        if own_counts[item] == 1 and item in places:
            length = bisect.bisect_left(ends, places[item])
            links[places[item]] = at, ends[length - 1] if length else -1
            ends[length : length + 1] = [places[item]]
    series, place = [], ends[-1] if ends else -1
    while place >= 0:
        at, before = links[place]
        series.append((at, place))
        place = before
    return series[::-1]
