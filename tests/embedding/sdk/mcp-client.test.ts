// Remit as the client of the protocol's reference server, on both transports.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { isRunning, MODULES, REMIT, until, World } from "./world.js";

const EVERYTHING = `${MODULES}/@modelcontextprotocol/server-everything/dist/index.js`;
const PATIENT = { "start-timeout": 120 };

/** `remit tool`, which takes one call a line. */
function tools(world: World, ...flags: string[]) {
  const child = spawn(REMIT, ["tool", ...flags], {
    env: world.env,
    cwd: world.workspace,
    stdio: ["pipe", "pipe", "inherit"],
  });
  const [lines, closed] = [createInterface(child.stdout)[Symbol.asyncIterator](), once(child, "close")];
  const close = () => child.stdin.end() && closed;
  world.cleanups.push(close);
  const call = async (tool: string, args: object = {}): Promise<{ code: string; output: string }> => {
    child.stdin.write(`${JSON.stringify({ tool: `mcp__all__${tool}`, args })}\n`);
    return JSON.parse((await lines.next()).value);
  };
  return { call, close };
}

function onStdio(world: World, more: object = {}): void {
  const server = { command: process.execPath, args: [EVERYTHING, "stdio", world.root], allow: [`read=${MODULES}`] };
  world.configure({ "mcp-servers": { all: { ...server, ...PATIENT, ...more } } });
}

async function onHttp(world: World, more: object = {}) {
  const probe = net.createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as net.AddressInfo;
  await once(probe.close(), "close");
  world.configure({ "mcp-servers": { all: { url: `http://127.0.0.1:${port}/mcp`, ...PATIENT, ...more } } });
  const start = async () => {
    const env = { PORT: String(port) };
    const server = spawn(process.execPath, [EVERYTHING, "streamableHttp"], {
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    const closed = once(server, "close");
    const stop = () => (server.kill("SIGKILL") ? closed : undefined);
    world.cleanups.push(stop);
    let said = "";
    server.stderr.on("data", (text) => {
      said += text;
    });
    await until("the server listens", () => said.includes("listening"));
    return stop;
  };
  return { start, stop: await start() };
}

for (const [transport, setUp] of Object.entries({ stdio: onStdio, HTTP: onHttp })) {
  test(`${transport}: text, pictures, resources and errors come back`, async (t) => {
    const world = new World(t);
    await setUp(world);
    const { call } = tools(world, "--allow", "tool=mcp__all__*");
    assert.equal((await call("echo", { message: "héllo" })).output, "Echo: héllo");
    assert.match((await call("get-sum", { a: 2, b: 3 })).output, /is 5/);
    assert.match((await call("get-tiny-image")).output, /\[image\]/);
    assert.match((await call("get-resource-reference")).output, /\[Resource demo:/);
    assert.match((await call("get-structured-content", { location: "Chicago" })).output, /temperature/);
    assert.equal((await call("get-sum", { a: "two" })).code, "failed");
    const { output } = await call("echo", { message: "x".repeat(50_000) });
    assert.ok(output.length <= 30_000 && output.includes("all of it is in /"));
  });

  test(`${transport}: a call that takes too long costs only itself`, async (t) => {
    const world = new World(t);
    await setUp(world, { timeout: 4 });
    const { call } = tools(world, "--allow", "tool=any");
    assert.equal((await call("trigger-long-running-operation", { duration: 600, steps: 1 })).code, "timed_out");
    assert.equal((await call("echo", { message: "still here" })).code, "ok");
  });
}

test("an HTTP server that restarts is reached again", async (t) => {
  const world = new World(t);
  const server = await onHttp(world);
  const { call } = tools(world, "--allow", "tool=any");
  assert.equal((await call("echo", { message: "1" })).code, "ok");
  await server.stop();
  assert.equal((await call("echo", { message: "2" })).code, "unavailable");
  await server.start();
  assert.equal((await call("echo", { message: "3" })).output, "Echo: 3");
});

test("a stdio server is asked about, sees only the variables named for it, and ends with the session", async (t) => {
  const world = new World(t);
  Object.assign(world.env, { OPENAI_API_KEY: "hidden", TOKEN: "handed on" });
  onStdio(world, { env: { COLOUR: "red" }, "pass-env": ["TOKEN"] });
  const { call, close } = tools(world, "--allow", "tool=mcp__all__get-env");
  assert.equal((await call("echo", { message: "x" })).code, "needs_approval");
  const { COLOUR, TOKEN, OPENAI_API_KEY } = JSON.parse((await call("get-env")).output);
  assert.deepEqual([COLOUR, TOKEN, OPENAI_API_KEY], ["red", "handed on", undefined]);
  assert.ok(isRunning(world.root));
  await close();
  assert.ok(!isRunning(world.root));
});

test("a model is offered the chosen tools, and delegates get them only through inherit", async (t) => {
  const world = new World(t);
  onStdio(world, { tools: ["echo"] });
  world.write("../home/.agents/subagents/heir.md", "---\ndescription: Inherits\ntools: inherit\n---\nWork.");
  const echo = (message: string): [string, object][] => [["mcp__all__echo", { message }]];
  const task = (agent: string): [string, object][] => [["Task", { agent, task: `job-${agent}` }]];
  await world.model({
    "job-heir": [echo("heir"), "Done."],
    "job-worker": [echo("worker"), "Done."],
    go: [task("heir"), task("worker"), echo("main"), "Done."],
  });
  const run = spawn(REMIT, ["run", "go", "--allow", "tool=any"], {
    env: world.env,
    cwd: world.workspace,
    stdio: "ignore",
  });
  assert.deepEqual(await once(run, "close"), [0, null]);
  const offered = world.requests[0].tools?.map((tool) => tool.function.name).filter((name) => name.startsWith("mcp"));
  assert.deepEqual(offered, ["mcp__all__echo"]);
  assert.deepEqual([...new Set(JSON.stringify(world.requests).match(/Echo: \w+/g))], ["Echo: heir", "Echo: main"]);
});
