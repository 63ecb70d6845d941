"""Exports public models as cases for compare.py, with ONNX Runtime's outputs as the expected ones.

It needs torch, torchvision, timm, transformers and onnxscript. Without --pretrained the weights are
random, which takes no download. The U-Net's always are.
"""

import argparse
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import timm
import torch
import torchvision
import transformers
from onnx import numpy_helper
from torch import nn

# Those of timm, with the side of the image.
IMAGE_MODELS = {
    "vgg19": 224,
    "resnet18": 224,
    "resnet50": 224,
    "resnext50_32x4d": 224,
    "regnety_008": 224,
    "densenet121": 224,
    "inception_v3": 299,
    "mobilenetv2_100": 224,
    "mobilenetv3_small_100": 224,
    "efficientnet_b0": 224,
    "convnext_tiny": 224,
    "vit_small_patch16_224": 224,
}
# Those of transformers, with their configuration and their published weights.
TEXT_MODELS = {
    "bert_base": (transformers.BertConfig, "google-bert/bert-base-uncased"),
    "distilbert": (transformers.DistilBertConfig, "distilbert/distilbert-base-uncased"),
}
NAMES = [*IMAGE_MODELS, *TEXT_MODELS, "shufflenet_v2", "unet"]


def convolutions(channels: int, filters: int) -> Any:
    return nn.Sequential(
        *(nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(filters, filters, 3, padding=1), nn.ReLU()),
    )


class UNet(nn.Module):  # type: ignore[misc]
    """One level, which holds the coarser ones."""

    def __init__(self, channels: int, filters: int, levels: int) -> None:
        super().__init__()
        self.down = convolutions(channels, filters)
        self.coarser = nn.Sequential(
            nn.MaxPool2d(2),
            UNet(filters, 2 * filters, levels - 1)
            if levels > 1
            else convolutions(filters, 2 * filters),
            nn.ConvTranspose2d(2 * filters, filters, 2, stride=2),
        )
        self.up = convolutions(2 * filters, filters)

    def forward(self, x: Any) -> Any:
        x = self.down(x)
        return self.up(torch.cat([x, self.coarser(x)], 1))


def load(name: str, pretrained: bool) -> tuple[Any, tuple[Any, ...]]:
    if name in TEXT_MODELS:
        configuration, weights = TEXT_MODELS[name]
        if pretrained:
            model = transformers.AutoModel.from_pretrained(weights)
        else:
            model = transformers.AutoModel.from_config(configuration())
        tokens = torch.randint(1000, 20000, (1, 128))
        return model, (tokens, torch.ones_like(tokens))

    if name == "unet":
        model = nn.Sequential(UNet(3, 32, 4), nn.Conv2d(32, 1, 1))
    elif name == "shufflenet_v2":
        model = torchvision.models.shufflenet_v2_x1_0(weights="DEFAULT" if pretrained else None)
    else:
        model = timm.create_model(name, pretrained=pretrained)
    side = IMAGE_MODELS.get(name, 224)
    if not pretrained:
        calibrate(model, torch.rand(2, 3, side, side))
    return model, (torch.rand(1, 3, side, side),)


def calibrate(model: Any, images: Any) -> None:
    """Fresh batch normalisations would silence whole branches, or let activations die away."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.25, 0.75)
            nn.init.uniform_(module.bias, -0.1, 0.3)
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(images)


def export(name: str, pretrained: bool, case: Path) -> None:
    torch.manual_seed(0)
    model, tensors = load(name, pretrained)
    data = case / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(model.eval(), tensors, case / "model.onnx", verbose=False)

    session = onnxruntime.InferenceSession(case / "model.onnx")
    feeds = {p.name: x.numpy() for p, x in zip(session.get_inputs(), tensors, strict=True)}
    for stem, arrays in (("input", feeds.values()), ("output", session.run(None, feeds))):
        for index, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{stem}_{index}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--pretrained", action="store_true")
    args = parser.parse_args()
    for name in args.models:
        export(name, args.pretrained, args.folder / name)


if __name__ == "__main__":
    main()
