"""Three modern architectures in plain PyTorch. Each function returns a module, one batch of inputs, and its targets."""

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    """A transformer layer, with the norms in front."""

    def __init__(self, width, heads, causal):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        queries, keys, values = (
            each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in self.project(x).chunk(3, 2)
        )
        seen = F.scaled_dot_product_attention(queries, keys, values, is_causal=self.causal)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, tokens, width, heads, depth, causal):
        super().__init__()
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, width))
        self.blocks = nn.Sequential(*(Block(width, heads, causal) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, x):
        return self.norm(self.blocks(x + self.positions))


class GPT(nn.Module):
    def __init__(self, vocabulary, tokens, width=128):
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.body = Transformer(tokens, width, heads=4, depth=4, causal=True)
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.head.weight = nn.init.normal_(self.words.weight, std=0.02)  # tied

    def forward(self, tokens):
        return self.head(self.body(self.words(tokens)))


def gpt():
    texts = torch.randint(4096, (16, 65))
    return GPT(4096, 64), (texts[:, :-1],), texts[:, 1:]


class VisionTransformer(nn.Module):
    def __init__(self, side, classes, patch=4, width=96):
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.body = Transformer((side // patch) ** 2, width, heads=3, depth=4, causal=False)
        self.head = nn.Linear(width, classes)

    def forward(self, pictures):
        return self.head(self.body(self.patches(pictures).flatten(2).transpose(1, 2)).mean(1))


def vit():
    return VisionTransformer(32, 10), (torch.rand(32, 3, 32, 32),), torch.randint(10, (32,))


class Mixing(nn.Module):
    """A depthwise convolution mixes places, and then an MLP mixes each place's channels."""

    def __init__(self, width):
        super().__init__()
        self.places = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.scale = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, x):
        return x + (self.scale * self.mlp(self.places(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


def convnext():
    layers = []
    for channels, width in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(channels, width, 2, 2), Mixing(width), Mixing(width)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(128), nn.Linear(128, 10))
    return model, (torch.rand(32, 3, 32, 32),), torch.randint(10, (32,))
