"""Starting weights, as the papers' frameworks and scripts choose them."""

from math import sqrt

from torch import Tensor, nn

from bandwise.networks.layers.attention import Attention


def _glorot(weight: Tensor, fans: int) -> None:
    nn.init.uniform_(weight, -sqrt(6 / fans), sqrt(6 / fans))


def keras_initialise(network: nn.Module) -> None:
    """Glorot-uniform weights and zero biases, with the fans that Keras counts."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    for module in network.modules():
        if isinstance(module, Attention):
            # Keras gives these kernels an axis for the heads, and takes the first of their three
            # axes for a receptive field.
            width, heads, head_width = module.query.in_features, module.heads, module.head_width
            for layer in module.query, module.key, module.value:
                _glorot(layer.weight, width * (heads + head_width))
            _glorot(module.output.weight, heads * (head_width + width))


def normal_initialise(network: nn.Module, deviation: float = 0.02) -> None:
    """Normal weights and zero biases in every linear layer. Convolutions are left alone."""
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.normal_(module.weight, std=deviation)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
