"""Users' models, as small as they can be."""

import torch
from torch import nn
from torch.nn import functional as F


class Tagger(nn.Module):
    """With a mask, dropout in three places, a tied head, a frozen table and a layer that is never used."""

    def __init__(self):
        super().__init__()
        self.words, self.spare = nn.Embedding(30, 8), nn.Linear(2, 2)
        self.places = nn.Parameter(torch.randn(6, 8), requires_grad=False)
        self.norm, self.project, self.widen = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 8)
        self.gru = nn.GRU(8, 8, 2, batch_first=True, dropout=0.2)
        self.head = nn.Linear(8, 30)
        self.head.weight = self.words.weight

    def forward(self, tokens, mask):
        x = self.norm(self.words(tokens) + self.places)
        seen = F.scaled_dot_product_attention(*self.project(x).chunk(3, 2), mask[:, None].bool(), 0.2 * self.training)
        x = F.dropout(F.gelu(self.widen(x + seen), approximate="tanh"), 0.1, self.training)
        return self.head(x + self.gru(x)[0])


def tagger():
    mask = (torch.arange(6) < torch.randint(3, 7, (8, 1))).long()
    tokens = torch.randint(1, 30, (8, 6)) * mask
    return Tagger(), {"tokens": tokens, "mask": mask}, tokens.masked_fill(mask == 0, -100)


class Autoencoder(nn.Module):
    """With a loss of its own, batch norm on vectors, and a running mean that it assigns anew."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3), nn.Dropout(0.1), nn.Linear(3, 5))
        self.register_buffer("centre", torch.zeros(5))

    def forward(self, rows):
        loss = F.mse_loss(self.layers(rows), rows - self.centre)
        if self.training:
            self.centre = 0.9 * self.centre + 0.1 * rows.mean(0)
        return {"loss": loss}


def autoencoder():
    return Autoencoder(), (torch.randn(16, 5),), None


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.linear, self.function = nn.Linear(4, 4), function

    def forward(self, x):
        return self.function(self.linear(x))


def _calling(function):
    return nn.Sequential(Calling(function)), (torch.randn(4, 4),), torch.randn(4, 4)


def _rare(x):
    x = torch.lgamma(x)
    return torch.linalg.matrix_exp(x)


def rare_operators():
    return _calling(_rare)


def branching():
    return _calling(lambda x: x if x.sum() > 0 else -x)


def missing_package():
    import absent_package  # noqa: F401


def raising():
    return [][3]


def model_alone():
    return nn.Linear(2, 2)


def wrong_inputs():
    return nn.Linear(3, 2), (torch.randn(4, 5),), torch.randn(4, 2)


class Summed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3)

    def forward(self, x):
        return (self.conv(x) / 10).square().sum()


def summed():
    return Summed(), (torch.randn(4, 1, 6, 6),), None
