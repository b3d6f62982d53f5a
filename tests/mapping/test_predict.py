import errno
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rasterio.shutil

from bandwise.io.names import distinct_stems
from bandwise.mapping import geotiff
from bandwise.mapping.store import TileStore
from bandwise.mapping.workspace import workspace
from bandwise.models.file import save_model
from bandwise.workflows.predict import predict
from tests.campaigns import read_table
from tests.mapping.stubs import names_in, read_band, write_geotiff


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "map.tif"


@pytest.fixture
def fail_after(monkeypatch):
    """Make the store raise an error once, after it has taken this many tiles."""

    def arrange(count, error):
        write, taken = TileStore.write, []

        def failing(self, tile, values):
            taken.append(tile)
            if len(taken) == count + 1:
                raise error
            write(self, tile, values)

        monkeypatch.setattr(TileStore, "write", failing)
        return taken

    return arrange


def test_predict_writes_its_outputs_and_nothing_else(cli, scene, out):
    result = cli(
        "predict", scene.model, scene.cube, "--out", out, "--confidence", "--probabilities"
    )
    assert (result.status, result.err) == (0, f"100% of {scene.cube} is familiar to the model.\n")
    written = ["map-confidence.tif", "map-probabilities.tif", "map.tif", "map.tif.aux.xml"]
    assert names_in(out.parent) == written
    assert result.out.splitlines()[0] == str(out)
    np.testing.assert_array_equal(read_band(out), scene.mapped.ids)
    confidence = read_band(out.with_name("map-confidence.tif"))
    np.testing.assert_allclose(confidence, scene.mapped.confidence, atol=1e-4)
    again = cli("predict", scene.model, scene.cube, "--out", out, "--overwrite")
    assert "map-confidence.tif is from an earlier run" in again.err


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("m.hdr", ["m.hdr", "m.img", "m.img.aux.xml"]),
        ("m.png", ["m.pgw", "m.png", "m.png.aux.xml"]),
        ("m.gpkg", ["m.gpkg"]),
    ],
)
def test_the_ending_chooses_the_format(cli, scene, tmp_path, name, files):
    command = ["predict", scene.model, scene.cube, "--out", tmp_path / name, "--min-pixels", 4]
    assert cli(*command).status == cli(*command, "--overwrite").status == 0
    assert names_in(tmp_path) == files


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--memory", "50MB"], "needs about"),
        (["--memory", "plenty"], "such as 2GB"),
        (["--device", "gpu"], "Unknown device"),
        (["--format", "png"], "contradicts"),
        (["--plugin", "absent.py"], "no plug-in file"),
        (["--exclude", "300"], "300"),
    ],
)
def test_mistakes_are_refused_before_any_work(cli, scene, out, options, words):
    result = cli("predict", scene.model, scene.cube, "--out", out, *options)
    assert result.status == 1
    assert words in result.err
    assert not out.parent.exists()


def test_an_existing_output_needs_overwrite_and_its_stale_overviews_go(cli, scene, out):
    out.parent.mkdir()
    for name in ("map.tif", "map.tif.ovr"):
        out.with_name(name).write_bytes(b"old")
    command = ["predict", scene.model, scene.cube, "--out", out]
    assert "--overwrite" in cli(*command).err
    assert out.read_bytes() == b"old"
    assert cli(*command, "--overwrite").status == 0
    assert names_in(out.parent) == ["map.tif", "map.tif.aux.xml"]
    out.unlink()
    assert cli(*command).status == 0


def test_an_input_is_never_overwritten(cli, scene, tmp_path):
    cube = shutil.copy(scene.cube, tmp_path)
    rasterio.shutil.copy(cube, tmp_path / "raw.img", driver="ENVI")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for cubes, out in [
        ([cube], cube),
        ([tmp_path / "raw.img", cube], tmp_path),
        ([tmp_path / "raw.img"], tmp_path / "raw.hdr"),
    ]:
        result = cli("predict", scene.model, *cubes, "--out", out, "--overwrite")
        assert "one of the inputs" in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_brighter_flight_is_corrected(cli, scene, tmp_path, out):
    cube = write_geotiff(tmp_path / "bright.tif", scene.values * 2)
    result = cli("predict", scene.model, cube, "--out", out)
    assert result.status == 0
    assert "Corrected the light" in result.err
    assert (read_band(out) == scene.mapped.ids).mean() > 0.99


def test_a_mask_limits_the_map(cli, scene, tmp_path, out):
    inside = np.zeros((96, 120, 1), np.uint8)
    inside[:30] = 1
    mask = write_geotiff(tmp_path / "mask.tif", inside)
    assert cli("predict", scene.model, scene.cube, "--out", out, "--mask", mask).status == 0
    np.testing.assert_array_equal(read_band(out), scene.mapped.ids * inside[..., 0])


KILLED = """
import os, sys
from bandwise.cli.app import main
from bandwise.mapping.store import TileStore

write, taken = TileStore.write, []
def write_then_die(self, tile, values):
    write(self, tile, values)
    taken.append(tile.pixels)
    if sum(taken) >= 0.6 * 96 * 120:
        os._exit(9)
TileStore.write = write_then_die
main()
"""


def test_a_killed_run_continues_without_repeating_tiles(scene, out, fail_after):
    arguments = ["predict", scene.model, scene.cube, "--out", out, "--tile-size", "24"]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments], check=False).returncode == 9
    assert not out.exists()
    computed = fail_after(1000, None)
    [result] = predict(scene.model, scene.cube, out, tile_size=24)
    assert result.summary.reused_pixels >= 0.6 * 96 * 120
    assert sum(tile.pixels for tile in computed) + result.summary.reused_pixels == 96 * 120
    np.testing.assert_array_equal(read_band(out), scene.mapped.ids)
    assert names_in(out.parent) == ["map.tif", "map.tif.aux.xml"]


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1, "free some disk space"),
        (KeyboardInterrupt(), 130, "Stopped"),
    ],
)
def test_a_full_disk_or_ctrl_c_keeps_tiles_and_the_old_map(
    cli, scene, out, fail_after, error, status, words
):
    out.parent.mkdir()
    out.write_bytes(b"old")
    command = ["predict", scene.model, scene.cube, "--out", out, "--overwrite"]
    fail_after(10, error)
    result = cli(*command, "--tile-size", 24)
    assert (result.status, words in result.err, out.read_bytes()) == (status, True, b"old")
    assert "Resuming: 50%" in cli(*command, "--tile-size", 17).err
    np.testing.assert_array_equal(read_band(out), scene.mapped.ids)


@pytest.mark.parametrize("name", ["m.tif", "m.png", "m.hdr", "m.gpkg"])
def test_a_disk_that_fills_under_gdal_is_noticed(cli, scene, tmp_path, monkeypatch, name):
    resource = pytest.importorskip("resource")
    limits, usage = resource.getrlimit(resource.RLIMIT_FSIZE), shutil.disk_usage

    def fill_disk(path):
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
        return usage(path)

    monkeypatch.setattr(geotiff.shutil, "disk_usage", fill_disk)
    try:
        result = cli("predict", scene.model, scene.cube, "--out", tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.status, "free some disk space" in result.err) == (1, True)
    assert names_in(tmp_path) == [f".{name}.bandwise"]


@pytest.mark.parametrize("change", ["cube", "model", "layers", "damage"])
def test_stale_or_damaged_tiles_are_not_used(scene, tmp_path, out, fail_after, change):
    cube, model = shutil.copy(scene.cube, tmp_path), scene.model
    fail_after(10, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        predict(model, cube, out, tile_size=24)
    if change == "cube":
        os.utime(cube, (1, 1))
    elif change == "model":
        save_model(replace(scene.fitted, seed=1), model := tmp_path / "other.safetensors")
    elif change == "damage":
        tiles = out.with_name(".map.tif.bandwise") / "tiles"
        (tiles / "ids").write_bytes(bytes(96 * 120))
        with next(tiles.glob("*.journal")).open("ab") as journal:
            journal.write(b"\xff" * 50)
    [result] = predict(model, cube, out, tile_size=24, confidence=change == "layers")
    assert result.summary.reused_pixels == 0
    np.testing.assert_array_equal(read_band(out), scene.mapped.ids)


def test_a_second_run_at_one_output_is_refused(cli, scene, out):
    with workspace(out) as first:
        (first.staged / "half").touch()
        result = cli("predict", scene.model, scene.cube, "--out", out, "--overwrite")
        assert (result.status, "Another run" in result.err) == (1, True)
        assert names_in(first.staged) == ["half"]
    assert names_in(out.parent) == []


def test_one_bad_cube_fails_alone_and_a_rerun_maps_only_that(cli, scene, tmp_path):
    for flight in "abc":
        write_geotiff(tmp_path / flight / "raw.tif", scene.values)
    (tmp_path / "b" / "raw.tif").write_bytes(b"not a cube")
    maps = tmp_path / "maps"
    command = ["predict", scene.model, tmp_path / "?" / "*.tif", "--out", maps]
    result = cli(*command)
    assert (result.status, "1 of 3 cubes" in result.err) == (1, True)
    stamps = {path.name: path.stat().st_mtime_ns for path in maps.glob("*.tif")}
    assert sorted(stamps) == ["a_raw.tif", "c_raw.tif"]

    assert "--overwrite" in cli(*command, "--min-pixels", 3).err
    write_geotiff(tmp_path / "new.tif", scene.values).replace(tmp_path / "b" / "raw.tif")
    assert cli(*command).status == 0
    assert stamps == {name: (maps / name).stat().st_mtime_ns for name in stamps}
    written = [f"{x}_raw.tif{end}" for x in "abc" for end in ("", ".aux.xml")]
    assert names_in(maps) == [*written, "cubes.csv"]
    assert [row["pixels"] for row in read_table(maps / "cubes.csv")] == ["11220"] * 3
    np.testing.assert_array_equal(read_band(maps / "b_raw.tif"), scene.mapped.ids)
    assert "--overwrite" in cli(*command).err


@pytest.mark.parametrize(
    ("sources", "stems"),
    [
        (["a/raw.hdr", "b/raw.hdr", "b/other.hdr"], ["a_raw", "b_raw", "other"]),
        (["1/x/raw.hdr", "2/x/RAW.hdr"], ["1_x_raw", "2_x_RAW"]),
        (["raw.hdr", "raw.tif"], ["raw_hdr", "raw_tif"]),
        (["d/x.tif", "e/x-confidence.tif"], ["d_x", "e_x-confidence"]),
        (["https://example.org/my%20cube.tif?key=1"], ["my cube"]),
        (["s3://b/x.tif?v=1", "s3://b/x.tif?v=2"], ["x_tif_1", "x_tif_2"]),
    ],
)
def test_output_names_are_short_and_distinct(sources, stems):
    assert distinct_stems(sources, ["", "-confidence"]) == stems


@pytest.fixture
def served(scene):
    """The cube's address on a loopback server that answers range requests."""
    data = scene.cube.read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if self.path != "/cube.tif":
                self.send_error(404)
                return b""
            asked = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
            first = int(asked[0])
            body = data[first : int(asked[1] or len(data)) + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Accept-Ranges", "bytes")
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/cube.tif"
        server.shutdown()


def test_a_cube_may_be_a_url(scene, served, out):
    # In another process: GDAL holds the interpreter lock during some requests.
    command = [sys.executable, "-m", "bandwise", "predict", scene.model, served, "--out", out]
    subprocess.run(command, check=True, env=os.environ | {"no_proxy": "127.0.0.1"}, timeout=120)
    np.testing.assert_array_equal(read_band(out), scene.mapped.ids)
