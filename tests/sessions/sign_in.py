"""A stand-in for OpenAI's sign-in service, at which everyone is signed in at once. Its replies are written here."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER_CODE = "ABCD-1234"


def _token(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.served += 1
        token = _token({"https://api.openai.com/auth": {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}})
        reply = {
            "/api/accounts/deviceauth/usercode": {"device_auth_id": "device", "user_code": USER_CODE, "interval": "0"},
            "/api/accounts/deviceauth/token": dict.fromkeys(
                ["authorization_code", "code_challenge", "code_verifier"], "dummy"
            ),
            "/oauth/token": {"id_token": token, "access_token": token, "refresh_token": f"dummy-{self.server.served}"},
        }[self.path]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def sign_in_service():
    """Yields its URL. Each login gets another refresh token."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.served = 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
