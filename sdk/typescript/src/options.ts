// How a session is described.

import path from "node:path";
import {
  type Answer,
  type Approval,
  type Awaitable,
  type Context,
  jsonSchema,
  type Schema,
  type Tool,
} from "./callbacks.js";
import type { Json } from "./connection.js";
import type { Mode } from "./events.js";
import { type Hooks, momentsOf } from "./hooks.js";
import { ScriptedModel } from "./scripted.js";

export interface Options {
  /** Starts the session with this id, or resumes it if the store has it. */
  id?: string;
  /** `PROVIDER/MODEL`, or an alias. */
  model?: string | ScriptedModel;
  /** The settings of the provider that `model` names, as in the config. */
  provider?: Json;
  /** That provider's key. A session with a `key` or a `provider` can use no other provider. */
  key?: string;
  thinking?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  mode?: Mode;
  systemPrompt?: string;
  appendSystemPrompt?: string;
  /** The built-in tools to offer. By default all. */
  tools?: string[];
  /** Tools of your own. Nothing confines them, and nobody is asked before they run. */
  functions?: Tool[];
  /** What needs no asking, such as `edit=src` or `bash`. */
  allow?: string[];
  /** What no answer can allow. */
  deny?: string[];
  /** Decides what `allow` does not cover. Without it, that is refused. */
  approve?: (approval: Approval, context: Context) => Awaitable<Answer>;
  hooks?: Hooks;
  /** Work in a private view, from which only `Session.apply` changes the workspace. */
  draft?: boolean;
  /** The Markdown of each definition, by name. */
  delegates?: Record<string, string>;
  maxCost?: number;
  maxTokens?: number;
  maxTurns?: number;
  /** A JSON Schema, or a type. A completed prompt's `text` is then JSON that satisfies it. */
  outputSchema?: Json | Schema;
  /** `"memory"`, or the folder for the log and for undo. By default the user's own sessions. */
  store?: string;
}

export function toWire(options: Options): Json {
  const { model, functions, approve, hooks = {}, outputSchema, store, ...plain } = options;
  // As from a lookup that failed. Going on would spend the key in this process's environment.
  if ("key" in options && !options.key) throw new TypeError("the key is empty");
  for (const [name, value] of Object.entries(plain)) {
    // JSON would make it null, and so no limit at all.
    if (Number.isNaN(value)) throw new TypeError(`${name} is not a number`);
  }
  return {
    ...plain,
    ...(model instanceof ScriptedModel ? { script: model.number } : { model }),
    functions: functions?.map(({ spec }) => spec),
    hooks: momentsOf(hooks),
    approves: approve !== undefined,
    outputSchema: outputSchema && "~standard" in outputSchema ? jsonSchema(outputSchema as Schema) : outputSchema,
    store: store === undefined || store === "memory" ? store : path.resolve(store),
  };
}
