"""The guides' examples, run in order as a reader would type them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def steps(page):
    """(language, file name or "", text) of the blocks that run or are saved."""
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block[0] in ("sh", "python") or block[1]]


@pytest.mark.parametrize(
    "page", [page for page in sorted(DOCS.rglob("*.md")) if steps(page)], ids=lambda page: page.stem
)
def test_a_page_s_examples_run(page, tmp_path):
    run = follow(page, tmp_path)
    assert run.returncode == 0, run.stderr[-3000:]


def follow(page, folder):
    """One process runs the whole page, so that the libraries load once."""
    script = [f"import sys; sys.path.append({str(DOCS.parent)!r})"]
    script.append("from tests.test_guides import bandwise_command")
    for language, file, text in steps(page):
        if file:
            script.append(f"open({file!r}, 'w', encoding='utf-8').write({text!r})")
        elif language == "python":
            script.append(text)
        else:
            lines = text.replace("\\\n", " ").splitlines()
            commands = filter(None, (shlex.split(line, comments=True) for line in lines))
            script += [f"bandwise_command({words!r})" for words in commands]
    (folder / "page.py").write_text("\n".join(script), encoding="utf-8")
    return subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True)


def bandwise_command(words):
    from bandwise.cli.app import main

    assert words[0] == "bandwise"
    with pytest.raises(SystemExit) as stop:
        main(words[1:])
    assert stop.value.code == 0, words
