"""ENVI and ESRI headers: finding them and their data, and reading their fields."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bandwise.errors import BandwiseError

MAX_HEADER_BYTES = 1 << 22

_DATA_ENDINGS = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin")
_COMPANION = re.compile(
    r"\.(hdr|xml|aux|rrd|sta|stx|clr|enp|ovr|msk|prj|wld|[bjpt].w|txt|log|csv|(geo)?json|roi|pdf|qml"
    r"|bak|gpkg|shp|shx|dbf|cpg|km[lz])"
)
# These are more often previews or copies than a header's own data.
_LAST_RESORT = re.compile(r"\.(png|jpe?g|bmp|vrt|np[yz]|mat)")
_ESRI_KEYS = {"nrows": "lines", "ncols": "samples", "nbands": "bands"}


@dataclass(frozen=True)
class Header:
    name: str
    fields: dict[str, str]
    """Keys in lower case, values without braces. A blank value is left out."""
    esri: bool = False
    """Whether it is in ESRI's style. GDAL then reads the data, and the keys are given as ENVI's."""

    @classmethod
    def of_tags(cls, name: str, tags: dict[str, str]) -> "Header":
        fields = {key.lower().replace("_", " "): value.strip("{} ") for key, value in tags.items()}
        return cls(name, {key: value for key, value in fields.items() if value})

    def states_other(self, key: str, value: int) -> bool:
        with suppress(BandwiseError):
            return self.whole(key, value) != value
        return True

    def refusal(self, key: str, expected: str) -> BandwiseError:
        found = f"has '{key} = {self.fields[key][:40]}'" if key in self.fields else f"lacks '{key}'"
        return BandwiseError(f"The header {self.name} {found}. Set it to {expected}.")

    def numbers(self, key: str) -> list[float] | None:
        if key not in self.fields:
            return None
        try:
            return [float(item) for item in self.fields[key].replace(",", " ").split()]
        except ValueError:
            raise self.refusal(key, "numbers only") from None

    def number(self, key: str) -> float | None:
        """A number that may be repeated for each band."""
        numbers = self.numbers(key)
        if numbers and len(set(map(str, numbers))) > 1:
            raise self.refusal(key, "one number, with a point for decimals")
        return numbers[0] if numbers else None

    def whole(self, key: str, default: int | None = None) -> int:
        value = self.number(key)
        if value is None and default is not None:
            return default
        if value is None or value < 0 or not value.is_integer():
            raise self.refusal(key, "a whole number")
        return int(value)


def _style(text: str) -> str | None:
    if text.lstrip()[:4].upper() == "ENVI":
        return "envi"
    return "esri" if re.search(r"(?im)^[ \t]*nrows[ \t]+\d", text) else None


def _is_header(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _style(file.read(1 << 16)) is not None


def _esri_header(name: str, text: str) -> Header:
    pairs = re.findall(r"(?m)^[ \t]*([a-z]\w*)[ \t]+(\S+)", text := text.lower())
    fields = {_ESRI_KEYS.get(key, key.replace("_", " ")): value for key, value in pairs}
    if "wavelengths_end" in text:
        fields["wavelengths"] = text.partition("wavelengths_end")[0].rpartition("wavelengths")[2]
    return Header(name, fields, esri=True)


def read_header(path: Path) -> Header:
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise BandwiseError(
            f"{path} has {path.stat().st_size:,} bytes, past the limit of {MAX_HEADER_BYTES:,} "
            "for an ENVI header. Check that it is the header and not the data."
        )
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if (style := _style(text)) is None:
        raise BandwiseError(
            f"{path} is no ENVI header: it must be UTF-8 or ASCII text that starts with the "
            "word ENVI. If it belongs to another format, give the data file."
        )
    if style == "esri":
        return _esri_header(str(path), text)
    lines = (line.strip() for line in text.split("\n") if not line.lstrip().startswith(";"))
    fields: dict[str, str] = {}
    key = ""
    for line in lines:
        # A brace may open on the line after its key.
        if line.startswith("{"):
            value = line
        elif "=" in line:
            key, value = (part.strip() for part in line.split("=", 1))
            key = " ".join(key.lower().replace("_", " ").split())
        else:
            continue
        if value.startswith("{"):
            parts = [value[1:]]
            while "}" not in parts[-1]:
                if (following := next(lines, None)) is None:
                    raise BandwiseError(
                        f"In the header {path}, the brace after '{key[:40]}' never closes. "
                        "The file may be cut short: copy it again."
                    )
                parts.append(following)
            value = " ".join(parts).rpartition("}")[0]
        else:
            value = value.partition(";")[0]
        if value.strip():
            fields[key] = value.strip()
    return Header(str(path), fields)


def find_header(data: Path) -> Path | None:
    """`x.bip.hdr` or `x.hdr` for `x.bip`, if it is ENVI's or ESRI's."""
    if not data.is_file():
        return None
    names = [base + end for base in (data.name, data.stem) for end in (".hdr", ".HDR", ".Hdr")]
    candidates = (data.with_name(name) for name in names)
    return next((path for path in candidates if path.is_file() and _is_header(path)), None)


def find_data(header: Path, size: int | None) -> Path:
    """The data file of a header, which describes this many bytes if it describes raw data."""
    stem = header.stem.lower()
    # A campaign's folder holds thousands of files, and making a `Path` of each is slow.
    names = [name for name in os.listdir(header.parent) if name.lower().startswith(stem)]  # noqa: PTH208
    beside = {
        ending: path
        for path in map(header.with_name, sorted(names))
        if re.fullmatch(r"(\.[^.]+)?", ending := path.name[len(stem) :].lower())
        and not _COMPANION.fullmatch(ending)
        and path.is_file()
        # `x.bil` belongs to `x.bil.hdr`, if there is one, and not to `x.hdr`.
        and (not ending or not path.with_name(path.name + header.suffix).is_file())
    }
    usual = [beside[ending] for ending in _DATA_ENDINGS if ending in beside]
    others = [path for ending, path in beside.items() if not _LAST_RESORT.fullmatch(ending)]
    for candidates in (usual, others):
        fitting = [path for path in candidates if path.stat().st_size == size]
        if len(fitting) == 1 or header.with_suffix("") in fitting:
            return fitting[0]
        if fitting:
            raise BandwiseError(
                f"{header} fits several data files: {', '.join(path.name for path in fitting)}. "
                "Give the data file in place of the header."
            )
    if not beside:
        raise no_data_file(header)
    others.sort(key=lambda path: not path.suffix.lower().startswith(".tif"))
    return (usual or others or list(beside.values()))[0]


def no_data_file(header: Path) -> BandwiseError:
    tried = ", ".join(header.stem + ending for ending in _DATA_ENDINGS)
    return BandwiseError(
        f"{header} has no data file beside it. Tried {tried}, and {header.stem} with any other "
        "extension. Copy the data file into the same folder."
    )
