"""The rules that the chain enforces, as Solidity sources and compiled builds.

The contracts have no proxies, so a registry's code never changes. Every released build is kept.
"""

__all__ = ["builds"]
