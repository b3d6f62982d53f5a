"""Remake the manual's pictures by following its guides. Needs Chromium.

python -m docs.pictures.make [GUIDE...]
"""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rasterio
from PIL import Image

import bandwise
from bandwise.report.figures import figure, paint
from tests.browser import open_page
from tests.labelling import User, browsing, labelling
from tests.test_guides import DOCS, follow


def save(name, png, width=1400):
    """With a palette, which makes the file about a third of the size."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.thumbnail((width, 10 * width))
    small = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE)
    small.save(DOCS / "pictures" / f"{name}.png", optimize=True)


def photograph(name, report, first, last, width=1100):
    """A report, from the top of one element to the bottom of another."""
    with open_page(report, width) as page:
        top, end = (page.locator(own).first.bounding_box() for own in (first, last))
        y = max(top["y"] - 12, 0)
        clip = {"x": 0, "y": y, "width": width, "height": end["y"] + end["height"] - y}
        save(name, page.screenshot(clip=clip, full_page=True))


def first_map(folder):
    save("preview", (folder / "check.png").read_bytes(), 760)
    photograph("report", folder / "result/report.html", ".headline", ".with-legend")


def labelling_page(folder):
    files = bandwise.example(folder)
    inputs = files.flight, "--labels", files.fields
    with browsing() as browser, labelling(*inputs) as (_, address):
        user = User(browser, address, (1280, 860))
        user.page.wait_for_selector(".class-map.final")
        user.page.wait_for_selector(".figure:not(.stale)")
        user.page.mouse.move(*user.screen(69, 69))
        user.page.wait_for_timeout(3000)
        save("labelling", user.page.screenshot())


def survey(folder):
    photograph("survey", folder / "mosaic/report.html", ".with-legend", ".with-legend")


def laboratory(folder):
    photograph("laboratory", folder / "fruit/report.html", ".contact", ".contact")


def library(folder):
    photograph("library", folder / "from-library/report.html", ".headline", ".with-legend")


def next_flight(folder):
    legend = bandwise.load_model(folder / "result/model.safetensors").fitted.legend
    maps = {"result/map": "In the training light", "as-it-is": "Hazy", "corrected": "Corrected"}
    with figure(5.4, 4.6) as drawn:
        for axes, (name, title) in zip(drawn.subplots(1, 3), maps.items(), strict=True):
            with rasterio.open(folder / f"{name}.tif") as file:
                axes.imshow(paint(file.read(1)[:, -55:], legend), interpolation="nearest")
            axes.set_title(title)
            axes.set_axis_off()
        drawn.savefig(png := io.BytesIO(), format="png")
    save("next-flight", png.getvalue())


def areas(folder):
    photograph("areas", folder / "check.html", ".with-legend", ".with-legend")


PICTURES = {
    "first-map": first_map,
    "labelling": labelling_page,
    "survey": survey,
    "laboratory": laboratory,
    "library": library,
    "next-flight": next_flight,
    "areas": areas,
}

if __name__ == "__main__":
    for guide in sys.argv[1:] or PICTURES:
        with TemporaryDirectory() as name:
            run = follow(DOCS / f"{guide}.md", Path(name))
            print(f"{guide}:\n{run.stderr}{run.stdout}")
            run.check_returncode()
            PICTURES[guide](Path(name))
