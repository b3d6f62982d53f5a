"""CSV points, and ENVI's regions of interest as text and XML."""

import numpy as np
import pytest
from pyproj import CRS

from bandwise import BandwiseError, read_labels
from bandwise.data.grid import Grid
from tests.label_files import GRID, named_pixels

POINTS = {(0, 1): "prés, sec", (2, 3): "water"}


@pytest.mark.parametrize(
    "text",
    [
        'x,y,class\n500015.5,5799995,"prés, sec"\n500035,5799975,water\n',
        "\ufeffX;Y;Class\r\n500015,5;5799995;prés, sec\r\n500.035,0;5.799.975;water\r\n;;\r\n",
        'May, plot 4\n\nID, Easting (m), Northing (m), LABEL\n1, 500015, 5799995, "prés, sec"\n'
        "\n2, 500035, 5799975, water \n3,,,water",
        "Species\tLatitude\tLong\nprés, sec\t52.350248\t15.00022\nwater\t52.350069\t15.000514\n",
        "sep=;\nrow;col;class;\n0;1;prés, sec;\n2;3;water;\n",
        'WKT,class\nPOINT (500015 5799995),"prés, sec"\n"POINT (500035 5799975)",water\n',
        'x,y,class\n15.00022,52.350248,"prés, sec"\n15.000514,52.350069,water\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.CSV").write_bytes(text.encode())
    assert named_pixels(read_labels(tmp_path / "a.CSV", GRID)) == POINTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2,water\n", "no header"),
        (b"", "no header"),
        (b"x,y,class\n", "no feature"),
        (b"id,x,y,class\n1,500015,5799995,\n2,500025,5799995,\n", "'class'.*is empty"),
        (b"id,x,y\n1,500015,5799995\n2,500025,5799995\n", "--label-field"),
        (b"x,y,class\n500015,5799995,a\n5O0015,5799995,b\n", "Line 3.*5O0015"),
        (b"x,y,class\n500015,5,5799995,a\n", "Line 2.*more cells"),
        (b'x,y,class\n500015,5799995,"a\n500025,5799995,b\n', "quotes"),
        (b"x,y,class\n500015,5799995,pr\xe9s\n", "UTF-8"),
        (b"x,y,class\n5799995,500015,a\n", "swapped"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(BandwiseError, match=message):
        read_labels(tmp_path / "a.csv", GRID)


ROI_TEXT = """; ENVI Output of ROIs (4.8) [Tue Oct 31 19:11:26 2023]
; Number of ROIs: 2
; File Dimension: 30 x 20
;
; ROI name: water
; ROI rgb value: {0, 255, 255}
; ROI npts: 3
;
; ROI name: grass: dry
; ROI rgb value: {1, 2, 3}
; ROI npts: 1
;    ID     X    Y    B1
      1     1    1  0.25
      2     2    1  0.25
      3    30   20  0.25

      1     7    3  0.50
"""


def ring(coordinates):
    return f"<LinearRing><Coordinates>\n{coordinates}\n</Coordinates></LinearRing>"


def roi_xml(system, *regions):
    body = "".join(
        f'<Region name="{name}" color="1,2,3"><GeometryDef><CoordSysStr>{system}</CoordSysStr>'
        f"{shapes}</GeometryDef></Region>"
        for name, shapes in regions
    )
    return f'<?xml version="1.0" encoding="UTF-8"?><RegionsOfInterest>{body}</RegionsOfInterest>'


ROI_XML = roi_xml(
    "none",
    (
        "pond",
        f"<Polygon><Exterior>{ring('4 0 7 0 7 3 4 3 4 0')}</Exterior>"
        f"<Interior>{ring('5 1 6 1 6 2 5 2 5 1')}</Interior></Polygon>",
    ),
    ("mast", "<Point><Coordinates>10.5 2.5</Coordinates></Point>"),
)


def test_roi_text_counts_from_one_and_groups_touching_pixels(tmp_path):
    (tmp_path / "a.txt").write_text(ROI_TEXT)
    labels = read_labels(tmp_path / "a.txt", GRID)
    water = dict.fromkeys([(0, 0), (0, 1), (19, 29)], "water")
    assert named_pixels(labels) == water | {(2, 6): "grass: dry"}
    assert [(c.id, c.colour) for c in labels.legend] == [(1, (0, 255, 255)), (2, (1, 2, 3))]
    assert labels.groups.tolist() == [0, 0, 1, 2]
    with pytest.raises(BandwiseError, match=r"20 x 30.*40 x 30"):
        read_labels(tmp_path / "a.txt", Grid(40, 30))
    (tmp_path / "a.txt").write_text(ROI_TEXT.rsplit("\n\n", 1)[0])
    with pytest.raises(BandwiseError, match="counts 4 pixels, and it lists 3"):
        read_labels(tmp_path / "a.txt", GRID)


def test_roi_xml_in_pixels_and_on_the_ground(tmp_path):
    path = tmp_path / "a.xml"
    path.write_text(ROI_XML)
    pond = {(r, c): "pond" for r in range(3) for c in range(4, 7) if (r, c) != (1, 5)}
    assert named_pixels(read_labels(path, GRID)) == pond | {(2, 10): "mast"}

    corners = ring("500000 5800000 500020 5800000 500020 5799990 500000 5799990")
    polygon = f"<Polygon><Exterior>{corners}</Exterior></Polygon>"
    path.write_text(roi_xml(CRS(32633).to_wkt("WKT1_ESRI"), ("pond", polygon)))
    assert named_pixels(read_labels(path, GRID)) == {(0, 0): "pond", (0, 1): "pond"}

    path.write_text(
        '<RegionsOfInterest><Region name="a"><PixelDef><Coordinates>25 2 26 2</Coordinates>'
        "</PixelDef></Region></RegionsOfInterest>"
    )
    assert named_pixels(read_labels(path, GRID)) == {(2, 25): "a", (2, 26): "a"}


def test_limits_on_xml_and_declared_sizes(tmp_path, monkeypatch):
    (tmp_path / "a.xml").write_text(
        '<!DOCTYPE r [<!ENTITY a "aaaa">]><RegionsOfInterest>&a;</RegionsOfInterest>'
    )
    with pytest.raises(BandwiseError, match="entities"):
        read_labels(tmp_path / "a.xml", GRID)
    monkeypatch.setattr("bandwise.io.labels.envi_roi.MAX_XML_BYTES", 10)
    with pytest.raises(BandwiseError, match="limit"):
        read_labels(tmp_path / "a.xml", GRID)
    (tmp_path / "a.txt").write_text(ROI_TEXT.replace("npts: 3", f"npts: {10**15}"))
    with pytest.raises(BandwiseError, match="limit"):
        read_labels(tmp_path / "a.txt", GRID)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", ROI_TEXT),
        ("a.xml", ROI_XML),
        ("a.csv", "x;y;class\n500015,5;5799995;a\n500035;5799975;7\n"),
    ],
    ids=["text", "xml", "csv"],
)
def test_damage_gives_labels_or_a_message(tmp_path, name, text):
    rng = np.random.default_rng(0)
    scraps = [
        b"",
        b"-",
        b"9" * 400,
        b"1e308",
        b"nan",
        b"\xff",
        b"\0",
        b"\n",
        b'"',
        b"<",
        b";",
        b" ",
    ]
    refusals = []
    for _ in range(200):
        damaged = bytearray(text.encode())
        for place in rng.integers(len(damaged), size=rng.integers(1, 3)):
            damaged[place : place + rng.choice([0, 1, 5, 40])] = scraps[rng.integers(len(scraps))]
        (tmp_path / name).write_bytes(damaged)
        try:
            labels = read_labels(tmp_path / name, GRID)
        except BandwiseError as error:
            refusals.append(str(error))
        else:
            assert 0 < np.count_nonzero(labels.to_array() != labels.legend.nodata) == len(labels)
    assert 0 < len(refusals) < 200
    assert all(name in message for message in refusals)
