"""Find a rule and its neighbourhood from observed frames.

The words used throughout:

- A *target* is a cell of a frame whose state is to be explained. Its *centre* is the same cell a
  frame earlier, and its *candidates* are the earlier cells that it may depend on.
- A *sample* is one target with its centre and candidates. The target's state is its *outcome*.
- A *cell* of a model is an index into the list of candidates.
- A *model* sorts samples into *contexts*, such as patterns or sums, that share their probabilities.
- *Counts* are a table `[outcome, context]` of the numbers of samples. All else follows from them.

Frames go from `recordings` to `samples`, where they are counted. `search` or `incremental` picks
one of the `models`, and `assessment` turns it into a `result`.
"""
