"""Arrays and devices for cagpu. Nothing here knows a rule, and nothing here is public.

Read in this order:

- `protocol`: what a backend provides, above all three *drivers* that run programs.
- `operations`, `program`, `tracing`: what a program is, and how one is written.
- `layout`, `ghosts`, `padding`: how cells are stored, and how boundaries become ghost cells.
- `cpu`, `cuda`, `xla`: the backends, between which `dispatch` chooses.
"""
