// The embedder's functions, as a session calls them.

import type { Json } from "./connection.js";
import type { PermissionRequest } from "./events.js";

export type Awaitable<T> = T | Promise<T>;

/** What every callback also gets. The signal fires once Remit no longer waits for it. */
export interface Context {
  signal: AbortSignal;
}

/** A question for `approve`. */
export interface Approval extends PermissionRequest {
  /** The arguments of the tool call that waits. */
  arguments: Json;
  /** What it would change, as a unified diff. */
  diff: string | null;
}

/** What `approve` returns: `ALLOW`, `ALLOW_FOR_SESSION` or `deny(reason)`. */
export interface Answer {
  readonly option: "once" | "session" | "deny";
  readonly reason?: string;
}

export const ALLOW: Answer = { option: "once" };
export const ALLOW_FOR_SESSION: Answer = { option: "session" };

/** Refuses. The model is told `reason`. */
export function deny(reason = ""): Answer {
  return { option: "deny", reason };
}

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }>;
}

/** A type from a library that implements Standard Schema and its JSON Schema, such as Zod 4.2 or later. */
export interface Schema<Value = unknown> {
  readonly "~standard": {
    readonly validate: (
      value: unknown,
    ) => Awaitable<{ value: Value; issues?: undefined } | { issues: readonly Issue[] }>;
    readonly jsonSchema: { readonly input: (options: { target: string }) => Json };
  };
}

export function jsonSchema(schema: Schema): Json {
  const { $schema: _, ...rest } = schema["~standard"].jsonSchema.input({ target: "draft-2020-12" });
  return rest;
}

/** A tool of your own, made by `tool`. */
export interface Tool {
  readonly spec: { name: string; description: string; schema: Json };
  call(input: unknown, context: Context): Promise<string>;
}

/** A tool that checks its arguments against `input`. The model is shown what `run` returns or throws. */
export function tool<Input>(
  name: string,
  description: string,
  input: Schema<Input>,
  run: (input: Input, context: Context) => unknown,
): Tool {
  return {
    spec: { name, description, schema: jsonSchema(input) },
    async call(given, context) {
      const checked = await input["~standard"].validate(given);
      if (checked.issues) throw new TypeError(checked.issues.map(describe).join("; "));
      const result = await run(checked.value, context);
      return typeof result === "string" ? result : JSON.stringify(result ?? null);
    },
  };
}

function describe({ path = [], message }: Issue): string {
  return `${path.map((step) => String(typeof step === "object" ? step.key : step)).join(".")}: ${message}`;
}
