"""The Finish button: `bandwise classify`, run as the command that the page shows."""

import asyncio
import re
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from bandwise.app.label_file import LabelFile
from bandwise.workflows.provenance import shell_command

_BAR = re.compile(r"(.*?): +(\d+)%\|")


class Finish:
    def __init__(self, cube_arguments: list[str], file: LabelFile, out: Path | None) -> None:
        """By default it writes to a new folder beside the labels, and again there when repeated."""
        names = (f"{file.path.stem}-map{f'-{n}' if n > 1 else ''}" for n in count(1))
        free = (path for path in map(file.path.with_name, names) if not path.exists())
        self.out, self._arguments, self._file = out or next(free), cube_arguments, file
        self._process: asyncio.subprocess.Process | None = None
        self.running = self.written = False
        self.status, self.share, self.error = "", 0.0, ""

    @property
    def arguments(self) -> list[str]:
        file = self._file
        labels = ["--labels", str(file.path), "--layer", file.layer, "--label-field", file.field]
        again = ["--overwrite"] * self.written
        return ["classify", *self._arguments, *labels, "--out", str(self.out), *again]

    @property
    def command(self) -> str:
        return shell_command(self.arguments)

    async def run(self) -> bool:
        """Whether it wrote the report."""
        self.running, self.status, self.share, self.error = True, "Reading", 0, ""
        try:
            command = sys.executable, "-m", "bandwise", *self.arguments
            pipes = {"stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}
            process = self._process = await asyncio.create_subprocess_exec(*command, **pipes)  # type: ignore[arg-type]
            assert process.stderr is not None
            while text := (await process.stderr.read(1 << 16)).decode(errors="replace"):
                for line in filter(None, map(str.strip, text.splitlines())):
                    bar = _BAR.match(line)
                    self.status, self.share = (bar[1], int(bar[2]) / 100) if bar else (line, 0)
            if code := await process.wait():
                self.error = self.status if code > 0 else "Stopped."
            self.written |= not code
            return not code
        finally:
            self.stop()
            self.running = False

    def stop(self) -> None:
        if self._process and self.running:
            with suppress(ProcessLookupError):
                self._process.terminate()
