"""EnMAP L2A and DESIS L2A: an image, with its bands described in an XML file beside it."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes.wavelengths import in_nanometres
from bandwise.io.labels.styles import MAX_XML_BYTES, parse_xml, read_bounded

_IMAGE = re.compile(r"(.+)-SPECTRAL_IMAGE(?:_COG)?\.(tiff?|geotiff|bsq|bil|bip|jp2|hdr)", re.I)
_METADATA = re.compile(r"(.+)-METADATA\.xml", re.I)


@dataclass(frozen=True)
class Product:
    image: Path
    metadata: Path
    archive: Path | None = None
    """The zip file in which the other two lie."""

    def open(self, open_image: Callable[[Path], Source]) -> Source:
        if self.archive is None:
            source, text = open_image(self.image), read_bounded(self.metadata, MAX_XML_BYTES)
            source = replace(source, files=(*source.files, self.metadata.absolute()))
        else:
            from bandwise.io.cubes.formats import open_address

            address = f"/vsizip/{{{self.archive.absolute()}}}/{self.image.as_posix()}"
            source = open_address(address, None, None)
            source = replace(source, name=str(self.archive), files=(self.archive.absolute(),))
            with (
                zipfile.ZipFile(self.archive) as archive,
                archive.open(self.metadata.as_posix()) as member,
            ):
                text = member.read(MAX_XML_BYTES)
        return _described(source, parse_xml(text, self.metadata), self.metadata)


def find(path: Path) -> Product | None:
    """The product that a path names: by its image, its XML, its folder or its zip file."""
    archive = path if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path) else None
    if archive:
        with zipfile.ZipFile(archive) as opened:
            files = sorted(map(Path, opened.namelist()))
    elif path.is_dir():
        files = sorted(path.iterdir())
    elif named := _IMAGE.fullmatch(path.name) or _METADATA.fullmatch(path.name):
        files = [each for each in sorted(path.parent.iterdir()) if each.name.startswith(named[1])]
    else:
        return None
    described = {match[1]: each for each in files if (match := _METADATA.fullmatch(each.name))}
    images = {
        match[1]: each
        for each in files
        if (match := _IMAGE.fullmatch(each.name)) and match[1] in described
        if (each == path if _IMAGE.fullmatch(path.name) else match[2].lower() != "hdr")
    }
    if len(images) > 1:
        raise BandwiseError(f"{path} holds {len(images)} products. Name the image of one.")
    if not images and _METADATA.fullmatch(path.name):
        raise BandwiseError(
            f"{path} has no file named ...-SPECTRAL_IMAGE beside it. Copy the whole product. If it "
            "has an image for each detector, it is L1B: order it as L2A."
        )
    return next((Product(image, described[name], archive) for name, image in images.items()), None)


def _described(source: Source, root: Element, name: Path) -> Source:
    """The image and its header have the first word, since they may have been converted."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    count = source.shape[2]

    def numbers(group: str, key: str) -> Floats | None:
        texts = [entry.text or "" for entry in root.iterfind(f".//{group}/*/{key}")]
        try:
            return np.array(texts, float) if len(texts) == count else None
        except ValueError:
            raise BandwiseError(f"{name} has a {key} that is no number. Copy it again.") from None

    centres, gains, offsets = (
        numbers("bandcharacterisation", key)
        for key in ("wavelengthcenterofband", "gainofband", "offsetofband")
    )
    if centres is None:
        if source.wavelengths_nm:
            return source
        return source.noting(f"Ignored {name}: it does not describe {count} bands.")
    source = replace(source, wavelengths_nm=source.wavelengths_nm or in_nanometres(centres, "nm"))
    if gains is not None and not source.scaled and source.dtype.kind != "f":
        source = replace(source, scales=gains, offsets=0.0 if offsets is None else offsets)
    means, deviations = (numbers("bandstatistics", key) for key in ("mean", "stddeviation"))
    if means is not None and deviations is not None:
        empty = np.flatnonzero((deviations == 0) & (means < 0)).tolist()
        source = replace(source, bad_bands=tuple(sorted({*source.bad_bands, *empty})))
    if source.nodata is None and source.dtype == np.int16:
        source = replace(source, nodata=-32768)
    return source
