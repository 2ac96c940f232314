/** Coding agents with confined tools. One `Remit` is one process, which holds any number of sessions. */

export { ALLOW, ALLOW_FOR_SESSION, type Answer, type Approval, deny, type Tool, tool } from "./callbacks.js";
export { RemitError } from "./connection.js";
export type * from "./events.js";
export type * from "./hooks.js";
export { Remit } from "./host.js";
export type { Options } from "./options.js";
export type * from "./results.js";
export { call, type Reply, ScriptedModel } from "./scripted.js";
export { type Prompt, PromptFailed, Session } from "./session.js";
