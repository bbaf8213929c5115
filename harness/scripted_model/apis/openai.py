"""What OpenAI's two APIs share: errors and model lists."""

from __future__ import annotations

from harness.scripted_model.apis.api import LISTED_MODEL, Api
from harness.scripted_model.exchange import Json

_ERROR_TYPES_AND_CODES = {
    401: ("invalid_request_error", "invalid_api_key"),
    403: ("permission_error", None),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


class OpenAI(Api):
    def error(self, status: int, message: str) -> Json:
        general = "server_error" if status >= 500 else "invalid_request_error"
        kind, code = _ERROR_TYPES_AND_CODES.get(status, (general, None))
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def model_card(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": 0, "owned_by": "harness"}

    def model_list(self) -> Json:
        return {"object": "list", "data": [self.model_card(LISTED_MODEL)]}
