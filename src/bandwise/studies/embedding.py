"""A network's learned features on a plane."""

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.assess.draws import thin
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.models.contract import Classifier
from bandwise.models.neighbourhoods import neighbourhoods

FEWEST_POINTS = 10
_POINTS = 500


def embed(scene: Scene, network: Classifier, pixels: Labels, seed: int) -> tuple[Floats, Integers]:
    """t-SNE coordinates for some of the pixels, and which pixels they are."""
    from sklearn.manifold import TSNE

    from bandwise.models.network_classifier import NetworkClassifier

    assert isinstance(network, NetworkClassifier)
    chosen = np.flatnonzero(thin(pixels.targets, _POINTS, seed))
    rows, columns = pixels.rows[chosen], pixels.columns[chosen]
    features, members = [], []
    for own, part in neighbourhoods(
        scene, network.project, rows, columns, network.halo, network.padding
    ):
        features.append(network.embed(*part))
        members.append(own)
    learned = np.concatenate(features)
    if not np.ptp(learned, axis=0).any():
        return np.zeros((len(chosen), 2), np.float32), chosen
    tsne = TSNE(
        perplexity=min(20, len(chosen) / 4),
        max_iter=400,
        angle=0.7,
        init="pca" if learned.shape[1] > 1 else "random",
        random_state=seed,
    )
    return tsne.fit_transform(learned), chosen[np.concatenate(members)]
