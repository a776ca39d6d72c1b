"""Fourier transforms of real signals."""

__all__: list[str] = []
