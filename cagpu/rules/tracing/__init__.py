"""Turn a step function into a `Graph`, by calling it once on stand-ins for its arrays."""
