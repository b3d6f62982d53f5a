import numpy as np
import pytest
from affine import Affine
from pyproj import CRS

from bandwise.data.grid import Grid
from bandwise.report.canvas import Canvas

UTM = Affine.translation(500_000, 5_800_000)


def grid(transform, code=32633, shape=(40, 50)):
    return Grid(*shape, transform, CRS.from_epsg(code).to_wkt())


@pytest.mark.parametrize(
    "own",
    [
        Grid(40, 50),
        Grid(3000, 20),
        grid(UTM @ Affine.scale(2, 2)),
        grid(UTM @ Affine.rotation(33) @ Affine.scale(2, -3)),
        grid(Affine(1e-4, 0, -22, 0, -1e-4, 64), 4326),
    ],
)
def test_a_pixel_is_drawn_where_it_is_located(own):
    canvas = Canvas.of([own])
    quadrants = 2 * (np.arange(own.rows)[:, None] >= own.rows / 2) + 1
    quadrants = quadrants + (np.arange(own.columns) >= own.columns / 2)
    sheet = canvas.draw([(own, np.dstack([quadrants] * 4).astype(np.uint8), (1, 1))])
    rows, columns = np.array([[1, 1, 4, 4], [1, 4, 1, 4]]) * np.array(own.shape)[:, None] / 5
    across, down = canvas.locate(own, rows, columns)
    at = (down * sheet.shape[0]).astype(int), (across * sheet.shape[1]).astype(int)
    assert sheet[at][:, 0].tolist() == [1, 2, 3, 4]
    assert 0.7 < canvas.aspect < 2.3


def test_a_south_up_grid_is_turned_north_up():
    own = grid(UTM @ Affine.scale(2, 2))
    assert Canvas.of([own]).locate(own, [0, 40], [0, 0])[1].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("own", "metres", "north"),
    [
        (grid(UTM @ Affine.scale(2, -2)), 100, 0),
        # A degree of longitude is 55.8 km at 60 degrees north, where Web Mercator doubles lengths.
        (grid(Affine(2e-4, 0, 10, 0, -1e-4, 60), 4326), 558, 0),
        (grid(Affine(10, 0, 0, 0, -10, 8_399_738), 3857), 250.6, 0),
        (grid(Affine(10, 0, 1_000_000, 0, -10, 200_000), 2263), 152.4, 0),
        # To the right of the North Pole on a polar grid, north is to the left.
        (grid(Affine(1, 0, 2_200_000, 0, -1, 20), 3413), 50, -90),
    ],
)
def test_the_scale_bar_and_the_arrow_are_true_on_the_ground(own, metres, north):
    canvas = Canvas.of([own])
    bar = canvas.levels[0].bar
    assert float(bar.label.removesuffix(" m")) / bar.at == pytest.approx(metres, 0.005)
    assert canvas.survey.north == pytest.approx(north, abs=0.1)
