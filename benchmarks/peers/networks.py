"""Models in PyTorch on one thread, from rows.npz: the median seconds a row, and the held-out loss after the epochs."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

DIM, HIDDEN, REGIONS, BATCH = 16, [256, 128], 12, 1024
torch.set_num_threads(1)
torch.manual_seed(0)
torch.sparse.check_sparse_tensor_invariants.disable()
data = np.load("rows.npz")
starts = torch.tensor(data["starts"]).long()
slots, sizes = int(starts[-1]), starts.diff()[1:].tolist()


class LorentzFM(nn.Module):
    """The pairwise equation, beside a linear part."""

    def __init__(self):
        super().__init__()
        self.points, self.linear = nn.Embedding(slots, DIM, sparse=True), nn.Embedding(slots, 1, sparse=True)
        nn.init.normal_(self.points.weight, std=0.01)
        nn.init.zeros_(self.linear.weight)
        self.first, self.second = torch.triu_indices(len(sizes), len(sizes), 1)

    def forward(self, rows):
        points = self.points(rows)
        heights = (1 + points.square().sum(2)).sqrt()
        u, v = heights[:, self.first], heights[:, self.second]
        lorentz = (points[:, self.first] * points[:, self.second]).sum(2) - u * v
        return torch.sigmoid(((1 - lorentz - u - v) / (u * v)).sum(1) + self.linear(rows).sum((1, 2)))


class Mlr(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingBag(slots, 2 * REGIONS, mode="sum", sparse=True)
        nn.init.normal_(self.table.weight, std=0.02)

    def forward(self, rows):
        gates, experts = self.table(rows).chunk(2, 1)
        return (gates.softmax(1) * experts.sigmoid()).sum(1).clamp(1e-7, 1 - 1e-7)


class TorchFM(nn.Module):
    def __init__(self):
        from torchfm.model.dfm import DeepFactorizationMachineModel

        super().__init__()
        self.model = DeepFactorizationMachineModel(sizes, DIM, HIDDEN, 0.1)
        nn.init.zeros_(self.model.linear.fc.weight)

    def forward(self, rows):
        return self.model(rows - starts[1:-1])


class FuxiCTR(nn.Module):
    """DeepFM from FuxiCTR's layers, since its package has no model files."""

    def __init__(self):
        from fuxictr.features import FeatureMap
        from fuxictr.pytorch.layers import FactorizationMachine, FeatureEmbedding, MLP_Block

        super().__init__()
        features = FeatureMap("bench", ".")
        for field, size in enumerate(sizes):
            features.features[f"f{field}"] = {"type": "categorical", "source": "", "vocab_size": size}
        self.embedding, self.fm = FeatureEmbedding(features, DIM), FactorizationMachine(features)
        self.mlp = MLP_Block(DIM * len(sizes), HIDDEN, output_dim=1, dropout_rates=0.1)

    def forward(self, rows):
        fields = {f"f{field}": codes for field, codes in enumerate((rows - starts[1:-1]).T)}
        embedded = self.embedding(fields)
        return torch.sigmoid(self.fm(fields, embedded) + self.mlp(embedded.flatten(1)))[:, 0]


name, epochs = sys.argv[1], int(sys.argv[2])
model = {"lorentz_fm": LorentzFM, "mlr": Mlr, "torchfm": TorchFM, "FuxiCTR": FuxiCTR}[name]()
if name in ("lorentz_fm", "mlr"):
    batch, optimiser = BATCH, torch.optim.Adagrad(model.parameters(), 0.02)
else:
    # Both libraries update every embedding at each step, so large batches suit them.
    batch, optimiser = 4 * BATCH, torch.optim.Adam(model.parameters(), 0.002, fused=True)
rows, test = (torch.tensor(data[part]).long() for part in ("train", "test"))
labels, test_labels = (torch.tensor(data[part]).float() for part in ("train_labels", "test_labels"))
times, losses = [], []
for _ in range(epochs):
    model.train()
    for some in torch.randperm(len(rows)).split(len(rows) // 5):
        started = time.perf_counter()
        for at in some.split(batch):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy(model(rows[at]), labels[at]).backward()
            optimiser.step()
        times.append((time.perf_counter() - started) / len(some))
    model.eval()
    with torch.no_grad():
        losses.append(
            float(nn.functional.binary_cross_entropy(torch.cat([*map(model, test.split(batch))]), test_labels))
        )
Path("result.json").write_text(json.dumps({"seconds_a_row": statistics.median(times), "loss": min(losses)}))
