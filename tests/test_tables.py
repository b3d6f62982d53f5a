import csv

import numpy as np

from bandwise.tables import write_csv


def test_a_spreadsheet_reads_back_what_was_meant(tmp_path):
    path = tmp_path / "table.csv"
    rows = [["Blé, d'hiver", np.float32(0.5)], ["=1+1", -2], ["a\rb", np.nan], [" @x", None]]
    write_csv(path, ["class", "+share"], rows)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["class", "'+share"],
            ["Blé, d'hiver", "0.5"],
            ["'=1+1", "-2"],
            ["a\rb", ""],
            ["' @x", ""],
        ]


def test_plain_text_has_no_byte_order_mark(tmp_path):
    write_csv(tmp_path / "table.csv", ["zone"], [[1]])
    assert (tmp_path / "table.csv").read_bytes() == b"zone\r\n1\r\n"
