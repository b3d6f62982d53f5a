"""VP-Hype's prompts and their fusion, after MP-HSIR (Wu et al., arXiv:2503.09131).

Feature maps are (N, rows, columns, channels) throughout.
"""

from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.linear import Linear
from bandwise.networks.vp_hype_stages import MapConv

# On a 1 x 1 map, unit length turns queries and keys into their signs, so a rounding error could
# flip one and move the logits. This floor on the length keeps the network continuous.
_FUSION_FLOOR = 1e-3
_SPREAD = 2
"""How many pixels the prompt's two depthwise convolutions reach."""


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        Linear(inputs, outputs, bias=False), MapConv(outputs, outputs, groups=outputs)
    )


class ChannelAttention(nn.Module):
    """Channels attend to channels, by the cosine of their maps times a learned temperature."""

    def __init__(self, width: int, heads: int, floor: float = 1e-12) -> None:
        super().__init__()
        self.heads, self.floor = heads, floor
        self.query, self.key, self.value = (_projection(width, width) for _ in range(3))
        self.temperature = nn.Parameter(torch.ones(heads))
        self.output = Linear(width, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.mix(self.query(maps), self.key(maps), self.value(maps))

    def mix(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """The values may cover only the pixels that are wanted."""
        q, k, v = (
            maps.flatten(1, 2).mT.unflatten(1, (self.heads, -1)) for maps in (queries, keys, values)
        )
        q, k = (functional.normalize(rows, dim=-1, eps=self.floor) for rows in (q, k))
        mixed = self.attend(q * self.temperature[:, None, None], k, v)
        result: Tensor = self.output(mixed.flatten(1, 2).mT.reshape(values.shape))
        return result

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each is (N, heads, channels, pixels)."""
        if queries.is_cpu and queries.shape == keys.shape == values.shape:
            # The processor's fused kernel keeps each head's scores in cache.
            q, k, v = (rows.contiguous() for rows in (queries, keys, values))
            return functional.scaled_dot_product_attention(q, k, v, scale=1.0)
        return (queries @ keys.mT).softmax(-1) @ values


class GatedFeedForward(nn.Module):
    """A residual block, with its norm."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate, self.expand = _projection(width, hidden), _projection(width, hidden)
        self.contract = Linear(hidden, width, bias=False)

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
        self.output = Linear(2 * width, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        joined = torch.cat([maps, self.prompt().expand_as(maps)], -1)
        result: Tensor = self.output(self.feed_forward(joined + self.attention(self.norm(joined))))
        return result
