"""Strokes, pictures, maps and advice, without a browser."""

import io
import threading
import time

import numpy as np
import pytest
import shapely
from PIL import Image

import bandwise
from bandwise.app.features import Viewport
from bandwise.app.fit import Fit
from bandwise.app.live import Viewer
from bandwise.app.session import Session
from bandwise.app.strokes import shape_of
from bandwise.data.grid import Window
from bandwise.parallel import Cancelled, cancelled_by, thread_map
from tests.campaigns import write_line
from tests.label_files import block
from tests.scenes import fields

VALUES, IDS = fields(36, 48, bands=12)
WHOLE = Viewport(0, 1, Window(0, 0, 36, 48))


@pytest.fixture
def session(tmp_path):
    opened = Session.open([str(write_line(tmp_path / "c.tif", VALUES))], tmp_path / "l.gpkg")
    yield opened
    opened.close()


def label(session, ids):
    for own in ids:
        session.file.add_class(f"c{own}")
        for row, column in np.argwhere(IDS[3::12, 3::12] == own)[:2] * 12 + 5:
            session.file.paint(0, block(row, column, 3, 3), f"c{own}")


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(
    ("tool", "points", "size", "expected"),
    [
        ("point", [(4.9, 7.1)], 1, block(7, 4, 1, 1)),
        ("point", [(-1, 7)], 1, shapely.Polygon()),
        ("brush", [(4.1, 7.1)], 1, block(7, 4, 1, 1)),
        ("eraser", [(-9, 7.5), (99, 7.5)], 3, block(6, 0, 3, 48)),
        ("polygon", [(40, 30), (60, 30), (60, 50), (40, 50)], 1, block(30, 40, 6, 8)),
    ],
)
def test_a_stroke_covers_its_pixels_and_stops_at_the_edge(session, tool, points, size, expected):
    shape = shape_of(tool, np.array(points, float), size, session.features, 0)
    assert shape.symmetric_difference(expected).area == 0


def test_the_wand_fills_a_field_up_to_its_edges(session):
    shape = shape_of("wand", np.array([[18.0, 18.0]]), 1, session.features, 0)
    inside = shapely.contains_xy(shape, *np.indices(IDS.shape)[::-1] + 0.5)
    truth = IDS[6::12, 6::12].repeat(12, 0).repeat(12, 1)
    assert (truth[inside] == truth[18, 18]).mean() > 0.98
    assert inside[12:24, 12:24].mean() > 0.9


def test_a_distant_tile_shows_every_other_pixel_of_a_near_one(session):
    tile = Window(0, 0, 256, 256)
    for look in ("3", "9-5-1", "mnf"):
        near, far = (decoded(session.pictures.tile(look, Viewport(0, n, tile))) for n in (1, 2))
        np.testing.assert_array_equal(far[:128, :128], near[::2, ::2])
        assert (near[..., 3] > 0).sum() == IDS.size
    assert len(np.unique(decoded(session.pictures.tile("clusters", WHOLE))[..., 0])) >= 4


def test_the_draft_is_right_and_the_final_map_is_that_of_fit(session, tmp_path):
    label(session, [1, 2, 3, 4])
    colours = np.array([own.colour for own in session.file.snapshot.categories.entries])
    draft = Fit(session.features, session.file.snapshot).picture(
        WHOLE, confidence=False, final=False
    )
    assert (draft[..., :3] == colours[IDS.clip(1) - 1]).all(axis=2)[IDS > 0].mean() > 0.98

    session.live.follow(session.file.snapshot)
    session.live.show(viewer := Viewer(), WHOLE, confidence=False)
    while not (session.live.error or session.live.accuracy):
        time.sleep(0.02)
    assert (session.live.error, viewer.overlay.final) == (None, True)
    ids = bandwise.fit(tmp_path / "c.tif", tmp_path / "l.gpkg").predict(tmp_path / "c.tif")
    np.testing.assert_array_equal(decoded(viewer.overlay.picture)[..., :3], colours[ids - 1])
    estimate, (low, high) = session.live.accuracy[1]
    assert low <= estimate <= high


def test_advice_leads_to_the_unlabelled_class_and_to_a_slip(session):
    label(session, [1, 2, 3])
    places = Fit(session.features, session.file.snapshot).places
    assert IDS[6::12, 6::12][places[0].row // 12, places[0].column // 12] == 4
    row, column = np.argwhere(IDS[3::12, 3::12] == 1)[2] * 12 + 5
    session.file.paint(0, block(row, column, 1, 1), "c2")
    slip = Fit(session.features, session.file.snapshot).doubts[0]
    assert slip == (0, row, column, "c2, but looks like c1")


def test_cancelled_work_stops_at_its_next_item():
    stop, done = threading.Event(), []
    with pytest.raises(Cancelled), cancelled_by(stop):
        thread_map(lambda item: (done.append(item), stop.set()), range(1000))
    assert len(done) < 100
    assert thread_map(abs, [-1, -2]) == [1, 2]
