"""What OpenAI's two APIs share: errors and model lists."""

from __future__ import annotations

from harness.contract.script import HttpError
from harness.scripted_model.apis.api import LISTED_MODEL, Api
from harness.scripted_model.exchange import Json

_ERROR_TYPES_AND_CODES = {
    401: ("invalid_request_error", "invalid_api_key"),
    403: ("permission_error", None),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


class OpenAI(Api):
    def error(self, error: HttpError) -> Json:
        general = "server_error" if error.status >= 500 else "invalid_request_error"
        kind, code = _ERROR_TYPES_AND_CODES.get(error.status, (general, None))
        if error.code:  # A 429 that is no plain rate limit has its code as its type too.
            kind, code = error.code if error.status == 429 else kind, error.code
        return {"error": {"message": error.message, "type": kind, "param": None, "code": code, **error.details}}

    def model_card(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": 0, "owned_by": "harness"}

    def model_list(self) -> Json:
        return {"object": "list", "data": [self.model_card(LISTED_MODEL)]}
