"""`choose`: which of an item's options is its answer.

An answer that recurs among the labelled items, such as a shop's name, is also offered where an option nearly spells it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein
from scipy import sparse
from scipy.special import softmax

from strategy_search.executors.learning.describing import Options
from strategy_search.executors.learning.labelled import Fitted, Labelled, prefixed
from strategy_search.kernel.episode import Guessed
from strategy_search.kernel.learnt import Arrays, Head

_PENALTY = 0.3
_LEAST_ITEMS = 3
"""A feature that fewer items have could only single them out."""
_PASSES, _RIVAL_SHARE, _FEW_OPTIONS = 4, 0.002, 40
_SHORT_TEXT, _SHORTEST_KNOWN, _LEAST_LIKENESS = 30, 6, 0.75
_EDITS = np.array([0, 1, 2, 3, 5, 8])
"""A known answer has a feature for each of these that it is within. One more marks the option that none is right."""


def fit(data: Labelled) -> Fitted:
    features, items = np.unique(
        np.concatenate([np.unique(one.options.features) for one in data.shown]), return_counts=True
    )
    features = features[items >= _LEAST_ITEMS]
    # As in use, an item is offered only what other items' answers would have shown.
    recurring = {name: _recurring(data, known) for name, known in data.splits()}
    offered = (_offered(data.shown[at].options, features, recurring[str(fold)]) for at, fold in enumerate(data.folds))
    texts, parts = zip(*offered, strict=True)
    matrix, ends = sparse.vstack(parts, format="csr"), np.cumsum([len(own) + 1 for own in texts])
    del parts
    hits = [_hits(data, at, own) for at, own in enumerate(texts)]

    def taught(known: Any) -> Iterator[tuple[Any, Any]]:
        """Each known item's rows and which are right, without the offers that only the other items bear out."""
        borne_out = {fold: set(_recurring(data, known & (data.folds != fold))) for fold in np.unique(data.folds)}
        for at in np.flatnonzero(known).tolist():
            given, first = len(data.shown[at].options.texts), ends[at] - len(texts[at]) - 1
            offers = (n for n, text in enumerate(texts[at][given:], given) if text in borne_out[data.folds[at]])
            places = np.array([*range(given), *offers], int)
            yield np.append(first + places, ends[at] - 1), np.append(hits[at][places], not hits[at][places].any())

    head = data.shown[0].head
    arrays, guesses = prefixed("shared", {"features": features}), [("", 0.0)] * len(texts)
    for name, known in data.splits():
        weights = _against_rivals(matrix, *zip(*taught(known), strict=True))
        arrays |= prefixed(name, {"weights": weights, "recurring": np.array(recurring[name], str)})
        logits = np.split(matrix @ weights, ends[:-1])
        for at in np.flatnonzero(~known).tolist():
            guessed = _guessed(head, texts[at], logits[at])
            guesses[at] = guessed.answer, guessed.confidence or 0
    return Fitted(head, arrays, guesses)


def guess(head: Head, shared: Arrays, fitted: Arrays, options: Options) -> Guessed:
    texts, rows = _offered(options, shared["features"], fitted["recurring"].tolist())
    return _guessed(head, texts, rows @ fitted["weights"])


def has_label(data: Labelled, at: int) -> bool:
    return bool(_hits(data, at, data.shown[at].options.texts).any())


def _recurring(data: Labelled, known: Any) -> list[str]:
    """In two folds, and so in two groups. Amounts and dates that are nearly alike are no sign of one another."""
    folds = defaultdict(set)
    for at in np.flatnonzero(known).tolist():
        folds[data.labels[at]].add(data.folds[at])
    worded = (label for label in folds if len(label) >= _SHORTEST_KNOWN and re.search(r"[^\W\d_]", label))
    return sorted(label for label in worded if len(folds[label]) > 1)


def _offered(options: Options, features: Any, recurring: Sequence[str]) -> tuple[list[str], Any]:
    """A row for each text, and a last one for none being right, so that a page which lacks the answer is not sure."""
    columns, width = np.searchsorted(features, options.features), len(features) + len(_EDITS) + 1
    values = options.values.astype(np.float32) * (np.append(features, -1)[columns] == options.features)
    rows = sparse.csr_matrix((values, columns, options.starts), (len(options.texts), width))
    rows.eliminate_zeros()
    texts, parts = list(options.texts), [rows]
    if texts and recurring:
        edits = process.cdist(recurring, texts, scorer=Levenshtein.distance, processor=_squeezed)
        for answer, nearest, fewest in zip(recurring, edits.argmin(1), edits.min(1), strict=True):
            if fewest <= (1 - _LEAST_LIKENESS) * len(_squeezed(answer)):
                texts.append(answer)
                parts.append(rows[nearest] + _row(len(features) + np.flatnonzero(fewest <= _EDITS), width))
    return texts, sparse.vstack([*parts, _row([width - 1], width)], format="csr")


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def _row(columns: Any, width: int) -> Any:
    return sparse.csr_matrix((np.ones(len(columns), np.float32), columns, [0, len(columns)]), (1, width))


def _hits(data: Labelled, at: int, texts: Sequence[str]) -> Any:
    """The metric is slow beside the rest, so of many options it sees those that could be the label in another guise."""
    label, are_few = data.labels[at], len(data.shown[at].options.texts) <= _FEW_OPTIONS

    def could_match(text: str) -> bool:
        are_figures = all(len(one) <= _SHORT_TEXT and re.search(r"\d", one) for one in (text, label))
        return are_few or are_figures or fuzz.ratio(text, label, processor=_squeezed) >= 50

    matching = {text for text in set(texts) if could_match(text) and data.matches(at, text)}
    return np.array([text in matching for text in texts], bool)


def _guessed(head: Head, texts: Sequence[str], logits: Any) -> Guessed:
    scores: dict[str, float] = {}
    for text, share in zip(texts, softmax(logits.astype(float)).tolist(), strict=False):
        scores[text] = round(min(1, scores.get(text, 0) + share), 6)
    answer = max(scores, key=scores.__getitem__, default="")
    return Guessed(name=head.name, answer=answer, confidence=scores.get(answer, 0), scores=scores)


def _against_rivals(matrix: Any, items_rows: Sequence[Any], items_right: Sequence[Any]) -> Any:
    """Most of a page is plainly not the answer. So each pass adds only the options that the last found plausible."""
    rows, right, sizes = np.concatenate(items_rows), np.concatenate(items_right), list(map(len, items_rows))
    owners, weights = np.repeat(np.arange(len(sizes)), sizes), np.zeros(matrix.shape[1])
    taken = right | np.concatenate([np.arange(size)[::-1] % (1 + size // _FEW_OPTIONS) == 0 for size in sizes])
    for _ in range(_PASSES):
        weights = _conditional_logit(matrix[rows[taken]], owners[taken], right[taken], weights)
        logits = (matrix @ weights)[rows]
        rivals = logits - np.maximum.reduceat(logits, _starts(owners))[owners] > np.log(_RIVAL_SHARE)
        if not (rivals & ~taken).any():
            break
        taken |= rivals
    return weights


def _conditional_logit(matrix: Any, owners: Any, right: Any, first: Any) -> Any:
    """Makes it likely that some right option of each item is drawn. A total may be printed three times."""
    from scipy.optimize import minimize

    starts, used = _starts(owners), np.unique(matrix.indices)
    sizes, matrix = np.diff(starts, append=len(owners)), matrix[:, used].astype(float)

    def loss(weights: Any) -> tuple[float, Any]:
        logits = matrix @ weights
        of_right = np.where(right, logits, -np.inf)
        whole, part = (np.logaddexp.reduceat(values, starts) for values in (logits, of_right))
        slope = np.exp(logits - np.repeat(whole, sizes)) - np.exp(of_right - np.repeat(part, sizes))
        return (whole - part).sum() + _PENALTY / 2 * weights @ weights, matrix.T @ slope + _PENALTY * weights

    weights = np.zeros(len(first), np.float32)
    weights[used] = minimize(loss, first[used], jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-5}).x
    return weights


def _starts(owners: Any) -> Any:
    return np.flatnonzero(np.diff(owners, prepend=-1))
