"""VP-Hype: a 3-D front end, a hybrid Mamba-Transformer backbone, and visual and text prompts.

Sellam, Zidi, Bekhouche, Houhou, Tliba, Distante and Hadid, arXiv:2603.01174, 2026.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from bandwise.errors import BandwiseError
from bandwise.networks.layers.blocks import drop_path_rates
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.spec import NetworkSpec, Preparation, Recipe
from bandwise.networks.text_encoder import encode
from bandwise.networks.vp_hype_front import FrontEnd, Layout
from bandwise.networks.vp_hype_frozen import freeze
from bandwise.networks.vp_hype_prompts import Fusion, Prompt
from bandwise.networks.vp_hype_stages import ConvBlock, MapConv, MapNorm, TokenStage

Prompts = Literal["both", "visual", "text", "none"]

_NAME = "vp-hype"
_HEADS = (2, 4, 8, 16)
_WINDOWS = {2: 14, 3: 7}
_MOST_PROMPTS = 64
_EMBEDDING_LAYERS = 6
_BACKBONE_VALUES = 640 * 640
_SENTENCES = (
    "A hyperspectral image of {}.",
    "A remote sensing scene that contains {}.",
    "Reflectance spectra of {}.",
    "An aerial view of land covered by {}.",
    "A map whose classes are {}.",
    "Patches of ground that show the texture and colour of {}.",
)


class _Variant(NamedTuple):
    width: int
    stem: int
    depths: tuple[int, int, int, int]
    layer_scale: float | None = None


_VARIANTS = {
    "T": _Variant(80, 32, (1, 3, 8, 4)),
    "S": _Variant(96, 64, (3, 3, 7, 5)),
    "B": _Variant(128, 64, (3, 3, 10, 5), 1e-5),
}


def _halved(side: int) -> int:
    return (side + 1) // 2


class VPHype(nn.Module):
    """Until `set_text` is called, each text prompt is a one-hot task code with no meaning."""

    # Only the front end is shared between patches.
    dense_gain = 3.0
    frozen_batch = 640

    def __init__(
        self,
        bands: int,
        patch: int,
        classes: int,
        text_width: int = 512,
        *,
        variant: Literal["T", "S", "B"] = "T",
        mixer: Literal["hybrid", "mamba", "attention"] = "hybrid",
        prompts: Prompts = "both",
        text_prompts: int | None = None,
        visual_prompts: int = 1,
        prompt_stages: tuple[int, ...] = (1, 2),
        task: int | None = None,
        text_map: Literal["projected", "released"] = "projected",
        windows: Literal["clipped", "padded"] = "clipped",
        layout: Layout = "released",
        stem_stride: int = 2,
        layer_scale: float | None = None,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__()
        check_sizes(_NAME, bands, patch, classes, least_patch=3)
        check_size(_NAME, "stem_stride", stem_stride, most=2)
        texts = _text_count(prompts, text_prompts, prompt_stages, len(_SENTENCES))
        check_size(_NAME, "visual_prompts", visual_prompts, least=0, most=_MOST_PROMPTS)
        visuals = visual_prompts if prompts in ("both", "visual") else 0
        for stage in prompt_stages:
            check_size(_NAME, "prompt_stages", stage, least=0, most=2)
        if texts and task is not None:
            check_size(_NAME, "task", task, least=0, most=texts - 1)
        if not 0 <= drop_path < 1:
            raise BandwiseError(f"{_NAME} cannot use drop_path={drop_path}: it must be in [0, 1).")
        width, stem, depths, scale = _VARIANTS[variant]
        scale = scale if layer_scale is None else layer_scale
        self.front = FrontEnd(stem, width, patch, layout)
        self.plane = (bands if layout == "released" else patch, patch)
        self.body = nn.Sequential()
        for inputs, outputs in (width, stem), (stem, width):
            conv = MapConv(inputs, outputs, stem_stride)
            self.body.extend([conv, MapNorm(outputs, 1e-3, 0.01), nn.ReLU()])
        rows, columns = (-(-side // stem_stride**2) for side in self.plane)
        widest = 1
        rates = iter(drop_path_rates(drop_path, sum(depths)))
        for stage, (depth, heads) in enumerate(zip(depths, _HEADS, strict=True)):
            drops = [next(rates) for _ in range(depth)]
            if stage not in _WINDOWS:
                self.body.extend(ConvBlock(width, rate) for rate in drops)
            else:
                window = (_WINDOWS[stage],) * 2
                if windows == "clipped":
                    window = min(window[0], rows), min(window[1], columns)
                widest = max(widest, width * max(rows, window[0]) * max(columns, window[1]))
                mamba = {"hybrid": _halved(depth), "mamba": depth, "attention": 0}[mixer]
                self.body.append(TokenStage(width, heads, window, mamba, drops, scale))
            if stage < len(depths) - 1:
                self.body.append(MapConv(width, 2 * width, 2))
                width, rows, columns = 2 * width, _halved(rows), _halved(columns)
            if stage in prompt_stages and (texts or visuals):
                prompt = Prompt(
                    width,
                    max(16, 32 >> stage),
                    (rows, columns),
                    texts=texts,
                    visuals=visuals,
                    text_width=text_width,
                    task=task,
                    released_text_map=text_map == "released",
                )
                self.body.append(Fusion(prompt, width, heads))
        self.body.append(MapNorm(width))
        self._backbone_batch = max(_BACKBONE_VALUES // widest, 1)
        self.head = nn.Linear(width, classes)
        normal_initialise(self.head)

    def set_text(self, embeddings: Tensor) -> None:
        """Give every prompt these (text_prompts, text_width) embeddings, before training."""
        for part in self.modules():
            if isinstance(part, Prompt):
                part.set_text(embeddings)

    def _classify(self, maps: Tensor) -> Tensor:
        logits: Tensor = self.head(maps.mean((1, 2)))
        return logits.clamp(-100, 100)

    def forward(self, patches: Tensor) -> Tensor:
        return self._classify(self.body(self.front(patches)))

    def _frozen_body(self) -> Callable[[Iterable[Tensor]], Tensor]:
        """From runs of the front end's output to logits."""
        body = freeze(self.body, self.head.weight.new_zeros(1, *self.plane, self.front.width))
        embedding, backbone = body[:_EMBEDDING_LAYERS], body[_EMBEDDING_LAYERS:]

        def run(fronts: Iterable[Tensor]) -> Tensor:
            # The backbone's weights are large and its maps small, so it takes many runs at once.
            logits: list[Tensor] = []
            held: list[Tensor] = []
            for maps in chain(map(embedding, fronts), [None]):
                if maps is None or sum(map(len, held)) >= self._backbone_batch:
                    joined = torch.cat(held)
                    parts = joined.tensor_split(max(len(joined) // self._backbone_batch, 1))
                    logits += [self._classify(backbone(part)) for part in parts]
                    held.clear()
                if maps is not None:
                    held.append(maps)
            return torch.cat(logits)

        return run

    def frozen(self) -> Callable[[Tensor], Tensor]:
        body = self._frozen_body()
        return lambda patches: body(self.front.frozen(patches))

    def dense(self) -> Callable[[Tensor], Tensor] | None:
        if not self.front.shares_work:
            return None
        body, span = self._frozen_body(), self.front.patch - 1
        return lambda tile: body(self.front.dense(tile)).unflatten(0, (len(tile) - span, -1))


def _text_count(prompts: Prompts, count: int | None, stages: Sequence[int], default: int) -> int:
    count = default if count is None else count
    check_size(_NAME, "text_prompts", count, least=0, most=_MOST_PROMPTS)
    return count if stages and prompts in ("both", "text") else 0


def _prepare(
    class_names: Sequence[str],
    *,
    prompts: Prompts = "both",
    text_prompts: int | None = None,
    prompt_stages: tuple[int, ...] = (1, 2),
    descriptions: str | tuple[str, ...] = (),
    text_encoder: str = "openai/clip-vit-base-patch32",
) -> Preparation:
    given = descriptions.split("|") if isinstance(descriptions, str) else descriptions
    sentences = [sentence.strip() for sentence in given if sentence.strip()]
    sentences = sentences or [each.format(", ".join(class_names)) for each in _SENTENCES]
    count = _text_count(prompts, text_prompts, prompt_stages, len(sentences))
    if not count:
        return Preparation({})
    if count > len(sentences):
        raise BandwiseError(
            f"{_NAME} cannot use text_prompts={count} with {len(sentences)} descriptions. "
            'Give more, as in descriptions="First sentence. | Second sentence."'
        )
    embeddings = encode(tuple(sentences[:count]), text_encoder)
    return Preparation(
        {"text_prompts": count, "text_width": embeddings.shape[1]},
        lambda network: network.set_text(embeddings),
    )


SPECS = [
    NetworkSpec(
        name=_NAME,
        family="Mamba-Transformer",
        paper="Sellam et al. 2026, arXiv:2603.01174",
        build=VPHype,
        patch=15,
        components=15,
        recipe=Recipe(
            epochs=30,
            batch_size=64,
            learning_rate=1e-3,
            optimizer="adamw",
            weight_decay=0.05,
            schedule="cosine",
            warmup=0.1,
            minimum_learning_rate=5e-6,
            label_smoothing=0.1,
            clip_norm=5.0,
        ),
        prepare=_prepare,
    )
]
