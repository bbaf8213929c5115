import threading
from typing import Annotated

import typer

from harness.cli.exits import FAILED, OK
from harness.cli.flags import Json
from harness.cli.output import STDERR, STDOUT, print_json
from harness.cli.text import Styled
from harness.contract.data import plain


def command(
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address to visit.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Where the browser returns. Default: 1455.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Sign in with a ChatGPT account, in a browser.

    Exits 1 if the sign-in fails. An earlier one is then kept.
    """
    import webbrowser

    from harness.builtin.credentials import method, save_sign_in
    from harness.builtin.errors import AgentError
    from harness.builtin.sign_in import CALLBACK_PORT, sign_in

    def visit(url: str) -> None:
        STDERR.line(f"To sign in, visit:\n\n{url}\n")
        if not no_browser:  # Opening one may not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    try:
        account = sign_in(visit, CALLBACK_PORT if port is None else port)
    except AgentError as error:
        STDERR.line(Styled("✗ ", "bold red"), str(error))
        if as_json:
            print_json({"ok": False, "failure": plain(error.failure)})
        return FAILED
    save_sign_in(account)
    if as_json:
        print_json({"ok": True, "email": account.email})
    else:
        STDOUT.line(Styled("✓ ", "bold green"), f"Signed in as {account.email or account.account_id}.")
    if method() != "chatgpt":
        STDERR.line(Styled("! It is not used while OPENAI_API_KEY or OPENAI_BASE_URL is set.", "yellow"))
    return OK
