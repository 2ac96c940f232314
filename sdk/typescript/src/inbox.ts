// What Remit sends about one session: its events, and its calls of the embedder's functions.

import type { Approval } from "./callbacks.js";
import type { Connection, Json, Listener } from "./connection.js";
import type { Event } from "./events.js";
import type { Hooks } from "./hooks.js";
import type { Options } from "./options.js";

/** Remit pauses a session that is 1,024 events ahead of what it has been told was read. */
const EVENTS_A_RECEIPT = 128;

export class Inbox implements Listener {
  /** Set while somebody streams, who then calls `noteRead` for each event. */
  reader: ((event: Event) => void) | undefined;
  #read = 0;

  constructor(
    private readonly connection: Connection,
    readonly sessionId: string,
    private readonly options: Options,
  ) {}

  hear(event: Event): void {
    if (this.reader) this.reader(event);
    else this.noteRead(1);
  }

  noteRead(events: number): void {
    this.#read += events;
    if (this.#read < EVENTS_A_RECEIPT) return;
    this.connection.notify("_remit/read", { sessionId: this.sessionId, events: this.#read });
    this.#read = 0;
  }

  async answer(method: string, params: Json, signal: AbortSignal): Promise<unknown> {
    const { functions, approve, hooks } = this.options;
    if (method === "_remit/function") {
      const text = await functions?.find(({ spec }) => spec.name === params.name)?.call(params.arguments, { signal });
      return { content: [{ type: "text", text }] };
    }
    if (method === "_remit/hook") {
      return (await hooks?.[params.moment as keyof Hooks]?.(params.input as never, { signal })) ?? {};
    }
    if (method === "session/request_permission") {
      const answer = await approve?.((params._meta as { remit: Approval }).remit, { signal });
      if (!answer?.option) throw new TypeError("approve must return ALLOW, ALLOW_FOR_SESSION or deny(reason)");
      return { outcome: { outcome: "selected", optionId: answer.option }, _meta: { remit: { reason: answer.reason } } };
    }
    throw new Error(`${method} is not supported`);
  }
}
