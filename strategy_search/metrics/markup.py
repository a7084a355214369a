"""The marks that models put round their thinking and their answers."""

import re

_THOUGHT = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_THINKING = re.compile(
    rf"""(?P<start><{_THOUGHT}>|◁think▷|\[think\]|<\|(?:begin_of_thought|start_thinking)\|>|<unused94>
        |<\|channel\|>analysis|<\|channel>thought)
    |</{_THOUGHT}>|◁/think▷|\[/think\]|<\|(?:end_of_thought|end_thinking)\|>|<unused95>
        |<\|channel\|>final|assistantfinal|<channel\|>|\[begin\ final\ response\]""",
    re.IGNORECASE | re.VERBOSE,
)
CONTROL_TOKEN = re.compile(
    r"<[|\uff5c](?!(?:begin|end)_of_box)[^<>\s]{1,40}[|\uff5c]>|<(?:end_of_\w{1,20}|eos|/s|turn\|)>"
    r"|\[END FINAL RESPONSE\]|TERMINATE"
)
BOX_TOKEN = re.compile(r"<\|(?:begin|end)_of_box\|>")


def _in_braces(depth: int) -> str:
    nested = rf"|\{{{_in_braces(depth - 1)}\}}" if depth else ""
    return rf"(?:[^{{}}]{nested}){{0,1000}}+"


BOX = re.compile(
    rf"\\(?:boxed|fbox) ?\{{({_in_braces(4)})\}}|<\|begin_of_box\|>((?:(?!<\|).){{1,5000}}+)<\|end_of_box\|>", re.DOTALL
)
_STYLE = r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf|it)|mbox|operatorname) ?"
_STYLED = re.compile(rf"{_STYLE}\{{((?:\^\{{-?\d\}}|[^{{}}]){{0,200}}+)\}}|</?(?:[biup]|em|strong)>")
_MACRO_BEFORE_STYLE = re.compile(rf"(\\[a-zA-Z]{{1,20}}+)(?={_STYLE})")


def without_thinking(reply: str) -> str:
    """What stands outside the model's thinking. Thinking that is cut off runs to the end of the reply."""
    kept: list[str] = []
    position, is_thinking = 0, False
    for mark in _THINKING.finditer(reply):
        if not is_thinking:
            # A chat template may open the thinking itself, and then the reply has only the closing mark.
            kept = [*kept, reply[position : mark.start()]] if mark["start"] else []
        position, is_thinking = mark.end(), bool(mark["start"])
    return "\n".join(kept if is_thinking else [*kept, reply[position:]])


def unboxed(text: str) -> str:
    # Box tokens may hold a LaTeX box.
    return BOX.sub(r"\1", BOX_TOKEN.sub("", text))


def unstyled(text: str) -> str:
    # Without the space, the text would run on into the macro's name.
    return _STYLED.sub(r"\1", _MACRO_BEFORE_STYLE.sub(r"\1 ", text))
