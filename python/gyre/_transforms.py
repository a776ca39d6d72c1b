"""`vmap`, forward mode, Jacobians and Hessians."""

__all__: list[str] = []
