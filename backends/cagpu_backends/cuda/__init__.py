"""CuPy arrays, advanced by CUDA C++ that NVRTC compiles. Only `backend` imports CuPy.

`expressions` spells a program's instructions. `source`, `elements` and `watching` put them in the
kernels of the stencil, of the other drivers and of tallies, and `kernels` has the fixed ones.
"""
