"""Softmax regression, or a perceptron with one hidden ReLU layer, as one flat vector."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from secure_vfl.arrays import Floats, Rows, views

BATCH = 32
LARGEST_STEP = 5.0  # A batch's gradient is cut to this norm: standardised outliers can be huge.


@dataclass(frozen=True)
class Network:
    inputs: int
    hidden: int
    classes: int

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        """Each layer's last row is its bias."""
        widths = filter(None, (self.inputs, self.hidden, self.classes))
        return [(before + 1, after) for before, after in pairwise(widths)]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self._shapes)

    def _layers(self, flat: Floats) -> list[Floats]:
        cut = np.split(flat, [np.prod(self._shapes[0])])
        return [part.reshape(shape) for part, shape in zip(cut, self._shapes, strict=False)]

    def initial(self, rng: np.random.Generator) -> Floats:
        parts = [rng.uniform(-1, 1, shape) / np.sqrt(shape[0]) for shape in self._shapes]
        return np.concatenate([part.ravel() for part in parts])

    @staticmethod
    def _forward(layers: list[Floats], x: Floats) -> tuple[list[Floats], Floats]:
        """Each layer's input, and the class probabilities."""
        inputs = [x]
        for layer in layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ layer[:-1] + layer[-1], 0))
        logits = inputs[-1] @ layers[-1][:-1] + layers[-1][-1]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return inputs, odds / odds.sum(axis=1, keepdims=True)

    def _backward(self, layers: list[Floats], x: Floats, y: Rows) -> list[tuple[Floats, Floats]]:
        """Each layer's input, and the slope of each row's loss at its output."""
        inputs, errors = self._forward(layers, x)
        errors[np.arange(len(y)), y] -= 1
        slopes = (
            [(errors @ layers[1][:-1].T) * (inputs[1] > 0), errors] if self.hidden else [errors]
        )
        return list(zip(inputs, slopes, strict=True))

    def features(self, flat: Floats, x: Floats) -> Floats:
        """What the last layer reads."""
        return self._forward(self._layers(flat), x)[0][-1]

    def predict(self, flat: Floats, x: Floats) -> Rows:
        classes: Rows = self._forward(self._layers(flat), x)[1].argmax(axis=1)
        return classes

    def difficulty(self, flat: Floats, x: Floats, y: Rows) -> tuple[Floats, Floats]:
        """For each row, the norms of its error and of its whole gradient."""
        pairs = self._backward(self._layers(flat), x, y)
        squares = sum(((a**2).sum(axis=1) + 1) * (slope**2).sum(axis=1) for a, slope in pairs)
        return np.linalg.norm(pairs[-1][1], axis=1), np.sqrt(squares)

    def epoch(
        self, flat: Floats, x: Floats, y: Rows, rate: float, rng: np.random.Generator
    ) -> None:
        """One pass of stochastic gradient descent, in place."""
        gradient, x = np.empty_like(flat), x.astype(flat.dtype, copy=False)
        layers, parts = self._layers(flat), self._layers(gradient)
        for batch in views(rng.permutation(len(y)), BATCH):
            pairs = self._backward(layers, x[batch], y[batch])
            for part, (a, slope) in zip(parts, pairs, strict=True):
                np.matmul(a.T, slope, out=part[:-1])
                slope.sum(axis=0, out=part[-1])
            gradient *= rate / max(len(batch), float(np.linalg.norm(gradient)) / LARGEST_STEP)
            flat -= gradient
