// Between our camelCase objects and the command line's snake_case JSON.

import { KEYED_BY_NAME, VERBATIM } from "./contract.js";
import { HarnessError, type HarnessErrorCode } from "./errors.js";

type Rename = (key: string) => string;

const toSnake: Rename = (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const toCamel: Rename = (key) => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());

/** One line of JSON. */
export function encode(message: object): string {
  return `${JSON.stringify(convert(message, toSnake), refuseWhatJsonLoses)}\n`;
}

/** The message on a line. A refusal is thrown. */
export function decode<Message>(line: string): Message {
  let message: { ok?: boolean; error?: { code: HarnessErrorCode; message: string } };
  try {
    message = JSON.parse(line);
  } catch {
    throw new HarnessError("internal-error", `harness printed something other than JSON: ${line.slice(0, 200)}`);
  }
  if (message.ok === false && message.error) throw new HarnessError(message.error.code, message.error.message);
  return convert(message, toCamel) as Message;
}

function convert(value: unknown, rename: Rename): unknown {
  if (Array.isArray(value)) return value.map((item) => convert(item, rename));
  return mapEntries(value, (key, item) => {
    const field = toSnake(key);
    if (VERBATIM.has(field)) return [rename(key), item];
    if (KEYED_BY_NAME.has(field)) return [rename(key), mapEntries(item, (name, own) => [name, convert(own, rename)])];
    return [rename(key), convert(item, rename)];
  });
}

function mapEntries(value: unknown, map: (key: string, item: unknown) => [string, unknown]): unknown {
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => map(key, item)));
}

/** NaN would become null, which turns a limit off, and a function would vanish. */
function refuseWhatJsonLoses(key: string, value: unknown): unknown {
  if (typeof value === "function" || (typeof value === "number" && !Number.isFinite(value))) {
    const what = typeof value === "function" ? "a function" : value;
    throw new HarnessError("invalid-options", `${key}: ${what} cannot be sent as JSON`);
  }
  return value;
}
