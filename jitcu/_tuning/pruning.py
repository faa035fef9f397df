"""What `prune` leaves out, where one key covers many sizes. Each such set has its own winner."""

import functools
from collections.abc import Callable

from jitcu._tuning import keys
from jitcu._tuning.built_in_sizes import open_reads
from jitcu._tuning.calls import Call
from jitcu._tuning.config import Config
from jitcu._tuning.sizes import Rule

_MAX_REMEMBERED = 1024


class Pruning:
    """`rules` say how each argument counts in the key, and which of its sizes `prune` may read."""

    def __init__(
        self, prune: Callable[..., bool], configs: list[Config], rules: dict[str, Rule]
    ) -> None:
        self._prune, self._configs, self._rules = prune, configs, rules
        self._answers: dict[object, frozenset[Config]] = {}

    def left_out(self, call: Call, key: str) -> frozenset[Config]:
        if self.follows_open_sizes(call):
            return self._ask(call)
        alike = key, *(keys.describe(call.named[name], rule) for name, rule in self._rules.items())
        if alike not in self._answers:  # a large space takes milliseconds
            if len(self._answers) >= _MAX_REMEMBERED:
                self._answers.clear()
            self._answers[alike] = self._ask(call)
        return self._answers[alike]

    def follows_open_sizes(self, call: Call) -> bool:
        return bool(open_reads(call, self._rules))

    def test_of(self, config: Config) -> Callable[..., bool]:
        """Returns a function of a call's arguments, which tells whether this config is left out."""
        prune = functools.partial(self._prune, **config.kwargs)
        return lambda *args, **kwargs: bool(prune(*args, **kwargs))

    def _ask(self, call: Call) -> frozenset[Config]:
        prune = call.applied(self._prune)
        return frozenset(config for config in self._configs if prune(**config.kwargs))
