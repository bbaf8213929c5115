import pytest

from harness import Failure
from harness.parsers import classify
from harness.parsers._failures import is_machine_fault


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
        ("[API Error: Oh dear.]", "provider"),
        ("connect ECONNREFUSED 127.0.0.1:9", "provider"),
        ("TypeError: x is undefined\n    at run (cli.js:401:17)", "agent"),
        ('File "agent.py", line 429, in step', "agent"),
        ("bash: line 1: unexpected EOF while looking for matching `'", "agent"),
        ("wrote 500 files, then crashed", "agent"),
        ("500 files could not be read", "agent"),
        ('{"error": {"message": "No such thing.", "type": "invalid_request_error"}}', "provider"),
    ],
)
def test_kind_from_wording(message, kind):
    assert classify(message).kind == kind


def test_known_status_outranks_the_wording():
    assert classify("invalid api key", status=429).kind == "rate-limit"


@pytest.mark.parametrize(
    ("server", "status", "message"),
    [
        ("Anthropic", 400, "prompt is too long: 210000 tokens > 200000 maximum"),
        ("Anthropic", 400, "input length and `max_tokens` exceed context limit: 198000 + 32000 > 200000"),
        ("Anthropic", 413, '{"error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}'),
        ("OpenAI", 400, "Your input exceeds the context window of this model."),
        ("OpenAI", 400, "Input tokens exceed the configured limit of 272000 tokens."),
        ("OpenAI, DeepSeek", 400, "This model's maximum context length is 65536 tokens. However, you requested 70000"),
        ("Gemini", 400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
        ("Vertex", 400, "Unable to submit request because the input token count is 48261 but model only supports up"),
        ("Bedrock", 400, "ValidationException: Input is too long for requested model."),
        ("OpenRouter", 400, "This endpoint's maximum context length is 131072 tokens. However, you requested about"),
        ("Mistral", 400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"),
        ("Groq", 400, "Please reduce the length of the messages or completion."),
        ("xAI", 400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens."),
        ("Copilot", 400, "prompt token count of 130000 exceeds the limit of 128000"),
        ("Kimi", 400, "Your request exceeded model token limit: 262144 (requested: 270000)"),
        ("MiniMax", 400, "invalid params, context window exceeds limit"),
        ("DashScope", 400, "Range of input length should be [1, 129024]"),
        ("Z.ai", 400, '{"code":"1261","message":"Prompt exceeds max length"}'),
        ("vLLM", 400, "The decoder prompt (length 5951) is longer than the maximum model length of 4096."),
        ("SGLang, Together", 400, "The input (281421 tokens) is longer than the model's context length (204800"),
        ("SGLang", 400, "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)."),
        ("llama.cpp", 400, "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"),
        ("Ollama", 500, "prompt too long; exceeded max context length by 12 tokens"),
        ("Ollama", 400, "the input length exceeds the context length"),
        ("LM Studio", 400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        ("LM Studio", 400, "Trying to keep the first 9000 tokens when context the overflows. However, the model is"
                           " loaded with context length of only 4096 tokens, which is not enough."),
        ("TGI", 422, "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000"),
        ("NVIDIA", 400, "Input length 9000 exceeds maximum allowed token size 8192"),
        ("Volcengine", 400, "Total tokens of image and text exceed max message tokens."),
        ("LiteLLM", 400, "litellm.ContextWindowExceededError: litellm.BadRequestError: no room"),
    ],
)  # fmt: skip
def test_a_full_context_is_the_agents_own_limit_with_or_without_the_status(server, status, message):
    assert classify(message, status=status) == classify(message) == Failure("limit", message)


@pytest.mark.parametrize(
    ("message", "given", "kind", "retryable"),
    [
        ("No.", {"status": 429, "code": "insufficient_quota"}, "rate-limit", False),
        ("No.", {"status": 429, "code": "organization_spend_limit_exceeded"}, "rate-limit", False),
        ('429 {"error": {"code": "project_spend_limit_exceeded"}}', {}, "rate-limit", False),
        ("No.", {"status": 429, "code": "flex_unavailable"}, "provider", True),
        ("No.", {"status": 429, "code": "model_not_found"}, "provider", False),
        ("No.", {"code": "slow_down"}, "rate-limit", True),
        ("No.", {"status": 402}, "rate-limit", False),
        ("Your credit balance is too low to access the Anthropic API.", {"status": 400}, "rate-limit", False),
        ("ThrottlingException: Too many tokens, please wait before trying again.", {}, "rate-limit", True),
        ("Request too large for gpt-5 on tokens per min (TPM): Limit 30000", {"status": 429}, "rate-limit", True),
        ("You are not currently logged in to Augment.", {}, "auth", False),
        ("Error: Cannot reach Amp servers", {}, "provider", True),
        ("Missing environment variable: `OPENAI_API_KEY`.", {}, "auth", False),
        ("Your access token could not be refreshed because your refresh token has expired.", {}, "auth", False),
        ("OAuth token revoked · Please run /login", {}, "auth", False),
        ("API key expired. Please renew the API key.", {"status": 400}, "auth", False),
        ("The security token included in the request is expired", {}, "auth", False),
        ("This organization has been disabled.", {"status": 400}, "auth", False),
        ("You've hit your limit · resets 3am (UTC)", {}, "rate-limit", False),
        ("You've hit your rate limit.", {"status": 429}, "rate-limit", True),
        ("5-hour limit reached ∙ resets 3pm", {}, "rate-limit", False),
        ("You're out of extra usage.", {"status": 400}, "rate-limit", False),
        ("You have reached your specified workspace API usage limits.", {"status": 400}, "rate-limit", False),
        ("You have exhausted your daily quota on this model.", {}, "rate-limit", False),
        ("Key limit exceeded (total limit).", {"status": 403}, "rate-limit", False),
        ("dial tcp: lookup example.test: no such host", {}, "provider", True),
        ("[Errno -3] Temporary failure in name resolution", {}, "provider", True),
        ("The socket connection was closed unexpectedly.", {}, "provider", True),
        ("The server had an error while processing your request.", {}, "provider", True),
        ("Provider Error: unexpected EOF", {}, "provider", True),
        ("terminated: other side closed (UND_ERR_SOCKET)", {}, "provider", True),
        ("[API Error: terminated]", {}, "provider", True),
        ("stream ended without producing a Message with role=assistant", {}, "provider", True),
        ("LLM response contained no usable output", {}, "provider", True),
        ("API call failed after 3 retries: Oh dear.", {}, "provider", False),
        ("self-signed certificate in certificate chain", {}, "provider", False),
        ("The 'x' model is not supported when using Codex with a ChatGPT account.", {}, "provider", False),
        ("x is not a valid model ID", {}, "provider", False),
    ],
)
def test_the_providers_faults_and_whether_waiting_helps(message, given, kind, retryable):
    assert classify(message, **given) == Failure(kind, message, retryable)


@pytest.mark.parametrize(
    ("message", "given", "wait", "retryable"),
    [
        ("Rate limit reached. Please try again in 1m26.5s.", None, 86.5, True),
        ("Rate limit reached. Please try again in 250ms.", None, 0.25, True),
        ("You exceeded your current quota. Please retry in 26s.", None, 26, True),
        ("No.", 26, 26, True),
        ("No.", 3 * 86400, 3 * 86400, False),
        ("No.", float("nan"), None, True),
        ("No.", -1, None, True),
    ],
)
def test_how_long_to_wait(message, given, wait, retryable):
    assert classify(message, status=429, retry_after_seconds=given) == Failure("rate-limit", message, retryable, wait)


@pytest.mark.parametrize(
    ("message", "is_the_machines"),
    [
        ("Error: ENOSPC: no space left on device, write", True),
        ("sh: 1: Cannot fork", True),
        ("bash: fork: retry: Resource temporarily unavailable", True),
        ("RuntimeError: can't start new thread", True),
        ("memory allocation of 1048576 bytes failed", True),
        ("HTTP 500: No space left on device", False),
        ("AssertionError: 1 != 2", False),
    ],
)
def test_the_machines_faults(message, is_the_machines):
    assert is_machine_fault(classify(message)) == is_the_machines
