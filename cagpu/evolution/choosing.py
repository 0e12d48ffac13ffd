"""Choose the universe in which a state advances. All give the same results."""

from cagpu.evolution import forms
from cagpu.evolution.dense import Dense
from cagpu.evolution.growing import Growing
from cagpu.evolution.plain import Plain
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import FiniteUniverse, Universe


def universe_for(spec: RunSpec, state: State) -> Universe:
    """The universe for a run of any length."""
    with spec.backend.active():
        return Growing(spec, state) if spec.unbounded_axes else finite_universe_for(spec, state)


def finite_universe_for(spec: RunSpec, state: State, steps: int | None = None) -> FiniteUniverse:
    """The universe for a finite grid. If its `steps` are known and few, compiling may not pay."""
    return Plain(spec, state) if forms.runs_on_arrays(spec, state, steps) else Dense(spec, state)
