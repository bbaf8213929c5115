// The program's side of the yield.v1 protocol. Stdout belongs to it, so log with console.error.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

export interface CommandReport {
  exit_code: number;
  stdout: string;
  stderr: string;
  timed_out: boolean;
  truncated: boolean;
}

const STOP = Symbol("the output of this execution is known");

function read(variable: string) {
  const path = process.env[variable];
  if (!path) throw new Error("This program is a skill. Start it with `harness skill run FOLDER`.");
  return JSON.parse(readFileSync(path, "utf8"));
}

function digest(value: unknown): string {
  return `sha256:${createHash("sha256").update(JSON.stringify(value)).digest("hex")}`;
}

export class Context {
  /** The JSON that `--input` gave, or null. */
  readonly input: unknown = read("HARNESS_SKILL_INPUT");
  #journal = read("YIELD_JOURNAL");
  #replayed = 0;
  #requirements: object[] = [];
  #output?: string;

  /** Have harness run a shell command in the skill's folder. */
  runCommand(id: string, command: string, timeoutSeconds?: number): CommandReport {
    return this.#operation(id, "run_command", { command, timeout_seconds: timeoutSeconds });
  }

  /** Have the agent do something. Its answer is JSON that fits `schema`. */
  agentTask<T = unknown>(id: string, instruction: string, context?: unknown, schema?: object): T {
    return this.#operation(id, "agent_task", { instruction, context }, schema);
  }

  /** Have a person answer, with one of the options if there are any. */
  askUser(id: string, question: string, options: string[] = []): string {
    return this.#operation(id, "ask_user", { question, options: options.map((value) => ({ value })) }).value;
  }

  /** Go on only if `ok`. The claim is kept in the journal, with a digest of its evidence. */
  require(ok: boolean, claim: string, evidence: unknown = null): void {
    this.#requirements.push({ claim, passed: Boolean(ok), evidence_digest: digest(evidence) });
    if (!ok) this.#stop("terminal", { terminal: { status: "requirement_failed", reason: claim } });
  }

  blocked(reason: string): never {
    return this.#stop("terminal", { terminal: { status: "blocked", reason } });
  }

  refused(reason: string): never {
    return this.#stop("terminal", { terminal: { status: "refused", reason } });
  }

  static async run(program: (ctx: Context) => unknown): Promise<void> {
    const ctx = new Context();
    try {
      ctx.#stop("terminal", { terminal: { status: "completed", result: await program(ctx) } });
    } catch (error) {
      if (ctx.#output === undefined) throw error;
      console.log(ctx.#output);
    }
  }

  #operation(id: string, kind: string, payload: object, schema?: object) {
    const request = { id, kind, payload, output_schema: schema };
    const { run_id, skill, entries } = this.#journal;
    const [entry, sequence] = [entries[this.#replayed], this.#replayed + 1];
    if (!entry) this.#stop("request", { envelope: { protocol: "yield.v1", run_id, skill, sequence, request } });
    const [expected_digest, got_digest] = [digest(entry.request), digest(request)];
    if (expected_digest !== got_digest) {
      const detail = `the journal holds '${entry.request.id}', but the program asks for '${id}', which differs`;
      this.#stop("diverged", { divergence: { sequence, expected_digest, got_digest, detail } });
    }
    this.#replayed += 1;
    return entry.response.result;
  }

  #stop(type: string, body: object): never {
    // The first output stands, whatever a `catch` or `finally` goes on to do.
    this.#output ??= JSON.stringify({ type, ...body, requirements: this.#requirements });
    throw STOP;
  }
}

/** Run `program` as far as the journal reaches. What it returns is the run's result. */
export const defineSkill = Context.run;
