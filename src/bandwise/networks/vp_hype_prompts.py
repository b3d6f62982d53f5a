"""VP-Hype's prompts and their fusion, after MP-HSIR (Wu et al., arXiv:2503.09131).

Feature maps are (N, rows, columns, channels) throughout.
"""

from functools import reduce
from itertools import count
from math import factorial, sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.eager import runs_eagerly_on_cpu
from bandwise.networks.vp_hype_stages import MapConv

# On a 1 x 1 map, unit length turns queries and keys into their signs, so a rounding error could
# flip one and move the logits. This floor on the length keeps the network continuous.
_FUSION_FLOOR = 1e-3
# Beyond this score, the alternating series of a negative one loses too many digits.
_SERIES_REACH = 3.0
_CACHED_SCORES = 1_000_000
_SPREAD = 2
"""How many pixels the prompt's two depthwise convolutions reach."""


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), MapConv(outputs, outputs, groups=outputs)
    )


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """softmax(Q K^T) V on (N, heads, channels, pixels), where no key is longer than 1."""
    if not runs_eagerly_on_cpu(queries) or not len(queries) == len(keys) > 1:
        return (queries @ keys.mT).softmax(-1) @ values
    if queries.shape[-1] == 1 and (reach := queries.abs().max().item()) <= _SERIES_REACH:
        return _attend_by_series(queries[..., 0], keys[..., 0], values[..., 0], reach)[..., None]
    size = max(_CACHED_SCORES // (queries.shape[1] * queries.shape[2] ** 2), 1)
    parts = zip(queries.split(size), keys.split(size), values.split(size), strict=True)
    return torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in parts])


def _attend_by_series(queries: Tensor, keys: Tensor, values: Tensor, reach: float) -> Tensor:
    """On one pixel a score is a product q k, and the series of exp(q k) parts q from k.

    So the work grows with the channels and not their square. Terms run to float32's last digit.
    """
    terms = next(n for n in count(2) if reach**n / factorial(n) < 1e-8)
    powers = torch.stack([values, torch.ones_like(values)])
    moments = [powers.sum(-1, keepdim=True)]
    for n in range(1, terms):
        powers = powers * keys
        moments.append(powers.sum(-1, keepdim=True) / float(factorial(n)))
    weighted, total = reduce(lambda high, low: low.addcmul(high, queries), reversed(moments))
    return torch.div(weighted, total)


class ChannelAttention(nn.Module):
    """Channels attend to channels, by the cosine of their maps times a learned temperature."""

    def __init__(self, width: int, heads: int, floor: float = 1e-12) -> None:
        super().__init__()
        self.heads, self.floor = heads, floor
        self.query, self.key, self.value = (_projection(width, width) for _ in range(3))
        self.temperature = nn.Parameter(torch.ones(heads))
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.mix(self.query(maps), self.key(maps), self.value(maps))

    def mix(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """The values may cover only the pixels that are wanted."""
        q, k, v = (
            maps.flatten(1, 2).mT.unflatten(1, (self.heads, -1)) for maps in (queries, keys, values)
        )
        q, k = (functional.normalize(rows, dim=-1, eps=self.floor) for rows in (q, k))
        mixed = _attend(q * self.temperature[:, None, None], k, v)
        result: Tensor = self.output(mixed.flatten(1, 2).mT.reshape(values.shape))
        return result


class GatedFeedForward(nn.Module):
    """A residual block, with its norm."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate, self.expand = _projection(width, hidden), _projection(width, hidden)
        self.contract = nn.Linear(hidden, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        normal = self.norm(maps)
        return maps.add(self.contract(functional.gelu(self.gate(normal)) * self.expand(normal)))


class Prompt(nn.Module):
    """The paper's TCSP module: a (1, *shape, width) map that depends on no image."""

    text: Tensor
    resize: Tensor

    def __init__(
        self,
        width: int,
        size: int,
        shape: tuple[int, int],
        *,
        texts: int,
        visuals: int,
        text_width: int,
        task: int | None,
        released_text_map: bool,
    ) -> None:
        super().__init__()
        self.texts, self.visuals, self.size, self.shape = texts, visuals, size, shape
        self.task, self.released_text_map = task, released_text_map
        self.conv = MapConv(width, width)
        if visuals:
            self.visual = nn.Parameter(1e-3 * torch.randn(visuals, size, size, width))
        if texts:
            self.register_buffer("text", torch.empty(texts, text_width))
            self.tasks = nn.Parameter(torch.empty(texts, width))
            self.text_projection = nn.Linear(text_width, width)
            self.set_text(torch.eye(texts, text_width))
        paired: list[nn.Module] = []
        if texts and visuals:
            self.text_norm, self.visual_norm = nn.LayerNorm(width), nn.LayerNorm(width)
            self.attention = attention = ChannelAttention(width, 2)
            self.feed_forward = gated = GatedFeedForward(width, int(2.66 * width))
            paired = [*attention.key, *attention.value, *gated.gate, *gated.expand]
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is None:
                # Xavier's rule at half gain, with the fans of a pair as those of one layer.
                outputs, inputs, *kernel = layer.weight.shape
                fans = (inputs + outputs * (1 + (layer in paired))) * (9 if kernel else 1)
                nn.init.uniform_(layer.weight, -sqrt(1.5 / fans), sqrt(1.5 / fans))
        # Bilinear resizing as a matrix. To a 1 x 1 map it reads only the central 2 x 2 pixels.
        pixels = torch.eye(size, device="cpu")[None]
        down, across = (functional.interpolate(pixels, side, mode="linear")[0] for side in shape)
        resize = torch.cat([down, across], 1)
        read = resize.any(1).nonzero()
        self.used = slice(max(int(read[0]) - _SPREAD, 0), int(read[-1]) + 1 + _SPREAD)
        self.register_buffer("resize", resize[self.used].to(self.conv.weight), persistent=False)

    @torch.no_grad()
    def set_text(self, embeddings: Tensor) -> None:
        """Store (texts, text width) embeddings, and start the task vectors from them."""
        self.text.copy_(embeddings)
        self.text_projection.reset_parameters()
        self.tasks.copy_(0.01 * self.text_projection(self.text))
        nn.init.normal_(self.text_projection.weight, std=0.02)
        nn.init.zeros_(self.text_projection.bias)

    def _text_map(self) -> Tensor:
        """(1, 1, 1 or size, width), to be broadcast over the prompt's pixels."""
        chosen = slice(None) if self.task is None else slice(self.task, self.task + 1)
        text, task = (table[chosen].sum(0) / self.texts for table in (self.text, self.tasks))
        if self.released_text_map and self.visuals:
            picked = torch.arange(self.size, device=text.device) * len(text) // self.size
            return (text[picked, None] * task)[None, None]
        return task.mul(self.text_projection(text))[None, None, None]

    def forward(self) -> Tensor:
        used, attention = self.used, getattr(self, "attention", None)
        whole = (1, self.size, self.size, -1)
        if attention:
            text, visual = self._text_map(), self.visual_norm(self.visual)
            pointwise, depthwise = attention.query
            queries = depthwise(pointwise(self.text_norm(text)).expand(whole))
            values = attention.value(visual[:, used, used])
            attended = attention.mix(queries, attention.key(visual), values).mean(0, keepdim=True)
            prompt = self.feed_forward(text.expand(whole)[:, used, used] + attended)
        else:
            alone = self.visual.mean(0, keepdim=True) if self.visuals else self._text_map()
            prompt = alone.expand(whole)[:, used, used]
        down, across = self.resize.split(self.shape, 1)
        resized = torch.einsum("nyxc,yi,xj->nijc", prompt, down, across)
        result: Tensor = self.conv(resized)
        return result


class Fusion(nn.Module):
    """Joins a prompt to the features, and replaces them with the result."""

    def __init__(self, prompt: Prompt, width: int, heads: int) -> None:
        super().__init__()
        self.prompt = prompt
        self.norm = nn.LayerNorm(2 * width)
        self.attention = ChannelAttention(2 * width, heads, _FUSION_FLOOR)
        self.feed_forward = GatedFeedForward(2 * width, 8 * width)
        self.output = nn.Linear(2 * width, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        joined = torch.cat([maps, self.prompt().expand_as(maps)], -1)
        result: Tensor = self.output(self.feed_forward(joined + self.attention(self.norm(joined))))
        return result
