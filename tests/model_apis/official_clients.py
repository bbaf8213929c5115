"""Run in the providers' virtualenv, with a base URL. Prints, as JSON, what each client makes of each case.

The case is chosen by the model's name. Each reply is sent back once, as an agent would.
"""

import json
import sys

import anthropic
import openai
from google import genai

URL = sys.argv[1]
OPTIONS = {"base_url": URL, "api_key": "dummy", "max_retries": 0, "_strict_response_validation": True}
HELLO = {"role": "user", "content": "Hi."}
CLAUDE, OPENAI = anthropic.Anthropic(**OPTIONS), openai.OpenAI(**OPTIONS)
GOOGLE = genai.Client(api_key="dummy", http_options={"base_url": URL})


def messages(model, stream):
    request = {"model": model, "max_tokens": 100, "messages": [HELLO]}
    if stream:
        with CLAUDE.messages.stream(**request) as events:
            message = events.get_final_message()
    else:
        message = CLAUDE.messages.create(**request)
    history = [HELLO, {"role": "assistant", "content": message.content}]
    CLAUDE.messages.create(model="again", max_tokens=100, messages=history)
    blocks, usage = message.content, message.usage
    return {
        "text": "".join(block.text for block in blocks if block.type == "text"),
        "reasoning": "".join(block.thinking for block in blocks if block.type == "thinking"),
        "calls": [[block.id, block.name, block.input] for block in blocks if block.type == "tool_use"],
        "tokens": [usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens],
    }


def responses(model, stream):
    if stream:
        with OPENAI.responses.stream(model=model, input="Hi.") as events:
            *_, last = events
        response = last.response
    else:
        response = OPENAI.responses.create(model=model, input="Hi.")
    if response.error:
        return {"error": response.error.message}
    items = response.output
    OPENAI.responses.create(model="again", input=[HELLO, *items])
    return {
        "text": response.output_text,
        "reasoning": "".join(part.text for item in items if item.type == "reasoning" for part in item.summary),
        "calls": [[i.call_id, i.name, json.loads(i.arguments)] for i in items if i.type == "function_call"],
        "tokens": [response.usage.input_tokens, response.usage.output_tokens],
    }


def chat(model, stream):
    if stream:
        with OPENAI.chat.completions.stream(model=model, messages=[HELLO], stream_options={"include_usage": True}) as s:
            completion = s.get_final_completion()
    else:
        completion = OPENAI.chat.completions.create(model=model, messages=[HELLO])
    message = completion.choices[0].message
    return {"text": message.content, "tokens": [completion.usage.prompt_tokens, completion.usage.completion_tokens]}


def gemini(model, stream):
    if stream:
        chunks = list(GOOGLE.models.generate_content_stream(model=model, contents="Hi."))
    else:
        chunks = [GOOGLE.models.generate_content(model=model, contents="Hi.")]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    GOOGLE.models.generate_content(model="again", contents=["Hi.", genai.types.ModelContent(parts)])
    calls, usage = [part.function_call for part in parts if part.function_call], chunks[-1].usage_metadata
    return {
        "text": "".join(part.text for part in parts if part.text and not part.thought),
        "reasoning": "".join(part.text for part in parts if part.thought),
        "calls": [[call.id, call.name, call.args] for call in calls],
        "tokens": [usage.prompt_token_count, usage.candidates_token_count + usage.thoughts_token_count],
    }


def outcome(client, model, stream):
    try:
        return client(model, stream)
    except (anthropic.APIError, openai.APIError, genai.errors.APIError) as error:
        return {"error": f"{type(error).__name__}: {error}"}


json.dump(
    {
        f"{client.__name__} {model} {stream}": outcome(client, model, stream)
        for client in (messages, responses, chat, gemini)
        for model in ("busy", "throttled", "cut")
        for stream in (True, False)
    },
    sys.stdout,
)
