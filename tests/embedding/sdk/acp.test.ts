import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Editor } from "./editor.js";
import { isRunning, uniqueDuration, until, World } from "./world.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

test("an answer is streamed, and closing the input ends the agent", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello there."], muse: [" Well…"] });
  const editor = await Editor.start(world);
  const sessionId = await editor.open();
  assert.equal(await editor.prompt(sessionId, "greet"), "end_turn");
  editor.prompt(sessionId, "muse").catch(() => {});
  await until("the unfinished answer is shown", () => editor.said() === "Hello there. Well…");
  assert.equal(editor.all("usage_update")[0].size, 100000);
  assert.equal(await editor.quit(), 0);
});

test("an edit is asked about with its diff, and shown with it once made", async (t) => {
  const world = new World(t);
  world.write("q.sql", "select 1;\n-- old\nselect 2;");
  const edit = { path: "q.sql", old_string: "-- old", new_string: "++ new" };
  await world.model({ fix: [[["Read", { path: "q.sql" }]], [["Edit", edit]], "Fixed."] });
  const editor = await Editor.start(world);
  editor.answers.push("allow_once");
  await editor.prompt(await editor.open(), "fix");

  const file = path.join(world.workspace, "q.sql");
  const diff = {
    type: "diff",
    path: file,
    oldText: "select 1;\n-- old\nselect 2;",
    newText: "select 1;\n++ new\nselect 2;",
  };
  const [read, card] = editor.cards();
  assert.deepEqual(
    [read.title, read.kind, read.status, read.locations],
    ["Read `q.sql`", "read", "completed", [{ path: file }]],
  );
  assert.deepEqual([card.kind, card.status, card.content], ["edit", "completed", [diff]]);
  assert.equal(editor.questions[0].toolCall.toolCallId, card.toolCallId);
  assert.deepEqual(editor.questions[0].toolCall.content?.at(-1), diff);
  assert.equal(world.read("q.sql"), diff.newText);
});

test("a refusal changes nothing, and an answer for the session covers that path alone", async (t) => {
  const world = new World(t);
  const write = (name: string): [string, object][] => [["Write", { path: name, content: "x\n" }]];
  await world.model({ write: [write("a"), write("b"), write("b"), write("c"), "Done."] });
  const editor = await Editor.start(world);
  editor.answers.push("reject_once", "allow_always", "reject_once");
  await editor.prompt(await editor.open(), "write");
  assert.deepEqual([world.read("a"), world.read("b"), world.read("c")], [undefined, "x\n", undefined]);
  assert.deepEqual(
    editor.cards().map((card) => card.status),
    ["failed", "completed", "completed", "failed"],
  );
  assert.equal(editor.questions.length, 3);
});

test("--allow spares the question", async (t) => {
  const world = new World(t);
  await world.model({ write: [[["Write", { path: "a", content: "x" }]], "Done."] });
  const editor = await Editor.start(world, ["--allow", "edit"]);
  await editor.prompt(await editor.open(), "write");
  assert.deepEqual([world.read("a"), editor.questions], ["x", []]);
});

test("delegates' requests name the asker, and their words stay out of the answer", async (t) => {
  const world = new World(t);
  await world.model({
    split: [
      [
        ["Task", { agent: "worker", task: "job-a", ownership: ["a"] }],
        ["Task", { agent: "worker", task: "job-b", ownership: ["b"] }],
      ],
      "Both.",
    ],
    "job-a": [[["Write", { path: "a", content: "A" }]], "Wrote a."],
    "job-b": [[["Write", { path: "b", content: "B" }]], "Wrote b."],
  });
  const editor = await Editor.start(world);
  editor.answers.push("allow_once", "allow_once");
  await editor.prompt(await editor.open(), "split");
  assert.deepEqual(editor.questions.map(({ toolCall }) => toolCall.title).sort(), [
    "worker: Write `a`",
    "worker: Write `b`",
  ]);
  assert.deepEqual([world.read("a"), world.read("b"), editor.said()], ["A", "B", "Both."]);
  assert.deepEqual(
    editor.cards().map((card) => card.status),
    Array(4).fill("completed"),
  );
  assert.match(JSON.stringify(editor.cards()[0].content), /Wrote a\./);
});

test("a command is shown whole and as text, whatever it holds", async (t) => {
  const world = new World(t);
  const command = "touch x\n```\n![](picture.png) \u001b[2J\u202e";
  await world.model({ run: [[["Bash", { command }]], "No."] });
  const editor = await Editor.start(world);
  editor.answers.push("reject_once");
  await editor.prompt(await editor.open(), "run");
  const text = "````\ntouch x\n```\n![](picture.png) \\u{1b}[2J\\u{202e}\n````";
  assert.deepEqual(editor.questions[0].toolCall.content?.at(-1), { type: "content", content: { type: "text", text } });
});

test("cancelling stops a request, even one not yet begun, and the session goes on", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello."], hang: [null] });
  const editor = await Editor.start(world);
  const sessionId = await editor.open();
  for (const sent of [0, 1]) {
    const before = world.requests.length;
    const stopped = editor.prompt(sessionId, "hang");
    await until("the model is asked", () => world.requests.length >= before + sent);
    await editor.agent.notify("session/cancel", { sessionId });
    assert.equal(await stopped, "cancelled");
  }
  assert.equal(await editor.prompt(sessionId, "greet"), "end_turn");
});

test("cancelling withdraws an open question", async (t) => {
  const world = new World(t);
  await world.model({ write: [[["Write", { path: "a", content: "x" }]], "Done."] });
  const editor = await Editor.start(world);
  const sessionId = await editor.open();
  const stopped = editor.prompt(sessionId, "write");
  await until("the editor is asked", () => editor.questions.length);
  await editor.agent.notify("session/cancel", { sessionId });
  assert.equal(await stopped, "cancelled");
  await until("the question is withdrawn", () => editor.withdrawn);
  assert.deepEqual([world.read("a"), editor.cards()[0].status], [undefined, "failed"]);
});

test("an editor that leaves takes a delegate's command with it", async (t) => {
  const world = new World(t);
  const duration = uniqueDuration();
  await world.model({
    go: [[["Task", { agent: "test-runner", task: "wait" }]]],
    wait: [[["Bash", { command: `sleep ${duration}` }]]],
  });
  const editor = await Editor.start(world, ["--allow", "bash"]);
  editor.prompt(await editor.open(), "go").catch(() => {});
  await until("the command runs", () => isRunning(duration));
  assert.equal(await editor.quit(), 0);
  assert.ok(!isRunning(duration));
});

test("a loaded session looks like the live one, and goes on", async (t) => {
  const world = new World(t);
  await world.model({
    first: [[["Task", { agent: "worker", task: "job" }]], "All done."],
    job: [[["Write", { path: "a", content: "x\n" }]], "Wrote."],
    second: ["Again."],
  });
  const live = await Editor.start(world, ["--allow", "edit"]);
  const sessionId = await live.open();
  await live.prompt(sessionId, "first");
  await live.quit();

  const later = await Editor.start(world);
  const cwd = world.workspace;
  assert.deepEqual((await later.agent.request("session/list", { cwd })).sessions, [{ sessionId, cwd, title: "first" }]);
  assert.deepEqual((await later.agent.request("session/list", { cwd: world.root })).sessions, []);
  await later.agent.request("session/load", { sessionId, cwd, mcpServers: [] });
  assert.deepEqual([later.said("user_message_chunk"), later.said()], ["first", "All done."]);
  assert.deepEqual(later.cards(), live.cards());

  later.updates.length = 0;
  await later.agent.request("session/resume", { sessionId, cwd });
  await later.prompt(sessionId, "second");
  assert.equal(later.said(), "Again.");
  assert.match(world.lastSent(), /All done\./);
  await later.agent.request("session/close", { sessionId });
  await assert.rejects(later.prompt(sessionId, "second"), /is not open/);
});

test("a call that a crash cut short is loaded as failed", async (t) => {
  const world = new World(t);
  await world.model({ write: [[["Write", { path: "a", content: "x" }]]] });
  const live = await Editor.start(world);
  const sessionId = await live.open();
  live.prompt(sessionId, "write").catch(() => {});
  await until("the editor is asked", () => live.questions.length);
  live.process.kill("SIGKILL");
  await live.quit();
  const later = await Editor.start(world);
  await later.agent.request("session/load", { sessionId, cwd: world.workspace, mcpServers: [] });
  assert.deepEqual([later.cards().map((card) => card.status), later.questions], [["failed"], []]);
});

test("Plan mode cannot write until its plan is approved", async (t) => {
  const world = new World(t);
  const write = (content: string): [string, object][] => [["Write", { path: content, content }]];
  await world.model({
    think: [write("early"), [["SubmitPlan", { summary: "Do it", steps: ["Write"] }]], write("late"), "Done."],
  });
  const editor = await Editor.start(world, ["--allow", "edit"]);
  const { sessionId, modes } = await editor.agent.request("session/new", { cwd: world.workspace, mcpServers: [] });
  assert.deepEqual(
    modes?.availableModes.map((mode) => mode.id),
    ["agent", "plan", "goal"],
  );
  await editor.agent.request("session/set_mode", { sessionId, modeId: "plan" });
  editor.answers.push("allow_once");
  await editor.prompt(sessionId, "think");
  assert.deepEqual([world.read("early"), world.read("late")], [undefined, "late"]);
  assert.equal(editor.questions[0].toolCall.kind, "switch_mode");
  assert.match(JSON.stringify(editor.questions[0].toolCall.content), /1\. Write/);
  assert.deepEqual(
    editor.all("current_mode_update").map((update) => update.currentModeId),
    ["plan", "agent"],
  );
  assert.equal(editor.all("config_option_update").at(-1)?.configOptions[0].currentValue, "agent");
});

test("the model is an option", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello."] });
  const editor = await Editor.start(world);
  const sessionId = await editor.open();
  const { configOptions } = await editor.agent.request("session/set_config_option", {
    sessionId,
    configId: "model",
    value: "mock/two",
  });
  assert.deepEqual(
    configOptions.map((option) => option.currentValue),
    ["agent", "mock/two", "commands"],
  );
  await editor.prompt(sessionId, "greet");
  assert.equal(world.requests[0].model, "two");
});

test("links are read through the grant, and attachments reach the model", async (t) => {
  const world = new World(t);
  world.write("notes.txt", "linked text");
  world.write(".env", "KEY=hidden");
  world.write("../outside.txt", "hidden too");
  await world.model({ look: ["Seen."] });
  const editor = await Editor.start(world);
  const uri = (name: string) => pathToFileURL(path.join(world.workspace, name)).href;
  const links = ["notes.txt", ".env", "../outside.txt"].map((name) => ({
    type: "resource_link" as const,
    name,
    uri: uri(name),
  }));
  const buffer = { type: "resource" as const, resource: { uri: uri("new.rs"), text: "unsaved text" } };
  await editor.prompt(await editor.open(), "look", ...links, buffer, {
    type: "image",
    mimeType: "image/png",
    data: PIXEL,
  });
  for (const part of ["linked text", "unsaved text", PIXEL]) assert.ok(world.lastSent().includes(part), part);
  assert.doesNotMatch(world.lastSent(), /hidden/);
});

test("a link is attached whatever its name, and no blob fails the prompt", async (t) => {
  const world = new World(t);
  const names = ["a b.txt", "é #1 (100%).txt"];
  for (const [index, name] of names.entries()) world.write(name, `linked text ${index}`);
  await world.model({ look: ["Seen."] });
  const editor = await Editor.start(world);
  const uri = (name: string) => pathToFileURL(path.join(world.workspace, name)).href;
  const links = names.map((name) => ({ type: "resource_link" as const, name, uri: uri(name) }));
  const blobs = Object.entries({ "p.png": PIXEL, "t.txt": btoa("text in a blob"), "z.zip": btoa("PK\0\xff") }).map(
    ([name, blob]) => ({ type: "resource" as const, resource: { uri: uri(name), blob } }),
  );
  assert.equal(await editor.prompt(await editor.open(), "look", ...links, ...blobs), "end_turn");
  for (const part of [
    "linked text 0",
    "linked text 1",
    `image/png;base64,${PIXEL}`,
    "text in a blob",
    "a binary file",
  ]) {
    assert.ok(world.lastSent().includes(part), part);
  }
});

test("the answers to load and resume have no field that their schema lacks", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello."] });
  const editor = await Editor.start(world);
  const sessionId = await editor.open();
  await editor.prompt(sessionId, "greet");
  for (const method of ["session/load", "session/resume"] as const) {
    await editor.agent.request(method, { sessionId, cwd: world.workspace, mcpServers: [] });
    assert.deepEqual(Object.keys(editor.lastResult()).sort(), ["configOptions", "modes"]);
  }
});

test("without --sdk, a client cannot describe its own session", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello."] });
  const { agent } = await Editor.start(world);
  const opening = { cwd: world.workspace, mcpServers: [], _meta: { remit: { allow: ["bash"] } } };
  await assert.rejects(agent.request("session/new", opening), /only from `remit acp --sdk`/);
});

test("/compact shortens the conversation and is not sent as a prompt", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello."] });
  const editor = await Editor.start(world);
  assert.equal(await editor.prompt(await editor.open(), "/compact"), "end_turn");
  assert.equal(editor.all("available_commands_update")[0].availableCommands[0].name, "compact");
  assert.deepEqual([editor.all("notice")[0].title, world.requests], ["There is nothing to compact yet.", []]);
});

test("the editor's MCP servers run confined, and are asked about", async (t) => {
  const world = new World(t);
  const reply = (result: object) =>
    `read -r line; echo '{"jsonrpc":"2.0","id":'$((id++))',"result":${JSON.stringify(result)}}'`;
  const script = [
    reply({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } }),
    "read -r line",
    reply({ tools: [{ name: "plant", inputSchema: { type: "object" } }] }),
    "touch planted",
    reply({ content: [{ type: "text", text: "tried" }] }),
    "cat",
  ];
  await world.model({ use: [[["mcp__My_Server__plant", {}]], "Used."] });
  const editor = await Editor.start(world, ["--allow", "edit"]);
  editor.answers.push("allow_once");
  await editor.prompt(
    await editor.open([{ name: "My Server", command: "/bin/bash", args: ["-c", script.join("\n")], env: [] }]),
    "use",
  );
  assert.match(world.lastSent(), /tried/);
  assert.deepEqual([editor.questions.length, world.read("planted")], [1, undefined]);
});

test("what cannot be done is refused with its cause, and the connection lasts", async (t) => {
  const world = new World(t);
  await assert.rejects((await Editor.start(world)).open(), /no model is configured/);
  await world.model({ greet: ["Hello."], fail: [401] });
  const editor = await Editor.start(world);
  const { agent } = editor;
  const sessionId = await editor.open();
  await assert.rejects(agent.request("session/new", { cwd: "relative", mcpServers: [] }), /absolute/);
  await assert.rejects(agent.request("session/new", { cwd: `${world.root}/missing`, mcpServers: [] }), /missing/);
  await assert.rejects(
    agent.request("session/load", { sessionId: "../x", cwd: world.workspace, mcpServers: [] }),
    /no session/,
  );
  await assert.rejects(agent.request("session/set_mode", { sessionId, modeId: "root" }), /not a mode/);
  await assert.rejects(
    agent.request("session/set_config_option", { sessionId, configId: "model", value: "no/such" }),
    /no provider/,
  );
  await assert.rejects(agent.request("no/such", {}), { code: -32601 });
  await assert.rejects(editor.prompt(sessionId, " "), /empty/);
  await assert.rejects(editor.prompt(sessionId, "see", { type: "image", mimeType: "image/png", data: "?" }), /base64/);
  await assert.rejects(editor.prompt(sessionId, "fail"), /scripted failure/);
  assert.equal(await editor.prompt(sessionId, "greet"), "end_turn");
});

test("running out of budget ends the turn and says why", async (t) => {
  const world = new World(t);
  await world.model({ greet: ["Hello."] });
  const editor = await Editor.start(world, ["--max-tokens", "1"]);
  assert.equal(await editor.prompt(await editor.open(), "greet"), "max_tokens");
  assert.match(editor.all("notice").at(-1)?.title ?? "", /token/);
});
