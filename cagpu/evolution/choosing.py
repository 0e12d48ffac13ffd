"""Choose the universe in which a state advances. All give the same results."""

from cagpu.evolution.checked import dense_for
from cagpu.evolution.growing import Growing
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import Universe


def universe_for(spec: RunSpec, state: State) -> Universe:
    """The universe for a run of any length."""
    with spec.backend.active():
        return Growing(spec, state) if spec.unbounded_axes else dense_for(spec, state)
