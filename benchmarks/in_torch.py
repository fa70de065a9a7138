"""The small and the recurrent workloads in eager PyTorch, for `scripts/accelerator`.

Each has the same layers, dropout and optimizer as its namesake, takes NumPy batches and returns its
loss. They run on a GPU if there is one, where the LSTMs are cuDNN's.
"""

import itertools

import numpy as np
import torch
from torch import nn
from workloads import integers, normal

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def fed(array):
    return torch.from_numpy(array).to(DEVICE)


def trainer(model, make_optimizer, rate, batches):
    optimizer = make_optimizer(model.to(DEVICE).parameters(), rate)
    batches = itertools.cycle([(x, y.ravel().astype(np.int64)) for x, y in batches])

    def step():
        x, y = map(fed, next(batches))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def policy():
    hidden = nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
    model, x = nn.Sequential(*hidden, nn.Linear(64, 4), nn.Softmax(1)).to(DEVICE), normal(1, 8)
    return torch.inference_mode()(lambda: model(fed(x)).cpu().numpy()[0, 0])


def softmax():
    batches = [(normal(100, 784), integers(10, 100)) for _ in range(8)]
    return trainer(nn.Linear(784, 10), torch.optim.SGD, 0.05, batches)


def mlp():
    hidden = [nn.Sequential(nn.Linear(n, 512), nn.ReLU(), nn.Dropout(0.5)) for n in (784, 512)]
    batches = [(normal(128, 784), integers(10, 128)) for _ in range(64)]
    return trainer(nn.Sequential(*hidden, nn.Linear(512, 10)), torch.optim.Adam, 1e-4, batches)


class LanguageModel(nn.Module):
    def __init__(self, vocabulary, units, layers):
        super().__init__()
        self.table, self.last = nn.Embedding(vocabulary, units), nn.Linear(units, vocabulary)
        self.cells = nn.LSTM(units, units, layers, batch_first=True)

    def forward(self, x):
        return self.last(self.cells(self.table(x))[0]).flatten(0, 1)


def lstm():
    batches = [(integers(65, 50, 50), integers(65, 50, 50)) for _ in range(8)]
    return trainer(LanguageModel(65, 128, 2), torch.optim.Adam, 1e-3, batches)


def ragged():
    batches = [(integers(65, 32, n), integers(65, 32, n)) for n in np.random.permutation(60) + 10]
    return trainer(LanguageModel(65, 64, 1), torch.optim.Adam, 1e-3, batches)


IN_TORCH = {build.__name__: build for build in (policy, softmax, mlp, lstm, ragged)}
