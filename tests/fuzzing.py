"""Feed damaged files to the project's own parsers: python -m tests.fuzzing SECONDS [TARGET...]

A parser may read a file or raise BandwiseError. Any other exception, or a slow call, is printed
once, and the file is kept. This is too slow for the test suite: turn each finding into a test.
"""

import json
import logging
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import safetensors.numpy
from pyproj import CRS

import bandwise
from bandwise.models.file import _checksum
from tests.cube_files import noise, write_envi, write_gdal
from tests.label_files import GRID

SLOW_SECONDS = 3
SCRAPS = [
    *(b"", b"-1", b"0", b"1e999", b"nan", b"-inf", b"9" * 30, b"1e-320", b"2147483648", b"0.5"),
    *(
        b"null",
        b"true",
        b"[]",
        b"{}",
        b'""',
        b"[[]]",
        b"\0",
        b"\xff",
        b"\r",
        "\u0663\u00b2".encode(),
    ),
    *(bytes([mark]) for mark in b"{}[]=;,\"'<>/\n\t .-e*~"),
]
TOKEN = re.compile(rb'"[^"\n]*"|[-+.\w]+')
ZONE = CRS(32633).to_wkt("WKT1_ESRI")
VALUES = noise()


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        spans = [match.span() for match in TOKEN.finditer(data)] or [(0, 0)]
        at, (start, stop) = rng.randrange(len(data) + 1), rng.choice(spans)
        other = data[slice(*rng.choice(spans))]
        lines = data.split(b"\n")
        lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
        data = rng.choice(
            [
                *[data[:start] + rng.choice(SCRAPS) + data[stop:]] * 4,
                data[:start] + other + data[stop:],
                data[:at] + rng.choice(SCRAPS) + data[at + rng.choice([0, 1, 9, 10**6]) :],
                b"\n".join(lines),
            ]
        )
    return data


def read_cube(path):
    cube = bandwise.open_cube(path)
    json.dumps(cube.describe(), allow_nan=False)
    cube.spectra(cube.grid.window)


def envi_header(folder):
    fields = {
        "wavelength": range(400, 1000, 100),
        "wavelength_units": "nm",
        "bbl": [1, 1, 0, 1, 1, 1],
        "data_gain_values": [0.5] * 6,
        "data_ignore_value": 7,
        "reflectance_scale_factor": 100,
        "map_info": "{UTM, 1, 1, 500000, 5800000, 10, 10, 33, North, WGS-84, rotation=12}",
        "coordinate_system_string": f"{{{ZONE}}}",
    }
    return write_envi(folder / "x.img", VALUES, **fields), read_cube


def tiff_header(folder):
    header, _ = envi_header(folder)
    write_gdal(folder / "other.tif", VALUES).replace(folder / "x.img")
    return header, read_cube


def read_labels(path):
    json.dumps(bandwise.read_labels(path, GRID).summary(), allow_nan=False)


def class_header(folder):
    fields = {"class_names": ["Unclassified", "a", "b"], "class_lookup": [0, 9, 200] * 3}
    ids = noise((20, 30, 1), "u1") % 3
    return write_envi(folder / "x.img", ids, data_ignore_value=0, **fields), read_labels


def labels(name, text):
    def target(folder):
        (folder / name).write_text(text, "utf-8")
        return folder / name, read_labels

    return target


def manifest(folder):
    for name in "ab":
        write_gdal(folder / f"{name}.tif", noise(seed=ord(name)))
    np.save(folder / "ids.npy", VALUES[..., 0] % 3)
    (path := folder / "x.csv").write_text(
        'Title\ncube,class,group,labels,mask,white\na.tif,x,1,,none,\n"b.tif",,2,ids.npy,,none\n'
    )
    return path, bandwise.info


def model_file(name, **settings):
    def target(folder):
        values = noise((12, 12, 6))
        bandwise.fit(values, 1 + (values[..., 0] > 99), name, **settings).save(folder / "model")
        with safetensors.safe_open(folder / "model", "numpy") as file:
            header = file.metadata()
        whole = safetensors.numpy.load_file(folder / "model")
        (folder / "model.json").write_text(header["model"])

        def read(path):
            """With a checksum that fits, so that the damage reaches the parser."""
            text, arrays = path.read_text(errors="replace"), dict(whole)
            rng = random.Random(text)
            if text != header["model"] and rng.random() < 0.3:
                key, text = rng.choice(sorted(arrays)), header["model"]
                damaged = np.frombuffer(bytearray(arrays[key].tobytes()), np.uint8)
                if len(damaged):
                    damaged[rng.randrange(len(damaged))] = rng.randrange(256)
                arrays[key] = damaged.view(arrays[key].dtype).reshape(arrays[key].shape)
            sealed = header | {"model": text, "crc32": _checksum(text, arrays)}
            safetensors.numpy.save_file(arrays, folder / "model", sealed)
            model = bandwise.load_model(folder / "model")
            known = [*model.classes, model.unknown, model.nodata]
            assert np.isin(model.predict(values), known).all()

        return folder / "model.json", read

    return target


TARGETS = {
    "envi-header": envi_header,
    "tiff-header": tiff_header,
    "class-header": class_header,
    "roi-text": labels(
        "x.txt",
        "; File Dimension: 30 x 20\n; ROI name: a\n; ROI rgb value: {255, 0, 0}\n; ROI npts: 2\n"
        "; ROI name: b\n; ROI npts: 1\n; ID X Y B1\n 1 3 4 9\n 2 4 4 9\n\n 1 20 10 9\n",
    ),
    "roi-xml": labels(
        "x.xml",
        f'<RegionsOfInterest>\n<Region name="a" color="255,0,0"><PixelDef><SpatialRef>coordSys='
        f"{{{ZONE}}} tiePoint=0,0,500000,5800000 pixelSize=20,20 dims=8,5 rotation=5</SpatialRef>"
        "<Coordinates>2 1 3 1</Coordinates></PixelDef></Region>\n</RegionsOfInterest>",
    ),
    "roi-shapes": labels(
        "x.xml",
        '<RegionsOfInterest>\n<Region name="b"><GeometryDef><CoordSysStr>none</CoordSysStr>\n'
        "<Polygon><Exterior><Coordinates>1 1 9 1 9 9 1 1</Coordinates></Exterior></Polygon>\n"
        "<LineString><Coordinates>1 12 9 15</Coordinates></LineString>\n"
        "<Point><Coordinates>20 2</Coordinates></Point>\n</GeometryDef></Region>"
        "</RegionsOfInterest>",
    ),
    "points": labels("x.csv", 'Title\nx;y;class;id\n500015,5;5799985;"a";1\n500105;5799905;b;2\n'),
    "wkt": labels("x.csv", 'wkt,cover\n"LINESTRING (500015 5799985, 500095 5799905)",3\n'),
    "napari": labels(
        "x.csv",
        "index,shape-type,vertex-index,axis-0,axis-1,label\n"
        + "".join(f"0,ellipse,0,{at},a\n" for at in ("2,2", "2,9", "9,9", "9,2")),
    ),
    "labelme": labels(
        "x.json",
        '{"imageHeight": 20, "imageWidth": 30, "imagePath": "x.png", "shapes": [\n'
        '{"label": "a", "shape_type": "polygon", "points": [[1, 1], [19, 1], [19, 19]]},\n'
        '{"label": "b", "shape_type": "circle", "points": [[15, 5], [16, 6]], "group_id": 1}]}',
    ),
    "manifest": manifest,
    "auto-model": model_file("auto"),
    "svm-model": model_file("svm"),
    "forest-model": model_file("random-forest", trees=3),
}


def fuzz(name, seconds, folder):
    folder.mkdir()
    path, read = TARGETS[name](folder)
    read(path)
    whole, rng, findings = path.read_bytes(), random.Random(), set()
    runs, accepted, end = 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        path.write_bytes(data := mutated(whole, rng))
        runs, start, finding = runs + 1, time.process_time(), None
        try:
            read(path)
            accepted += 1
        except bandwise.BandwiseError:
            pass
        except Exception as error:  # noqa: BLE001
            frames = traceback.extract_tb(error.__traceback__)
            last = [
                frame for frame in frames if "bandwise" in frame.filename or frame is frames[0]
            ][-1]
            finding, said = f"{type(error).__name__} at {last.filename}:{last.lineno}", error
        if time.process_time() - start > SLOW_SECONDS:
            finding, said = "Slow", f"{time.process_time() - start:.0f} s"
        if finding and finding not in findings:
            findings.add(finding)
            (kept := folder / f"finding-{len(findings)}").write_bytes(data)
            print(f"  {finding}: {str(said)[:100]} ({kept})", flush=True)
    print(f"{name}: {runs} files, {accepted} read, {len(findings)} findings", flush=True)
    return len(findings)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    root = Path(tempfile.mkdtemp(prefix="bandwise-fuzz-"))
    sys.exit(any([fuzz(name, float(sys.argv[1]), root / name) for name in sys.argv[2:] or TARGETS]))  # noqa: C419
