"""Turn a `Graph` and a run's inputs into a `Formula`, with NumPy's meaning for each operation.

What takes few values is computed by NumPy itself, for every case, and becomes a table. Such tables
and sums are all that a circuit needs. Only what takes many values is computed on 32-bit numbers.
"""
