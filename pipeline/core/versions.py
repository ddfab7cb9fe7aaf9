"""The versions of the libraries that a model depends on."""

import platform
from importlib.metadata import PackageNotFoundError, version

_LIBRARIES = (
    *("scoretrail", "numpy", "pandas", "scipy", "scikit-learn", "scikit-optimize", "boruta"),
    *("tpot", "catboost", "lightgbm", "xgboost", "xgboost-cpu", "imbalanced-learn"),
)


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue  # XGBoost is published under two names.
    return versions
