// A stand-in for Amp's SDK. Like the documented one, it runs the CLI and does not pass `executor` on.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

async function* linesOf(args, input = "") {
  const cli = spawn(process.env.STAND_IN_BUNDLED_CLI ?? process.env.AMP_CLI_PATH, args, { stdio: "pipe" });
  const closed = once(cli, "close");
  cli.stdin.on("error", () => {}).end(input);
  yield* createInterface({ input: cli.stdout });
  const [code] = await closed;
  if (code !== 0) throw new Error(`the CLI exited with code ${code}`);
}

const outputOf = async (args) => (await Array.fromAsync(linesOf(args))).join("\n");

export const threads = {
  new: ({ visibility }) => outputOf(["threads", "new", ...(visibility ? ["--visibility", visibility] : [])]),
  markdown: ({ threadId }) => outputOf(["threads", "markdown", threadId]),
};

export async function* execute({ prompt, options }) {
  const args = ["threads", "continue", options.continue, "--execute", "--stream-json", "--mode", options.mode];
  for await (const line of linesOf(args, prompt)) yield JSON.parse(line);
}
