"""Converted networks in ONNX Runtime, beside the planar graph on as many pixels."""

import logging
import warnings

import onnxruntime
import torch
from networks import NETWORKS, inputs
from timing import interleaved

import spherize as sz


def runner(model, x):
    program = torch.onnx.export(
        model, (x[:2],), input_names=["x"], dynamic_shapes=[{0: "batch"}], verbose=False
    )
    options = onnxruntime.SessionOptions()
    # An idle session would otherwise spin on the cores that the next one needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    return lambda: session.run(None, {"x": x.numpy()})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in ("resnet18", "efficientnet_b0", "convnext_tiny", "unet"):
        for method, grid in (("swhdc", sz.Equirect(256)), ("healpix", sz.Healpix(6))):
            model, (maps, images) = NETWORKS[name]().eval(), inputs(grid, 3)
            t = interleaved(
                {"planar": runner(model, images), "ours": runner(sz.convert(model, method), maps)}, 7
            )
            print(f"{name}, {method}, {grid}: {t['ours'] / t['planar']:.2f}× planar", flush=True)
