"""The `rng` that a step function is given while it is traced."""

from typing import Any

from cagpu.rules.tracing.functions import GridStack
from cagpu.rules.tracing.recording import TraceError
from cagpu.rules.tracing.traced import Recording, Traced

MOST_DRAWS = 200


class TracedGenerator:
    """Has the methods of NumPy's `Generator` that give one number for each cell."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._draws = recording, 0

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return self._drawn("random", size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        is_plain = (
            type(low) in (int, float) and type(high) in (int, float) and (low, high) == (0, 1)
        )
        drawn = self.random(self._size(size, low, high))
        return drawn if is_plain else low + (high - low) * drawn

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return self._drawn("normal", size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + scale * self.standard_normal(self._size(size, loc, scale))

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
    ) -> Any:
        if high is None:
            low, high = 0, low
        high = high + 1 if endpoint else high
        return self._drawn("integers", self._size(size, low, high), low, high).astype(dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise TraceError(
            f"rng.{name} cannot be compiled. Use rng.random, uniform, integers or normal: a coin "
            "is rng.random(x.shape) < p, and a choice is np.array(values)[rng.integers(n, "
            "size=x.shape)]."
        )

    def _size(self, size: Any, *parameters: Any) -> Any:
        """As in NumPy, parameters that are grids give their shape."""
        has_grid = any(isinstance(each, Traced) and each.is_grid for each in parameters)
        return self._recording.shape if size is None and has_grid else size

    def _drawn(self, op: str, size: Any, *operands: Any) -> Any:
        recording = self._recording
        is_stack = isinstance(size, tuple) and size and type(size[0]) is int
        if is_stack and recording.is_shape(size[1:]):
            return GridStack([self._drawn(op, size[1:], *operands) for _ in range(size[0])])
        if not recording.is_shape(size):
            raise TraceError(
                f"A step draws one number for each cell. Write rng.{op}(size=x.shape)."
            )
        number = self._draws
        self._draws += 2 if op == "normal" else 1
        if self._draws > MOST_DRAWS:
            raise TraceError(f"A step may draw {MOST_DRAWS} times at most.")
        return recording.add(op, *operands, detail=number)
