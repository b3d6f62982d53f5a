"""The real command: who is let in, and a whole sitting in headless Chromium."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

import bandwise
from tests.campaigns import write_line
from tests.labelling import CHROMIUM, User, browsing, labelling
from tests.scenes import fields

VALUES, IDS = fields(36, 48, bands=12, classes=2)
TAG = "<img src=x onerror=alert(1)>"
SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def ask(address, path, headers=None):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request("GET", path, headers=headers or {})
    reply = connection.getresponse()
    connection.close()
    return reply


def check_the_guard(process, address):
    listening = [own for own in psutil.Process(process.pid).net_connections() if not own.raddr]
    assert {own.laddr.ip for own in listening} == {"127.0.0.1"}
    first = f"/?{urlsplit(address).query}"
    cookie = {"Cookie": ask(address, first).headers["Set-Cookie"].partition(";")[0]}
    socket = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    for path, headers, status in [
        ("/", {}, 401),
        ("/?token=%C3%A9", {}, 401),
        ("/picture/0/1/0/0/0", {}, 401),
        ("/picture/0/1/0/0/0", cookie, 200),
        ("/picture/0/1/0/0/0", cookie | {"Sec-Fetch-Site": "same-site"}, 401),
        ("/picture/1/1/0/0/0", cookie, 422),
        ("/report", cookie, 404),
        (first, {"Host": "example.org"}, 403),
        (first, {"Origin": "http://127.0.0.1:1"}, 403),
        (socket, SOCKET, 403),
        (socket, SOCKET | cookie | {"Origin": "http://example.org"}, 403),
        (socket, SOCKET | cookie, 101),
    ]:
        assert ask(address, path, headers).status == status, (path, headers)


def test_a_sitting_from_no_label_to_the_report(tmp_path):
    """One test, since the server and the browser take seconds to start."""
    pytest.importorskip("nicegui")
    cube, labels = write_line(tmp_path / "c.tif", VALUES), tmp_path / "l.gpkg"
    (a, b, *_), (c, d, *_) = (
        np.argwhere(IDS[3::12, 3::12] == n)[:, ::-1] * 12 + 6.5 for n in (1, 2)
    )
    with labelling(cube, "--labels", labels) as (process, address):
        check_the_guard(process, address)
        if not CHROMIUM:
            pytest.skip("The guard holds. Chromium is not on the PATH, so the page is not tried.")
        with browsing() as browser:
            user = User(browser, address)
            page = user.page

            def count(name, features):
                page.locator(".class", has_text=name).locator(
                    ".count", has_text=features
                ).wait_for()

            user.add_class("oak")
            user.drag(a, a + 2)
            user.take("Wand")
            user.click(b)
            user.add_class(TAG)
            user.take("Polygon")
            user.click(*(c + step for step in ([0, 0], [3, 0], [3, 3], [0, 3], [0, 0])))
            user.take("Point")
            user.click(d)
            count(TAG, "2")
            page.keyboard.press("Control+z")
            count(TAG, "1")
            page.keyboard.press("Control+y")
            page.wait_for_selector(".class-map.final")
            page.locator(".figure", has_text="%").wait_for()
            page.wait_for_selector(".place")
            page.wait_for_selector(".spectrum canvas")

            page.reload()
            count(TAG, "2")
            count("oak", "2")
            with page.context.expect_page(timeout=120_000) as opened:
                page.get_by_role("button", name="Finish").click()
            opened.value.wait_for_selector("h1")
            assert "bandwise classify" in page.locator(".command").inner_text()
            assert user.faults == []
        process.kill()
    assert bandwise.read_labels(labels, cube).legend.names == [TAG, "oak"]
    assert (tmp_path / "l-map" / "map.tif").exists()


def test_labels_that_the_page_cannot_keep_are_refused(cli, tmp_path):
    pytest.importorskip("nicegui")
    result = cli("label", write_line(tmp_path / "c.tif", VALUES), "--labels", tmp_path / "l.shp")
    assert (result.status, ".gpkg" in result.err) == (1, True)
