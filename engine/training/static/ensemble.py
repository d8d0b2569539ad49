"""Cross-validates the members, and blends them by their errors on held-out results."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from dryframe.engine.training.static.members import EnsembleSpec, Regressor, fit_members, weighted_sum
from dryframe.engine.training.static.rbf import RbfTerm
from dryframe.engine.training.static.regression import Examples, whiten
from dryframe.engine.training.validation import cross_validate, result_folds
from dryframe.kb.entries import Floats

# Stand-ins for the lab correction: how many spacings a drift lasts, and its share of the error.
_CORRECTIONS = ((1, 0.0), (3, 0.5), (20, 0.5), (20, 0.8), (20, 0.97), (3, 0.95))
_SHRINKAGE = 12.0  # toward equal shares, over the number of results


class Ensemble(NamedTuple):
    """A blend of members, with its predictions of held-out results."""

    model: Regressor  # the average of the fits to all results and to each fold's complement
    held_out: Floats  # each result as predicted without its fold
    shares: dict[str, float]  # by member
    rbf_terms: tuple[RbfTerm, ...]  # those fitted to all results
    fold_models: tuple[Regressor, ...] = ()  # the blends that each lack one fold


def fit_ensemble(examples: Examples, spec: EnsembleSpec, seed: int) -> Ensemble:
    """Fit and blend the members. Each fold makes a member's choices anew, so the held-out errors are honest."""
    rng = np.random.default_rng(seed)
    whole = fit_members(examples, spec, rng)
    fold_fits, predictions = cross_validate(
        result_folds(examples.batch, examples.group),
        fit=lambda rows: fit_members(examples.where(rows), spec, rng),
        predict=lambda members, rows: np.column_stack([member(examples.x[rows]) for member in members.values()]),
    )
    held_out = np.array(predictions)
    shares = _blend_shares(examples, held_out)
    blends = [weighted_sum(list(members.values()), shares) for members in (whole, *fold_fits)]
    model = weighted_sum(blends, np.full(len(blends), 1 / len(blends)))
    by_member = dict(zip(whole, shares.tolist(), strict=True))
    return Ensemble(model, held_out @ shares, by_member, blends[0].rbf_terms, tuple(blends[1:]))


def _blend_shares(examples: Examples, held_out: Floats) -> Floats:
    """Choose shares that sum to one for `held_out[result, member]`, by the errors that a lab correction would leave."""
    grams = _corrected_error_products(examples, examples.y[:, None] - held_out)
    gram = np.sum([products / products.diagonal().min() for products in grams], axis=0)
    size, shrinkage = len(gram), _SHRINKAGE * examples.strides()[0] / len(held_out)
    root = np.linalg.cholesky(gram / gram.diagonal().min() + shrinkage * np.eye(size)).T
    shares = nnls(np.vstack([root, np.full(size, 1e3)]), np.append(np.zeros(size), 1e3))[0]
    return shares / shares.sum()  # type: ignore[no-any-return]


def _corrected_error_products(examples: Examples, errors: Floats) -> Iterator[Floats]:
    """For each stride, yield the products of the members' errors after the simple correction that suits them best."""
    usual_gap = examples.usual_gap()

    def cost(candidate: tuple[Floats, float]) -> float:
        white, log_determinant = candidate
        return float(len(white) * np.log((white**2).sum(axis=0).min() + 1e-30) + log_determinant)

    for stride in examples.strides():
        order = np.argsort(np.arange(len(errors)) % stride, kind="stable")
        series = examples.batch[order] + order % stride
        candidates = [
            whiten(errors[order], examples.time[order], series, usual_gap * stride * lasts, share)
            for lasts, share in _CORRECTIONS
        ]
        white, _ = min(candidates, key=cost)
        yield white.T @ white + 1e-30
