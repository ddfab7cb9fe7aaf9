"""Verified records as the tables that models are trained and tested on."""

__all__: list[str] = []
