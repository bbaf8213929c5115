// Runs one Oh My Pi session in Bun, and speaks for it in pi's RPC protocol on stdio. The first command is `open`.

import { dirname, join } from "node:path";

const write = process.stdout.write.bind(process.stdout);
const send = (record) => write(`${JSON.stringify(record)}\n`);
// What an extension prints must not be taken for a frame.
process.stdout.write = process.stderr.write.bind(process.stderr);
console.log = console.info = console.debug = console.error;

let session;
let credentials;
const openDialogs = new Map();

function ask(dialog) {
  const id = crypto.randomUUID();
  send({ type: "extension_ui_request", id, ...dialog });
  return new Promise((resolve) => openDialogs.set(id, resolve)).finally(() => openDialogs.delete(id));
}

// The SDK announces a call that needs approval to extensions, and then puts it to the user as a choice in prose.
function userInterface(approvalTitle) {
  const inputs = new Map();
  const unapproved = [];
  const extension = (omp) => {
    omp.on("tool_call", ({ toolCallId, input }) => void inputs.set(toolCallId, input));
    omp.on("tool_approval_requested", ({ toolCallId, toolName }) => {
      unapproved.push({ toolCallId, toolName, input: inputs.get(toolCallId) });
    });
    omp.on("agent_end", () => inputs.clear());
  };
  const confirm = async (title, message) => (await ask({ method: "confirm", title, message })).confirmed === true;
  const select = async (title, choices) => {
    const place = unapproved.findIndex((call) => title.split("\n")[0] === `Allow tool: ${call.toolName}`);
    if (place >= 0) {
      return (await confirm(approvalTitle, JSON.stringify(unapproved.splice(place, 1)[0]))) ? "Approve" : "Deny";
    }
    return (await ask({ method: "select", title, options: choices.map((choice) => choice.label ?? choice) })).value;
  };
  const input = async (title) => (await ask({ method: "input", title })).value;
  return { extension, dialogs: { confirm, select, input, editor: input } };
}

async function openHistory({ SessionManager }, cwd, { agentDir, resume, fork, ephemeral }) {
  if (ephemeral) return SessionManager.inMemory(cwd);
  const folder = SessionManager.getDefaultSessionDir(cwd, agentDir);
  if (!resume) return SessionManager.create(cwd, folder);
  const stored = (await SessionManager.list(cwd, folder)).find(({ id }) => id === resume);
  if (!stored) throw new Error(`it has stored no session ${resume}`);
  return fork ? SessionManager.forkFrom(stored.path, cwd, folder) : SessionManager.open(stored.path, folder);
}

async function open(options) {
  const { entry, agentDir, approvalMode, configFile } = options;
  const sdk = await import(entry);
  const { initializeExtensions } = await import(join(dirname(entry), "modes/runtime-init.ts"));
  await sdk.ensureTheme(); // Its `ask` tool draws with it, even where there is no screen.
  // The SDK's own handlers exit without saving the session.
  for (const signal of ["SIGINT", "SIGTERM"]) process.removeAllListeners(signal).on(signal, close);

  const cwd = process.cwd();
  const settings = await sdk.Settings.loadReadOnly({ cwd, agentDir, configFiles: configFile ? [configFile] : [] });
  if (approvalMode) settings.override("tools.approvalMode", approvalMode);
  credentials = await sdk.AuthStorage.create(options.auth === "local" ? join(agentDir, "agent.db") : ":memory:");
  await credentials.reload();
  const cacheDbPath = join(agentDir, "models.db");
  const { extension, dialogs } = userInterface(options.approvalTitle);
  const created = await sdk.createAgentSession({
    cwd,
    agentDir,
    settings,
    authStorage: credentials,
    modelRegistry: new sdk.ModelRegistry(credentials, join(agentDir, "models.yml"), { settings, cacheDbPath }),
    sessionManager: await openHistory(sdk, cwd, options),
    agentRegistry: new sdk.AgentRegistry(),
    modelPattern: options.model ?? undefined,
    thinkingLevel: options.effort ?? undefined,
    extensions: [extension, ...(options.instructions ? [instructing(options.instructions)] : [])],
    interactivePrompts: true,
  });
  session = created.session;
  if (options.model && created.modelFallbackMessage) throw new Error(created.modelFallbackMessage);

  const uiContext = { ...session.extensionRunner.getUIContext(), ...dialogs };
  created.setToolUIContext(uiContext, true);
  session.subscribe(send);
  created.subagentEventBus.on("task:subagent:event", ({ id, event }) => {
    if (event.type !== "message_update") send({ type: "subagent_event", id, event });
  });
  await initializeExtensions(session, { uiContext, reportSendError: console.error, reportRuntimeError: console.error });
}

// The option `appendSystemPrompt` is not this: it takes the place of the profile's APPEND_SYSTEM.md.
function instructing(instructions) {
  return (omp) => omp.on("before_agent_start", (event) => ({ systemPrompt: event.systemPrompt.concat(instructions) }));
}

const commands = {
  open,
  get_state: () => ({ sessionId: session.sessionId, sessionFile: session.sessionFile, thinkingLevel: session.thinkingLevel }),
  set_thinking_level: ({ level }) => session.setThinkingLevel(level ?? undefined),
  get_messages: () => ({ messages: session.messages }),
  get_available_models: () => ({ models: session.getAvailableModels().map(({ provider, id }) => ({ provider, id })) }),
  abort: () => session.abort(),
  compact: () => session.compact(),

  async prompt({ message }) {
    await session.prompt(message, { expandPromptTemplates: false });
    await session.waitForIdle();
    while (session.hasPendingAsyncWork()) await session.settleAsyncWork();
    await session.sessionManager.flush();
    send({ type: "agent_settled" });
  },

  async set_session_name({ name }) {
    await session.setSessionName(name, "user");
    await session.sessionManager.flush();
  },
};

async function obey(command) {
  if (command.type === "extension_ui_response") return openDialogs.get(command.id)?.(command);
  try {
    send({ type: "response", id: command.id, success: true, data: await commands[command.type](command) });
  } catch (error) {
    send({ type: "response", id: command.id, success: false, error: error?.message ?? String(error) });
  }
}

async function close() {
  session?.beginDispose();
  await session?.dispose();
  credentials?.close();
  process.exit(0);
}

// Not `readline`, which also ends a line at U+2028.
let unfinished = "";
process.stdin.setEncoding("utf8").on("end", close).on("data", (chunk) => {
  const lines = chunk.split("\n");
  lines[0] = unfinished + lines[0];
  unfinished = lines.pop();
  for (const line of lines) obey(JSON.parse(line));
});
