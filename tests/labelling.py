"""Starting `bandwise label`, and using its page as a person would."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def labelling(*arguments):
    """Yield the process, and the address in its first line of output."""
    command = [sys.executable, "-m", "bandwise", "label", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.send_signal(signal.SIGINT if sys.platform != "win32" else signal.SIGTERM)
            try:
                process.wait(20)
            finally:
                process.kill()


@contextmanager
def browsing():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


class User:
    def __init__(self, browser, address, size=(1372, 752)):
        """The size leaves 1,000 x 700 pixels for the picture. `faults` gathers what went wrong."""
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.page.set_default_timeout(120_000)
        self.faults, own = [], (address.partition("?")[0], "data:", "blob:")
        self.page.on("request", lambda ask: ask.url.startswith(own) or self.faults.append(ask.url))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        self.page.goto(address, wait_until="commit")
        self.page.wait_for_selector(".leaflet-tile-loaded")

    def screen(self, column, row):
        at = self.page.evaluate("place => bandwise.onScreen(place)", [float(column), float(row)])
        return at["x"], at["y"]

    def add_class(self, name):
        self.page.get_by_placeholder("Add a class").fill(name)
        self.page.keyboard.press("Enter")
        self.page.locator(".class.chosen").filter(has_text=name).wait_for()

    def take(self, tool):
        self.page.get_by_role("button", name=f"{tool} (").click()
        self.page.wait_for_selector(f".canvas[data-tool={tool.lower()}]")

    def drag(self, start, end):
        self.page.mouse.move(*self.screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.screen(*end), steps=3)
        self.page.mouse.up()

    def click(self, *places):
        for place in places:
            self.page.mouse.click(*self.screen(*place))
