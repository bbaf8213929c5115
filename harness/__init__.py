"""Run any headless coding agent behind one `RunSpec -> RunResult` contract."""

__version__ = "0.1.0"
