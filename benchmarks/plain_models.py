"""Plain scikit-learn models, of which the best on the test pixels is the default model's rival."""

import numpy as np
from scipy.ndimage import uniform_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC


def spectra(cube, labels):
    return cube.spectra_at(labels.rows, labels.columns)[0]


def normal_variates(cube, labels):
    return scale(spectra(cube, labels).astype(float), axis=1)


def logs_of_means(cube, labels):
    means = uniform_filter(cube.spectra(cube.grid.window)[0], (3, 3, 1))
    return np.log(means[labels.rows, labels.columns].clip(0) + 0.03 * np.abs(means).mean())


def lda():
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.03)


MODELS = {
    "SVM": (spectra, lambda: make_pipeline(StandardScaler(), SVC(C=100))),
    "forest": (spectra, lambda: RandomForestClassifier(200, n_jobs=-1, random_state=0)),
    "LDA": (spectra, lda),
    "LDA of normal variates": (normal_variates, lda),
    "LDA of logs of 3 x 3 means": (logs_of_means, lda),
}


def _table(features, parts):
    names = [np.array(labels.legend.names)[labels.targets] for _, labels in parts]
    return np.concatenate([features(*part) for part in parts]), np.concatenate(names)


def _accuracy(features, make, trials):
    correct = []
    for train, test in trials:
        known, asked = _table(features, train), _table(features, test)
        if make is lda and len(known[1]) == len(set(known[1])):
            return 0  # It needs a class with two labels.
        correct.append(make().fit(*known).predict(asked[0]) == asked[1])
    return np.concatenate(correct).mean()


def best_plain(cases):
    """Its name, and its mean accuracy in % over the cases."""
    found = {
        name: 100 * np.mean([_accuracy(*model, trials) for trials in cases])
        for name, model in MODELS.items()
    }
    return max(found.items(), key=lambda item: item[1])
