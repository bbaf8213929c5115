"""The keeper: one process per run, which is the command's parent and outlives everything that it starts."""

from __future__ import annotations

import math
import os
import resource
import signal
import sys
from time import monotonic

from . import lease
from .control import Door
from .limits import Limits
from .scratch import Scratch
from .spawn import Input, spawn
from .waiting import Host
from .wire import DOOR_VERSION, LEASE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .settings import KeeperSettings
    from .tree import Tree
    from .waiting import Waiter
    from .wire import About, Channel, Order, Report, StopReason

# A run that is over sooner than anyone could ask about it pays nothing for a door.
_UNLISTED_SECONDS = 0.03


class Keeper:
    def __init__(
        self, settings: KeeperSettings, channel: Channel, waiter: Waiter, tree: Tree, pipes: list[int]
    ) -> None:
        self._settings, self._channel, self._waiter, self._tree, self._pipes = settings, channel, waiter, tree, pipes
        self._input = Input(waiter)
        self._order: Order | None = None
        self._limits: Limits | None = None
        self._lease: lease.Lease | None = None
        self._scratch: Scratch | None = None
        self._door: Door | None = None
        self._visitors: list[Channel] = []
        self._began = monotonic()
        self._report: Report = {"warnings": [], "containment": tree.containment}
        self._stop: tuple[StopReason, str] | None = None
        self._must_hurry = False
        self._is_released = False
        self._outlives_caller = False
        waiter.watch(channel.fileno())

    def run(self) -> None:
        while self._order is None and not self._is_released:
            self._listen(math.inf)
        if self._order is None:
            return
        try:
            self._keep(self._order)
        except lease.LeaseConflict as conflict:
            self._channel.send("refused", _with_notes(conflict))
            return
        if self._lease is not None:
            self._report["conflicts"] = self._lease.release()
        if self._door is not None:
            self._waiter.forget(self._door.fd)
            self._door.close()
            self._door = None
        for channel in (self._channel, *self._visitors):
            channel.send("ended", self._report)
        if self._scratch is not None:
            while not self._is_released:  # The caller is still reading what the command left there.
                self._listen(math.inf)
            self._scratch.remove()

    def _take_order(self, order: Order) -> None:
        self._order = order
        # A group can be joined only from its own session. Either way, no signal from a terminal reaches the keeper.
        os.setsid() if order["foreground_group"] is None else os.setpgid(0, 0)
        if order["host_pid"] is not None:
            self._waiter.change_host(Host(order["host_pid"]))
            self._outlives_caller = True

    def _keep(self, order: Order) -> None:
        try:
            self._lend_files(order)
            self._began = monotonic()
            self._start(order)
            if self._outlives_caller:
                self._open_door(order)
        except OSError as error:
            self._report["launch_error"] = _with_notes(error)
            return
        self._channel.send("started", *((self._lease.paths, self._lease.token) if self._lease else ([], "")))
        self._watch(order)
        self._end_tree(order)
        self._account(monotonic() - self._began)

    def _lend_files(self, order: Order) -> None:
        if order["projections"] is not None:
            self._lease = lease.take(self._settings.state, order["cwd"], order["projections"], order["lease_token"])
            self._report["warnings"] += self._lease.notes
            order["env"][LEASE_VARIABLE] = self._lease.token
        if order["scratch"] is not None:
            self._scratch = Scratch(order["scratch"], order["private_files"])

    def _start(self, order: Order) -> None:
        if order["executable"] is not None:
            stdin = self._pipes.pop() if order["stdin_is_passed"] else self._input.open(order, self._settings.temporary)
            self._tree.leader = spawn(order["executable"], order, stdin, *self._pipes[:2])

    def _open_door(self, order: Order) -> None:
        self._door = Door(self._settings.state, order["door"])
        self._waiter.watch(self._door.fd)

    def _be_listed(self, order: Order) -> None:
        try:
            self._open_door(order)
        except OSError:  # A run in a sandbox goes on unlisted.
            return

    def _watch(self, order: Order) -> None:
        """Wait for the command to exit, or for the first reason to stop it."""
        self._limits = limits = Limits(order, self._tree, self._pipes)
        listing = math.inf if self._tree.leader is None else monotonic() + _UNLISTED_SECONDS
        while self._stop is None:
            if monotonic() >= listing:
                listing = math.inf
                self._be_listed(order)
            self._listen(min(limits.seconds_to_next_check(), self._tree.poll_seconds, listing - monotonic()))
            if self._tree.leader is not None:
                self._tree.refresh()
            if self._tree.leader_status is not None:
                return
            if self._tree.leader_was_suspended and order["foreground_group"] is not None:
                self._pass_on_suspension(order["foreground_group"])
            self._stop = self._stop or limits.check()
        self._report["stop"] = self._stop

    def _pass_on_suspension(self, group: int) -> None:
        """The shell waits for our caller, and its `fg` wakes the whole group. With no shell, nobody would."""
        self._tree.leader_was_suspended = False
        try:
            if group == os.getsid(0):
                os.killpg(group, signal.SIGCONT)
            elif not self._waiter.host_is_dead:
                os.kill(self._waiter.host.pid, signal.SIGSTOP)
        except ProcessLookupError:
            return

    def _end_tree(self, order: Order) -> None:
        tree, grace_ends = self._tree, monotonic() + order["grace_seconds"]
        while not tree.is_empty():
            if self._must_hurry or monotonic() >= grace_ends:
                # A nested harness may be among the killed, with files still lent.
                self._report["warnings"] += tree.kill() + self._settings.recover()
                return
            tree.ask_to_end(order["graceful_signal"])
            self._listen(min(grace_ends - monotonic(), tree.poll_seconds / 10))

    def _account(self, duration: float) -> None:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._report["duration_seconds"] = duration
        self._report["cpu_seconds"] = round(used.ru_utime + used.ru_stime, 6)
        self._report["peak_rss_bytes"] = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self._report["leftovers"] = self._tree.leftovers
        if self._tree.leader_status is not None:
            self._report["wait_status"] = self._tree.leader_status

    def _listen(self, seconds: float) -> None:
        ready = self._waiter.wait(seconds)
        if self._input.fd in ready:
            self._input.feed()
        for channel in (self._channel, *self._visitors):
            if channel.fileno() in ready:
                self._hear(channel)
        if self._door is not None and self._door.fd in ready and (visitor := self._door.admit()):
            self._visitors.append(visitor)
            self._waiter.watch(visitor.fileno())
            visitor.send("about", DOOR_VERSION, self._about())
        if self._waiter.stop_signal is not None:
            # From an outer harness, say, whose own grace is running: be done before it turns to SIGKILL.
            self._must_hurry = True
            self._release(f"its keeper received {self._waiter.stop_signal.name}")
        if self._waiter.host_is_dead or not (self._channel.is_open or self._outlives_caller):
            self._release("its caller has gone")

    def _hear(self, channel: Channel) -> None:
        for message in channel.receive():
            self._obey(*message)
        if not channel.is_open:
            self._waiter.forget(channel.fileno())
            if channel in self._visitors:
                self._visitors.remove(channel)
                channel.hang_up()

    def _about(self) -> About:
        order, members = self._order, self._tree.members()
        assert order is not None
        return {
            "id": order["run_id"] or order["door"],
            "harness": order["harness"],
            "program": order["executable"],
            "workdir": order["cwd"],
            "age_seconds": round(monotonic() - self._began, 3),
            "processes": len(members),
            "memory_bytes": sum(member.rss_bytes for member in members),
        }

    def _obey(self, *message: object) -> None:
        match message:
            case ("order", order):
                self._take_order(order)  # type: ignore[arg-type]
            case ("stop", reason, str(why)):
                self._stop = self._stop or (reason, why)  # type: ignore[assignment]
            case ("hurry",):
                self._must_hurry = True
            case ("active",) if self._limits:
                self._limits.silence.interrupt()
            case ("finished", bool(is_finished)) if self._limits:
                self._limits.set_finished(is_finished)
            case ("release",):
                self._release("its caller stopped waiting")

    def _release(self, why: str) -> None:
        self._is_released = True
        self._stop = self._stop or ("cancelled", why)


def _with_notes(error: Exception) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])
