// A turn's Events on their way to the caller, and whether anyone is there to read them.

import type { Event, Failure } from "./contract.js";
import { HarnessError } from "./errors.js";
import type { ApprovalEvent, TurnResult } from "./session-contract.js";

/** It makes progress whether the caller reads `events`, awaits `result`, or both. */
export interface Turn {
  /** The Events not yet read. The last is `finished`. */
  readonly events: AsyncIterable<Event>;
  /** Rejects only if the turn was refused. Whatever goes wrong in it is in its result. */
  readonly result: Promise<TurnResult>;
}

export interface TurnControls {
  maxBufferedEvents: number;
  interrupt(): void;
  /** The caller has had its chance to answer this. */
  passedOver(request: ApprovalEvent): void;
}

export class ActiveTurn implements Turn {
  readonly #controls: TurnControls;
  readonly #unread: Event[] = [];
  /** The result, for the session's own waiting, which does not mean that the caller has stopped reading. */
  readonly ended: Promise<TurnResult>;
  #settle!: (ending: TurnResult | Promise<never>) => void;
  readonly #waiting: Array<() => void> = [];
  #readers = 0;
  #isResultWanted = false;
  #hasOverflowed = false;
  #isOver = false;
  #verdict: Pick<TurnResult, "ok" | "status" | "failure"> | undefined;

  constructor(controls: TurnControls) {
    this.#controls = controls;
    this.ended = new Promise((resolve) => (this.#settle = resolve));
    this.ended.catch(() => {}); // A caller that reads only the events gets the error there.
  }

  get events(): AsyncIterable<Event> {
    return this.#read();
  }

  get result(): Promise<TurnResult> {
    this.#isResultWanted = true;
    queueMicrotask(() => this.#passOverIfUnread()); // A loop over the events may begin in the same breath.
    return this.ended;
  }

  receive(event: Event): void {
    this.#hasOverflowed ||= event.kind !== "finished" && this.#unread.length >= this.#controls.maxBufferedEvents;
    if (event.kind === "finished") this.#unread.push({ ...event, failure: this.#verdict?.failure ?? event.failure });
    else if (!this.#hasOverflowed) this.#unread.push(event);
    else if (!this.#isUnread) this.stop("protocol-error", "limit", "more than maxBufferedEvents were waiting");
    if (event.kind === "approval" && (this.#isUnread || this.#hasOverflowed)) this.#controls.passedOver(event);
    this.#wake();
  }

  /** Have the turn interrupted. The first reason is the one reported. */
  stop(status: TurnResult["status"], kind: Failure["kind"], message: string): void {
    if (this.#verdict || this.#isOver) return;
    this.#verdict = { ok: false, status, failure: { kind, message, retryable: false, retryAfterSeconds: null } };
    this.#controls.interrupt();
  }

  end(ending: TurnResult | HarnessError): void {
    if (ending instanceof HarnessError) this.#settle(Promise.reject(ending));
    else this.#settle({ ...ending, ...this.#verdict, eventsTruncated: ending.eventsTruncated || this.#hasOverflowed });
    this.#isOver = true;
    this.#wake();
  }

  get #isUnread(): boolean {
    return this.#isResultWanted && this.#readers === 0;
  }

  async *#read(): AsyncGenerator<Event, void> {
    this.#readers += 1;
    try {
      while (!this.#isOver || this.#unread.length) {
        const event = this.#unread.shift();
        if (event) yield* this.#offer(event);
        else await new Promise<void>((resolve) => this.#waiting.push(resolve));
      }
      await this.ended;
    } finally {
      this.#readers -= 1;
      this.#passOverIfUnread();
    }
  }

  *#offer(event: Event): Generator<Event, void> {
    if (event.kind === "finished" && this.#hasOverflowed && this.#verdict?.failure?.kind !== "limit") {
      const kept = this.#controls.maxBufferedEvents;
      throw new HarnessError("protocol-error", `all but the first ${kept} events were dropped unread`);
    }
    try {
      yield event;
    } finally {
      if (event.kind === "approval") this.#controls.passedOver(event);
    }
  }

  #passOverIfUnread(): void {
    if (this.#isOver || !this.#isUnread) return;
    for (const event of this.#unread) if (event.kind === "approval") this.#controls.passedOver(event);
  }

  #wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
