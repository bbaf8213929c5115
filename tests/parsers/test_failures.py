import pytest

from harness.parsers import classify


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("unexpected status 401 Unauthorized: nope", "auth"),
        ('401 {"type":"error"}', "auth"),
        ("[API Error: 403 forbidden]", "auth"),
        ("Invalid API key (from env var KEY)", "auth"),
        ("Attempt 1 failed with status 429. Retrying", "rate-limit"),
        ("litellm.RateLimitError: slow down", "rate-limit"),
        ("529 Scripted failure.", "provider"),
        ("HTTP 503", "provider"),
        ("connect ECONNREFUSED 127.0.0.1:9", "provider"),
        ("TypeError: x is undefined\n    at run (cli.js:401:17)", "agent"),
        ('File "agent.py", line 429, in step', "agent"),
        ("wrote 500 files, then crashed", "agent"),
        ("500 files could not be read", "agent"),
        ('{"error": {"message": "No such thing.", "type": "invalid_request_error"}}', "provider"),
    ],
)
def test_kind_from_wording(message, kind):
    assert classify(message).kind == kind


def test_known_status_outranks_the_wording():
    assert classify("invalid api key", status=429).kind == "rate-limit"
