"""Parts of a pairing with a `MultivariateNormal`. Beside Normal leaves, each side is one Gaussian."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from pclang.analysis import name_variables
from pclang.circuit.arrays import Floats
from pclang.circuit.families.multivariate import JointNormal
from pclang.circuit.joint_leaves import joint_normal
from pclang.errors import NotTractable
from pclang.transforms.pairing import NodeTuple, SideBySide


class GaussianProduct(NamedTuple):
    normal: JointNormal
    log_mass: float


def gaussian_of(both: SideBySide, nodes: NodeTuple, query: str) -> JointNormal:
    """The product of one circuit's leaves, with its variables in rising order."""
    blocks = []
    for node in nodes:
        if node in both.joints:
            blocks.append(joint_normal(both.graph, both.joints[node]))
            continue
        leaf, column = both.leaf(node), both.graph.leaf_variables[node : node + 1]
        if leaf.name != "Normal" or leaf.numbers[2:] != (-math.inf, math.inf):
            name = name_variables(both.graph, column.tolist(), 1)
            kind = "truncated Normal" if leaf.name == "Normal" else leaf.name
            raise NotTractable(
                f"{query} has no formula for a MultivariateNormal that meets a {kind} over {name}"
            )
        blocks.append(JointNormal(column, np.array(leaf.numbers[:1]), np.square([leaf.numbers[1:2]])))
    variables, means, covs = zip(*blocks, strict=True)
    order = np.argsort(np.concatenate(variables))
    return JointNormal(
        np.concatenate(variables)[order],
        np.concatenate(means)[order],
        block_diag(*covs)[np.ix_(order, order)],
    )


def have_like_numbers(p: JointNormal, q: JointNormal) -> bool:
    return all(np.allclose(ours, theirs, rtol=1e-12, atol=0) for ours, theirs in zip(p, q, strict=True))


def gaussian_kl(p: JointNormal, q: JointNormal) -> float:
    ours, theirs = np.linalg.cholesky(p.cov), np.linalg.cholesky(q.cov)
    whitened = solve_triangular(theirs, np.column_stack([ours, p.mean - q.mean]), lower=True)
    return float((np.square(whitened).sum() - len(p.mean)) / 2 - np.log(np.diag(whitened)).sum())


def gaussian_product(p: JointNormal, q: JointNormal) -> GaussianProduct:
    """Over the variables of both. Precisions add up."""
    variables = np.union1d(p.variables, q.variables)
    precision, pull = np.zeros((len(variables),) * 2), np.zeros(len(variables))
    places = [np.searchsorted(variables, normal.variables) for normal in (p, q)]
    origin = np.zeros(len(variables))  # Far from 0, the means would otherwise swamp their difference.
    origin[places[1]], origin[places[0]] = q.mean, p.mean
    for normal, at in zip((p, q), places, strict=True):
        inverse = np.linalg.inv(normal.cov)
        precision[np.ix_(at, at)] += inverse
        pull[at] += inverse @ (normal.mean - origin[at])
    cov = np.linalg.inv(precision)
    product = JointNormal(variables, origin + cov @ pull, (cov + cov.T) / 2)
    logs = [_log_density(normal, product.mean[at]) for normal, at in zip((p, q), places, strict=True)]
    return GaussianProduct(product, sum(logs) - _log_density(product, product.mean))


def _log_density(normal: JointNormal, cells: Floats) -> float:
    factor = np.linalg.cholesky(normal.cov)
    scores = solve_triangular(factor, cells - normal.mean, lower=True)
    return float(-(scores @ scores + len(cells) * math.log(math.tau)) / 2 - np.log(np.diag(factor)).sum())
