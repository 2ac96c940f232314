import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, type TestContext, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ALLOW, type Answer, type Approval, call, deny, type Event, Remit, type ScriptedModel, tool } from "remit-host";
import { z } from "zod";

const root = fs.mkdtempSync(path.join(os.tmpdir(), "remit-sdk-"));
after(() => fs.rmSync(root, { recursive: true }));
const SLEEP = call("Bash", { command: "touch began; sleep 600" });

async function start(t: TestContext) {
  const [home, work] = ["home-", "work-"].map((name) => fs.mkdtempSync(path.join(root, name)));
  const env = { PATH: "/usr/bin:/bin", HOME: home, XDG_CACHE_HOME: path.join(root, "cache") };
  const remit = await Remit.start({ binary: process.env.REMIT, env });
  t.after(() => remit.close());
  return { remit, work, has: (name: string) => fs.existsSync(path.join(work, name)) };
}

async function all(stream: AsyncIterable<Event>) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

async function until(condition: () => boolean | Promise<boolean>) {
  while (!(await condition())) await setTimeout(10);
}

const textOf = (events: Event[]) => events.map((event) => (event.type === "text_delta" ? event.text : "")).join("");
const lastSent = async (model: ScriptedModel) => JSON.stringify((await model.requests()).at(-1));

test("prompts stream their own events, one at a time, in one conversation", async (t) => {
  const { remit, work, has } = await start(t);
  const model = await remit.script({ red: [call("Write", { path: "a", content: "" }), "A rose."], blue: ["Sky."] });
  const session = await remit.session(work, { model, allow: ["edit"] });
  const [red, blue] = await Promise.all([all(session.stream("red")), all(session.stream("blue"))]);
  assert.deepEqual([textOf(red), textOf(blue), red.at(-1)?.type, has("a")], ["A rose.", "Sky.", "result", true]);
  assert.match(await lastSent(model), /A rose/);
  assert.equal((await session.undo()).complete, true);
  assert.equal(has("a"), false);
});

test("a function is described and checked by its type, and can steer", async (t) => {
  const { remit, work } = await start(t);
  const double = tool("double", "Doubles a number.", z.object({ number: z.number() }), async ({ number }) => {
    await session.steer("use tabs");
    return { twice: number * 2 };
  });
  const model = await remit.script({ tabs: ["Tabs."], go: [call("double", { number: 4 })] });
  const session = await remit.session(work, { model, functions: [double] });
  assert.equal((await session.prompt("go")).text, "Tabs.");
  assert.match(await lastSent(model), /twice\\":8/);
  assert.deepEqual((await session.tools()).find(({ name }) => name === "double")?.schema.required, ["number"]);
  const refused = await session.call("double", { number: "four" });
  assert.equal(refused.code, "failed");
  assert.match(refused.text, /number: .*expected number/);
});

for (const how of ["cancel", "signal", "leave"]) {
  test(`a prompt is interrupted by ${how}, and the session goes on`, async (t) => {
    const { remit, work, has } = await start(t);
    const model = await remit.script({ sleep: [SLEEP], wake: ["Awake."] });
    const session = await remit.session(work, { model, allow: ["edit", "bash"] });
    const stop = new AbortController();
    for await (const event of session.stream("sleep", { signal: stop.signal })) {
      if (event.type !== "tool_start") continue;
      await until(() => has("began"));
      if (how === "leave") break;
      how === "cancel" ? session.cancel() : stop.abort();
    }
    const last = (await session.history()).at(-1);
    assert.equal(last?.type === "result" && last.status, "interrupted");
    assert.equal(textOf(await all(session.stream("wake"))), "Awake.");
  });
}

test("an interruption fires the function's signal", async (t) => {
  const { remit, work } = await start(t);
  let aborted: Promise<unknown> | undefined;
  const wait = tool("wait", "", z.object({}), (_, { signal }) => {
    aborted = once(signal, "abort");
    session.cancel();
    return aborted;
  });
  const session = await remit.session(work, { model: await remit.script({ go: [call("wait")] }), functions: [wait] });
  assert.equal((await session.prompt("go")).status, "interrupted");
  assert.ok(await aborted);
});

test("approval gets the tool, its arguments and the diff, and only a clear yes allows", async (t) => {
  const { remit, work } = await start(t);
  const asked: Approval[] = [];
  const approve = (approval: Approval) => {
    asked.push(approval);
    if (approval.arguments.path === "throws") throw new Error("no idea");
    return { yes: ALLOW, no: deny("not that one") }[String(approval.arguments.path)] as Answer;
  };
  const session = await remit.session(work, { approve });
  const write = async (path: string) => (await session.call("Write", { path, content: "hello\n" })).text;
  await write("yes");
  assert.match(await write("no"), /not that one/);
  assert.match(await write("throws"), /no idea/);
  assert.match(await write("forgotten"), /approve must return/);
  assert.deepEqual([fs.readdirSync(work), asked[0].tool], [["yes"], "Write"]);
  assert.match(asked[0].diff ?? "", /\+hello/);
});

test("hooks block, rewrite and add context, and one that fails blocks", async (t) => {
  const { remit, work } = await start(t);
  const writes = ["blocked", "throws", "moved", "denied"].map((path) => call("Write", { path, content: "" }));
  const model = await remit.script({ go: [...writes, "Done."] });
  const session = await remit.session(work, {
    model,
    allow: ["edit"],
    deny: ["edit=denied"],
    hooks: {
      beforeTool({ arguments: input }) {
        if (input.path === "throws") throw new Error("no idea");
        if (input.path === "blocked") return { block: "not that one" };
        if (input.path === "moved") return { arguments: { ...input, path: "here" } };
      },
      afterTool: async ({ result }) => ({ context: `it was ${result.code}` }),
    },
  });
  assert.deepEqual((await session.prompt("go")).files_changed, ["here"]);
  assert.match(await lastSent(model), /not that one.*no idea.*it was ok.*it was denied/);
});

test("a draft changes nothing until it is applied", async (t) => {
  const { remit, work, has } = await start(t);
  const session = await remit.session(work, { draft: true, allow: ["edit"] });
  await session.call("Write", { path: "a", content: "hello\n" });
  assert.deepEqual([await session.drafts(), has("a")], [[{ id: "main", files: ["a"] }], false]);
  assert.match(new TextDecoder().decode((await session.patch()).data), /\+hello/);
  assert.deepEqual([(await session.apply()).code, has("a")], ["ok", true]);
});

test("the confined tools work with no model", async (t) => {
  const { remit, work } = await start(t);
  fs.writeFileSync(path.join(work, ".env"), "KEY=hidden");
  const session = await remit.session(work, { allow: ["bash"] });
  const result = await session.call("Bash", { command: "cat .env; echo ran; exit 3" });
  assert.deepEqual([result.exit_code, /ran/.test(result.text), /hidden/.test(result.text)], [3, true, false]);
});

test("delegates, a budget, an output schema and a store are the session's own", async (t) => {
  const { remit, work } = await start(t);
  const model = await remit.script({
    go: [call("Task", { agent: "counter", task: "tally" }), '{"count": "many"}', '{"count": 7}'],
    tally: ["Seven."],
  });
  const delegates = { counter: "---\ndescription: Counts\ntools: Read\n---\nYou are the counter." };
  const store = path.join(work, "store");
  const session = await remit.session(work, { model, delegates, store, outputSchema: z.object({ count: z.number() }) });
  assert.deepEqual(JSON.parse((await session.prompt("go")).text), { count: 7 });
  assert.ok(fs.existsSync(path.join(store, session.id, "counter-1.jsonl")));
  assert.equal((await (await remit.session(work, { model, maxTokens: 10 })).prompt("go")).status, "over_budget");
});

test("a session has its own system prompt and tools, and resumes by its id", async (t) => {
  const { remit, work } = await start(t);
  const model = await remit.script({ first: ["One."], second: ["Two."] });
  for (const prompt of ["first", "second"]) {
    await using session = await remit.session(work, { id: "task-7", model, systemPrompt: "A poet.", tools: ["Read"] });
    await session.prompt(prompt);
  }
  assert.match(await lastSent(model), /"content":"A poet\..*One\./);
  assert.doesNotMatch(await lastSent(model), /"name":"Grep"/);
});

test("a slow reader pauses its own agent, and loses nothing", async (t) => {
  const { remit, work, has } = await start(t);
  const calls = Array.from({ length: 700 }, (_, number) => call("Glob", { pattern: `${number}` }).calls ?? []).flat();
  const model = await remit.script({
    search: [{ calls }, call("Write", { path: "a", content: "" }), "Done."],
    quick: ["Quick."],
  });
  const [slow, other] = await Promise.all([1, 2].map(() => remit.session(work, { model, allow: ["edit"] })));
  const events = slow.stream("search");
  await events.next();
  await until(async () => (await slow.history()).length >= 1024);
  for (let round = 0; round < 20; round++) assert.equal((await other.prompt("quick")).text, "Quick.");
  assert.deepEqual([(await slow.history()).length < 1030, has("a")], [true, false]);
  const ended = (await all(events)).filter(({ type }) => type === "tool_end");
  assert.deepEqual([ended.length, has("a")], [701, true]);
});

test("what is wrong fails alone, with its cause", async (t) => {
  const { remit, work } = await start(t);
  const model = await remit.script({ fail: [{ status: 401, text: "bad key" }], go: ["Done.\u2028"] });
  const session = await remit.session(work, { model });
  await assert.rejects(remit.session(work, { allow: ["everything"] }), /`everything` is not a permission/);
  await assert.rejects(remit.session(work, { model: "openai/gpt-5", key: undefined }), /the key is empty/);
  await assert.rejects(remit.session(work, { maxCost: Number.NaN }), /maxCost is not a number/);
  await assert.rejects(session.prompt("x".repeat(64 << 20)), /64 MB/);
  await assert.rejects(all(session.stream("")), /the prompt is empty/);
  assert.equal((await session.prompt("go \udc80 \\ud800")).text, "Done.\u2028");
  assert.ok((await lastSent(model)).includes("go \ufffd \\\\ud800"));
  await assert.rejects(session.prompt("fail"), { name: "PromptFailed", message: /bad key/ });
  await session.close();
  await assert.rejects(session.prompt("go"), /is closed/);
});

test("whoever waits hears that the process died, or never began", async (t) => {
  const { remit, work } = await start(t);
  const session = await remit.session(work, { model: await remit.script({ go: [{ delay: 600 }] }) });
  const running = session.prompt("go");
  process.kill(remit.pid as number, "SIGKILL");
  await assert.rejects(running, /ended with SIGKILL/);
  await assert.rejects(Remit.start({ binary: path.join(work, "absent") }), /cannot start/);
});

test("a prompt can be cancelled at once, and one that waits can be given up", async (t) => {
  const { remit, work } = await start(t);
  const session = await remit.session(work, { model: await remit.script({ go: [SLEEP] }), allow: ["edit", "bash"] });
  const [running, waiting] = [session.prompt("go"), session.prompt("go", { signal: AbortSignal.timeout(1) })];
  await assert.rejects(waiting, { name: "TimeoutError" });
  session.cancel();
  assert.equal((await running).status, "interrupted");
  const next = session.prompt("go");
  session.cancel();
  assert.equal((await next).status, "interrupted");
});

test("hooks can be a class's methods", async (t) => {
  class Guard {
    reason = "not today";
    beforeTool() {
      return { block: this.reason };
    }
  }
  const { remit, work } = await start(t);
  const session = await remit.session(work, { hooks: new Guard() });
  assert.match((await session.call("Glob", { pattern: "*" })).text, /not today/);
});

test("a misspelt option of undo, or a message too deep to read, is refused", async (t) => {
  const { remit, work, has } = await start(t);
  const session = await remit.session(work, { allow: ["edit"] });
  await session.call("Write", { path: "a", content: "" });
  await assert.rejects(session.undo({ dry_run: true } as never), /unknown field `dry_run`/);
  assert.equal(has("a"), true);
  const outputSchema = { const: JSON.parse("[".repeat(200) + "]".repeat(200)) };
  await assert.rejects(remit.session(work, { outputSchema }), /cannot nest/);
});
