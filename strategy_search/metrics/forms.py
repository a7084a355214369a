"""The form that a task's answers have. An export remembers it, so that an answer is checked where there is no gold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.metrics.boxes import box_in
from strategy_search.metrics.choice import option_named, options_of, read_choice
from strategy_search.metrics.codes import is_code
from strategy_search.metrics.dates import is_moment
from strategy_search.metrics.exact import Exact
from strategy_search.metrics.fields import field_of, has_field, is_object, object_in, text_of
from strategy_search.metrics.labels import Label
from strategy_search.metrics.literals import literal, objects_in
from strategy_search.metrics.numbers import read_number
from strategy_search.metrics.phrases import normalise
from strategy_search.metrics.reading import answer_text, final_value, plain, tagged, whole_answer
from strategy_search.metrics.truth import TRUTH, read_truth
from strategy_search.metrics.values import is_blank, is_quantity, number_in, truth_of

Kind = Literal["any", "text", "number", "code", "date", "truth", "box", "object", "list"]
"""`any` is for a user's own metric, which is given JSON whole."""

_BY_METRIC: dict[str, Kind] = {"iou": "box", "fields": "object"}
_BY_METRIC |= dict.fromkeys(("number", "smape", "mae", "mse"), "number")
_NOUNS = {"number": "a number", "code": "a run of digits", "date": "a date or a time", "truth": "a yes or a no"}
_NOUNS |= {"box": "one box", "object": "a whole JSON object", "list": "a list"}
_JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean"}


class Parsed(NamedTuple):
    answer: str | None
    """In the task's terms: an option's text, a class's name, a plain number. It may be a best guess with a problem."""
    problem: str = ""
    """How it falls short of the form."""
    choice: str | None = None
    """The option's letter."""
    fields: dict[str, Any] | None = None


class Form(Frozen):
    """It holds kinds and keys, and no gold's value. Options are not part of it, since each item brings its own."""

    kind: Kind = "text"
    may_be_blank: bool = False
    """Whether a gold was null, or a word such as "None"."""
    json_types: tuple[str, ...] = ()
    """Of a field's golds."""
    fields: dict[str, "Form"] = {}
    has_other_fields: bool = False
    """Whether golds have keys of their own, which no schema can list."""
    entries: "Form | None" = None
    """Of a list."""

    @classmethod
    def of(cls, metric: str, golds: Sequence[str] = ()) -> Self:
        """From the metric's name, and golds that are not the test's. With none, the name alone decides."""
        kind = _BY_METRIC.get(metric)
        if kind == "object" or (kind is None and golds and all(map(is_object, golds))):
            return cls._of_objects([literal(gold) for gold in golds if is_object(gold)])
        shared = _shared_kind(golds) if metric == "exact" else "any" if ":" in metric else "text"
        may_be_blank = metric == "labels" or any(is_blank(gold) or gold == "0" for gold in golds)
        return cls(kind=kind or shared, may_be_blank=may_be_blank)

    @classmethod
    def _of_objects(cls, golds: Sequence[dict[str, Any]]) -> Self:
        counts = Counter(key for gold in golds for key in gold)
        usual = [key for key, count in counts.items() if count >= min(2, len(golds))]
        fields = {key: cls._of_values([gold.get(key) for gold in golds]) for key in usual}
        return cls(kind="object", fields=fields, has_other_fields=len(usual) < len(counts))

    @classmethod
    def _of_values(cls, values: Sequence[Any]) -> Self:
        given = [value for value in values if not is_blank(text_of(value))]
        types = {type(value) for value in given}
        if types == {dict}:
            form = cls._of_objects(given)
        elif types == {list}:
            form = cls(kind="list", entries=cls._of_values([entry for value in given for entry in value]))
        else:
            texts = list(map(text_of, given))
            # Whole numbers in quotes, as on invoices, may have a letter in them tomorrow.
            kind = "text" if str in types and all(map(str.isdigit, texts)) else _shared_kind(texts)
            form = cls(
                kind=kind,
                json_types=sorted({_JSON_TYPES.get(one, "string") for one in types or {str}}),
                has_other_fields=not types <= _JSON_TYPES.keys(),
            )
        return form.model_copy(update={"may_be_blank": len(given) < len(values)})

    @property
    def json_schema(self) -> dict[str, Any] | None:
        """For an object's constrained output, as strict as providers ask. Any field may be null, so none is made up."""
        return self._schema() if self.kind == "object" and self._is_closed else None

    @property
    def _is_closed(self) -> bool:
        parts = [self.entries] if self.entries else self.fields.values()
        is_listed = bool(self.fields) or self.kind != "object"
        return is_listed and not self.has_other_fields and all(part._is_closed for part in parts)

    def _schema(self) -> dict[str, Any]:
        if self.entries:
            return {"type": "array", "items": self.entries._schema()}
        if self.kind != "object":
            return {"type": [*self.json_types, "null"]}
        properties = {key: form._schema() for key, form in self.fields.items()}
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def parse(self, item: Item, reply: str, is_final: bool = False) -> Parsed:
        """The answer that a reply gives to the item, whose gold is not looked at."""
        said = final_value(reply) if is_final else self._as_written(reply)
        if not said:
            return Parsed(None, "the reply holds no answer")
        if options := options_of(item):
            letter = option_named(said, item) if is_final else read_choice(reply, options, item.question)
            if letter or item.choices:
                return Parsed(options[letter], choice=letter) if letter else _no_option(said)
        if isinstance(labels := item.details.get("labels"), list):
            classes = {normalise(str(name)): str(name) for name in labels}
            metric = Exact() if all(len(name) == 1 for name in classes) else Label()
            # The gold says only what kind of answer to look for.
            named = said if is_final else metric.compare(item.model_copy(update={"answer": min(classes)}), reply).answer
            return Parsed(name) if (name := classes.get(normalise(named or ""))) else _no_option(said)
        if is_blank(said) and not self.may_be_blank:
            return Parsed(None, f"the reply is {said!r}, which stands for no answer")
        return self._parsed(item, reply, said, is_final)

    def _parsed(self, item: Item, reply: str, said: str, is_final: bool) -> Parsed:
        if self.kind == "object":
            found = literal(said) if is_final else object_in(said, self.fields)
            if isinstance(found, dict):
                found = {key: field_of(found, key) for key in self.fields if has_field(found, key)} | {
                    key: value for key, value in found.items() if not has_field(self.fields, key)
                }
                return Parsed(text_of(found) or "{}", "; ".join(self._faults(found, "")), fields=found)
        elif self.kind == "number":
            number = number_in(said, item.question) if is_final else read_number(reply, item.question)
            if number is not None:
                return Parsed(f"{number:f}")
        elif self.kind == "truth" and not is_final and truth_of(said) is None and read_truth(reply) is not None:
            return Parsed("yes" if read_truth(reply) else "no")
        elif said.startswith(('{"', "{'", "{\n")) and literal(said) is None:
            return Parsed(None, f"the answer is not a whole JSON object: {said!r:.200}")
        elif self._fits(said) or (is_blank(said) and self.may_be_blank):
            return Parsed(said, fields=literal(said) if is_object(said) else None)
        is_a_guess = self.kind in ("code", "date")
        return Parsed(said if is_a_guess else None, f"the answer is not {_NOUNS[self.kind]}: {said!r:.200}")

    def _as_written(self, reply: str) -> str:
        """Unless the task wants objects, one with a field called "answer" is only a wrapper."""
        text = whole_answer(reply)
        if self.kind not in ("object", "any") and any(has_field(found, "answer") for found in objects_in(text)):
            text = answer_text(reply)
        # Outside tags, a full stop belongs to the sentence and not to the answer.
        return text.removesuffix("" if tagged(reply) else ".")

    def _faults(self, value: Any, name: str) -> Iterator[str]:
        if name and is_blank(text_of(value)):
            yield from () if self.may_be_blank else [f"the field {name} is missing"]
        elif self.kind == "object" and isinstance(value, dict):
            for key, form in self.fields.items():
                yield from form._faults(field_of(value, key), f"{name}.{key}".lstrip("."))
        elif self.entries and isinstance(value, list):
            for at, entry in enumerate(value):
                yield from self.entries._faults(entry, f"{name}.{at}")
        elif not self._fits(text_of(value)):
            yield f"the field {name} is not {_NOUNS[self.kind]}: {text_of(value)!r:.60}"

    def _fits(self, text: str) -> bool:
        match self.kind:
            case "number":
                return number_in(text) is not None
            case "code":
                return text.replace(" ", "").replace("-", "").isdigit()
            case "date":
                return is_moment(plain(text))
            case "truth":
                return truth_of(text) is not None
            case "box":
                return box_in(plain(text)) is not None
        return self.kind in ("any", "text")


def _shared_kind(golds: Sequence[str]) -> Kind:
    kinds = {_kind_of(plain(gold)) for gold in golds if not is_blank(gold)}
    return kinds.pop() if len(kinds) == 1 else "text"


def _kind_of(gold: str) -> Kind:
    if normalise(gold) in TRUTH:
        return "truth"
    return "date" if is_moment(gold) else "code" if is_code(gold) else "number" if is_quantity(gold) else "text"


def _no_option(said: str) -> Parsed:
    return Parsed(None, f"the reply names no single one of the choices: {said!r:.200}")
