from harness import __version__
from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.workflows.skills.sdk import PROTOCOL


def command(as_json: Json = False) -> None:
    """Print harness's version, and the protocol that it speaks to a skill's program."""
    if as_json:
        print_json({"ok": True, "version": __version__, "protocol": PROTOCOL})
    else:
        STDOUT.line(f"harness {__version__} {PROTOCOL}")
