"""Each API's counts, in harness's meaning: input includes the cache, and output includes reasoning."""

import json

import pytest

from harness.contract.usage import Spend
from tests.model_apis.calls import JSON, USAGE, answer, chat_stream, chunk, frames, open_exchange
from tests.scripted_model.clients import ANTHROPIC, CHAT, GEMINI, RESPONSES

PLAIN = {"prompt_tokens": 1000, "completion_tokens": 70}


def reply_to(client, *parts, **options):
    return answer(open_exchange(client, client), *parts, **options).exchange.reply


def test_anthropic_adds_the_cache_to_the_input_and_the_last_report_to_the_first():
    opening = {
        "input_tokens": 600,
        "cache_read_input_tokens": 300,
        "cache_creation_input_tokens": 100,
        "cache_creation": {"ephemeral_5m_input_tokens": 60, "ephemeral_1h_input_tokens": 40},
        "output_tokens": 1,
        "speed": "fast",
    }
    closing = {"input_tokens": None, "output_tokens": 70, "output_tokens_details": {"thinking_tokens": 20}}
    start = frames({"type": "message_start", "message": {"id": "m1", "model": "m", "usage": opening}})
    end = frames({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing})

    whole, cut = reply_to(ANTHROPIC, start, end, frames({"type": "message_stop"})), reply_to(ANTHROPIC, start)
    assert (whole.spend, whole.is_complete) == (Spend(1000, 70, 300, 100, 20), True)
    assert (whole.hour_writes, whole.tier) == (40, "fast")
    assert (cut.spend, cut.is_complete, cut.error.status) == (Spend(1000, 1, 300, 100), False, 502)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (USAGE, Spend(1000, 70, 300, 0, 20)),
        (PLAIN, Spend(1000, 70)),
        (PLAIN | {"prompt_cache_hit_tokens": 300}, Spend(1000, 70, 300)),
        (PLAIN | {"cached_tokens": 300, "prompt_tokens_details": None}, Spend(1000, 70, 300)),
        (PLAIN | {"total_tokens": 1100}, Spend(1000, 100, reasoning=30)),
        (PLAIN | {"cost": 0.25}, Spend(1000, 70, cost_usd=0.25)),
        (
            PLAIN | {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}},
            Spend(1000, 70, cost_usd=5.25),
        ),
        ({"prompt_tokens": -1, "completion_tokens": "many"}, None),
    ],
    ids=["openai", "plain", "deepseek", "moonshot", "reasoning-only-in-the-total", "cost", "own-key", "nonsense"],
)
def test_chat(usage, expected):
    reply = reply_to(CHAT, chat_stream(chunk(content="Hi."), usage=usage))
    assert (reply.spend, reply.is_complete) == (expected, expected is not None)


def test_groqs_ordinary_tier_has_the_ordinary_price():
    assert reply_to(CHAT, frames(chunk("stop") | {"usage": PLAIN, "service_tier": "on_demand"})).tier is None


def test_running_counts_in_a_chat_stream_are_not_added_up_or_taken_for_final():
    running = frames(*(chunk(content="a") | {"usage": PLAIN | {"completion_tokens": n}} for n in (1, 2)))
    cut, whole = reply_to(CHAT, running, frames(chunk("stop"))), reply_to(CHAT, running, chat_stream(usage=PLAIN))
    assert (cut.spend, cut.is_complete, whole.spend) == (Spend(1000, 2), False, Spend(1000, 70))


@pytest.mark.parametrize(("tier", "expected"), [("flex", "flex"), ("default", None)])
def test_responses(tier, expected):
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 300},
        "output_tokens": 70,
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": 1070,
    }
    response = {"id": "r", "status": "completed", "output": [], "usage": usage, "service_tier": tier}
    reply = reply_to(RESPONSES, json.dumps(response).encode(), headers=JSON)
    assert (reply.spend, reply.tier, reply.is_complete) == (Spend(1000, 70, 300, None, 20), expected, True)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"candidatesTokenCount": 50, "thoughtsTokenCount": 20}, Spend(1000, 70, 0, None, 20)),
        ({"thoughtsTokenCount": 20, "cachedContentTokenCount": 300}, Spend(1000, 20, 300, None, 20)),
        ({"candidatesTokenCount": 50, "toolUsePromptTokenCount": 9}, Spend(1009, 50, 0, None, 0)),
    ],
)
def test_gemini_adds_thoughts_to_the_output(counts, expected):
    last = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 1000} | counts}
    assert reply_to(GEMINI, frames(last)).spend == expected


def test_cache_reads_are_counted_once_in_each_translation():
    def usage_for(client, member="usage"):
        return answer(open_exchange(client, stream=False), chat_stream()).documents[0][member].items()

    assert usage_for(ANTHROPIC) >= {"input_tokens": 700, "cache_read_input_tokens": 300, "output_tokens": 70}.items()
    assert usage_for(RESPONSES) >= {"input_tokens": 1000, "output_tokens": 70, "total_tokens": 1070}.items()
    gemini = {"promptTokenCount": 1000, "cachedContentTokenCount": 300, "candidatesTokenCount": 50}
    assert usage_for(GEMINI, "usageMetadata") >= (gemini | {"thoughtsTokenCount": 20}).items()
