import numpy as np
import pytest

import bandwise
from bandwise.data.composite import composite_bands, composite_values


def test_the_sample_files_are_the_bundled_scene(tmp_path, cli):
    assert "bandwise classify" in cli("example", tmp_path / "first").out
    files = bandwise.example(tmp_path / "second")
    flight, bundled = bandwise.open_cube(files.flight), bandwise.open_cube("indian-pines")
    assert np.array_equal(flight.read(), bundled.read())
    assert flight.wavelengths_nm == bundled.wavelengths_nm
    assert "UTM zone 16N" in flight.grid.crs

    published = bandwise.read_labels("indian-pines", bundled)
    reference, fields = (bandwise.read_labels(file, flight) for file in files[2:0:-1])
    assert np.array_equal(reference.to_array(), published.to_array())
    assert reference.legend.names == fields.legend.names == published.legend.names
    assert np.array_equal(published.to_array()[fields.rows, fields.columns], fields.ids)
    valid = bandwise.open_cube(files.flight, mask=files.area).spectra(flight.grid.window)[1]
    assert np.array_equal(valid, published.to_array() > 0)
    assert set(fields.groups_per_class) <= {3, 4}
    again = bandwise.read_labels(tmp_path / "first/fields.gpkg", flight)
    assert np.array_equal(again.flat, fields.flat)

    with pytest.raises(bandwise.BandwiseError, match="--overwrite"):
        bandwise.example(tmp_path / "second")


def test_the_other_guides_files(tmp_path):
    (own := tmp_path / "library/spectra.csv").parent.mkdir()
    own.write_text("mine")
    with pytest.raises(bandwise.BandwiseError, match="--overwrite"):
        bandwise.example(tmp_path)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [own]

    flight = bandwise.open_cube(bandwise.example(tmp_path, overwrite=True).flight)
    line = bandwise.open_cube(tmp_path / "survey/line2.tif")
    assert np.allclose(line.read(), 1.1 * flight.read()[:, 45:100], atol=0.5, rtol=1e-6)
    assert line.grid.transform @ (0, 0) == flight.grid.transform @ (45, 0)
    rows = bandwise.tabulate(tmp_path / "reference.tif", zones=tmp_path / "survey/parcels.gpkg")
    assert sum(row["pixels"] for row in rows) == 10_249

    counts, white, dark = (
        tmp_path / f"laboratory/{name}.hdr" for name in ("belt", "white", "dark")
    )
    capture = bandwise.open_cube(counts, white=white, dark=dark)
    reflectance = capture.spectra(capture.grid.window)[0][..., composite_bands(capture)]
    assert np.allclose(composite_values(capture, 3), reflectance[::3, ::3])
