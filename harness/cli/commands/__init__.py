"""Run any headless coding agent, with one set of options and one kind of result.

`harness COMMAND --help` explains a command, and `harness --version` prints the version.
"""

# To add a command, add a module here with a typer function named `command`, which returns its exit status or None.
# A package is a group of subcommands, and its docstring is their help.
