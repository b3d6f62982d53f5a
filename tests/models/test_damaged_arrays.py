"""Files whose checksum is right, and whose arrays or header are not."""

import json
from functools import cache

import numpy as np
import pytest
from safetensors.numpy import save_file

import bandwise
from bandwise.models.file import _checksum, _tensors_and_header
from tests.scenes import fields

CUBE, IDS = fields(rows=12, columns=18, noise=0.2, side=6)
_BRIEF = {"epochs": 1, "validation": 0, "device": "cpu"}
MODELS = {
    "auto": {"reject": 0.05},
    "svm": {"C": 10, "gamma": 0.1, "components": 5},
    "random-forest": {"trees": 6, "components": 5},
    "mlp": _BRIEF,
    "cnn2d": _BRIEF | {"patch": 5, "components": 5},
}


@cache
def fitted(name):
    return bandwise.fit(CUBE, IDS, model=name, **MODELS[name])


def contents(name):
    arrays, header = _tensors_and_header(fitted(name).fitted)
    return arrays, json.loads(header["model"])


def write(path, name, arrays, description):
    arrays = {key: np.array(array, order="C") for key, array in arrays.items() if array is not None}
    text = json.dumps(description)
    header = _tensors_and_header(fitted(name).fitted)[1]
    save_file(arrays, path, header | {"model": text, "crc32": _checksum(text, arrays)})
    return path


def other_shapes(array):
    yield from (array.ravel(), array[None], array[..., None], array.T)
    yield array.reshape(array.shape[::-1])
    if array.size % 2 == 0:
        yield from (array.reshape(2, -1), array.reshape(-1, 2))
    for axis, length in enumerate(array.shape):
        for kept in (0, 1, length // 2, length - 1, length + 1, 2 * length):
            yield array.take(np.arange(kept) % length, axis)


def damaged(array):
    """None stands for a missing array."""
    yield None
    yield from (other for other in other_shapes(array) if other.shape != array.shape)
    yield array.reshape(-1).view(np.uint8)
    for dtype in (bool, np.int8, np.uint32, np.int64, np.float16, np.float64):
        with np.errstate(all="ignore"):
            yield array.astype(dtype)
    if array.dtype.kind == "f":
        for value in (np.nan, np.inf):
            spoilt = array.copy()
            spoilt.flat[-1] = value
            yield spoilt


@pytest.mark.parametrize("name", MODELS)
def test_any_damaged_array_is_refused_or_gives_the_same_map(name, tmp_path):
    expected = fitted(name).predict_proba(CUBE)
    arrays, description = contents(name)
    path = write(tmp_path / "spoilt.safetensors", name, arrays, description)
    np.testing.assert_array_equal(bandwise.load_model(path).predict_proba(CUBE), expected)
    for key, array in arrays.items():
        for other in damaged(array):
            case = f"{key} as {other if other is None else (other.shape, other.dtype)}"
            try:
                model = bandwise.load_model(write(path, name, arrays | {key: other}, description))
            except bandwise.BandwiseError as error:
                refusal = str(error)
            else:
                np.testing.assert_allclose(
                    model.predict_proba(CUBE), expected, 0, 1e-5, err_msg=case
                )
                continue
            assert path.name in refusal, case


def assert_refused(tmp_path, name, arrays, description, message):
    path = write(tmp_path / "spoilt.safetensors", name, arrays, description)
    with pytest.raises(bandwise.BandwiseError, match=f"{path.name}.*{message}"):
        bandwise.load_model(path)


@pytest.mark.parametrize("name", MODELS)
def test_an_unknown_array_is_refused(name, tmp_path):
    arrays, description = contents(name)
    assert_refused(tmp_path, name, arrays | {"spare": np.ones(3)}, description, "spare")


@pytest.mark.parametrize("name", MODELS)
def test_the_header_must_have_the_classes_and_bands_of_the_arrays(name, tmp_path):
    arrays, description = contents(name)
    fewer = description | {"classes": description["classes"][1:]}
    assert_refused(tmp_path, name, arrays, fewer, "classes")
    description["bands"]["used"].pop()
    assert_refused(tmp_path, name, arrays, description, "cube.band_means")
    shorter = {key: array[:-1] for key, array in arrays.items() if key.startswith("cube.")}
    assert_refused(tmp_path, name, arrays | shorter, description, "kept.spectra")
    shorter["kept.spectra"] = arrays["kept.spectra"][:, :-1].copy()
    assert_refused(tmp_path, name, arrays | shorter, description, "bands")
    description["bands"]["used"].append(description["bands"]["count"])
    assert_refused(tmp_path, name, arrays, description, "bands")


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "3", None])
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("svm", "gamma"),
        ("svm", "sharpness"),
        ("random-forest", "classes"),
        ("cnn2d", "patch"),
        ("cnn2d", "classes"),
        ("cnn2d", "patch_bytes"),
    ],
)
def test_impossible_values_are_refused(name, key, value, tmp_path):
    arrays, description = contents(name)
    description["state"][key] = value
    assert_refused(tmp_path, name, arrays, description, key)


@pytest.mark.parametrize(
    ("key", "position", "value"),
    [
        ("roots", 1, 0),
        ("roots", 0, 1),
        ("right", 0, 1),
        ("right", 0, 0),
        ("right", -1, 1),
        ("feature", 0, 5),
        ("first_vote", 1, 10**6),
        ("first_vote", -1, 10**6),
        ("vote_class", 0, 99),
        ("vote_share", 0, -1),
    ],
)
def test_arrays_that_are_not_trees_are_refused(key, position, value, tmp_path):
    arrays, description = contents("random-forest")
    arrays[key] = arrays[key].copy()
    arrays[key][position] = value
    assert_refused(tmp_path, "random-forest", arrays, description, "trees are damaged")


@pytest.mark.parametrize("value", [None, "text", 0.5, [], {}, float("inf"), 10**30])
def test_a_description_with_a_value_of_another_kind_is_refused(tmp_path, value):
    for place in (
        lambda stored: (stored["classes"][1], "id"),
        lambda stored: (stored["classes"][1], "colour"),
        lambda stored: (stored["bands"], "count"),
        lambda stored: (stored["training_pixels"][0]["grid"], "columns"),
    ):
        arrays, description = contents("svm")
        holder, key = place(description)
        holder[key] = value
        with pytest.raises(bandwise.BandwiseError):
            bandwise.load_model(write(tmp_path / "model", "svm", arrays, description))
