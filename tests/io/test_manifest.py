"""Manifests as spreadsheets save them, and the cubes that a command line names."""

import pytest

from bandwise import BandwiseError
from bandwise.io.campaign import Campaign, ReadOptions
from bandwise.io.campaign_labels import given_classes

CLEAN = "cube,class,group\nday 1/a.npy,Ripe,7\nday 1/b.npy,Ripe,\nc.npy,,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "day 1").mkdir()
    for name in ("day 1/a.npy", "day 1/b.npy", "c.npy"):
        (tmp_path / name).touch()

    def rows(text):
        (tmp_path / "m.csv").write_bytes(text.encode())
        campaign = Campaign.of(tmp_path / "m.csv", None, ReadOptions())
        names = {member: own.name for member, own in given_classes(campaign).items()}
        return [(m.entry.cube, m.name, names.get(m), m.entry.group) for m in campaign.members]

    return rows


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Apples, 2024\n\n" + CLEAN.replace(",", "\t").replace("/", "\\"),
        " Cube ,CLASS,Group,Notes,\n\nDay 1\\A.NPY,Ripe,7,,\n,,,,\n"
        "day 1/b.npy, ripe ,,soft\nc.npy\n",
        CLEAN + "c.npy,,\n",
    ],
)
def test_a_manifest_as_saved_reads_as_a_clean_one(read, tmp_path, text):
    assert read(text) == [
        (str(tmp_path / "day 1" / "a.npy"), "a", "Ripe", "7"),
        (str(tmp_path / "day 1" / "b.npy"), "b", "Ripe", None),
        (str(tmp_path / "c.npy"), "c", None, None),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y,class\n1,2,a\n", "no column 'cube'"),
        ("cube,class\n", "lists no cube"),
        ("cube,class\n,ripe\n", "Line 2 .* names no cube"),
        ("cube,class\nc.npy,ripe,very\n", "Line 2 .* more cells"),
        ("cube,groups\nc.npy,1\n", "Call it 'group'"),
        ("cube,class,Class\nc.npy,a,b\n", "two columns"),
        ("cube,class\nc.npy,ripe\nc.npy,green\n", "listed twice"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_its_cause(read, text, words):
    with pytest.raises(BandwiseError, match=words):
        read(text)


def test_a_wildcard_passes_over_what_lies_beside_the_cubes(tmp_path):
    names = "a.hdr a.raw WHITEREF_a.hdr DARKREF_a.raw REFL_a.hdr b.tif b.tif.aux.xml"
    for name in names.split():
        (tmp_path / name).touch()
    campaign = Campaign.of(str(tmp_path / "*"), None, ReadOptions())
    assert [member.entry.cube for member in campaign.members] == [
        str(tmp_path / name) for name in ("a.hdr", "b.tif")
    ]
