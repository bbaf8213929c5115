// For a host that executes a command itself. These calls block for as long as Python takes to start.

import { ask } from "./cli.js";
import type { Command } from "./contract.js";
import type { RunSpec } from "./running.js";

/** A command whose files exist. */
export interface PreparedCommand {
  readonly command: Command;
  /** Also what `harness cleanup` takes. */
  readonly token: string;
}

/** The command that `spec` stands for. Nothing is started or written. With `interactive`, the prompt may be empty. */
export function buildCommand(spec: RunSpec, options: { interactive?: boolean } = {}): Command {
  const { cancel, onOutput, onEvent, ...data } = spec;
  return ask(["command", "--json", "--spec", "-", ...(options.interactive ? ["--interactive"] : [])], data);
}

/** Create the command's files and lease its workdir, until `cleanupCommand` or the death of this process. */
export function prepareCommand(command: Command): PreparedCommand {
  const args = ["prepare", "--json", "--command", "-", "--host-pid", String(process.pid)];
  const prepared = ask<PreparedCommand>(args, command);
  return { command: prepared.command, token: prepared.token };
}

/**
 * Give back what `prepareCommand` took. End the command's processes first. A second call does nothing.
 *
 * Throws `instruction-conflict`, naming both versions, if an edit to a leased file could not be merged.
 */
export function cleanupCommand(prepared: PreparedCommand): void {
  ask(["cleanup", "--json", "--", prepared.token]);
}
