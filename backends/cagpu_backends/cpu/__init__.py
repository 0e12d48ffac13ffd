"""NumPy arrays, advanced by vector code that LLVM compiles for this processor.

`ir` writes LLVM assembly and `jit` compiles it. `vectors` turns a program into vector code, which
`kernel` puts in a stencil's loops, and `elements` in those of the other drivers. `tiling` and
`tickets` share the work between threads, which find its description in a `job`.
"""
