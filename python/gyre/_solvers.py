"""Solvers for differential equations, minima and least squares."""

__all__: list[str] = []
