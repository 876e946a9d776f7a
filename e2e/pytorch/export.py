"""Trains the test networks, and writes them to fixtures/ with PyTorch's own logits.

Usage: python export.py DATA, where DATA holds mnist.npz and pneumonia/. Needs torch, onnxscript and pillow.
The test images are averages of many training images, so no fixture holds a data set's image.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from torch import Tensor, nn

import networks

FIXTURES = Path(__file__).parent / "fixtures"
BATCH = 64


@dataclass
class Data:
    name: str
    pixels: Tensor
    targets: Tensor
    labels: list[str]
    normalise: Callable[[Tensor], Tensor]
    flags: list[str]


def digits(folder: Path, part: str = "train") -> Data:
    arrays = np.load(folder / "mnist.npz")
    pixels = torch.tensor(arrays[f"{part}_images"]).unsqueeze(1)
    targets = torch.tensor(arrays[f"{part}_labels"]).flatten().long()
    return Data("digit", pixels, targets, [str(digit) for digit in range(10)], lambda x: x, [])


def tinted(grey: Data) -> Data:
    """Each digit in a random colour, with more red in the odd ones, so that the channels' order matters."""
    tints = 0.3 + 0.7 * torch.rand(len(grey.targets), 3, 1, 1)
    tints[:, 0] *= 0.3 + 0.7 * (grey.targets % 2).view(-1, 1, 1)
    mean, deviation = torch.tensor([[0.05, 0.1, 0.15], [0.2, 0.25, 0.3]]).view(2, 3, 1, 1)
    flags = ["--mean", "0.05,0.1,0.15", "--std", "0.2,0.25,0.3"]
    pixels = (grey.pixels * tints).byte()
    return Data("tinted", pixels, grey.targets, grey.labels, lambda x: (x - mean) / deviation, flags)


def xrays(folder: Path) -> Data:
    labels = ["NORMAL", "PNEUMONIA"]
    files = sorted((folder / "pneumonia/train").glob("*/*"))
    images = [Image.open(file).convert("L").resize((128, 128), Image.Resampling.BILINEAR) for file in files]
    targets = torch.tensor([labels.index(file.parent.name) for file in files])

    def standardise(x: Tensor) -> Tensor:
        return (x - x.mean((1, 2, 3), keepdim=True)) / x.std((1, 2, 3), correction=0, keepdim=True)

    pixels = torch.tensor(np.stack(images)).unsqueeze(1)
    return Data("xray", pixels, targets, labels, standardise, ["--standardise"])


def train(network: nn.Module, data: Data, epochs: int) -> None:
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(data.targets)).split(BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=max(len(batches), 1))
    for batch in batches:
        logits = network(data.normalise(data.pixels[batch] / 255))
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, data.targets[batch]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    network.eval()


def write_averages(data: Data) -> dict[str, Tensor]:
    """Saves, for up to three classes, the average of the 50 images nearest to the class's first."""
    averages = {}
    for target in range(min(len(data.labels), 3)):
        images = data.pixels[data.targets == target].float()
        nearest = (images - images[0]).flatten(1).norm(dim=1).argsort()[:50]
        average = images[nearest].mean(0).round().byte()
        name = f"{data.name}-{target}.png"
        Image.fromarray(average.permute(1, 2, 0).squeeze(2).numpy()).save(FIXTURES / name)
        averages[name] = average
    return averages


def export(name: str, network: nn.Module, data: Data, epochs: int) -> dict[str, object]:
    train(network, data, epochs)
    example = (data.normalise(data.pixels[:1] / 255),)
    torch.onnx.export(network, example, FIXTURES / f"{name}.dynamo.onnx")
    legacy = FIXTURES / f"{name}.legacy.onnx"
    torch.onnx.export(network, example, legacy, dynamo=False, input_names=["x"], dynamic_axes={"x": [0]})
    strip_stack_traces(FIXTURES / f"{name}.dynamo.onnx")
    images = write_averages(data)
    with torch.no_grad():
        logits = network(data.normalise(torch.stack(list(images.values())) / 255)).tolist()
    return {
        "flags": ["--labels", ",".join(data.labels), *data.flags],
        "logits": dict(zip(images, logits, strict=True)),
    }


def strip_stack_traces(file: Path) -> None:
    """The exporter records the paths of the machine that it ran on."""
    model = onnx.load(file, load_external_data=False)
    for node in model.graph.node:
        kept = [entry for entry in node.metadata_props if entry.key != "pkg.torch.onnx.stack_trace"]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    onnx.save(model, file)


def main(folder: Path) -> None:
    torch.manual_seed(2)
    FIXTURES.mkdir(exist_ok=True)
    grey = digits(folder)
    operators, relu = networks.Operators(), networks.lenet(nn.ReLU)
    cases = {
        "operators": export("operators", operators, grey, 0),
        "deep": export("deep", networks.deep(), grey, 0),
        "max-pooled": export("max-pooled", networks.max_pooled(), grey, 0),
        "lenet": export("lenet", networks.lenet(networks.Square), grey, 3),
        "lenet-relu": export("lenet-relu", relu, grey, 3),
        "residual": export("residual", networks.Residual(), grey, 1),
        "colour": export("colour", networks.colour(), tinted(grey), 2),
        "xray128": export("xray128", networks.xray128(), xrays(folder), 12),
    }
    example = (grey.pixels[:1] / 255,)
    torch.onnx.export(operators, example, FIXTURES / "operators.opset11.onnx", dynamo=False, opset_version=11)
    test = digits(folder, "test")
    cases["lenet-relu"]["accuracy"] = (
        (relu(test.pixels / 255).argmax(1) == test.targets).double().mean().item()
    )
    (FIXTURES / "cases.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
