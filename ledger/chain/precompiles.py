"""Lets py-evm be imported without the elliptic curves of its precompiled contracts.

py_ecc computes tables for 0.4 s as it is imported, and no registry uses those curves. So py-evm is
given functions that import the real ones if a contract ever calls them.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType

_FUNCTIONS = {
    **{f"eth.precompiles.{name}": [name] for name in ("ecadd", "ecmul", "ecpairing")},
    "eth.precompiles.bls12_381": [
        *("bls12_g1_add", "bls12_g1_msm", "bls12_map_fp_to_g1"),
        *("bls12_g2_add", "bls12_g2_msm", "bls12_map_fp2_to_g2"),
        "bls12_pairing_check",
    ],
}
_importing = threading.Lock()


@contextmanager
def curves_deferred() -> Iterator[None]:
    """Around the first import of py-evm."""
    with _importing:
        stand_ins = {} if "eth" in sys.modules else {name: _stand_in(name) for name in _FUNCTIONS}
        sys.modules.update(stand_ins)
        try:
            yield
        finally:
            for name in stand_ins:
                del sys.modules[name]


def _stand_in(name: str) -> ModuleType:
    module = ModuleType(name)
    vars(module).update({each: partial(_call, name, each) for each in _FUNCTIONS[name]})
    return module


def _call(module: str, function: str, computation: object = None, **prices: int) -> object:
    """The real ones are curried: a fork gives its prices first."""
    if computation is None:
        return partial(_call, module, function, **prices)
    return getattr(import_module(module), function)(computation, **prices)
