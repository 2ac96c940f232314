// `remit acp` behind the official client. Whatever it sends is also held to the protocol's published schema.

import assert from "node:assert/strict";
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { PassThrough, Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { Ajv2020 } from "ajv/dist/2020.js";
import { MODULES, REMIT, type World } from "./world.js";

const schemas = new Ajv2020({ strict: false, validateFormats: false });
schemas.addSchema(
  JSON.parse(fs.readFileSync(`${MODULES}/@agentclientprotocol/sdk/schema/v1/schema.json`, "utf8")),
  "acp",
);
const TYPES: Record<string, string> = {
  "session/update": "SessionNotification",
  "session/request_permission": "RequestPermissionRequest",
};

type Update<Kind> = Extract<acp.SessionUpdate, { sessionUpdate: Kind }>;

export class Editor {
  readonly updates: acp.SessionUpdate[] = [];
  readonly questions: acp.RequestPermissionRequest[] = [];
  /** The kinds of option to pick, in turn. With none left, a question stays open until it is withdrawn. */
  readonly answers: acp.PermissionOptionKind[] = [];
  withdrawn = 0;
  readonly process: ChildProcessByStdio<Writable, Readable, null>;
  readonly agent: acp.ClientContext;
  private readonly exited: Promise<unknown[]>;
  private wire = "";

  constructor(
    private readonly world: World,
    flags: string[] = [],
  ) {
    this.process = spawn(REMIT, ["acp", ...flags], { env: world.env, cwd: "/", stdio: ["pipe", "pipe", "inherit"] });
    this.exited = once(this.process, "close");
    const output = this.process.stdout.pipe(new PassThrough());
    this.process.stdout.on("data", (bytes) => {
      this.wire += bytes;
    });
    const stream = acp.ndJsonStream(Writable.toWeb(this.process.stdin), Readable.toWeb(output) as ReadableStream);
    this.agent = acp
      .client({ name: "test" })
      .onNotification("session/update", ({ params }) => void this.updates.push(params.update))
      .onRequest("session/request_permission", ({ params, signal }) => this.answer(params, signal))
      .connect(stream).agent;
    world.cleanups.push(() => this.quit());
  }

  static async start(world: World, flags: string[] = []): Promise<Editor> {
    const editor = new Editor(world, flags);
    await editor.agent.request("initialize", { protocolVersion: 1, clientCapabilities: { session: { notices: {} } } });
    return editor;
  }

  async open(mcpServers: acp.McpServer[] = []): Promise<string> {
    return (await this.agent.request("session/new", { cwd: this.world.workspace, mcpServers })).sessionId;
  }

  async prompt(sessionId: string, text: string, ...more: acp.ContentBlock[]): Promise<acp.StopReason> {
    const prompt: acp.ContentBlock[] = [{ type: "text", text }, ...more];
    return (await this.agent.request("session/prompt", { sessionId, prompt })).stopReason;
  }

  all<Kind extends acp.SessionUpdate["sessionUpdate"]>(kind: Kind): Update<Kind>[] {
    return this.updates.filter((update): update is Update<Kind> => update.sessionUpdate === kind);
  }

  said(kind: "agent_message_chunk" | "user_message_chunk" = "agent_message_chunk"): string {
    return this.all(kind)
      .map(({ content }) => (content.type === "text" ? content.text : content.type))
      .join("");
  }

  /** Each tool call as it stands after its updates. */
  cards(): acp.ToolCall[] {
    const updates = this.all("tool_call_update");
    return this.all("tool_call").map((card) =>
      Object.assign({}, card, ...updates.filter((update) => update.toolCallId === card.toolCallId)),
    );
  }

  /** The latest answer as it was sent, since the client drops the fields that it does not know. */
  lastResult(): object {
    const whole = this.wire.split("\n").slice(0, -1);
    return whole.map((line) => JSON.parse(line)).findLast((message) => "result" in message).result;
  }

  /** Closes the agent's input, and returns its exit code. */
  async quit(): Promise<unknown> {
    this.process.stdin.end();
    const [code] = await this.exited;
    for (const { method, params } of this.wire.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []))) {
      assert.ok(!TYPES[method] || schemas.validate(`acp#/$defs/${TYPES[method]}`, params), JSON.stringify(params));
    }
    return code;
  }

  private async answer(
    question: acp.RequestPermissionRequest,
    signal: AbortSignal,
  ): Promise<acp.RequestPermissionResponse> {
    this.questions.push(question);
    const kind = this.answers.shift();
    const option = question.options.find((option) => option.kind === kind);
    if (option) return { outcome: { outcome: "selected", optionId: option.optionId } };
    await once(signal, "abort");
    this.withdrawn++;
    return { outcome: { outcome: "cancelled" } };
  }
}
