from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json


def command(as_json: Json = False) -> None:
    """Delete the stored ChatGPT sign-in."""
    from harness.builtin.credentials import forget_sign_in

    removed = forget_sign_in()
    if as_json:
        print_json({"ok": True, "removed": removed})
    else:
        STDOUT.line("Signed out." if removed else "Nobody was signed in.")
