"""Fitting and uncertainty."""

__all__: list[str] = []
