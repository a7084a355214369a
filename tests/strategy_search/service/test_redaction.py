import pytest

from strategy_search.service.redaction import for_clients


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("m at 10.0.0.7:8000: HTTP 402: no credit", "m: HTTP 402: no credit"),
        ("no call has been answered: m at vllm: no reply in 5 s", "no call has been answered: m: no reply in 5 s"),
        ("m at [::1]:80: HTTP 500", "m: HTTP 500"),
        (
            "m at gpu.corp.test: cannot connect (not valid for 'gpu.corp.test')",
            "m: cannot connect (not valid for '(an address)')",
        ),
        ("there is no run 'r'; `strategy-search runs` lists them", "there is no run 'r'"),
        ("leave them out with --skip-bad-rows. There", "leave them out with `skip_bad_rows`. There"),
        ("For text, use --metric exact", "For text, use `metric` exact"),
        ("the answer '--budget' at most, or --budgets", "the answer '--budget' at most, or --budgets"),
    ],
)
def test_a_message_names_no_host_and_no_option(said, shown):
    assert for_clients(said) == shown
