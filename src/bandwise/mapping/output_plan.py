"""Which files a run of `predict` writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bandwise.errors import BandwiseError
from bandwise.io.campaign import Campaign, Member
from bandwise.mapping.formats import ENDINGS
from bandwise.mapping.to_files import Outputs

CUBE_TABLE = "cubes.csv"


@dataclass(frozen=True)
class OutputPlan:
    outputs: dict[Member, Outputs]
    mosaic: Outputs | None
    table: Path | None

    @classmethod
    def of(
        cls, campaign: Campaign, out: Path, format: str | None, ends: Sequence[str], *, mosaic: bool
    ) -> "OutputPlan":
        """`ends` are added to a map's name for its confidence and probabilities, if not empty."""

        def beside(path: Path) -> Outputs:
            return Outputs(
                path, *(path.with_name(f"{path.stem}{x}.tif") if x else None for x in ends[1:])
            )

        members, ending = campaign.members, f".{(format or 'tif').lower().lstrip('.')}"
        if (
            out.is_dir()
            or not out.suffix
            or (campaign.several and out.suffix.lower() not in ENDINGS)
        ):
            # Beside a mosaic, the cubes' own maps lie where `classify` puts them.
            folder = out / "maps" if mosaic else out
            outputs = {member: beside(folder / f"{member.name}{ending}") for member in members}
            joined = beside(out / f"map{ending}") if mosaic else None
            return cls(outputs, joined, out / CUBE_TABLE)
        if format and ending != out.suffix.lower():
            raise BandwiseError(
                f"--format {format} contradicts the name {out}. Leave --format out."
            )
        if mosaic:
            return cls({}, beside(out), None)
        if campaign.several:
            raise BandwiseError(
                f"There are {len(members)} cubes, and {out} names one file. Give --out a folder, "
                "or join them with --mosaic."
            )
        return cls({members[0]: beside(out)}, None, None)

    @property
    def every(self) -> list[Outputs]:
        return [*self.outputs.values(), *filter(None, [self.mosaic])]

    @property
    def files(self) -> list[Path]:
        return [*(file for own in self.every for file in own.files), *filter(None, [self.table])]
