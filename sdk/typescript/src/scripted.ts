// A model that follows a script, for tests. The adapter, the tools and the sandbox all run for real.

import type { Connection, Json } from "./connection.js";

/** What the model says in one turn. A string stands for `{ text }`. */
export interface Reply {
  text?: string;
  calls?: Array<[tool: string, input: Json]>;
  /** Seconds to wait first. */
  delay?: number;
  /** Answer with this HTTP error, and `text` as its message. */
  status?: number;
}

/** A turn that calls one tool. */
export function call(tool: string, input: Json = {}): Reply {
  return { calls: [[tool, input]] };
}

/** Give it as `model` to any sessions of the `Remit` that made it. */
export class ScriptedModel {
  readonly #connection: Connection;

  constructor(
    connection: Connection,
    readonly number: number,
    /** Where it serves Chat Completions. */
    readonly baseUrl: string,
  ) {
    this.#connection = connection;
  }

  /** The bodies of the requests so far, oldest first. */
  async requests(): Promise<Json[]> {
    const params = { script: this.number };
    return (await this.#connection.request<{ requests: Json[] }>("_remit/script_requests", params)).requests;
  }
}
