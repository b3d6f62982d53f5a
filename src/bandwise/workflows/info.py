"""What was understood of a cube and its labels, before any training."""

from pathlib import Path
from typing import Any

from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs
from bandwise.io.campaign import Campaign, ReadOptions


def info(
    cube: Any,
    labels: Any = None,
    *,
    preview: PathLike | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """`Cube.describe()`, with the label audit under "labels". A data set brings its own labels.

    `cube`, `labels` and further keywords are those of `classify`. Of several cubes, each is
    described under "cubes", and "notes" are on them all. `preview` names a PNG file in which to
    draw a cube's labels over a colour composite.
    """
    from bandwise.io.read_campaign import read_members

    picture = None if preview is None else Path(preview)
    if picture and picture.suffix.lower() != ".png":
        raise BandwiseError(f"The preview is a PNG picture, so end the name {picture} with .png.")
    campaign = Campaign.of(cube, labels, ReadOptions(**reading))
    if picture and campaign.several:
        raise BandwiseError("The preview shows one cube. Name one, or leave out --preview.")
    read = read_members(campaign)
    described = []
    for member in campaign.members:
        own = read.parts.get(member)
        facts = {"name": member.entry.title} if member.error else member.cube.describe()
        described.append(facts | {"labels": own.summary() if own else None})
    if campaign.several:
        return {
            "cubes": [
                own | {"error": m.error} for own, m in zip(described, campaign.members, strict=True)
            ],
            "labels": read.labelled().data.labels.summary() if read.parts else None,
            "notes": campaign.notes,
        }
    if picture:
        from bandwise.report.preview import write_preview

        check_outputs([picture], campaign.files, overwrite=overwrite)
        write_preview(picture, campaign.members[0].cube, next(iter(read.parts.values()), None))
    return described[0]
