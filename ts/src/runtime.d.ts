// The little that the client uses of Node and Bun, declared here so that building it takes only a compiler.

declare const process: { pid: number; env: Record<string, string | undefined> };

declare module "node:child_process" {
  interface Readable extends AsyncIterable<string> {
    setEncoding(encoding: "utf8"): this;
    on(event: "data", listener: (chunk: string) => void): this;
  }

  interface Writable {
    write(text: string): boolean;
    end(): this;
    on(event: "error", listener: (error: Error) => void): this;
  }

  interface ChildProcess {
    stdin: Writable;
    stdout: Readable;
    stderr: Readable;
    on(event: "error", listener: (error: Error) => void): this;
    on(event: "close", listener: (status: number | null, signal: string | null) => void): this;
  }

  function spawn(file: string, args: string[], options: { detached: boolean; env: typeof process.env }): ChildProcess;

  function spawnSync(
    file: string,
    args: string[],
    options: { input: string; encoding: "utf8"; maxBuffer: number; env: typeof process.env },
  ): { error?: Error; status: number | null; signal: string | null; stdout: string | null; stderr: string | null };
}
