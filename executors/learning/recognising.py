"""`recognise`: a few experts on each block of features, weighed by how they do on items that they were not fitted on.

The experts are few and their settings fixed, since a wide choice made on a few hundred items fits their noise.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from strategy_search.executors.learning.calls import MAX_COLUMNS, NUMBERS, Shown
from strategy_search.executors.learning.encoders import POOLINGS
from strategy_search.executors.learning.experts import METHODS, Method
from strategy_search.executors.learning.labelled import Fitted, Labelled, prefixed, under
from strategy_search.kernel.episode import Guessed
from strategy_search.kernel.learnt import Arrays, Expert, Head

AMOUNT = re.compile(r"-?(?:0|[1-9]\d{0,8})(?:\.(\d+))?")
FEW_ANSWERS = 20
"""So many amounts may be classes, and so many classes may be kinds of flaw."""
_EVENNESS, _MODESTY = 3.0, 0.03
"""How hard the experts' weights are drawn towards one another, and towards 0."""
_AS_CLASSES = " classes"
MAX_CLASSES = 500


def is_amount(data: Labelled) -> bool:
    return not data.has_classes and all(map(AMOUNT.fullmatch, data.labels))


def decimals_of(labels: Sequence[str]) -> int:
    return max(len(label.partition(".")[2]) for label in labels)


def written(amount: float, decimals: int | None) -> str:
    return f"{round(amount, decimals) + 0:.{decimals}f}"


def are_counts(labels: Sequence[str]) -> bool:
    return all(label.isascii() and label.isdigit() for label in labels)


def fit(data: Labelled) -> Fitted:
    # An empty list of pictures needed no encoder.
    head = max((one.head for one in data.shown), key=lambda one: len(one.encoders))
    head = head.model_copy(update={"answers": tuple(sorted(set(data.labels)))})
    shared: Arrays = {"numbers": np.array(list(dict.fromkeys(name for one in data.shown for name in one.numbers)), str)}
    shapes = {name: block.shape for one in data.shown for name, block in one.blocks.items()}
    tables = {name: table.shape for one in data.shown for name, table in one.tables.items()}
    shared |= {f"shape {name}": np.array(shape) for name, shape in (shapes | tables).items()}
    for name in dict.fromkeys(name for one in data.shown for name in one.columns):
        columns = Counter(column for one in data.shown for column in one.columns.get(name, ()))
        shared[f"columns {name}"] = np.array([column for column, _ in columns.most_common(MAX_COLUMNS)])
    classes = np.searchsorted(head.answers, data.labels)
    if is_amount(data):
        few = len(head.answers) <= min(FEW_ANSWERS, len(classes) / 4)
        head = head.model_copy(update={"decimals": decimals_of(data.labels), "answers": head.answers if few else ()})
    experts = [*_on_tables(head, tables, data), *_experts(head, shapes, bool(shared["numbers"].size), data)]
    head = head.model_copy(update={"experts": tuple(experts or [Expert(kind="ridge", block=NUMBERS)])})

    arrays, outputs = prefixed("shared", shared), []
    for number, expert in enumerate(head.experts):
        features, method = _features(expert, shared, data.shown), _method(expert)
        as_amount = _has_scale(head) and not expert.kind.endswith(_AS_CLASSES)
        targets = (
            np.array(data.labels, float)[:, None] if as_amount else np.eye(len(head.answers), dtype=np.float32)[classes]
        )
        outputs.append(held_out := np.zeros((len(targets), targets.shape[1] + method.tells_doubt)))
        for name, known in data.splits():
            names = data.class_names[expert.block.split()[1]] if expert.kind == "names" else None
            fitted = method.fit(features[known], targets[known] if names is None else names)
            arrays |= prefixed(f"{name}/{number}", fitted)
            if not known.all():
                held_out[~known] = method.predict(fitted, features[~known])

    guesses = [("", 0.0)] * len(classes)
    judged = _judge_amounts(head, outputs, data) if _has_scale(head) else None
    for name, known in data.splits():
        verdict = _pick(*judged, known) if judged else _weigh([one[known] for one in outputs], classes[known])
        arrays |= prefixed(name, verdict)
        for at in np.flatnonzero(~known):
            guessed = _combine(head, verdict, [one[at] for one in outputs], ())
            guesses[at] = guessed.answer, guessed.confidence or 0
    return Fitted(head, arrays, guesses)


def guess(head: Head, shared: Arrays, fitted: Arrays, shown: Shown, choices: Sequence[str]) -> Guessed:
    outputs = [
        _method(expert).predict(under(number, fitted), _features(expert, shared, [shown]))[0]
        for number, expert in enumerate(head.experts)
    ]
    return _combine(head, fitted, outputs, choices)


def _experts(head: Head, shapes: dict[str, Any], has_numbers: bool, data: Labelled) -> list[Expert]:
    """The plainest come first, and so win a tie."""
    on_numbers, on_pictures = ["thresholds", "forest", "ridge"], ["ridge"]
    if _has_scale(head):
        as_classes = [kind + _AS_CLASSES for kind in ("thresholds", "forest", "ridge") if head.answers]
        on_numbers = ["measure", "ridge", *as_classes[:2], "forest", "dial"]
        on_pictures = ["ridge", *(as_classes[2:] or ["dial"])]
    experts = [Expert(kind=kind, block=NUMBERS) for kind in on_numbers if has_numbers]
    for block, (rows, _) in shapes.items():
        if not _has_scale(head) and block.endswith(" sum"):
            continue
        poolings = POOLINGS if rows > 1 else ["whole"]
        experts += [Expert(kind=kind, block=block, pooling=pooling) for pooling in poolings for kind in on_pictures]
        if rows > 1 and block.split()[1] in data.class_names:
            experts.append(Expert(kind="names", block=block, pooling="whole"))
    return experts


def _on_tables(head: Head, tables: Iterable[str], data: Labelled) -> Iterator[Expert]:
    for block in tables:
        form, kinds = block.rpartition(" ")[2], []
        if _has_scale(head):
            kinds += {"rings": ["pointer"], "finds": ["tally"] * are_counts(data.labels)}.get(form, [])
        if form != "rings" and 0 < len(head.answers) <= FEW_ANSWERS:
            kinds.append("flaws" + _AS_CLASSES * _has_scale(head))
        if form != "patches" and "pointer" not in kinds:
            kinds.append("ridge")
        yield from (Expert(kind=kind, block=block) for kind in kinds)


def _summary(table: Any) -> Any:
    """Rings by the sector, and finds all together."""
    if table.ndim == 3:
        return table.reshape(-1, 4).mean(1, np.float32)
    rows = np.nan_to_num(table) if len(table) else np.zeros((1, table.shape[1]), np.float32)
    return np.concatenate([rows.sum(0), rows.mean(0), rows.max(0), rows.min(0)])


def _has_scale(head: Head) -> bool:
    """Two numbers, such as 0 and 1, are better learnt as classes."""
    return head.decimals is not None and len(head.answers) != 2


def _method(expert: Expert) -> Method:
    return METHODS[expert.kind.removesuffix(_AS_CLASSES)]


def _table(block: str, shared: Arrays, shown: Shown) -> Any:
    """In the form that was learnt from. A list that is missing is empty, and so is a ring of another shape."""
    shape, table = tuple(shared[f"shape {block}"]), shown.tables.get(block)
    if block.endswith(" rings"):
        return table if table is not None and table.shape == shape else np.zeros(shape, np.float16)
    if block.endswith(" patches"):
        return np.zeros((0, shape[1]), np.int8) if table is None else table
    given = {} if table is None else dict(zip(shown.columns[block], table.T, strict=True))
    length = 0 if table is None else len(table)
    # A text's column is 1 where a find has that text, and else 0.
    absent = {name: np.full(length, 0 if "=" in name else np.nan) for name in shared[f"columns {block}"].tolist()}
    return np.array([given.get(name, blank) for name, blank in absent.items()], np.float32).T


def _features(expert: Expert, shared: Arrays, shown: Sequence[Shown]) -> Any:
    if expert.block == NUMBERS:
        names = shared["numbers"].tolist() or [""]
        return np.array([[one.numbers.get(name, np.nan) for name in names] for one in shown])
    if not expert.pooling:
        tables = (_table(expert.block, shared, one) for one in shown)
        return np.stack(list(map(_summary, tables))) if expert.kind == "ridge" else np.fromiter(tables, object)
    # An empty list of pictures has no features.
    absent, rows = np.zeros(shared[f"shape {expert.block}"], np.float32), POOLINGS[expert.pooling]
    return np.stack([one.blocks.get(expert.block, absent)[rows].ravel() for one in shown], dtype=np.float32)


def _weigh(outputs: Sequence[Any], classes: Any) -> Arrays:
    """Weights that make the experts' sum a calibrated log-probability."""
    from scipy.optimize import minimize

    spreads = np.array([(one - one.mean(1, keepdims=True)).std() + 1e-9 for one in outputs])
    scores, truth = np.stack(outputs) / spreads[:, None, None], np.eye(outputs[0].shape[1])[classes]

    def loss(weights: Any) -> tuple[float, Any]:
        logs, uneven = log_softmax(np.tensordot(weights, scores, 1), axis=1), weights - weights.mean()
        penalty = _EVENNESS * uneven @ uneven + _MODESTY * weights.sum() ** 2
        slope = np.tensordot(scores, np.exp(logs) - truth, 2) + 2 * _EVENNESS * uneven + 2 * _MODESTY * weights.sum()
        return penalty - (logs * truth).sum(), slope

    found = minimize(loss, np.full(len(scores), 0.5), jac=True, bounds=[(1e-4, None)] * len(scores))
    return {"mix": found.x / spreads}


def _judge_amounts(head: Head, outputs: Sequence[Any], data: Labelled) -> tuple[Any, Any, Any, Any]:
    """For each expert and item: the amount, the doubt of it, whether it is right, and the truth."""
    told = [[_amount(head, number, row) for row in one] for number, one in enumerate(outputs)]
    amounts, doubts = np.moveaxis(np.array(told), 2, 0)
    right = [[data.matches(at, written(value, head.decimals)) for at, value in enumerate(one)] for one in amounts]
    return amounts, doubts, np.array(right), np.array(data.labels, float)


def _pick(amounts: Any, doubts: Any, right: Any, truth: Any, known: Any) -> Arrays:
    """The best expert answers. It is as sure as it has been right with as much doubt: its own, or else how far off
    the next best was."""
    amounts, right = amounts[:, known], right[:, known]
    closeness = 1 - np.minimum(np.abs(amounts - truth[known]) / (truth[known].std() + 1e-9), 1)
    best, *others = np.argsort(-(right + closeness / 4).mean(1).round(3), kind="stable")
    second = others[0] if others else best
    gaps = np.where(np.isnan(doubts[best, known]), np.abs(amounts[best] - amounts[second]), doubts[best, known])
    edges = np.quantile(gaps, [1 / 3, 2 / 3, 0.9])
    bands, overall = np.searchsorted(edges, gaps), (right[best].sum() + 0.5) / (len(gaps) + 1)
    sureness = [(right[best][bands == band].sum() + 5 * overall) / ((bands == band).sum() + 5) for band in range(4)]
    limits = np.array([truth[known].min() >= 0])
    return {"picked": np.array([best, second]), "edges": edges, "sureness": np.array(sureness), "positive": limits}


def _combine(head: Head, fitted: Arrays, outputs: Sequence[Any], choices: Sequence[str]) -> Guessed:
    if _has_scale(head):
        (best, doubt), (second, _) = (_amount(head, number, outputs[number]) for number in fitted["picked"])
        band = np.searchsorted(fitted["edges"], abs(best - second) if np.isnan(doubt) else doubt)
        # The labelled items may hold nothing as doubtful as a picture that shows no dial.
        sureness = float(np.fmin(fitted["sureness"][band], 3 * (1 - doubt)))
        answer = written(max(best, 0) if fitted["positive"][0] else best, head.decimals)
        return Guessed(name=head.name, answer=answer, confidence=sureness, scores={answer: sureness})
    logits = fitted["mix"] @ np.stack(outputs)
    offered = [at for at, answer in enumerate(head.answers) if answer in choices] or range(len(logits))
    scores = dict(zip((head.answers[at] for at in offered), softmax(logits[offered]).round(6).tolist(), strict=True))
    answer = max(scores, key=scores.__getitem__)
    return Guessed(name=head.name, answer=answer, confidence=scores[answer], scores=scores)


def _amount(head: Head, number: int, output: Any) -> tuple[float, float]:
    """What that expert says, and its doubt, which is NaN where it tells none."""
    if (expert := head.experts[number]).kind.endswith(_AS_CLASSES):
        return float(head.answers[output.argmax()]), np.nan
    return float(output[0]), float(output[1]) if _method(expert).tells_doubt else np.nan
