"""What a raster's metadata says of its bands, in whichever domain and words a tool wrote it."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes.band_fields import is_good, warp_hint, with_bands, with_values
from bandwise.io.cubes.envi_header import Header
from bandwise.io.cubes.wavelengths import from_band_names, from_texts, names_wavelengths

_NO_METADATA = re.compile(r"IMAGE_STRUCTURE|(DERIVED_)?SUBDATASETS|vrt_sources|(xml|json):.*")
# A list inside a description: `wavelength = {450, 550}` or `"wavelengths": [450, 550]`.
_LIST = re.compile(r"""(\w[\w ]{0,40})["']?\s{0,9}[=:]\s{0,9}[\[{(]([^][{}()]*)""")


def _tags(dataset: Any, band: int) -> dict[str, str]:
    """Of a band, or for 0 of the file. The default domain comes first, and has the last word."""
    tags: dict[str, str] = {}
    for domain in (None, *dataset.tag_namespaces(band)):
        if not _NO_METADATA.fullmatch(domain or ""):
            for key, text in dataset.tags(band, ns=domain).items():
                tags.setdefault(key.lower().replace(" ", "_"), text)
    return tags


def with_tags(source: Source, dataset: Any) -> Source:
    whole, *bands = (_tags(dataset, band) for band in (0, *dataset.indexes))
    lists = dict(_LIST.findall(whole.get("tifftag_imagedescription", "")))
    header = Header.of_tags(source.name, lists | whole)
    if dataset.driver == "ENVI":
        header = Header(source.name, {})  # The caller applies the header itself.
    unit = (whole | bands[0]).get("wavelength_units") or bands[0].get("wavelength_unit")
    keys = sorted(filter(names_wavelengths, bands[0]), key=lambda key: key != "wavelength")
    found = (from_texts([tags.get(key, "") for tags in bands], unit) for key in keys)
    centres = next((each for each in found if each and len(set(each)) >= len(each) / 2), None)
    bad = set(source.bad_bands)
    for band, tags in enumerate(bands):
        with suppress(ValueError):
            if not is_good(tags.get("bbl", "1")):
                bad.add(band)
    source = replace(source, wavelengths_nm=centres, bad_bands=tuple(sorted(bad)))
    tagged = with_bands(source, header)
    if tagged.wavelengths_nm is None and (named := from_band_names(dataset.descriptions)):
        tagged = with_bands(replace(source, wavelengths_nm=named), header)
    if keys and tagged.wavelengths_nm is None:
        tagged = tagged.noting(f"Ignored the wavelengths in {source.name}: some bands lack one.")
    # Tags outlive the conversion of integers to the fractions that they stood for.
    if source.dtype.kind != "f":
        with suppress(BandwiseError):
            tagged = with_values(tagged, header)
    if source.transform is None and (dataset.gcps[0] or dataset.tags(ns="RPC")):
        tagged = tagged.noting(warp_hint(source.name))
    return tagged
