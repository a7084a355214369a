from decimal import Decimal

import pytest

from strategy_search.kernel.spreadsheet import cell, csv_bytes


@pytest.mark.parametrize("text", ["=1+1", " =A1", "\t@SUM(A1)", "+1+A1", "-2+3", "-"])
def test_what_starts_like_a_formula_stays_text(text):
    assert cell(text) == f"'{text}"


def test_numbers_and_plain_text_are_written_as_they_are():
    written = csv_bytes([["-8", "+0.5", Decimal("1E-7"), None, 'a "b", é']])
    assert written == '\ufeff-8,+0.5,0.0000001,,"a ""b"", é"\r\n'.encode()
