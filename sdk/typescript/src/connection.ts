// JSON-RPC with a `remit acp` process, one message a line.

import { spawn } from "node:child_process";
import type { Writable } from "node:stream";
import { inspect } from "node:util";
import type { Event } from "./events.js";

export type Json = Record<string, unknown>;

/** Remit hangs up on a longer message, which would end every session. */
const MAX_MESSAGE_BYTES = 64 << 20;
/** Remit could not tell whose message a deeper one was, so its sender would wait for ever. */
const MAX_DEPTH = 100;
const INTERNAL_ERROR = -32603;

/** Remit refused a request, or has ended. */
export class RemitError extends Error {
  override name = "RemitError";
}

/** Takes the messages about one session. */
export interface Listener {
  hear(event: Event): void;
  answer(method: string, params: Json, signal: AbortSignal): Promise<unknown>;
}

interface Message {
  id?: unknown;
  method?: string;
  params?: Json;
  result?: unknown;
  error?: { message: string };
}

export class Connection {
  readonly listeners = new Map<unknown, Listener>();
  readonly pid: number | undefined;
  readonly #input: Writable;
  readonly #exited: Promise<void>;
  readonly #asked = new Map<unknown, (answer: Message) => void>();
  readonly #answering = new Map<unknown, AbortController>();
  #lastId = 0;
  #ended: string | undefined;
  /** The start of a line that has not all arrived. */
  #partial = "";

  constructor(binary: string, env: Record<string, string | undefined> | undefined) {
    // Detached, so that Ctrl-C is for this program to handle. Remit ends when its input does.
    const child = spawn(binary, ["acp", "--sdk"], { env, detached: true, stdio: ["pipe", "pipe", "inherit"] });
    this.pid = child.pid;
    this.#input = child.stdin.on("error", () => {});
    child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
    child.on("error", (error) => {
      this.#ended ??= `cannot start ${binary} (${error.message}); install the package that holds it, or give \`binary\``;
    });
    this.#exited = new Promise((resolve) => {
      child.on("close", (code, signal) => {
        this.#ended ??= `Remit ended with ${signal ?? `code ${code}`}; it gives the cause on standard error`;
        for (const settle of this.#asked.values()) settle({ error: { message: this.#ended } });
        for (const answering of this.#answering.values()) answering.abort();
        resolve();
      });
    });
  }

  /** When `signal` fires, Remit winds the work down, and this gives what became of it. */
  async request<Result>(method: string, params: object, signal?: AbortSignal): Promise<Result> {
    signal?.throwIfAborted();
    if (this.#ended) throw new RemitError(this.#ended);
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    const withdraw = () => this.notify("$/cancel_request", { requestId: id });
    signal?.addEventListener("abort", withdraw);
    const answer = await new Promise<Message>((resolve) => this.#asked.set(id, resolve));
    signal?.removeEventListener("abort", withdraw);
    this.#asked.delete(id);
    if (answer.error) throw new RemitError(answer.error.message);
    return answer.result as Result;
  }

  notify(method: string, params: object): void {
    this.#send({ method, params });
  }

  async close(): Promise<void> {
    this.#ended ??= "this Remit has been closed";
    this.#input.end();
    await this.#exited;
  }

  #send(message: object): void {
    // Remit could not tell whose message held a lone surrogate, which is the only kind that `stringify` escapes.
    const mend = (sequence: string) => (sequence === "\\\\" ? sequence : "\ufffd");
    const line = JSON.stringify({ jsonrpc: "2.0", ...message }).replace(/\\(?:\\|ud[89a-f]..)/g, mend);
    if (Buffer.byteLength(line) >= MAX_MESSAGE_BYTES) {
      throw new RemitError(`a message to Remit cannot be over ${MAX_MESSAGE_BYTES >> 20} MB; put the data in a file`);
    }
    if (!fitsIn(MAX_DEPTH, message)) throw new RemitError(`a message to Remit cannot nest over ${MAX_DEPTH} deep`);
    if (!this.#ended) this.#input.write(`${line}\n`);
  }

  /** Not `readline`, which also ends a line at U+2028. It waits for nothing, so no session can hold up another. */
  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? "";
    for (const line of lines) this.#receive(JSON.parse(line));
  }

  #receive(message: Message): void {
    const { id, method, params = {} } = message;
    if (method === undefined) this.#asked.get(id)?.(message);
    else if (id !== undefined) void this.#answer(id, method, params);
    else if (method === "$/cancel_request") this.#answering.get(params.requestId)?.abort();
    else if (method === "_remit/event") this.listeners.get(params.sessionId)?.hear(params.event as Event);
  }

  async #answer(id: unknown, method: string, params: Json): Promise<void> {
    const withdrawal = new AbortController();
    this.#answering.set(id, withdrawal);
    try {
      const listener = this.listeners.get(params.sessionId);
      if (!listener) throw new RemitError("the session is closed");
      this.#send({ id, result: await listener.answer(method, params, withdrawal.signal) });
    } catch (error) {
      const cause = error instanceof Error || typeof error === "string" ? String(error) : inspect(error);
      this.#send({ id, error: { code: INTERNAL_ERROR, message: cause.slice(0, 10_000) } });
    } finally {
      this.#answering.delete(id);
    }
  }
}

function fitsIn(depth: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((inner) => fitsIn(depth - 1, inner));
}
