"""Each hand-written gradient against PyTorch's autograd of the paper's equation."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from nightrank.components.kernels.sparse_product import Sparse
from nightrank.components.kernels.vector import whole_vectors
from nightrank.components.models.batches import Batch
from nightrank.components.models.catalog import MODELS
from nightrank.components.models.deep.embeddings import SparseAdagrad, embed
from nightrank.components.models.updates import vector_table
from nightrank.components.recall import bpr

X, BASE, RATE = np.array([1, 0.5, 1, 0.25], np.float32), -0.7, 0.1
FIELDS = np.int32([0, 1, 1, 2])
PAIRS = list(itertools.combinations(range(4), 2))


def triangle(u, v):
    u0, v0 = torch.sqrt(1 + u @ u), torch.sqrt(1 + v @ v)
    return (1 - (-u0 * v0 + u @ v) - u0 - v0) / (u0 * v0)


def one_step(learner, label, columns, ratings=False):
    """The table before and after one row, with random values in `columns`."""
    rng = np.random.default_rng(0)
    table = learner.start(
        SimpleNamespace(field_starts=np.array([0, 1, 3, 4]), slot_uses=np.ones(4), side_fields=np.array([0, 1, 2, 3])),
        rng,
    )
    table[:, list(columns)] = rng.normal(0, 0.3, (4, len(columns)))
    before = table.copy()
    slots = np.pad(np.arange(4, dtype=np.uint32), (0, 64))
    learner.step(
        table,
        Batch(np.array([0, 4], np.uint64), slots, X, np.float32([label]), np.arange(1), 1.0, ratings, FIELDS),
        BASE,
    )
    return torch.tensor(before, dtype=torch.float64, requires_grad=True), table


def gradient(p, label, parameters):
    (-torch.log(p if label else 1 - p)).backward()
    return parameters.grad.numpy()


def assert_adagrad(before, after, grad, columns, accumulator):
    moved = (before.detach().numpy() - after)[:, columns] * np.sqrt(after[:, [accumulator]]) / RATE
    assert np.abs(grad[:, columns]).max() > 1e-3
    np.testing.assert_allclose(moved, grad[:, columns], atol=2e-5)


@pytest.mark.parametrize("label", [0, 1])
def test_lr(label):
    before, after = one_step(MODELS["lr"](learning_rate=RATE, l2=0), label, [0])
    p = torch.sigmoid(BASE + before[:, 0] @ torch.tensor(X).double())
    assert_adagrad(before, after, gradient(p, label, before), [0], 1)


@pytest.mark.parametrize(("label", "dim"), [(0, 16), (1, 20)])
@pytest.mark.parametrize(("name", "pair"), [("fm", torch.dot), ("lorentz_fm", triangle)])
def test_factorisation_machines(name, pair, label, dim):
    learner, width = (
        MODELS[name](dim=dim, learning_rate=RATE, vector_rate=RATE, l2=0, vector_l2=0, vector_prior=0),
        whole_vectors(dim),
    )
    before, after = one_step(learner, label, [*range(dim), width])
    logit = BASE + before[:, width] @ torch.tensor(X).double()
    logit = logit + sum(pair(before[i, :dim], before[j, :dim]) * float(X[i] * X[j]) for i, j in PAIRS)
    grad = gradient(torch.sigmoid(logit), label, before)
    assert_adagrad(before, after, grad, [width], width + 1)
    assert_adagrad(before, after, grad, list(range(dim)), width + 2)


@pytest.mark.parametrize(
    ("u", "v", "expected"), [(0, 2, 0), (1, 1, 1 - 2**0.5), (1, -1, 2 - 2**0.5), (3**0.5, 3**0.5, -0.5)]
)
def test_triangle_pooling_at_known_points(u, v, expected):
    table = np.zeros((2, 32), np.float32)
    table[:, 0] = u, v
    term = MODELS["lorentz_fm"](dim=1).predictor(table, 0, None).terms[0]
    assert (term.vectors[0] * term.vectors[1] * term.signs).sum() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("label", "regions"), [(0, 12), (1, 20)])
def test_mlr(label, regions):
    width = whole_vectors(regions)
    gates, experts = list(range(regions)), list(range(width, width + regions))
    before, after = one_step(MODELS["mlr"](regions=regions, learning_rate=RATE, l2=0), label, gates + experts)
    sums = torch.tensor(X).double() @ before
    p = torch.softmax(sums[gates], 0) @ torch.sigmoid(BASE + sums[experts])
    assert_adagrad(before, after, gradient(p, label, before), gates + experts, 2 * width)


def test_squared_loss():
    learner = MODELS["fm"](learning_rate=RATE, vector_rate=RATE, vector_l2=0, vector_prior=0)
    before, after = one_step(learner, 0.4, range(17), ratings=True)
    ((fm_logit(before) - 0.4) ** 2 / 2).backward()
    assert_adagrad(before, after, before.grad.numpy(), list(range(16)), 18)


def fm_logit(table):
    pairs = sum(table[i, :16] @ table[j, :16] * float(X[i] * X[j]) for i, j in PAIRS)
    return BASE + table[:, 16] @ torch.tensor(X).double() + pairs


@pytest.mark.parametrize(("label", "dim"), [(0, 4), (1, 8)])
def test_ffm(label, dim):
    width, columns = whole_vectors(3 * dim), list(range(3 * dim))
    learner = MODELS["ffm"](dim=dim, learning_rate=RATE, vector_rate=RATE, vector_l2=0, vector_prior=0)
    before, after = one_step(learner, label, [*columns, width])
    v = before[:, columns].view(4, 3, dim)
    logit = BASE + before[:, width] @ torch.tensor(X).double()
    logit = logit + sum(v[i, FIELDS[j]] @ v[j, FIELDS[i]] * float(X[i] * X[j]) for i, j in PAIRS)
    assert_adagrad(before, after, gradient(torch.sigmoid(logit), label, before), columns, width + 2)


def test_fm_under_ftrl():
    """From n = 0 and with no penalty, FTRL's first step is -rate · g / (β + |g|)."""
    learner = MODELS["fm"](
        optimizer="ftrl", learning_rate=RATE, vector_rate=RATE, vector_l2=0, vector_prior=0, init_scale=0.3
    )
    before, after = one_step(learner, 1, [])
    grad = gradient(torch.sigmoid(fm_logit(before)), 1, before)[:, :17]
    expected = RATE * grad / (np.append(np.full(16, 0.1), 1) + np.abs(grad))
    np.testing.assert_allclose((before.detach().numpy() - after)[:, :17], expected, atol=1e-5)


def test_riemannian_sgd_follows_the_geodesic():
    learner = MODELS["lorentz_fm"](optimizer="riemannian", vector_rate=2)
    before, after = one_step(learner, 1, range(16))
    space = before.detach()[:, :16]
    points = torch.cat([(1 + space.square().sum(1, keepdim=True)).sqrt(), space], 1).requires_grad_()
    metric = np.append(-1, np.ones(16))
    u, signs = points, torch.tensor(metric)
    pairs = [(1 - u[i] * signs @ u[j] - u[i, 0] - u[j, 0]) / (u[i, 0] * u[j, 0]) * float(X[i] * X[j]) for i, j in PAIRS]
    ambient, u = gradient(torch.sigmoid(BASE + sum(pairs)), 1, points) * metric, points.detach().numpy()
    tangent = -2 * (ambient + (u * metric * ambient).sum(1, keepdims=True) * u)
    length = np.sqrt((tangent * metric * tangent).sum(1, keepdims=True))
    np.testing.assert_allclose(
        after[:, :16], (np.cosh(length) * u + np.sinh(length) * tangent / length)[:, 1:], atol=1e-4
    )


def test_the_embeddings_of_the_networks():
    table = vector_table(4, 5, 0.3, np.random.default_rng(0))
    before = torch.tensor(table, dtype=torch.float64, requires_grad=True)
    batch = Batch(np.uint64([0, 3, 4]), np.uint32([0, 1, 2, 1]), X, X[:2], np.arange(2), 1.0, False, FIELDS)
    v, nothing = before[:, :5], torch.zeros(5)
    plain = torch.stack([v[0], 0.5 * v[1] + v[2], nothing, nothing, 0.25 * v[1], nothing]).view(2, 3, 5)
    np.testing.assert_allclose(embed(table, 5, slice(0, 3), FIELDS, *batch[:3]), plain.detach(), atol=1e-6)
    upstream = np.random.default_rng(1).standard_normal((2, 3, 5), np.float32)
    plain.backward(torch.tensor(upstream))
    SparseAdagrad(table, RATE).step(batch, upstream)
    assert_adagrad(before, table, before.grad.numpy(), list(range(5)), 18)


def test_the_recall_fm():
    """Slot 0 is the user, 1-2 and 3-4 are two items' slots, and 5 is item 0 as a recent one."""
    table = vector_table(7, bpr.DIM, 0.2, np.random.default_rng(0))
    before = torch.tensor(table, dtype=torch.float64, requires_grad=True)
    users = Sparse(np.arange(2), np.int32([0]), np.float32([1]))
    items = Sparse(np.array([0, 2, 4]), np.int32([1, 2, 3, 4]), np.float32([1, 0.5, 1, 0.5]))
    takes = bpr.Takes(np.array([0, 2]), np.int32([0, 1]))
    draws = bpr.Draws(np.int32([0]), np.array([1]), np.zeros((1, bpr.TARGETS), np.int32), np.int32([0]))
    bpr.train_pass(table, users, items, takes, 5, draws, np.float32(RATE), np.float32(0))

    v, w = before[:, : bpr.DIM], before[:, bpr.DIM]

    def score(a, b):
        return w[a] + 0.5 * w[b] + 0.5 * v[a] @ v[b] + (v[0] + v[5]) @ (v[a] + 0.5 * v[b])

    grad = gradient(torch.sigmoid(score(3, 4) - score(1, 2)), 1, before)
    assert_adagrad(before, table, grad, list(range(bpr.DIM)), bpr.DIM + 2)
    assert_adagrad(before, table, grad, [bpr.DIM], bpr.DIM + 1)
