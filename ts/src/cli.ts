// Starting the `harness` command and reading its JSON Lines.

import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { HarnessError } from "./errors.js";
import { decode, encode } from "./wire.js";

const STDERR_TAIL = 4000;

/** Run a command that prints one object, and wait for it. */
export function ask<Answer>(args: string[], input?: object): Answer {
  const options = { input: input ? encode(input) : "", maxBuffer: Infinity, env: process.env };
  const { error, status, signal, stdout, stderr } = spawnSync(program(), args, { ...options, encoding: "utf8" });
  if (stdout) return decode(stdout);
  throw error ? cannotStart(error) : endedEarly(signal ?? status, stderr ?? "");
}

/** A command that takes messages on stdin until that closes, as it does by itself when this process dies. */
export class Conversation<Message> {
  readonly #child: ChildProcess;
  readonly #ended: Promise<HarnessError>;

  constructor(args: string[], opening: object) {
    const line = encode(opening);
    // In a session of its own, so that a Ctrl-C which this program survives does not end the call.
    const child = (this.#child = spawn(program(), args, { detached: true, env: process.env }));
    let stderr = "";
    this.#ended = new Promise((resolve) => {
      child.on("error", (error) => resolve(cannotStart(error)));
      child.on("close", (status, signal) => resolve(endedEarly(signal ?? status, stderr)));
    });
    child.stderr.setEncoding("utf8").on("data", (chunk) => (stderr = (stderr + chunk).slice(-STDERR_TAIL)));
    child.stdin.on("error", () => {}); // It has exited, and its output says why.
    child.stdin.write(line);
  }

  send(message: object): void {
    this.#child.stdin.write(encode(message));
  }

  /** Ask the command to wind up. Its last messages still arrive. */
  hangUp(): void {
    this.#child.stdin.end();
  }

  /** What it prints, read only as fast as it is taken. However this ends, the command has exited by then. */
  async *messages(): AsyncGenerator<Message, void> {
    try {
      for await (const line of lines(this.#child.stdout.setEncoding("utf8"))) yield decode<Message>(line);
    } catch (error) {
      if (error instanceof HarnessError) throw error; // Otherwise the pipe failed, which `whyItEnded` explains.
    } finally {
      this.hangUp();
      await this.#ended;
    }
  }

  /** The error to throw if the messages ended without the one that was awaited. */
  whyItEnded(): Promise<HarnessError> {
    return this.#ended;
  }
}

async function* lines(chunks: AsyncIterable<string>): AsyncGenerator<string, void> {
  let unfinished = "";
  for await (const chunk of chunks) {
    const parts = chunk.split("\n");
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop() ?? "";
    yield* parts;
  }
}

function program(): string {
  return process.env.HARNESS_BIN || "harness";
}

function cannotStart(error: Error): HarnessError {
  const advice = "Install the Python package harness-runner, or name its `harness` command in HARNESS_BIN.";
  return new HarnessError("launch-failed", `cannot start ${program()}: ${error.message}. ${advice}`);
}

function endedEarly(how: string | number | null, stderr: string): HarnessError {
  return new HarnessError("system-error", `${program()} ended (${how}) without an answer. ${stderr}`.trim());
}
