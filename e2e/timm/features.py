"""Writes features.json: timm's pooled features of a pattern, for each backbone at two sizes."""

import json
from pathlib import Path

import timm
import torch

MODELS = {"resnet50": "resnet50.a1_in1k", "vgg16": "vgg16.tv_in1k"}


def pattern(side: int) -> torch.Tensor:
    index = torch.arange(3 * side * side, dtype=torch.float64)
    return (torch.sin(index * 0.11) + torch.sin((index // side) * 0.23)).float().reshape(1, 3, side, side)


@torch.no_grad()
def main() -> None:
    features = {}
    for name, repository in MODELS.items():
        model = timm.create_model(repository, pretrained=True).eval()
        pooled = {side: model.forward_features(pattern(side)).mean((0, 2, 3)) for side in (75, 224)}
        features[name] = {side: [round(x, 5) for x in values.tolist()] for side, values in pooled.items()}
    Path(__file__).with_name("features.json").write_text(json.dumps(features, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
