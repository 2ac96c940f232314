// An agent at work in one workspace.

import { type Connection, type Json, RemitError } from "./connection.js";
import type { Event, RunResult } from "./events.js";
import type { Inbox } from "./inbox.js";
import type { Draft, Patch, ToolResult, ToolSpec, Undone } from "./results.js";

/** Text, or content blocks of the Agent Client Protocol, such as pictures. */
export type Prompt = string | Json[];

/** An error ended the prompt. The session can go on. */
export class PromptFailed extends RemitError {
  override name = "PromptFailed";

  constructor(readonly result: RunResult) {
    super(result.error ?? undefined);
  }
}

export interface UndoOptions {
  /** Roll back the work of the delegate with this id. */
  agent?: string;
  redo?: boolean;
  dryRun?: boolean;
  /** Also roll back what commands changed, which cannot be told from what somebody saved meanwhile. */
  includeUnconfirmed?: boolean;
}

/** The signal interrupts the work, which then ends as it does after `Session.cancel`. */
interface Interruptible {
  signal?: AbortSignal;
}

/** Made by `Remit.session`. Prompts run one at a time, and each continues the conversation. */
export class Session {
  readonly id: string;
  readonly #connection: Connection;
  readonly #inbox: Inbox;
  #isPrompting = false;
  /** Each lets a prompt that waits begin. */
  readonly #waiting = new Set<() => void>();

  constructor(connection: Connection, inbox: Inbox) {
    this.id = inbox.sessionId;
    this.#connection = connection;
    this.#inbox = inbox;
  }

  /** Runs a prompt to its end. Throws `PromptFailed` if its status is `failed`. */
  async prompt(prompt: Prompt, { signal }: Interruptible = {}): Promise<RunResult> {
    if (!this.#takeTurn()) await this.#waitForTurn(signal);
    const result = await this.#run(prompt, signal).finally(() => this.#endTurn());
    if (result.status === "failed") throw new PromptFailed(result);
    return result;
  }

  /** Runs a prompt and yields its events, the last of which is its `result`. Leaving early interrupts it. */
  async *stream(prompt: Prompt, { signal }: Interruptible = {}): AsyncGenerator<Event, void> {
    if (!this.#takeTurn()) await this.#waitForTurn(signal);
    const [queue, left] = [[] as Event[], new AbortController()];
    let result: Event | undefined;
    let wake = () => {};
    let isOver = false;
    this.#inbox.reader = (event) => {
      queue.push(event);
      wake();
    };
    const running = this.#run(prompt, AbortSignal.any(signal ? [signal, left.signal] : [left.signal]));
    const over = Promise.allSettled([running]).then(() => {
      isOver = true;
      wake();
    });
    try {
      while (queue.length > 0 || !isOver) {
        const event = queue.shift();
        if (!event) {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
          continue;
        }
        this.#inbox.noteRead(1);
        if (event.type === "result") result = event;
        else yield event;
      }
      await running;
    } finally {
      this.#inbox.reader = undefined;
      this.#inbox.noteRead(queue.length);
      left.abort();
      await over;
      this.#endTurn();
    }
    // Held back until now, so that whoever reads it can undo or prompt at once.
    if (result) yield result;
  }

  /** Gives the agent a message, which it reads before its next request. */
  async steer(message: Prompt): Promise<void> {
    await this.#request("_remit/steer", { prompt: blocks(message) });
  }

  /** Stops what is running. A prompt then ends with the status `interrupted`. */
  cancel(): void {
    if (this.#isOpen()) this.#connection.notify("session/cancel", { sessionId: this.id });
  }

  /** Rolls back the last prompt or call that changed something. */
  undo(options: UndoOptions = {}): Promise<Undone> {
    return this.#request("_remit/undo", options);
  }

  /** The drafts that hold a change: those of delegates, and the session's own if it has the option `draft`. */
  async drafts(): Promise<Draft[]> {
    return (await this.#request<{ drafts: Draft[] }>("_remit/drafts")).drafts;
  }

  /** A draft's changes. The workspace stays as it is. */
  async patch(draft = "main"): Promise<Patch> {
    const { data, left_out } = await this.#request<{ data: string; left_out: string[] }>("_remit/patch", { draft });
    return { data: Buffer.from(data, "base64"), left_out };
  }

  /** Brings a draft to the workspace as one step for undo, or names the conflict and changes nothing. */
  apply(draft = "main"): Promise<ToolResult> {
    return this.#request("_remit/apply", { draft });
  }

  /** Every stored event, those from before a resume included. */
  async history(): Promise<Event[]> {
    return (await this.#request<{ events: Event[] }>("_remit/history")).events;
  }

  /** What `call` can call, described as for a model. */
  async tools(): Promise<ToolSpec[]> {
    return (await this.#request<{ tools: ToolSpec[] }>("_remit/tools")).tools;
  }

  /** Calls a tool with no model. It is confined, asked about and logged as a model's call is. */
  call(tool: string, input: Json | string, { signal }: Interruptible = {}): Promise<ToolResult> {
    const text = typeof input === "string" ? input : JSON.stringify(input);
    return this.#request("_remit/call", { tool, arguments: text }, signal);
  }

  /** Stops what is running, and lets go of the session so that it can be resumed. */
  async close(): Promise<void> {
    // It fails only if the session, or Remit, has ended already.
    await this.#request("session/close").catch(() => {});
    if (this.#isOpen()) this.#connection.listeners.delete(this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Another session may have this id by now. */
  #isOpen(): boolean {
    return this.#connection.listeners.get(this.id) === this.#inbox;
  }

  /** Nothing is awaited if no prompt runs, so a `cancel` that follows at once comes after the request. */
  #takeTurn(): boolean {
    if (this.#isPrompting) return false;
    this.#isPrompting = true;
    return true;
  }

  #waitForTurn(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const giveUp = () => {
        this.#waiting.delete(begin);
        reject(signal?.reason);
      };
      const begin = () => {
        this.#waiting.delete(begin);
        signal?.removeEventListener("abort", giveUp);
        resolve();
      };
      this.#waiting.add(begin);
      signal?.addEventListener("abort", giveUp);
    });
  }

  #endTurn(): void {
    const [next] = this.#waiting;
    if (next) next();
    else this.#isPrompting = false;
  }

  async #run(prompt: Prompt, signal?: AbortSignal): Promise<RunResult> {
    const params = { prompt: blocks(prompt) };
    return (await this.#request<{ _meta: { remit: RunResult } }>("session/prompt", params, signal))._meta.remit;
  }

  async #request<Result>(method: string, params: object = {}, signal?: AbortSignal): Promise<Result> {
    if (!this.#isOpen()) throw new RemitError(`session ${this.id} is closed`);
    return this.#connection.request(method, { ...params, sessionId: this.id }, signal);
  }
}

function blocks(prompt: Prompt): Json[] {
  return typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt;
}
