"""Feed-forward layers."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.dropout import Dropout

Activation = Callable[[], nn.Module]


def linear_stack(
    widths: Sequence[int], activation: Activation, dropout: float | Sequence[float] = 0.0
) -> nn.Sequential:
    """nn.Linear, activation and dropout from each width to the next."""
    rates = dropout if isinstance(dropout, Sequence) else [dropout] * (len(widths) - 1)
    layers: list[nn.Module] = []
    for inputs, outputs, rate in zip(widths[:-1], widths[1:], rates, strict=True):
        layers += [nn.Linear(inputs, outputs), activation(), Dropout(rate)]
    return nn.Sequential(*layers)


class Mlp(nn.Module):
    """A transformer's two linear layers, each followed by dropout."""

    def __init__(
        self,
        width: int,
        hidden: int,
        outputs: int | None = None,
        *,
        activation: Activation = nn.GELU,
        dropout: float = 0.0,
        activate_output: bool = False,
    ) -> None:
        super().__init__()
        self.expand = nn.Linear(width, hidden)
        self.activation = activation()
        self.contract = nn.Linear(hidden, outputs or width)
        self.output_activation = activation() if activate_output else nn.Identity()
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.dropout(self.activation(self.expand(tokens)))
        result: Tensor = self.dropout(self.output_activation(self.contract(hidden)))
        return result


class SwiGlu(nn.Module):
    """contract(SiLU(gate x) * expand x)."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden)
        self.expand = nn.Linear(width, hidden)
        self.contract = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        result: Tensor = self.contract(functional.silu(self.gate(tokens)) * self.expand(tokens))
        return result
