"""Run in PyTorch's environment: imports small functions, and prints how far each graph is from PyTorch in float64."""

import json
import math
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

ROOT = Path(__file__).parents[3]
sys.path.insert(0, str(ROOT))

from samestep.worker.boot import load_package  # noqa: E402

load_package("_samestep_adapter", ROOT / "frameworks/torch/adapter.py")

from _samestep_adapter.importing import Importer  # noqa: E402
from _samestep_adapter.original import WithoutDropout  # noqa: E402

from samestep.graph import evaluating  # noqa: E402
from samestep.graph.forms.recovering import recovered  # noqa: E402
from samestep.graph.rewriting import without_dropout  # noqa: E402
from samestep.worker.contract import Origin  # noqa: E402

torch.manual_seed(0)
sdpa, K = F.scaled_dot_product_attention, torch.randn(6, 6)
CAUSAL = torch.ones(5, 5).tril().bool()


def written_in_place(x, n):
    y = x.clone()
    row = y[:, 1]
    y[:, :, 1:3] *= 2
    y.transpose(0, 1)[2] = x[:, 0].exp()
    y[y < -1] = 0.5
    y[:, [0, 3]] = x[:, :2].sin()
    y[..., ::2] += 1
    out = torch.zeros(3, 9, 6)
    out[:, 2:7] = row.relu_()
    return y, out


def without_gradient(x, n):
    with torch.no_grad():
        size = x.abs().amax(-1, keepdim=True)
    with torch.autocast("cpu", enabled=False):
        return x / size + x.detach() ** 2


def stochastic_depth(x, n):
    first = (0.8 + torch.rand(3, 1, 1, 1)).floor_() / 0.8
    second = x.new_empty(3, 1, 1, 1).bernoulli_(0.7).div_(0.7)
    return x if torch.rand([]) < 0.0 else x * first + x.sin() * second + F.dropout2d(x, 0.3) + F.dropout(x)


def written_out_attention(x, n):
    keys = x[:, :2, None].expand(3, 2, 2, 5, 6).reshape(3, 4, 5, 6)
    scores = (x @ keys.transpose(2, 3) / 2).masked_fill(~CAUSAL, -math.inf)
    return F.dropout(scores.softmax(-1), 0.1) @ keys


def written_out_norms(x, n):
    centred = x - x.mean(-1, keepdim=True)
    layer = centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 0.1) * K[0] + K[1]
    return layer, K[2] * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 0.2))


def written_out_activations(x, n):
    smooth = 0.5 * x * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))
    return smooth, x * x.sigmoid()


def sequences(x):
    return x[:, 0]


# x is floats (3, 4, 5, 6), and n is whole numbers (3, 4) from 0 to 4. A module is called on what follows it.
CASES = {
    "arithmetic": lambda x, n: (2 - x, x / 3, 1 / (x * x + 1), -x, 2**x, x.abs() ** x, torch.add(x, x.sin(), alpha=2)),
    "functions": lambda x, n: [f(x.sigmoid()) for f in (torch.log1p, torch.expm1, torch.log2, torch.tan, torch.rsqrt)],
    "rounding": lambda x, n: [x * f(x * 2) for f in (torch.floor, torch.ceil, torch.trunc, torch.round, torch.sign)],
    "whole numbers": lambda x, n: [x[..., 0, 0] * y for y in ((n - 2) // 3, (n - 2) % 3, (n - 2).fmod(2), n / 2, n**2)],
    "logic": lambda x, n: [x * y for y in ((x > 0) & (x <= 1), (x < 0) | (x >= 1), ~(x != 0) ^ (x > 1), x.isinf())],
    "lowest bit": lambda x, n: x[..., 0, 0] * (n & (n > 1)),
    "bounds": lambda x, n: (x.clamp(-1, 1), x.clamp(min=0.2), x.clamp_max(0.3), torch.min(x, x.cos()), F.relu6(4 * x)),
    "activations": lambda x, n: [
        f(3 * x) for f in (F.elu, F.selu, F.celu, F.hardswish, F.hardsigmoid, F.mish, F.logsigmoid, F.softsign, F.glu)
    ],
    "rare activations": lambda x, n: (F.softplus(x, 2), F.softshrink(x), F.tanhshrink(x), F.threshold(x, 0.1, 2.0)),
    "reductions": lambda x, n: (x.sum(), x.mean((1, -1)), x.max(1)[0], x.min(), x.amin(2), x.logsumexp(1), x.cumsum(2)),
    "spread": lambda x, n: (x.var(1), x.std(-1, unbiased=False), x.norm(dim=2), x.norm(1), F.normalize(x)),
    "choices": lambda x, n: (x.topk(2)[0], x * x.argmin(1, keepdim=True), x * (x > 1).any(1, True), x.softmax(1)),
    "shapes": lambda x, n: (
        x.flatten(1),
        x.mT,
        x.movedim(1, -1),
        x.repeat(2, 1, 1, 2),
        x.roll((1, -2), (1, 3)),
        x.triu(1),
    ),
    "parts": lambda x, n: (*x.chunk(2, -1), *x.unbind(1), x[:, ::2, -3:], x.flip(1, 2), torch.cat([x, x[:, :0]], 1)),
    "windows": lambda x, n: (x.unfold(3, 2, 2), F.unfold(x, 2), F.pixel_shuffle(x, 2), x.repeat_interleave(2, 1)),
    "padding": lambda x, n: [F.pad(x, (1, 2, 2, 0), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "cutting": lambda x, n: (F.pad(x, (-1, 2), value=3), F.pad(x, (1, 0), value=-math.inf).softmax(-1)),
    "indices": lambda x, n: (x[torch.arange(3), n[:, 0] - 2], x[:, [0, -1], :, [1, 2]], x[:, :, n]),
    "gathering": lambda x, n: (x.gather(2, n[..., None, None]), x.index_select(3, n[0]), x[..., 0] * F.one_hot(n, 5)),
    "scattering": lambda x, n: (
        x[..., 0].scatter(2, n[..., None], 2.0),
        x[..., 0].scatter_add(2, n[..., None], x[..., :1, 1]),
    ),
    "embeddings": lambda x, n: (F.embedding(n, x[0, 0], padding_idx=1), F.embedding_bag(n, x[0, 1])),
    "sorting": lambda x, n: (x.sort(2, True)[0], x[:, n.sort(stable=True)[1]], x.flatten().topk(20)[0]),
    "counting": lambda x, n: (
        x[..., 0] * n.to(x.dtype).histc(5, 0, 4),
        x * torch.searchsorted(x.cummax(3)[0], x.sin()),
        x.cummax(2)[0],
    ),
    "writing by the data": lambda x, n: (
        x[0, 0].index_add(0, n[0], x[1, 0, :4]),
        x[0].index_put((n[0].argsort(stable=True),), x[1]),
        x[0].index_put((n[0] % 4, n[1]), x[1, 0, 0], accumulate=True),
    ),
    "products": lambda x, n: (x @ K, x @ K[0], K[0, :5] @ x, x @ x.mT, torch.addmm(K[0], x[0, 0], K, beta=2)),
    "einsum": lambda x, n: (torch.einsum("...ij,...kj->...ki", x, x), torch.einsum("abcd,de,ec", x, K, K[:, :5])),
    "in place": written_in_place,
    "without gradient": without_gradient,
    "stochastic depth": stochastic_depth,
    "convolutions": (nn.Sequential(nn.Conv2d(4, 6, 2, padding="same", groups=2), nn.Conv2d(6, 2, 3, 2, 2, 2)), None),
    "transposed": (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), None),
    "signals": (
        nn.Sequential(nn.Conv1d(5, 3, 3, padding=1), nn.BatchNorm1d(3), nn.ConvTranspose1d(3, 2, 2, 2)),
        sequences,
    ),
    "volumes": (nn.Conv3d(2, 3, (2, 3, 2), (2, 1, 1), 1), lambda x: x.view(3, 2, 5, 4, 3)),
    "max pools": lambda x, n: (
        F.max_pool2d(x, 2, ceil_mode=True),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.max_pool1d(x[0], 2),
    ),
    "average pools": lambda x, n: [
        F.avg_pool2d(x, 3, 2, 1, *each) for each in ((True, True), (True, False), (False, False))
    ],
    "adaptive pools": lambda x, n: (
        [F.adaptive_avg_pool2d(x, each) for each in (1, (5, 3), (3, 4))] + [F.adaptive_max_pool2d(x, 2)]
    ),
    "resizing": lambda x, n: [
        F.interpolate(x, (7, 4), mode=mode) for mode in ("nearest", "bilinear", "bicubic", "area")
    ],
    "corners": lambda x, n: [F.interpolate(x, None, 2, mode, True) for mode in ("bilinear", "bicubic")],
    "norms": (
        nn.Sequential(nn.GroupNorm(2, 4), nn.PReLU(4), nn.LayerNorm((5, 6)), nn.RMSNorm(6), nn.BatchNorm2d(4)),
        None,
    ),
    "bare norms": (
        nn.Sequential(nn.InstanceNorm2d(4), nn.BatchNorm2d(4, affine=False, track_running_stats=False)),
        None,
    ),
    "attention": lambda x, n: (
        sdpa(x, x[:, :2], x[:, 2:], enable_gqa=True),
        sdpa(x[0], x[1], x[2], CAUSAL, 0.1),
        sdpa(x, x, x, x[..., :5]),
        sdpa(x, x, x, x[..., :5] > 1),
    ),
    "lstm": (nn.LSTM(6, 3, 2, batch_first=True, dropout=0.2, bidirectional=True), sequences),
    "gru": (nn.GRU(6, 3, bias=False), sequences),
    "rnn": (nn.RNN(6, 3, 2), sequences),
    "cell": (nn.GRUCell(6, 3), lambda x: x[:, 0, 0]),
    "transformer": (nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), sequences),
    "losses": lambda x, n: (
        F.cross_entropy(x[:, :, 0].mT, n, ignore_index=2),
        F.cross_entropy(x[:, 0, 0], n[:, 0], label_smoothing=0.1),
        F.smooth_l1_loss(x, x.sin()),
        F.binary_cross_entropy_with_logits(x, (x > 1).to(x.dtype)),
    ),
    "written-out attention": written_out_attention,
    "written-out norms": written_out_norms,
    "written-out activations": written_out_activations,
}


class Case(nn.Module):
    """Its input is a parameter too, so that every path has a gradient to compare."""

    def __init__(self, body):
        super().__init__()
        self.x = nn.Parameter(torch.randn(3, 4, 5, 6))
        self.layer, self.body = body if isinstance(body, tuple) else (None, body)

    def forward(self, n):
        outputs = self.layer(self.body(self.x) if self.body else self.x) if self.layer else self.body(self.x, n)
        flat = torch.cat([each.flatten() for each in torch.utils._pytree.tree_leaves(outputs)])
        return (flat * torch.arange(1, 1 + len(flat)).cos()).sum() + 0 * n.sum()


def compared(body):
    global K
    model, n, K = Case(body), torch.randint(5, (3, 4)), K.float()
    with mock.patch("samestep.worker.user_code.call", return_value=(model, (n,), None)):
        importer = Importer(Origin("", "", ""))
    graph = recovered(importer.graph(3))
    step = evaluating.step(without_dropout(graph), importer.weights() | importer.inputs)
    K = K.double()
    torch.set_default_dtype(torch.float64)
    with WithoutDropout():
        (loss := model.double()(n)).backward()
    torch.set_default_dtype(torch.float32)
    pairs = [(step.loss, loss), *((step.gradients[name], each.grad) for name, each in model.named_parameters())]
    pairs += [(each, model.get_buffer(name)) for name, each in step.statistics.items()]
    errors = [np.abs(own - wanted.numpy(force=True)).max() / (1 + wanted.abs().max().item()) for own, wanted in pairs]
    keys = [graph.shape(node.inputs[1]) for node in graph.nodes if node.operator == "attention"]
    return {
        "error": float(np.max(errors)),
        "operators": sorted(graph.operators),
        "keys": keys,
        "dropout": graph.has_dropout,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    found = {}
    for name in sys.argv[1:] or CASES:
        try:
            found[name] = compared(CASES[name])
        except Exception:
            torch.set_default_dtype(torch.float32)
            found[name] = {"error": traceback.format_exc()}
    print(json.dumps(found))
