"""LaTeX, bounds, codes, other languages and open models' markers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from strategy_search.kernel.item import Item
from strategy_search.metrics import metric_for
from tests.support.grading import grade

BIRDS = ("heron", "stork", "crane", "egret")


def misread(cases, read):
    """Every case of a table that is read wrongly, so that one failure shows the whole kind."""
    return {reply: found for reply, wanted in cases.items() if (found := read(reply)) != wanted}


NUMBERS = {
    "plain": {
        **dict.fromkeys(["3.", "Answer: 3", "There are 3 rows.", "3!", "(3)", "about 3", "~3", "The count - 3"], "3"),
        **dict.fromkeys(["<b>3</b>", "<result>3</result>", "rows -> 3", "It adds up to 3.", "three"], "3"),
    },
    "rarer signs and bounds": {
        **dict.fromkeys(["&lt;5", "&#8805; 5", "≦5", "maximum 5", "больше 5", "5 이상", "5i", "5e"], None),
        **dict.fromkeys(["&minus;5", "\u207b5", "neg 5", "минус 5", "-(5)"], "-5"),
        **dict.fromkeys(["5e-0", "The maximum is 5."], "5"),
    },
    "bounds, letters and money in other words": {
        **dict.fromkeys(["at least about 17", "longer than 17 cm", "17 max", "17 minimum", "17 at the most"], None),
        **dict.fromkeys(["不止17个", "über 17", "2r", "r/2"], None),
        **dict.fromkeys(["17 min", "17 rather than 16", "There are 17, the maximum"], "17"),
        "\u2013€8": "-8",
        "$1.2M": "1200000",
        "$5M$": "5",
    },
    "formulas": {
        **dict.fromkeys([r"\dfrac{3}{4}", r"$\frac34$", "¾", "three quarters", r"\boxed{\frac{\sqrt{9}}{4}}"], "0.75"),
        **dict.fromkeys([r"2\frac{1}{2}", "2 1/2", "2½", "two and a half", r"\(x = \tfrac{5}{2}\)"], "2.5"),
        **dict.fromkeys(
            [r"4.2 \cdot 10^4", "4.2 x 10^4", "4.2\u00d710⁴", r"42\,000", "42{,}000", "42 thousand"], "42000"
        ),
        **dict.fromkeys(["2^3", "2³", r"\sqrt{64}", r"\sqrt[3]{512}", "sqrt(64)", "It is (2^3).", "5 + 3 = 8"], "8"),
        r"-\frac{1}{8}": "-0.125",
        r"-1\frac{1}{2}": "-1.5",
        r"5\times10^{-3}": "0.005",
        r"1{,}234{,}567": "1234567",
        r"\frac{2}{3} \approx 0.67": "0.67",
        r"2\pi": "6.28318530717958647692529",
        "the square root of 5": "2.23606797749978969640917",
        "1.5 million": "1500000",
        "two thousand and five": "2005",
        "two dozen": "24",
        "5k": "5000",
        "a 3x4 grid": None,
        **dict.fromkeys([r"\frac{1}{0}", r"\sqrt{-4}", "x^2", "5x", "x + 1", r"\log 2", r"2\theta", r"\pm 4"], None),
        **dict.fromkeys(
            [r"0.\overline{3}", r"\frac{x}{2}", r"\frac{1}{", "2^n", r"\sqrt{x}", "sin(30)", r"\infty"], None
        ),
        **dict.fromkeys([r"9^{9^{9^9}}", r"\sqrt[9^{9^9}]{2}", r"\binom{5}{2}", r"\frac{1}{2} or \frac{1}{3}"], None),
    },
    "units": dict.fromkeys(
        [
            *("45 m^2", "45 cm²", r"45\,\text{mm}^{3}", r"45^\circ", r"45^{\circ}C", r"45\%", r"\$45", "45 m/s^2"),
            *(r"45\ \Omega", "45kg", "€45", r"\boxed{45 \mathrm{~km}}", "45平方米", "45 m s^{-1}"),
            *(r"45^\circ\text{C}", r"45\,\mu\text{m}", r"45\ \mathrm{m\,s^{-2}}"),
        ],
        "45",
    ),
    "minus": {
        **dict.fromkeys(["\u20136", "\u20146", "\u20116", "minus six", "Negative 6", "-$6", "负6", "零下6度"], "-6"),
        **dict.fromkeys(["It reads \u20136 °C.", "6 degrees below zero", "\u2212 6", "\uff0d6"], "-6"),
        **dict.fromkeys(["The count\u20146", "10 minus 4 = 6", "Rows \u2013 6"], "6"),
        **dict.fromkeys(["4\u20136", "4 \u2013 6", "10 minus 4", "- 6"], None),
    },
    "bounds and negations": {
        **dict.fromkeys(
            ["at least 9", "Fewer than nine.", "over 9", "up to 9", "9+", "9 or more", "9 rows or fewer"], None
        ),
        **dict.fromkeys(
            [">9", "≥ 9", r"\leq 9", r"x \neq 9", "no more than 9", "almost 9", "9 at most", "x > 9"], None
        ),
        **dict.fromkeys(["超过9个", "至少9", "9个以上", "不是9", "más de 9", "between 8 and 9", "under $9"], None),
        **dict.fromkeys(["not 9", "It cannot be 9.", "I don't think it is 9", "9 is wrong", "not 8 or 9"], None),
        **dict.fromkeys(
            ["It is not **9**.", "More than **9**, in 2 piles.", "not exactly nine", r"not \frac{1}{2}"], None
        ),
        "The answer is more than 9. I counted 9 so far.": None,
        **dict.fromkeys(["Not 8, 9.", "8 is wrong; it is 9.", "More than 5: exactly 9.", "9 are not red"], "9"),
    },
    "other languages": {
        **dict.fromkeys(
            ["一共有12个。", "十二个", "答案是12", "图1中有12只鸟", "12개입니다", "Hay 12 filas.", "١٢"], "12"
        ),
        "三百二十": "320",
        "2万": "20000",
        "一些": None,
        "2 m\u0131ll\u0131on th\u0131rd": "2",
    },
    "markers": {
        "The side is \\boxed{4}.\nFinal answer: 16": "16",
        "\\boxed{16}. The answer is checked against 4 rows.": "16",
        "<|begin_of_box|>16<|end_of_box|>, in 4 rows": "16",
        "[THINK]4?[/THINK]16</s>": "16",
        r"\boxed{4} or \boxed{16}": None,
        "<think>So far I count 4": None,
    },
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers(kind):
    assert misread(NUMBERS[kind], lambda reply: grade("number", reply, "1", question="How many?").answer) == {}


@pytest.mark.parametrize(
    ("question", "reply", "number"),
    [
        ("How many bars are taller than 50?", "Four are higher than 50.", "4"),
        ("How many sums are wrong?", "2 are wrong.", "2"),
        ("What were sales, in millions?", "7.5 million", "7.5"),
    ],
)
def test_the_question_settles_what_a_number_means(question, reply, number):
    assert grade("number", reply, "1", question=question).answer == number


CHOICES = {
    "dismissed in other words": {
        **dict.fromkeys(["B is implausible.", "B makes no sense.", "Option B fails.", "Bではありません"], None),
        **dict.fromkeys(["B가 아닙니다", "It is unlikely to be B.", "It can't possibly be B.", "All except B"], None),
        **dict.fromkeys(["There is no stork.", "The photo is B&W.", "It shows 20 °C."], None),
        "All except C are wrong.": "C",
        "A can be ruled out, and so can B; C remains.": "C",
    },
    "other languages": {
        **dict.fromkeys(
            ["答案是C", "答案\uff1aC。", "C选项正确", "A不对\uff0c故选C", "不是A\uff0c是C", "排除A和B\uff0c只剩C"], "C"
        ),
        **dict.fromkeys(["正解はCです。", "정답은 C입니다.", "Ответ: C", "La respuesta correcta es la opción C."], "C"),
        **dict.fromkeys(["Nicht A, sondern C.", "A resposta é C.", "La réponse est C. B est trop grand."], "C"),
        **dict.fromkeys(["A或C", "不选C", "A o C", "C不正确", "A oder C"], None),
    },
    "ruled out": {
        **dict.fromkeys(["All but C are wrong.", "It is C because A is too small.", "With A eliminated, C"], "C"),
        **dict.fromkeys(["A and B are wrong. C.", "We can rule out A, B and D, leaving C.", "Not A or B, but C"], "C"),
        **dict.fromkeys(
            ["C, and A is clearly incorrect.", "It is C, A and B are wrong.", "D doesn't fit; C does."], "C"
        ),
        **dict.fromkeys(["Option A (heron) can be eliminated. It is a crane.", "B is too big, which leaves C."], "C"),
        **dict.fromkeys(["A: incorrect\nB: incorrect\nC: correct", "Stork is wrong; crane.", "Not A, C."], "C"),
        **dict.fromkeys(["B is wrong.", "**B** is ruled out.", "It can't be A, B, or D.", "Eliminate option B."], None),
        **dict.fromkeys(
            ["It is not **B**.", "B is not the answer.", "A, B and D are incorrect.", "B (stork) is out."], None
        ),
    },
    "markers": {
        **dict.fromkeys(["B.", "<|begin_of_box|>B<|end_of_box|>", "<thinking>A?</thinking>B<|im_end|>"], "B"),
        "<|channel|>analysis<|message|>Answer: A<|end|><|start|>assistant<|channel|>final<|message|>B<|return|>": "B",
        "<|begin_of_thought|>\\boxed{A}<|end_of_thought|><|begin_of_solution|>B<|end_of_solution|>": "B",
        "Surely <answer>A</answer>? No.◁/think▷B": "B",
        "<answer>B</answer><reasoning>The answer is not A, C or D.</reasoning>": "B",
        "◁think▷<answer>A</answer> is my first thought": None,
        "Its span is \\boxed{a+1}. The answer is B.": "B",
        "Its span is \\boxed{190}, so it is option B.": "B",
        "Answer: B, as the span is \\boxed{\\frac{19}{10}}.": "B",
        "\\boxed{B}\nThis answer is correct, unlike A.": "B",
    },
}


@pytest.mark.parametrize("kind", CHOICES)
def test_choices(kind):
    assert misread(CHOICES[kind], lambda reply: grade("choice", reply, "A", choices=BIRDS).answer) == {}


@pytest.mark.parametrize(
    ("question", "choices", "reply", "letter"),
    [
        ("Which label is incorrect?", BIRDS, "B is incorrect.", "B"),
        ("Which?\n(A) it is not shown\n(B) left\n(C) right", (), "A is wrong; B.", "B"),
        ("Which?", ("A", "B", "neither A nor B"), "neither A nor B", "C"),
        ("什么颜色?", ("红色", "绿色"), "它是绿色的", "B"),
        ("Is it open?", ("Yes", "No"), "不是。", "B"),
        ("What share?", ("1/3", "1/2"), r"\frac{1}{2}", "B"),
    ],
)
def test_the_question_and_its_options_settle_a_choice(question, choices, reply, letter):
    assert grade("choice", reply, "A", question=question, choices=choices).answer == letter


def test_yes_and_no_in_other_languages():
    cases = {
        **dict.fromkeys(
            ["是的\uff0c阀门开着。", "对", "はい、そうです。", "네.", "Sí, está abierta.", "Oui", "Да.", "答案是yes"],
            "yes",
        ),
        **dict.fromkeys(
            ["不是。", "否", "没有", "いいえ", "Non, elle est fermée.", "Nein.", "Нет", "答案是\uff1a否"], "no"
        ),
        **dict.fromkeys(
            ["不确定", "是否打开", "是或否", "Oui ou non", "No lo sé.", "It is non-zero.", "A SIM card"], None
        ),
    }
    assert misread(cases, lambda reply: grade("exact", reply, "yes").answer) == {}


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        (
            "5901234123457",
            ["5 901234 123457", "5-901234-123457", "The 13 digits are 5901234123457.", "EAN-13: 5901234123457"],
            ["05901234123457", "5901234123458", "5.901234123457e12", "5901234123457X", "not 5901234123457"],
        ),
        ("01264904", ["0 126490 4", "It reads 01264904."], ["1264904", "01264904 or 01264905"]),
        ("25000000", ["25 million", "25,000,000"], ["25"]),
        (
            "7 days",
            ["7", "seven days", "It takes 7 days in all.", "7天", "7 in total"],
            ["7 weeks", "8", "over 7 days", "7 fortnights"],
        ),
        ("30 cm^2", ["30", "30 cm²", "30 square centimeters", r"30\text{ cm}^2"], ["30 cm", "30 m^2"]),
        ("21°C", ["21", "21 degrees Celsius", r"21^\circ C"], ["21 °F", "-21°C"]),
        ("3 pm", ["3 PM"], ["3"]),
        ("12 Downing Street", ["12 downing street"], ["12"]),
        (r"\frac{\sqrt{2}}{2}", [r"1/\sqrt2", "√2/2"], ["2", "0.7"]),
        ("1/4", ["0.25", r"\frac{1}{4}", "1/4"], ["4"]),
        ("20/20", ["20/20"], ["1"]),
        ("x^2+2x", ["x(x+2)", r"The answer is $2x + x^{2}$."], ["x^2+2", "2"]),
        ("否", ["否", "No.", "不是"], ["是"]),
        ("SIM", ["sim"], ["yes"]),
        ("pump", ["<|begin_of_box|>Pump<|end_of_box|>", "pump<end_of_utterance>", "答案\uff1apump。"], ["<think>pump"]),
    ],
)
def test_exact_by_the_kind_of_gold(gold, right, wrong):
    assert [reply for reply in right + wrong if grade("exact", reply, gold).score] == right


def test_long_codes_are_not_given_the_number_metric():
    assert metric_for([Item(id="1", question="?", answer="5901234123457")]).name == "exact"


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece",
    [
        r"\frac{",
        r"\frac{1}{2}",
        "9^",
        "√",
        "(",
        "{'",
        "A, ",
        "not A or ",
        "<think>",
        "<|begin_of_box|>",
        "1",
        "一",
        "是",
    ],
)
def test_a_hostile_reply_is_graded_off_the_main_thread(piece):
    golds = [("number", "7"), ("exact", "x^2"), ("exact", "7 kg"), ("exact", "007"), ("exact", "no"), ("choice", "Z")]
    golds += [("fields", '{"a": 1}'), ("iou", "[70, 70, 80, 80]")]
    with ThreadPoolExecutor(1) as pool:
        scores = pool.map(lambda pair: grade(pair[0], piece * (20_000 // len(piece)), pair[1]).score, golds)
        assert not any(scores)
