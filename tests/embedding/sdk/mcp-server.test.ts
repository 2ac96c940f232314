import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import type { RequestOptions } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { isRunning, REMIT, uniqueDuration, until, World } from "./world.js";

async function connect(world: World, ...flags: string[]) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(
    new StdioClientTransport({ command: REMIT, args: ["mcp", ...flags], env: world.env, cwd: world.workspace }),
  );
  world.cleanups.push(() => client.close());
  const call = async (name: string, args: Record<string, unknown>, options?: RequestOptions) => {
    const { content, isError, _meta } = (await client.callTool(
      { name, arguments: args },
      undefined,
      options,
    )) as CallToolResult;
    const text = content.map((block) => (block.type === "text" ? block.text : block.type)).join("\n");
    return { text, isError, code: _meta?.["remit/code"] };
  };
  const names = async () => (await client.listTools()).tools.map((tool) => tool.name).sort();
  return { client, call, names };
}

test("the confined tools are served, and Task only with a model", async (t) => {
  const world = new World(t);
  const tools = ["Bash", "BrowserPreview", "Edit", "Glob", "Grep", "Read", "Write"];
  const { client, names } = await connect(world);
  assert.deepEqual(await names(), tools);
  const readers = (await client.listTools()).tools.filter((tool) => tool.annotations?.readOnlyHint);
  assert.deepEqual(readers.map((tool) => tool.name).sort(), ["Glob", "Grep", "Read"]);
  await world.model({});
  assert.deepEqual(await (await connect(world)).names(), [...tools, "Task", "Apply"].sort());
  assert.deepEqual(await (await connect(world, "--mode", "plan")).names(), [
    "Bash",
    "BrowserPreview",
    "Glob",
    "Grep",
    "Read",
  ]);
});

test("with nothing allowed, a client can only read the workspace", async (t) => {
  const world = new World(t);
  world.write("a.txt", "alpha\n");
  world.write(".env", "KEY=hidden");
  world.write("../outside.txt", "hidden");
  const { call } = await connect(world);
  assert.match((await call("Read", { path: "a.txt" })).text, /alpha/);
  const refused = [
    await call("Write", { path: "b.txt", content: "x" }),
    await call("Bash", { command: "touch b.txt" }),
    await call("Read", { path: "../outside.txt" }),
    await call("Read", { path: ".env" }),
    await call("Read", { path: 7 }),
  ];
  assert.deepEqual(
    refused.map(({ code }) => code),
    ["needs_approval", "needs_approval", "needs_approval", "denied", "invalid_arguments"],
  );
  assert.ok(refused.every(({ isError, text }) => isError && !text.includes("hidden")));
  assert.equal(world.read("b.txt"), undefined);
  await assert.rejects(call("Nope", {}), { code: -32602 });
});

test("--allow opens what it names, inside the sandbox", async (t) => {
  const world = new World(t);
  world.write("../outside.txt", "hidden");
  const { call } = await connect(world, "--allow", "edit,bash");
  assert.equal((await call("Write", { path: "a.txt", content: "alpha\n" })).isError, false);
  const { text } = await call("Bash", { command: "cat a.txt ../outside.txt" });
  assert.ok(text.includes("alpha") && !text.includes("hidden"), text);
});

test("undo takes back a call, and not what the user did between calls", async (t) => {
  const world = new World(t);
  const { client, call } = await connect(world, "--allow", "edit,bash");
  await call("Bash", { command: "echo 1 > first" });
  await call("Read", { path: "first" });
  world.write("mine", "the user's");
  await call("Bash", { command: "echo 2 > second" });
  await client.close();
  execFileSync(REMIT, ["undo", "--yes"], { env: world.env, cwd: world.workspace });
  assert.deepEqual(
    ["first", "mine", "second"].map((file) => world.read(file)),
    ["1\n", "the user's", undefined],
  );
});

test("a long command reports progress, holds up no other call, and dies when it is cancelled", async (t) => {
  const world = new World(t);
  world.write("a.txt", "alpha\n");
  const { call } = await connect(world, "--allow", "bash");
  const [duration, cancel, heard] = [uniqueDuration(), new AbortController(), [] as unknown[]];
  const options: RequestOptions = { signal: cancel.signal, onprogress: ({ message }) => heard.push(message) };
  const cancelled = assert.rejects(call("Bash", { command: `sleep ${duration}` }, options));
  await until("the command runs and is reported", () => isRunning(duration) && heard.length);
  assert.equal(heard[0], "Bash is running");
  assert.match((await call("Read", { path: "a.txt" })).text, /alpha/);
  cancel.abort();
  await cancelled;
  await until("the command is gone", () => !isRunning(duration));
  assert.match((await call("Bash", { command: "echo again" })).text, /again/);
});

test("Task runs a delegate, reports what it does, and can be cancelled", async (t) => {
  const world = new World(t);
  world.write("a.txt", "alpha\n");
  await world.model({
    quick: [[["Read", { path: "a.txt" }]], "It says alpha."],
    slow: [[["Glob", { pattern: "*" }]], null],
  });
  const { call } = await connect(world);
  const [cancel, heard] = [new AbortController(), [] as unknown[]];
  const options: RequestOptions = { signal: cancel.signal, onprogress: ({ message }) => heard.push(message) };
  const cancelled = assert.rejects(call("Task", { agent: "explorer", task: "slow" }, options));
  await until("the delegate's call is reported", () => heard.includes("explorer calls Glob"));
  assert.match((await call("Task", { agent: "explorer", task: "quick" })).text, /It says alpha\./);
  assert.ok(!heard.includes("explorer calls Read"));
  cancel.abort();
  await cancelled;
  const sessions = `${world.env.HOME}/.local/state/remit/sessions`;
  const log = `${sessions}/${fs.readdirSync(sessions)[0]}/main.jsonl`;
  await until("the delegate is aborted", () => world.read(log)?.includes('"status":"aborted"'));
});
