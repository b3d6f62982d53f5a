"""Each fold's pixels and roles on disk, so that a stored fit outlives the rule that split them."""

import json
from collections.abc import Iterator

import numpy as np

from bandwise.data.labels import Labels
from bandwise.files import atomic
from bandwise.studies.folder import Folder, read_stored
from bandwise.studies.scenes import digest_of
from bandwise.studies.trials import Fold, Trial


def save_trials(folder: Folder, key: str, trials: list[Trial]) -> None:
    """All runs go in one file, so that a reader never joins runs that two rules drew."""
    runs = [
        {
            "seed": trial.seed,
            "description": trial.description,
            "folds": [fold.fitting_digest for fold in trial.folds],
        }
        for trial in trials
    ]
    path = folder.path / "splits" / f"{key}-{digest_of(runs, [t.digest for t in trials])}.npz"
    if read_stored(path) is None:
        labels = trials[0].folds[0].labels
        with atomic(path) as scratch:
            np.savez_compressed(
                scratch,
                allow_pickle=False,
                runs=np.array(json.dumps(runs).encode()),
                steps=np.diff(labels.flat, prepend=0),
                ids=labels.ids,
                roles=np.stack([fold.roles for trial in trials for fold in trial.folds]),
            )


def load_trials(
    folder: Folder, key: str, labels: Labels, seeds: range
) -> Iterator[dict[int, Trial]]:
    """From each file, the trials that have these seeds, by seed."""
    for stored in filter(None, map(read_stored, sorted(folder.path.glob(f"splits/{key}-*.npz")))):
        trials, roles = {}, iter(stored["roles"])
        for run in json.loads(stored["runs"].item()):
            seed = run["seed"]
            folds = [Fold(labels, next(roles), seed, digest) for digest in run["folds"]]
            if seed in seeds:
                trials[seed] = Trial(seeds.index(seed) + 1, seed, folds, run["description"])
        yield trials
