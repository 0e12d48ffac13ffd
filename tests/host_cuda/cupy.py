"""A strict stand-in for CuPy: only what CuPy has, and no silent mixing with NumPy arrays.

Kernels are compiled by g++ with `device.h`. Arrays from `empty` and `zeros` touch a forbidden page
at one end or the other, so that a stray access crashes.
"""

import ctypes
import hashlib
import itertools
import math
import mmap
import re
import subprocess
import tempfile
import threading
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.linalg import solve_triangular

_METHODS = """
    all any argmax astype clip conj copy cumsum item max mean min ravel reshape sum swapaxes tolist
    diagonal transpose view
"""
_FUNCTIONS = """
    arange ascontiguousarray broadcast_to concatenate count_nonzero floor full searchsorted stack
    abs flip isnan maximum minimum moveaxis pad rint roll sqrt tile where
    column_stack outer tril vdot vstack cumsum zeros_like
    add subtract multiply divide fmod power copysign less less_equal equal fabs ceil
    trunc exp log cos
"""
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_UNREFLECTED = "eq ne lt le gt ge neg invert abs bool int float len"


def _inward(value):
    """Unwrap arguments for NumPy, and refuse its own arrays, as CuPy does."""
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_inward, value))
    return value._host if isinstance(value, ndarray) else value


def _outward(value):
    """Wrap NumPy's results. Even a single number stays on the device."""
    if isinstance(value, tuple):
        return tuple(map(_outward, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _strict(function):
    def call(*arguments, **options):
        options = {key: _inward(value) for key, value in options.items()}
        return _outward(function(*map(_inward, arguments), **options))

    return call


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    device = SimpleNamespace(id=0)

    def __init__(self, host):
        self._host = host

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name not in (
            "shape",
            "dtype",
            "ndim",
            "size",
            "itemsize",
            "nbytes",
            "strides",
            "T",
            "real",
        ):
            raise AttributeError(name)
        value = getattr(self._host, name)
        return value if isinstance(value, tuple) else _outward(value)

    def __iter__(self):
        return map(_outward, self._host)

    def take(self, indices, axis=None):
        return _outward(self._host.take(_inward(indices), axis=axis))

    __getitem__ = _strict(np.ndarray.__getitem__)
    __setitem__ = _strict(np.ndarray.__setitem__)


_DUNDERS = [*_UNREFLECTED.split(), *_OPERATORS.split(), *(f"r{op}" for op in _OPERATORS.split())]
for _name in [*_METHODS.split(), *(f"__{name}__" for name in _DUNDERS)]:
    setattr(ndarray, _name, _strict(getattr(np.ndarray, _name)))
globals().update({name: _strict(getattr(np, name)) for name in _FUNCTIONS.split()})


def asarray(x, dtype=None):
    if isinstance(x, ndarray):
        return ndarray(np.asarray(x._host, dtype))
    return ndarray(np.array(x, dtype))


def asnumpy(x):
    return np.array(x._host if isinstance(x, ndarray) else x)


_guards_end = itertools.cycle([False, True])


def zeros(shape, dtype=float):
    """An array between two forbidden pages. By turns it touches the first and the second."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    page = mmap.PAGESIZE
    room = math.ceil(size / page) * page
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    for guard in (0, page + room):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + guard), page, 0)
    start = page
    if next(_guards_end):
        start += (room - size) // 16 * 16  # aligned for the widest load
    return ndarray(pages[start : start + size].view(dtype).reshape(shape))


def empty(shape, dtype=float):
    array = zeros(shape, dtype)
    array._host.reshape(-1).view(np.uint8)[:] = 0xA5
    return array


_folder = tempfile.TemporaryDirectory()
_one_at_a_time = threading.Lock()


@cache
def _library(source):
    names = re.findall(r'^extern "C" .*?void (?:__launch_bounds__\(.*?\) )?(\w+)\(', source, re.M)
    cooperates = str(bool(re.search("__shfl|__sync", source))).lower()
    text = re.sub(
        r"extern __shared__ (\w+) (\w+)\[\];", r"\1* const \2 = (\1*)shared_memory;", source
    )
    text += "".join(f"\nLAUNCHER({name}, {cooperates})" for name in names)
    path = Path(_folder.name, hashlib.sha1(source.encode()).hexdigest())
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-fno-gnu-unique", "-U_FORTIFY_SOURCE"]
    header = Path(__file__).with_name("device.h")
    command += ["-xc++", "-", "-o", path, "-include", header]
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL(path)


class RawKernel:
    num_regs = 144
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, source, name):
        self._source, self._name = source, name

    def __call__(self, grid, block, arguments, *, shared_mem=0):
        assert 0 < grid[0] < 2**31
        assert 0 < block[0] <= 1024
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        for i, each in enumerate(arguments):
            assert isinstance(each, ndarray | np.integer), f"argument {i} has no definite type"
        launch = partial(self._run, grid[0], block[0], arguments, shared_mem)
        if hasattr(_capturing, "launches"):
            _capturing.launches.append(launch)
        else:
            launch()

    def _run(self, blocks, threads, arguments, shared_bytes):
        slots, sizes = np.zeros((2, len(arguments)), np.int64)
        for i, each in enumerate(arguments):
            value = np.int64(each._host.ctypes.data) if isinstance(each, ndarray) else each
            slots[i], sizes[i] = value, value.itemsize
        shared = empty(shared_bytes, np.uint8)._host if shared_bytes else slots[:0]
        with _one_at_a_time:
            function = getattr(_library(self._source), f"launch_{self._name}")
            function.restype = ctypes.c_bool
            count = ctypes.c_long(len(slots))
            fits = function(blocks, threads, shared.ctypes, slots.ctypes, sizes.ctypes, count)
        assert fits, f"the arguments do not match the parameters of {self._name}"


_capturing = threading.local()


class _Stream(nullcontext):
    """It captures kernels alone."""

    ptr = 0

    def __init__(self, *, non_blocking=False):
        super().__init__(self)

    def begin_capture(self):
        _capturing.launches = []

    def end_capture(self):
        launches = vars(_capturing).pop("launches")
        return SimpleNamespace(launch=lambda stream: [each() for each in launches])

    def synchronize(self):
        assert not hasattr(_capturing, "launches")


class _Device(nullcontext):
    # Small, so that small grids meet the limits.
    attributes = {  # noqa: RUF012
        "MultiProcessorCount": 4,
        "MaxThreadsPerMultiProcessor": 1024,
        "MaxSharedMemoryPerBlockOptin": 16 << 10,
    }


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


fft = SimpleNamespace(**{name: _strict(getattr(np.fft, name)) for name in ("rfftn", "irfftn")})
_linalg_errors = ContextVar("linalg_errors", default="ignore")


@contextmanager
def _errstate(*, linalg):
    token = _linalg_errors.set(linalg)
    try:
        yield
    finally:
        _linalg_errors.reset(token)


def _cholesky(matrix):
    """Unless it is asked to raise, it gives nonsense for a matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if _linalg_errors.get() == "raise":
            raise
        return np.tril(matrix)


linalg = SimpleNamespace(cholesky=_strict(_cholesky))
MODULES = {
    "cupyx": SimpleNamespace(errstate=_errstate),
    "cupyx.scipy.linalg": SimpleNamespace(solve_triangular=_strict(solve_triangular)),
}
"""The other modules of CuPy's wheel, for `sys.modules`."""
lib = SimpleNamespace(
    stride_tricks=SimpleNamespace(as_strided=_strict(np.lib.stride_tricks.as_strided))
)
cuda = SimpleNamespace(
    Device=_Device,
    Stream=_Stream,
    get_current_stream=_Stream,
    runtime=SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _: {"name": b"host stand-in", "totalGlobalMem": 4 << 30},
        memGetInfo=lambda: (4 << 30, 4 << 30),
    ),
)
