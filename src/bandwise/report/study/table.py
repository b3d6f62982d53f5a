"""A table, and its text in LaTeX and Markdown. A user's words stay words in both."""

import html
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby


class Bold(str):
    """The best figure of its kind."""

    __slots__ = ()


class Partial(str):
    """A mean over only those runs in which the figure is defined."""

    __slots__ = ()


_PARTIAL_NOTE = (
    "(k/n) The mean of the k runs, out of n, in which the figure is defined: a class may have no "
    "test pixel, or no pixel mapped as it. Such a mean is never set in bold."
)


@dataclass
class Table:
    name: str
    caption: str
    head: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    """Optional headings above `head`, one per column; equal neighbours join."""
    breaks: list[int] = field(default_factory=list)
    """The rows above which a rule is drawn."""
    text_columns: int = 1
    """This many leading columns hold words, and are set flush left."""

    def __post_init__(self) -> None:
        partial = any(isinstance(cell, Partial) for row in self.rows for cell in row)
        if partial and _PARTIAL_NOTE not in self.notes:
            self.notes = [*self.notes, _PARTIAL_NOTE]

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(text, len(list(columns))) for text, columns in groupby(self.groups)]


_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line break, LaTeX would take these as its arguments.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{MINUS SIGN}": "$-$",
    "²": "$^2$",
    "§": r"$\mathsection$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "¶": r"$\mathparagraph$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name}".replace("lambda", "lamda")): f"$\\{name}$"
        for name in re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
            "sigma tau upsilon phi chi psi omega",
        )
    },
}
# What pdfLaTeX sets with no font package: ASCII, most Latin letters, dashes and quotes.
_SETTABLE = re.compile(
    r"(?![«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])"
    r"[ -~\xa1-\u017e\u0218-\u021b\u2013\u2014\u2018\u2019\u201c\u201d]"
)
_WIDEST_UNSCALED = 78


def _one_line(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def latex_text(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        found = match[0]
        if found in _LATEX or _SETTABLE.match(found):
            return _LATEX.get(found, found)
        code = f"{{[}}U+{ord(found):04X}{{]}}"
        # XeLaTeX and LuaLaTeX can set any script; pdfLaTeX would stop at it.
        return rf"\ifdefined\Umathcode {found}\else{code}\fi{{}}" if found.isprintable() else code

    escaped = re.sub("-(?=-)", "-{}", re.sub(".", character, _one_line(text)))
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped


def to_latex(table: Table) -> str:
    """A float that needs the packages booktabs and graphicx."""

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    alignment = "l" * table.text_columns + "r" * (len(table.head) - table.text_columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if table.groups:
        cells, rules, column = [], "", 1
        for text, span in table.spans:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(text)}}}")
            rules += rf"\cmidrule(lr){{{column}-{column + span - 1}}}" * bool(text)
            column += span
        lines += [line(cells), rules]
    lines += [line(map(latex_text, table.head)), r"\midrule"]
    for position, row in enumerate(table.rows):
        lines += [r"\midrule"] * (position in table.breaks) + [line(map(latex_text, row))]
    lines += [r"\bottomrule", r"\end{tabular}"]
    width = sum(max(map(len, cells)) + 3 for cells in zip(table.head, *table.rows, strict=True))
    if width > _WIDEST_UNSCALED:
        lines = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *lines, "}"]
    if table.notes:
        notes = "\\par\n".join(map(latex_text, table.notes))
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}")
    opening = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{latex_text(table.caption)}}}",
        rf"\label{{tab:{table.name}}}\smallskip",
    ]
    return "\n".join([*opening, *lines, r"\end{table}", ""])


def latex_document(title: str, paragraphs: list[str], tables: list[Table]) -> str:
    parts = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
        rf"\section*{{{latex_text(title)}}}",
        *(latex_text(paragraph) + "\n" for paragraph in paragraphs),
        # LaTeX holds only so many floats at once.
        *(to_latex(table) + "\\clearpage\n" * (n % 12 == 11) for n, table in enumerate(tables)),
        r"\end{document}",
    ]
    return "\n".join(parts) + "\n"


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(_one_line(text), quote=False))
    escaped = escaped.replace("$", "&#36;").replace("~", "&#126;")
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def to_markdown(table: Table) -> str:
    groups = table.groups or [""] * len(table.head)
    head = [
        f"{group}: {text}" if group else text
        for group, text in zip(groups, table.head, strict=True)
    ]
    cells = [[markdown_text(cell) for cell in row] for row in [head, *table.rows]]
    # Padded, so that the same text reads well in a terminal.
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    left = table.text_columns
    cells.insert(1, ["-" * (width - 1) + "-:"[n >= left] for n, width in enumerate(widths)])
    lines = [
        " | ".join(
            cell.ljust(widths[n]) if n < left else cell.rjust(widths[n])
            for n, cell in enumerate(row)
        )
        for row in cells
    ]
    grid = "\n".join(f"| {line} |" for line in lines)
    return (
        "\n\n".join([markdown_text(table.caption), grid, *map(markdown_text, table.notes)]) + "\n"
    )
