// The one process that holds the sessions.

import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { Connection, RemitError } from "./connection.js";
import { Inbox } from "./inbox.js";
import { type Options, toWire } from "./options.js";
import { type Reply, ScriptedModel } from "./scripted.js";
import { Session } from "./session.js";

const EXTENSION_VERSION = 1;
/** Where a package that holds the binary has it. */
const BUNDLED = fileURLToPath(new URL("../../bin/remit", import.meta.url));

export interface StartOptions {
  /** By default the one in this package, or else the one on `PATH`. */
  binary?: string;
  /** Replaces the environment. */
  env?: Record<string, string | undefined>;
}

interface Greeting {
  agentCapabilities: { _meta?: { remit?: { version: number } } };
}

export class Remit {
  readonly #connection: Connection;

  private constructor(connection: Connection) {
    this.#connection = connection;
  }

  static async start({ binary = fs.existsSync(BUNDLED) ? BUNDLED : "remit", env }: StartOptions = {}): Promise<Remit> {
    const connection = new Connection(binary, env);
    const greeting = await connection.request<Greeting>("initialize", { protocolVersion: 1 });
    if (greeting.agentCapabilities._meta?.remit?.version !== EXTENSION_VERSION) {
      await connection.close();
      throw new RemitError(`${binary} is not the version that this SDK needs; install both from one release`);
    }
    return new Remit(connection);
  }

  get pid(): number | undefined {
    return this.#connection.pid;
  }

  /** Opens a session in the folder `workspace`. It can only read until it is allowed more. */
  async session(workspace: string, options: Options = {}): Promise<Session> {
    const params = { cwd: path.resolve(workspace), mcpServers: [], _meta: { remit: toWire(options) } };
    const { sessionId } = await this.#connection.request<{ sessionId: string }>("session/new", params);
    const inbox = new Inbox(this.#connection, sessionId, options);
    this.#connection.listeners.set(sessionId, inbox);
    return new Session(this.#connection, inbox);
  }

  /** A model that plays each list of replies, turn by turn, after a prompt or a brief that contains its key. */
  async script(script: Record<string, Array<string | Reply>>): Promise<ScriptedModel> {
    const written = (reply: string | Reply) => (typeof reply === "string" ? { text: reply } : reply);
    const cues = Object.entries(script).map(([cue, replies]) => [cue, replies.map(written)]);
    const started = await this.#connection.request<{ script: number; baseUrl: string }>("_remit/script", { cues });
    return new ScriptedModel(this.#connection, started.script, started.baseUrl);
  }

  /** Closes every session, and ends their commands. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
