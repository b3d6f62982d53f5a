import socket

import numpy as np
import pytest

import bandwise
from bandwise.io.open_cube import open_cube
from bandwise.mapping import cluster as connection
from bandwise.mapping.cluster import bounded, connect
from bandwise.mapping.engine import map_to_arrays
from bandwise.mapping.store import TileStore
from tests.cluster import cluster  # noqa: F401
from tests.mapping.stubs import names_in, read_band, write_geotiff

distributed = pytest.importorskip("distributed")


def test_a_worker_killed_in_mid_run_changes_nothing(cli, scene, cluster, tmp_path, monkeypatch):  # noqa: F811
    cube = write_geotiff(tmp_path / "tall.tif", np.tile(scene.values, (8, 1, 1)))
    write, written = TileStore.write, []

    def write_and_kill(self, tile, values):
        write(self, tile, values)
        written.append(tile)
        if len(written) == 30:
            cluster.workers[0].kill()

    monkeypatch.setattr(TileStore, "write", write_and_kill)
    out = tmp_path / "out" / "map.tif"
    options = ["--scheduler", cluster.address, "--tile-size", 24]
    assert cli("predict", scene.model, cube, "--out", out, *options).status == 0
    assert cluster.workers[0].poll() is not None
    assert len(written) == len(set(written)) > 100
    np.testing.assert_array_equal(read_band(out), map_to_arrays(open_cube(cube), scene.fitted).ids)
    assert names_in(out.parent) == ["map.tif", "map.tif.aux.xml"]

    with connect(cluster.address) as client:
        [plugins] = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        assert not [name for name in plugins if name.startswith("bandwise")]
        drawn = []

        def submit(number):
            drawn.append(number)
            return client.submit(abs, number)

        for finished, (number, result) in enumerate(bounded(client, submit, range(-20, 0))):
            assert result == -number
            assert len(drawn) - finished <= 2
        assert finished == 19


def test_local_workers_give_the_same_map_with_a_halo(cli, scene, tmp_path):
    ids = np.where(np.indices((96, 120)).sum(0) % 20 == 0, scene.mapped.ids, 0)
    model = bandwise.fit(scene.cube, ids, "cnn2d", epochs=1, patch=7, components=4, device="cpu")
    model.save(tmp_path / "model.safetensors")
    expected = map_to_arrays(open_cube(scene.cube), model.fitted)
    out = tmp_path / "map.tif"
    options = ["--scheduler", "local", "--tile-size", 20, "--confidence", "--device", "cpu"]
    result = cli("predict", tmp_path / "model.safetensors", scene.cube, "--out", out, *options)
    assert (result.status, result.err) == (0, f"100% of {scene.cube} is familiar to the model.\n")
    assert (read_band(out) != expected.ids).sum() <= 2
    confidence = read_band(tmp_path / "map-confidence.tif")
    np.testing.assert_allclose(confidence, expected.confidence, atol=1e-5)


def test_an_absent_scheduler_gets_one_message(cli, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = cli("predict", scene.model, scene.cube, "--out", tmp_path, "--scheduler", address)
    assert (result.status, f"Cannot reach a Dask scheduler at {address}" in result.err) == (1, True)
    assert names_in(tmp_path) == []
