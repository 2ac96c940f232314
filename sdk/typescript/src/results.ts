// What a session's methods return, besides events.

import type { Json } from "./connection.js";
import type { ToolEndEvent } from "./events.js";

export interface ToolSpec {
  name: string;
  description: string;
  schema: Json;
}

export interface ToolResult
  extends Pick<ToolEndEvent, "code" | "content" | "decision" | "touched" | "diff" | "exit_code" | "delegate"> {
  text: string;
}

export interface Undone {
  subject: string;
  /** Whether everything was rolled back. */
  complete: boolean;
  files: Array<{
    path: string;
    action: "restore" | "recreate" | "delete";
    status: "ready" | "unconfirmed" | "done" | "kept" | "conflict" | "failed";
  }>;
  /** The same, for people. */
  text: string;
}

export interface Draft {
  /** That of the delegate that made it, or `main`. */
  id: string;
  files: string[];
}

export interface Patch {
  /** What `git apply` takes. */
  data: Uint8Array;
  /** Changed paths that a patch does not hold: ignored files and empty folders. */
  left_out: string[];
}
