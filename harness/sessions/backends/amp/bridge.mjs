// Does one operation of Amp's SDK, which it reads from stdin: opening a thread, or a turn, whose events it prints.

import childProcess from "node:child_process";
import { once } from "node:events";
import { realpathSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

async function send(record) {
  if (!process.stdout.write(`${JSON.stringify(record)}\n`)) await once(process.stdout, "drain");
}

function isChosenCli(path) {
  try {
    return realpathSync(path) === realpathSync(process.env.AMP_CLI_PATH);
  } catch {
    return false;
  }
}

// The SDK prefers a CLI installed beside it to AMP_CLI_PATH. It also keeps `executor` to itself, so that a remote
// default in the user's settings would win.
function superviseSpawn() {
  const { spawn } = childProcess;
  childProcess.spawn = (command, args, options) => {
    if (![command, args[0]].some(isChosenCli)) {
      throw new Error(`the SDK would run another CLI than amp_sdk.cli_path: ${[command, args[0]].join(" ")}`);
    }
    const lacksExecutor = args.includes("--execute") && !args.includes("--executor");
    return spawn(command, lacksExecutor ? [...args, "--executor", "local"] : args, options);
  };
  syncBuiltinESMExports();
}

async function openThread({ threads }, { thread, visibility }) {
  if (thread) await threads.markdown({ threadId: thread }); // It fails unless the thread exists.
  const id = thread ?? (await threads.new(visibility ? { visibility } : {})).match(/(T-[\w-]+)\s*$/)?.[1];
  if (!id) throw new Error("the SDK named no thread");
  await send({ type: "thread", session_id: id });
}

async function takeTurn({ execute }, { prompt, options }) {
  for await (const event of execute({ prompt, options })) await send(event);
}

try {
  const operation = await json(process.stdin);
  superviseSpawn();
  const sdk = await import(pathToFileURL(operation.entry));
  await ("prompt" in operation ? takeTurn : openThread)(sdk, operation);
} catch (error) {
  console.error(error?.message ?? error);
  process.exitCode = 1;
}
