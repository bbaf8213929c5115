# The public surface, one name a line. `__init__.py` reads this file.
from harness.adapters._registry import get_adapter as get_adapter
from harness.adapters._registry import get_capabilities as get_capabilities
from harness.adapters._registry import list_adapters as list_adapters
from harness.adapters.claude_code import ClaudeCodeOptions as ClaudeCodeOptions
from harness.contract.capabilities import Capabilities as Capabilities
from harness.contract.command import BuildCommand as BuildCommand
from harness.contract.command import Command as Command
from harness.contract.command import CommandFile as CommandFile
from harness.contract.errors import HarnessError as HarnessError
from harness.contract.errors import RunFailed as RunFailed
from harness.contract.events import Event as Event
from harness.contract.failure import Failure as Failure
from harness.contract.result import RunResult as RunResult
from harness.contract.result import SubprocOutcome as SubprocOutcome
from harness.contract.spec import NativeOptions as NativeOptions
from harness.contract.spec import RunSpec as RunSpec
from harness.contract.usage import Price as Price
from harness.contract.usage import Spend as Spend
from harness.contract.usage import Usage as Usage
from harness.process.recovery import recover as recover
from harness.process.subprocesses import run_subprocess as run_subprocess
from harness.process.subprocesses import run_subprocess_async as run_subprocess_async
from harness.runner.hosting import PreparedCommand as PreparedCommand
from harness.runner.hosting import cleanup_command as cleanup_command
from harness.runner.hosting import parse_output as parse_output
from harness.runner.hosting import prepare_command as prepare_command
from harness.runner.plan import build_command as build_command
from harness.runner.running import run as run
from harness.runner.running import run_async as run_async
from harness.runner.streaming import stream as stream

__version__: str
