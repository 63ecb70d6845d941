"""Exports public models as cases for compare.py, with ONNX Runtime's outputs as the expected ones.

It needs torch, timm, transformers and onnxscript. Without --pretrained the weights are random,
which takes no download and changes no timing.
"""

import argparse
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import timm
import torch
import transformers
from onnx import numpy_helper

# With the side of the image.
IMAGE_MODELS = {
    "vgg19": 224,
    "resnet18": 224,
    "resnet50": 224,
    "inception_v3": 299,
    "mobilenetv2_100": 224,
    "mobilenetv3_small_100": 224,
}
TEXT_MODEL = "bert_base"


def load(name: str, pretrained: bool) -> tuple[Any, tuple[Any, ...]]:
    if name != TEXT_MODEL:
        side = IMAGE_MODELS[name]
        return timm.create_model(name, pretrained=pretrained), (torch.rand(1, 3, side, side),)
    if pretrained:
        model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    else:
        model = transformers.BertModel(transformers.BertConfig())
    tokens = torch.randint(1000, 20000, (1, 128))
    return model, (tokens, torch.ones_like(tokens))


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
    names = [*IMAGE_MODELS, TEXT_MODEL]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--pretrained", action="store_true")
    args = parser.parse_args()
    for name in args.models:
        export(name, args.pretrained, args.folder / name)


if __name__ == "__main__":
    main()
