"""Chooses which configs of a large space to try next, from the times of those tried so far.

It is Bayesian optimization: a Gaussian process predicts each config's time and how unsure that is.
"""

import itertools
import math
import numbers
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy

from jitcu._tuning.config import Config
from jitcu._tuning.keys import text_of

_Array = numpy.ndarray[Any, Any]

# These were chosen on exhaustively measured spaces; see docs/benchmarks.md.
_RANDOM_SHARE, _BATCHES, _LEAST_BATCH = 0.2, 12, 8
_CEILING = 0.4  # the quantile of the times above which all count alike
_OPTIMISM = 5.0  # in standard deviations, for the boldest pick of a batch
_ORDER_WEIGHT, _SWITCH_WEIGHT, _VALUE_WEIGHT, _NOISE = 1.0, 0.3, 0.1, 0.01  # before any fitting
_PRIOR_WIDTH, _FIT_STEPS, _STEP = 0.8, 20, 0.25
_JITTER = 1e-4
# These bound the model's time and memory, whatever the sizes of the space and of the search.
_MAX_OBSERVED, _MAX_PREDICTED, _MAX_VALUES = 256, 1 << 15, 64


class Guide:
    """Offers `count` configs in batches, by their indexes. The first config is always among them."""

    def __init__(self, configs: Sequence[Config], count: int, seed: int) -> None:
        self._configs, self._count, self._random = configs, count, random.Random(int(seed))
        self._times: dict[int, float | None] = {}
        self._model: _Model | None = None
        self._unguided: Iterator[int] | None = None

    def learn(self, times: Mapping[int, float | None]) -> None:
        """Takes the last batch's times, with None for a config that does not work."""
        self._times |= times

    def stop_guiding(self, last_batch: Sequence[int]) -> None:
        """Offers the rest in a random order, to find the few that can be loaded with no compiler."""
        if self._unguided is None:
            rest = sorted(set(range(len(self._configs))).difference(self._times, last_batch))
            self._unguided = iter(self._random.sample(rest, len(rest)))

    def next_batch(self) -> list[int]:
        """Is empty once enough configs have been tried."""
        left = self._count - len(self._times)
        if self._unguided is not None:
            return list(itertools.islice(self._unguided, left))
        size = min(max(self._count // _BATCHES, _LEAST_BATCH), left)
        untried = [index for index in range(len(self._configs)) if index not in self._times]
        if not self._times:
            size = max(round(_RANDOM_SHARE * self._count), min(_LEAST_BATCH, (left + 1) // 2))
            return [0, *self._random.sample(untried[1:], size - 1)]
        if not size or len(set(self._times.values())) < 2:  # there is nothing to learn from
            return self._random.sample(untried, size)
        self._model = self._model or _Model(self._configs)
        # Shuffled, so that the seed decides among configs that the model cannot tell apart.
        pool = self._random.sample(untried, min(len(untried), max(_MAX_PREDICTED, size)))
        observed, scores = self._scores()
        self._model.fit(observed, scores)
        optimism = _OPTIMISM * (1 - len(self._times) / self._count / 2)
        return self._model.pick(observed, scores, pool, size, optimism)

    def _scores(self) -> tuple[list[int], _Array]:
        """Returns configs, and their logarithms of time with a mean of 0 and a deviation of 1.

        Slow and failing configs get one value, lest the model spend itself on how bad they are.
        """
        observed = sorted(self._times, key=lambda index: self._times[index] or math.inf)
        if len(observed) > _MAX_OBSERVED:
            half = _MAX_OBSERVED // 2
            observed = observed[:half] + self._random.sample(observed[half:], half)
        logs = numpy.log([self._times[index] or math.inf for index in observed])
        finite = logs[numpy.isfinite(logs)]
        ceiling = numpy.quantile(finite, _CEILING) if len(finite) else 0
        if ceiling <= logs[0]:  # most are as fast as the best, or only one works
            ceiling += 0.1
        logs = numpy.minimum(logs, ceiling)
        return observed, (logs - logs.mean()) / (logs.std() or 1)


class _Model:
    """A Gaussian process with a Matérn kernel, which learns how much each feature matters."""

    def __init__(self, configs: Sequence[Config]) -> None:
        names = dict.fromkeys(name for config in configs for name in config._json)
        settings = [[config._json.get(name, "<default>") for config in configs] for name in names]
        columns, weights = zip(*(f for values in settings for f in _features(values)), strict=True)
        self._points = numpy.hstack(columns, dtype=numpy.float32)
        self._owners = numpy.repeat(range(len(columns)), [each.shape[1] for each in columns])
        self._prior = numpy.log([*weights, _NOISE])
        self._logs = self._prior.copy()  # of each feature's weight, and last of the noise

    def fit(self, observed: list[int], scores: _Array) -> None:
        """Climbs the marginal likelihood, from where the last fit ended."""
        if not scores.any():
            return
        points, count = self._points[observed].astype(float), len(observed)
        for _ in range(_FIT_STEPS):
            weights, noise = self._weights(), self._noise()
            scaled = points * numpy.sqrt(weights)
            covariance, slope = _kernel(scaled, scaled)
            inverse = numpy.linalg.inv(covariance + noise * numpy.eye(count))
            solved = inverse @ scores
            misfit = numpy.outer(solved, solved) * count / (scores @ solved) - inverse
            pull = misfit * slope
            by_column = (points**2).T @ pull.sum(1) - (points * (pull @ points)).sum(0)
            by_feature = numpy.bincount(self._owners, weights * by_column)
            gradient = numpy.append(by_feature, noise * numpy.trace(misfit) / 2)
            gradient -= (self._logs - self._prior) / _PRIOR_WIDTH**2
            self._logs += _STEP * numpy.clip(gradient, -1, 1)

    def pick(
        self, observed: list[int], scores: _Array, pool: list[int], size: int, optimism: float
    ) -> list[int]:
        """Picks those that may be fastest, first the safe bets and then ever bolder ones."""
        scale, noise = numpy.sqrt(self._weights()), self._noise()
        known = self._points[observed] * scale
        covariance = _kernel(known, known)[0] + noise * numpy.eye(len(observed))
        whiten = numpy.linalg.inv(numpy.linalg.cholesky(covariance))
        points = self._points[pool] * scale.astype(numpy.float32)
        explained = _kernel(points, known.astype(numpy.float32))[0] @ whiten.T.astype(numpy.float32)
        evidence = whiten @ scores
        mean, amplitude = explained @ evidence, math.sqrt(evidence @ evidence / len(observed))
        variance = 2 - (explained**2).sum(1)
        picked: list[int] = []
        updates: list[_Array] = []
        for turn in range(size):
            boldness = optimism * (turn + 0.5) / size * amplitude
            bounds = mean - boldness * numpy.sqrt(numpy.maximum(variance, 0))
            bounds[picked] = math.inf
            picked.append(best := int(bounds.argmin()))
            # Its time will tell about its neighbours too, so the rest of the batch looks elsewhere.
            update = _kernel(points, points[[best]])[0][:, 0] - explained @ explained[best]
            update -= sum(earlier * earlier[best] for earlier in updates[-_MAX_VALUES:])
            updates = [*updates[-_MAX_VALUES:], update / math.sqrt(max(update[best], 0) + noise)]
            variance -= updates[-1] ** 2
        return [pool[index] for index in picked]

    def _weights(self) -> _Array:
        return numpy.asarray(numpy.exp(self._logs[:-1])[self._owners])

    def _noise(self) -> float:
        return math.exp(self._logs[-1]) + _JITTER


def _kernel(rows: _Array, columns: _Array) -> tuple[_Array, _Array]:
    """Returns the covariances, with 1 added for an unknown mean, and their slopes by distance squared."""
    squares = (rows**2).sum(1)[:, None] + (columns**2).sum(1) - 2 * rows @ columns.T
    distances = numpy.sqrt(3 * numpy.maximum(squares, 0))
    decay = numpy.exp(-distances)
    return (1 + distances) * decay + 1, -1.5 * decay


def _features(values: list[Any]) -> Iterator[tuple[_Array, float]]:
    """Yields the ways in which one setting makes configs alike, each as columns and a weight."""
    if all(isinstance(v, list) and len(v) == len(values[0]) for v in values) and values[0]:
        for items in zip(*values, strict=True):  # such as a tile's shape
            yield from _features(list(items))
        return
    is_ordered = all(isinstance(value, numbers.Real) for value in values)
    labels = values if is_ordered else list(map(text_of, values))
    choices = {label: code for code, label in enumerate(sorted(set(labels)))}
    codes = numpy.array([choices[label] for label in labels])
    if len(choices) <= 2:
        yield codes[:, None], _SWITCH_WEIGHT
        return
    if len(choices) <= _MAX_VALUES or not is_ordered:
        width = min(len(choices), _MAX_VALUES)
        yield numpy.eye(width, dtype=numpy.float32)[codes % width] / 2**0.5, _VALUE_WEIGHT
    if is_ordered:
        yield codes[:, None] / (len(choices) - 1), _ORDER_WEIGHT
        is_power_of_two = numpy.array([isinstance(c, int) and c.bit_count() == 1 for c in choices])
        if not is_power_of_two.all():
            yield is_power_of_two[codes][:, None], _VALUE_WEIGHT
