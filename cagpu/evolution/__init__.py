"""Advance grids: `evolve` and `history`, and the universes behind them and `Simulation`."""
