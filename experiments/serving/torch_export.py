"""PyTorch's own export of a function's model at a batch of one: `torch_export.py FILE.py:FUNCTION OUT.onnx`."""

import runpy
import sys

import torch

file, _, function = sys.argv[1].rpartition(":")
model, inputs, _ = runpy.run_path(file)[function]()
torch.onnx.export(model.eval(), tuple(each[:1] for each in inputs), sys.argv[2])
