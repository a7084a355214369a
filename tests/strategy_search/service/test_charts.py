from datetime import UTC, datetime

from strategy_search.service.dashboard.charts import over_time


def test_a_single_second_of_spend_is_a_line_from_zero():
    chart = over_time([(datetime(2026, 1, 1, 0, 0, 5, tzinfo=UTC), 2)], None, money=True, cap=None)
    assert chart["points"] == [("2026-01-01T00:00:04+00:00", 0), ("2026-01-01T00:00:05+00:00", 2)]
    assert over_time([], None, money=True, cap=None)["points"] == []
