"""What was recorded, and proof of it.

The ledger knows no machine learning. Each package may import only those before it: `formats`,
`verify`, then `tapes`, `store` and `chain`, then `home` and `evidence`, and then the use cases in
`records`, `decisions`, `audit`, `queries` and `admin`. A package's `__all__` lists the modules that
the ways in may import.
"""

__all__ = [
    "backends",
    "errors",
    "evidence",
    "files",
    "frozen",
    "home",
    "messages",
    "request_batcher",
    "shown",
]
