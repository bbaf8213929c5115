import type { ErrorCode } from "./contract.js";

export type HarnessErrorCode = ErrorCode | "interrupted" | "system-error" | "internal-error";

/** A request that cannot be honoured. `code` is for programs, `message` for people. */
export class HarnessError extends Error {
  override readonly name = "HarnessError";
  readonly code: HarnessErrorCode;

  constructor(code: HarnessErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}
