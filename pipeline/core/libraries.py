"""Loading TPOT and OptBinning without the side effects of importing them.

TPOT asks the package index for updates. Both import matplotlib, which writes a font cache into
the user's home and may say so on standard error. Training draws nothing with it.

Neither has a setting that will do. MPLCONFIGDIR moves the cache, but then each run spends half a
second on the import and on a new cache, and a notebook that trains loses its own fonts and styles.
"""

import importlib
import pkgutil
import sys
import threading
from types import ModuleType
from typing import Any

_PLOTTING = (
    *("matplotlib", "matplotlib.lines", "matplotlib.patches", "matplotlib.pyplot"),
    *("matplotlib.ticker", "mpl_toolkits.axes_grid1"),
)
_LOADING = threading.Lock()


class _Deferred(ModuleType):
    """Stands for a module or a name in one, and imports the real thing if that is ever used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if isinstance(sys.modules.get("matplotlib"), _Deferred):
            return _Deferred(f"{self.__name__}.{name}")
        return getattr(pkgutil.resolve_name(self.__name__), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.__name__)(*args, **kwargs)


def load(name: str) -> Any:
    with _LOADING:
        if name in sys.modules:
            return importlib.import_module(name)
        checker = ModuleType("update_checker")
        vars(checker)["update_check"] = lambda *_: None
        stand_ins = {"update_checker": checker}
        if "matplotlib" not in sys.modules:
            stand_ins |= {module: _Deferred(module) for module in _PLOTTING}
        displaced = {module: sys.modules[module] for module in stand_ins if module in sys.modules}
        sys.modules.update(stand_ins)
        try:
            return importlib.import_module(name)
        finally:
            for module in stand_ins:
                del sys.modules[module]
            sys.modules.update(displaced)
