"""Balancing the classes of a training fold. Calibration later undoes the shift in the PDs."""

from dataclasses import replace

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from scoretrail.pipeline.core.settings import Sampler
from scoretrail.pipeline.learners.ensembles import TrainingData

NEIGHBOURS = 5


def balance(data: TrainingData, sampler: Sampler) -> TrainingData:
    """The samplers that make or drop rows need a matrix without gaps."""
    if sampler == "none":
        return data
    rare = int(np.bincount(data.bad).min())
    if sampler == "weights" or rare <= NEIGHBOURS:
        weights = compute_sample_weight("balanced", data.bad)
        return replace(data, weights=weights if data.weights is None else weights * data.weights)

    from imblearn.combine import SMOTEENN
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import RandomUnderSampler

    kind = {"undersample": RandomUnderSampler, "smote": SMOTE, "smoteenn": SMOTEENN}[sampler]
    # Neighbours are found among standardised rows, and the trees get the original units back.
    # Centring changes no distance, and would round the small values of a wide column.
    scaler = StandardScaler(with_mean=False)
    scaled = scaler.fit_transform(data.matrix.astype(float))
    scaled, bad = kind(random_state=data.seed).fit_resample(scaled, data.bad)
    if np.bincount(bad, minlength=2).min() <= NEIGHBOURS:  # editing can wipe out a class
        return balance(data, "smote")
    return replace(data, matrix=scaler.inverse_transform(scaled).astype(np.float32), bad=bad)
