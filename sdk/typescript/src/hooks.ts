// Functions that watch the main agent and every delegate. They can block or add context, but allow nothing.

import type { Awaitable, Context } from "./callbacks.js";
import type { Json } from "./connection.js";
import type { ToolResult } from "./results.js";

/** What a hook returns. Nothing lets everything go on. */
export interface Reaction {
  /** Blocks what is happening, for this reason. After a tool, the reason is added to its result. */
  block?: string;
  /** Text for the model. */
  context?: string;
  /** Text for the user, as a `notice` event. */
  notice?: string;
  interrupt?: boolean;
  /** Before a tool: run it with these instead. They are checked as the model's would be. */
  arguments?: Json;
  /** Before a tool: put it to `approve`, for this reason, even if it is allowed. */
  ask?: string;
}

/** `agent` is a delegate's name, or `main`. */
export type Hook<Moment> = (
  moment: Moment & { agent: string },
  context: Context,
) => Awaitable<Reaction | undefined> | Awaitable<void>;

/** If `prompt` or `beforeTool` throws, what it guards is blocked. */
export interface Hooks {
  sessionStart?: Hook<{ is_resumed: boolean }>;
  prompt?: Hook<{ text: string }>;
  beforeTool?: Hook<{ tool: string; arguments: Json }>;
  afterTool?: Hook<{ tool: string; arguments: Json; result: ToolResult }>;
  stop?: Hook<{ answer: string; is_repeat: boolean }>;
}

const MOMENTS: (keyof Hooks)[] = ["sessionStart", "prompt", "beforeTool", "afterTool", "stop"];

/** A class's methods count. So do an object's other functions, so that Remit refuses a misspelt one. */
export function momentsOf(hooks: Hooks): string[] {
  const own = Object.entries(hooks).flatMap(([name, hook]) => (typeof hook === "function" ? [name] : []));
  return [...new Set([...MOMENTS.filter((moment) => hooks[moment]), ...own])];
}
