import json

import numpy as np
import pytest
import torch
from torch import nn

import bandwise
from bandwise.errors import BandwiseError
from bandwise.workflows.export import export
from tests.networks.small import patches_of, scene, trained

runtime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")


def opened(path):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options)
    stored = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(text) for key, text in stored.items()}


def assert_same_map(path, model, cube):
    session, facts = opened(path)
    patches = patches_of(cube, facts["patch"], facts["padding"])
    probabilities, ids = session.run(["probabilities", "class_id"], {"patches": patches})
    expected = model.predict_proba(cube).reshape(probabilities.shape)
    np.testing.assert_allclose(probabilities, expected, atol=2e-5)
    np.testing.assert_array_equal(ids, model.predict(cube).ravel())


# Between them: each kind of projection, two paddings and an even patch.
@pytest.mark.parametrize("name", ["cnn2d", "gaht", "ssmamba"])
def test_onnx_runtime_gives_the_engines_map(name, cli, tmp_path):
    model, (cube, _) = trained(name), scene()
    cube[7, 1], cube[7, 3], cube[9, 2, 5], cube[2, 2, 0] = -9999, 65535, np.inf, 0
    model.save(tmp_path / "model.safetensors")
    outcome = cli("export", tmp_path / "model.safetensors", "--out", tmp_path / "model.onnx")
    assert outcome == (0, f"{tmp_path / 'model.onnx'}\n", "")
    assert_same_map(tmp_path / "model.onnx", model, cube)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "model.safetensors"]


def test_the_file_names_its_classes_and_ignores_dropped_bands(tmp_path):
    cube, labels = scene()
    model = bandwise.fit(bandwise.open_cube(cube, exclude="1,5"), labels, "mlp", epochs=1)
    model.fitted.classifier.temperature = 0.3
    path = export(model, tmp_path / "model.onnx")
    session, facts = opened(path)
    assert session.get_inputs()[0].shape == ["batch", 18, 9, 9]
    assert dict(zip(facts["class_ids"], facts["class_names"], strict=True)) == model.classes
    assert facts["class_ids"] == [7, 14, 21]
    assert facts["used_bands"] == [1, 2, 3, *range(5, 18)]
    assert b"site-packages" not in path.read_bytes()
    cube[..., 4] = np.nan
    assert_same_map(path, model, cube)


def test_every_step_of_preparation_is_in_the_file(tmp_path):
    cube, labels = scene()
    steps = ["smooth", "continuum-removal", "absorbance", "derivative", "snv"]
    cube = np.abs(cube)
    model = bandwise.fit(
        bandwise.open_cube(cube, exclude="8-10"), labels, "mlp", prepare=steps, epochs=1
    )
    cube[3, 3, :6], cube[4, 4, 2], cube[5, 5] = -0.1, 0, np.nan
    path = export(model, tmp_path / "model.onnx")
    assert opened(path)[1]["prepare"] == steps
    assert_same_map(path, model, cube)


def test_a_model_that_is_no_network_is_refused_by_name(cli, tmp_path):
    bandwise.fit(*scene(), "svm", C=1, gamma=0.1).save(tmp_path / "model.safetensors")
    outcome = cli("export", tmp_path / "model.safetensors", "--out", tmp_path / "model.onnx")
    assert outcome.status == 1
    assert "the svm model" in outcome.err
    assert not (tmp_path / "model.onnx").exists()


def test_no_file_is_replaced_unasked(cli, tmp_path):
    source, out = tmp_path / "model.safetensors", tmp_path / "model.onnx"
    trained("mlp").save(source)
    out.write_bytes(b"mine")
    assert "--overwrite" in cli("export", source, "--out", out).err
    assert out.read_bytes() == b"mine"
    assert "one of the inputs" in cli("export", source, "--out", source, "--overwrite").err
    assert cli("export", source, "--out", out, "--overwrite").status == 0
    assert opened(out)[1]["model"] == "mlp"


class Around(nn.Module):
    def __init__(self, network, step):
        super().__init__()
        self.network, self.step = network, step

    def forward(self, patches):
        return self.step(self.network(patches))


def with_last_step(step):
    model = bandwise.fit(*scene(), "mlp", epochs=1)
    model.fitted.classifier.module = Around(model.fitted.classifier.module, step)
    return model


def test_a_tiny_added_constant_and_a_convolution_with_no_bias_survive(tmp_path):
    def step(logits):
        mixed = torch.conv3d(logits[..., None, None, None], torch.eye(3)[..., None, None, None])
        return mixed.flatten(1) + 0 / (0 * logits + 1e-8)

    model = with_last_step(step)
    assert_same_map(export(model, tmp_path / "model.onnx"), model, scene()[0])


@pytest.mark.parametrize(
    "step",
    [
        lambda logits: logits if logits.sum() > 0 else -logits,
        lambda logits: -logits if torch.compiler.is_compiling() else logits,
    ],
    ids=["cannot be traced", "is traced wrongly"],
)
def test_a_failed_export_is_refused_by_name_and_keeps_the_old_file(step, tmp_path, capsys):
    model, out = with_last_step(step), tmp_path / "model.onnx"
    out.write_bytes(b"old")
    capsys.readouterr()
    with pytest.raises(BandwiseError, match="Cannot export this mlp model") as refusal:
        export(model, out, overwrite=True)
    assert "\n" not in str(refusal.value)
    assert capsys.readouterr() == ("", "")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
