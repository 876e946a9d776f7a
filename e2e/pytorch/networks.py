"""Networks as PyTorch users write them, with polynomials spelt in several ways."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Square(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * x


class Quadratic(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x**2 / 8 + x / 2


class Cubic(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 0.1 + x * (0.5 + 0.15 * x) - 0.01 * torch.pow(x, 3)


def lenet(activation: type[nn.Module]) -> nn.Module:
    """LeNet-5 with average pooling."""
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), activation(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), activation(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), activation(), nn.Linear(120, 84), activation(), nn.Linear(84, 10)),
    )


def block(convolution: nn.Conv2d, activation: type[nn.Module] = Quadratic) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), activation())


def xray128() -> nn.Module:
    """Four strided convolutions on 128x128."""
    return nn.Sequential(
        block(nn.Conv2d(1, 8, 8, stride=4, padding=2)),
        *(block(nn.Conv2d(width, 2 * width, 3, stride=2, padding=1)) for width in (8, 16, 32)),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(256, 2)),
    )


class Residual(nn.Module):
    """An identity block and a projecting one."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = block(nn.Conv2d(1, 8, 3, stride=2, padding=1))
        self.same = nn.Sequential(block(nn.Conv2d(8, 8, 3, padding=1)), nn.Conv2d(8, 8, 3, padding=1))
        self.join = nn.Sequential(nn.BatchNorm2d(8), Quadratic())
        self.down = nn.Sequential(block(nn.Conv2d(8, 16, 3, stride=2, padding=1)), nn.Conv2d(16, 16, 1))
        self.shortcut = nn.Conv2d(8, 16, 1, stride=2, bias=False)
        self.head = nn.Linear(16 * 7 * 7, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        x = self.join(x + self.same(x))
        x = self.down(x) + self.shortcut(x)
        return self.head(x.view(x.size(0), -1))


def colour() -> nn.Module:
    """Grouped and dilated convolutions, a cubic, and global pooling."""
    return nn.Sequential(
        block(nn.Conv2d(3, 12, 5, stride=2, padding=2)),
        block(nn.Conv2d(12, 24, 3, stride=2, padding=2, dilation=2, groups=3), Cubic),
        block(nn.Conv2d(24, 32, 3)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)),
    )


class Operators(nn.Module):
    """The rest of what the importer reads. It is not trained, and is compared in plain only."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.BatchNorm2d(1), nn.ZeroPad2d((1, 0, 2, 1)), nn.Conv2d(1, 4, (2, 3), padding="same")),
            *(nn.GELU(), nn.AvgPool2d(3, 2, 1, ceil_mode=True), nn.Conv2d(4, 4, 3, stride=(2, 1))),
            *(nn.SiLU(), nn.AvgPool2d(2, 2, 1, count_include_pad=False), nn.Dropout(), nn.Tanh()),
        )
        self.gain = nn.Parameter(torch.rand(4, 1, 1) + 1)
        self.head = nn.Sequential(
            *(nn.Linear(4, 6, bias=False), nn.Sigmoid(), nn.BatchNorm1d(6), nn.Linear(6, 10)),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.body((x - 0.5) / 0.25)
        x = x - self.gain * functional.relu(-x).square()
        return self.head(10 * x.mean((2, 3)))


def max_pooled() -> nn.Module:
    """Must be refused."""
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(13), nn.Flatten(), nn.Linear(8, 10))


def deep() -> nn.Module:
    """Must be refused: the largest parameter set holds 12 such squares."""
    squares = (layer for _ in range(14) for layer in (nn.Linear(4, 4), Square()))
    return nn.Sequential(nn.AvgPool2d(14), nn.Flatten(), *squares, nn.Linear(4, 10))
