"""A folder of format 1 keeps the version of a paper's protocol under which it was begun."""

import json
from pathlib import Path

from bandwise.studies.file import PROTOCOLS, StudyFile, parse_study
from bandwise.studies.folder import Folder, read_stored


def as_begun(file: StudyFile, path: Path, folder: Folder) -> StudyFile:
    """Today's version asks for other networks, so the folder's finished runs would be lost."""
    manifest = read_stored(folder.format_1 / "study.json") if folder.exists else None
    # A study that was stopped before its first report has recorded no name.
    if path.parent != PROTOCOLS or not manifest or manifest["study"] not in (None, path.stem):
        return file
    changed = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    if path.stem not in changed:
        return file
    then = parse_study(changed[path.stem], path.stem)
    note = (
        "This folder was begun by Bandwise 0.1.0, and keeps that release's version of the "
        "protocol. Today's is closer to the paper; run it into a new folder."
    )
    return then.model_copy(update={"published": file.published, "notes": [note, *then.notes]})
