"""Every table and figure of one study whose names are as awkward as a user's can be."""

import html
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import markdown
import pytest

import bandwise
from bandwise.report.study.cells import best_in_bold
from bandwise.report.study.table import Bold, Table, latex_document, to_markdown
from tests.browser import open_page
from tests.studies import FOREST, SVM, rows, save_scene

NAMES = [
    "=1+2 <script>alert(1)</script>",
    "[a] 50% $x_1$ & #2 {~^} \\input{x} | *b*",
    "小麦 Поле naïve λ",
    "_hidden",
]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    scene = save_scene(folder) | {"name": "../" + NAMES[1]}
    swept = SVM | {"name": NAMES[0], "sweep": {"C": [1, 10], "gamma": [0.01, 0.1, 1]}}
    network = {"model": "hybridsn", "settings": {"epochs": 1, "patch": 9}, "test_sample": 60}
    models = [swept, *(SVM | {"name": name} for name in NAMES[1:]), FOREST, "svm", network]
    experiments = [
        {"name": "all", "models": models, "split": "random:10"},
        {"name": "ALL", "models": [SVM, FOREST], "split": ["random:5", "random:10%"], "runs": 2},
    ]
    study = {"title": NAMES[0], "scenes": [scene], "experiments": experiments}
    assert bandwise.study(study, folder / "out", settings={"search_folds": 2}).failures == []
    return folder / "out"


def compile_latex(folder, source):
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not on the PATH")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "-no-shell-escape", source]
    status = subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
    log = (folder / f"{source.stem}.log").read_text("latin-1")
    assert status == 0, log[-1500:]
    return log


def test_every_kind_of_table_and_figure_is_made_and_every_table_has_the_control(out):
    tables, figures = list((out / "tables").iterdir()), list((out / "figures").iterdir())
    kinds = "accuracy ablation sweep costs producers users f1 mcnemar chosen samples overview"
    for kind in [*kinds.split(), "paired-tests"]:
        assert {file.suffix for file in tables if kind in file.name} == {".tex", ".md", ".html"}
    for kind in ("confusion", "learning-curves", "maps", "radar", "sweep", "tsne", "training-size"):
        assert {file.suffix for file in figures if kind in file.name} == {".svg", ".pdf"}
    for file in tables:
        assert "Position only" in file.read_text("utf-8")
    for file in out.glob("figures/*.svg"):
        ElementTree.parse(file)
    radar = "".join(file.read_text("utf-8") for file in out.glob("figures/*radar.svg"))
    assert "_hidden" in radar


def test_the_latex_compiles_and_fits_the_page(out, tmp_path):
    log = compile_latex(tmp_path, out / "tables.tex")
    assert not re.search(r"Overfull|Float too large|Missing character|multiply.defined", log)


def test_the_page_opens_offline_and_shows_names_as_text(out):
    with open_page(out / "report.html") as page:
        assert page.title() == NAMES[0]
        assert page.locator("table").count() == len(list(out.glob("tables/*.tex")))
        assert page.locator("img").count() == len(list(out.glob("figures/*.pdf")))
        first = page.locator("table").first
        assert first.locator("tbody th").all_inner_texts()[:4] == NAMES
        assert first.locator("b").count() >= 3
        assert "search_folds = 2" in page.locator("#departures").inner_text()
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_spreadsheet_runs_no_name_as_a_formula(out):
    assert [row["model"] for row in rows(out / "results.csv")][:4] == ["'" + NAMES[0], *NAMES[1:]]


def test_any_text_stays_text_in_latex_and_markdown(tmp_path):
    rng = random.Random(0)
    alphabet = [*map(chr, range(32, 127))] * 3 + ["\n", "\t", "é", "ß", "水", "🌽", "**", "](x)"]
    texts = ["".join(rng.choices(alphabet, k=8)) for _ in range(150)]
    table = Table("t", "Caption", ["Name", "Value"], [[text, Bold("1")] for text in texts])
    cells = re.findall(
        "<td>(.*)</td>", markdown.markdown(to_markdown(table), extensions=["tables"])
    )
    assert [html.unescape(cell) for cell in cells] == [" ".join(text.split()) for text in texts]
    table.notes = [" ".join(map(chr, range(0x2100)))[n : n + 500] for n in range(0, 1500, 500)]
    table.notes.append("".join(map(chr, range(0x2000, 0x2070))))
    source = tmp_path / "any.tex"
    source.write_text(latex_document(texts[0], texts, [table]), encoding="utf-8")
    assert "Missing character" not in compile_latex(tmp_path, source)


def test_the_best_is_bold_and_so_is_a_tie():
    figures = best_in_bold(["9.00 ± 1.00", "10.00 ± 0.50", "\N{EN DASH}", "10.00 ± 2.00"])
    assert [isinstance(figure, Bold) for figure in figures] == [False, True, False, True]
