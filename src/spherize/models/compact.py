"""A small residual network, sized for accuracy per CPU minute on depth maps."""

from torch import Tensor, nn

from spherize.models.network import Network, normalised_conv


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return (input + super().forward(input)).relu_()


class Compact(Network):
    """A stem, then `stages` that each halve the map and double its `width` channels; any input size."""

    def __init__(
        self, in_chans: int, num_classes: int, width: int = 24, stages: int = 3, drop_rate: float = 0.2
    ) -> None:
        super().__init__()
        layers = [*normalised_conv(in_chans, width, stride=2), nn.ReLU(inplace=True)]
        for _ in range(stages):
            layers += [*normalised_conv(width, 2 * width, stride=2), nn.ReLU(inplace=True)]
            width *= 2
            layers.append(Residual(*normalised_conv(width, width)))
        self.features = nn.Sequential(*layers)
        self.pre_logits = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(drop_rate))
        self.head = nn.Linear(width, num_classes)
