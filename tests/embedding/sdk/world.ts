// A throw-away workspace and home, and a scripted model, for one test.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import type { AddressInfo } from "node:net";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const REMIT = path.resolve(process.env.REMIT ?? assert.fail("set REMIT to the binary under test"));
export const MODULES = fileURLToPath(new URL("../node_modules", import.meta.url));

/** Text, which never ends if its last letter is `…`; a batch of tool calls; an HTTP error status; or silence. */
export type Reply = string | [tool: string, args: object][] | number | null;
/** The replies that follow a user message holding the key. Unanswered prompts merge, and the first key wins. */
export type Script = Record<string, Reply[]>;
type Message = { role: string; content: unknown };
type Request = { model: string; messages: Message[]; tools?: { function: { name: string } }[] };

export class World {
  readonly root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "remit-sdk-")));
  readonly workspace = path.join(this.root, "workspace");
  readonly env: Record<string, string> = {
    PATH: process.env.PATH ?? "",
    HOME: path.join(this.root, "home"),
    XDG_CACHE_HOME: path.join(MODULES, ".cache"),
  };
  readonly requests: Request[] = [];
  /** Run last first, and before the folders go. */
  readonly cleanups: (() => unknown)[] = [];
  private config: object = {};
  private calls = 0;

  constructor(t: TestContext) {
    fs.mkdirSync(this.workspace);
    t.after(async () => {
      for (const cleanup of this.cleanups.reverse()) await cleanup();
      fs.rmSync(this.root, { recursive: true });
    });
  }

  write(file: string, text: string): void {
    const whole = path.resolve(this.workspace, file);
    fs.mkdirSync(path.dirname(whole), { recursive: true });
    fs.writeFileSync(whole, text);
  }

  read(file: string): string | undefined {
    const whole = path.resolve(this.workspace, file);
    return fs.existsSync(whole) ? fs.readFileSync(whole, "utf8") : undefined;
  }

  configure(more: object): void {
    this.config = { ...this.config, ...more };
    this.write("../home/.config/remit/config.yaml", JSON.stringify(this.config));
  }

  async model(script: Script): Promise<void> {
    const server = http.createServer(async (request, response) => {
      const body = (await json(request)) as Request;
      this.requests.push(body);
      this.answer(replyTo(script, body.messages), response);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.cleanups.push(() => server.close().closeAllConnections());
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
    const models = { one: { "context-window": 100000 }, two: { "context-window": 100000 } };
    this.configure({ model: "mock/one", providers: { mock: { adapter: "openai-chat", "base-url": url, models } } });
  }

  /** All that the model was last sent. */
  lastSent(): string {
    return JSON.stringify(this.requests.at(-1)?.messages);
  }

  private answer(reply: Reply, response: http.ServerResponse): void {
    if (reply === null) return;
    if (typeof reply === "number") {
      response.writeHead(reply).end(JSON.stringify({ error: { message: "scripted failure" } }));
      return;
    }
    const call = ([name, args]: [string, object], index: number) => ({
      tool_calls: [{ index, id: `call_${++this.calls}`, function: { name, arguments: JSON.stringify(args) } }],
    });
    const deltas = typeof reply === "string" ? reply.split(/(?<= )/).map((content) => ({ content })) : reply.map(call);
    const end = { delta: {}, finish_reason: typeof reply === "string" ? "stop" : "tool_calls" };
    response.writeHead(200, { "content-type": "text/event-stream" });
    const stalls = typeof reply === "string" && reply.endsWith("…");
    for (const choice of [...deltas.map((delta) => ({ delta })), ...(stalls ? [] : [end])]) {
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
    }
    if (!stalls) response.end("data: [DONE]\n\n");
  }
}

function replyTo(script: Script, messages: Message[]): Reply {
  let turn = 0;
  for (const { role, content } of messages.toReversed()) {
    if (role === "assistant") turn++;
    const cue = role === "user" && Object.keys(script).find((cue) => JSON.stringify(content).includes(cue));
    if (cue) return turn < script[cue].length ? script[cue][turn] : 400;
  }
  return 400;
}

/** The deadline only turns a hang into a failure. */
export async function until(what: string, condition: () => unknown): Promise<void> {
  const deadline = Date.now() + 120_000;
  while (!condition()) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(10);
  }
}

/** Whether some process has `word` as one of its arguments. */
export function isRunning(word: string): boolean {
  const hasWord = (pid: string) => {
    try {
      return fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").includes(word);
    } catch {
      return false;
    }
  };
  return fs.readdirSync("/proc").some((entry) => /^\d+$/.test(entry) && hasWord(entry));
}

/** An argument for `sleep` that no other process has. */
export function uniqueDuration(): string {
  return `600.${process.pid}${Math.floor(Math.random() * 1e9)}`;
}
