// A Remit provider. It speaks the core of Chat Completions; change it to speak your API.
// wit/provider.wit documents every type, and `jco guest-types wit -n provider -o types` declares them for editors.

/** @import * as Codec from "remit:plugin/codec@0.1.0" */

const PATH = "/chat/completions";

/** @param {Codec.Content[]} content */
const textOf = (content) => content.map((piece) => (piece.tag === "text" ? piece.val : "[image]")).join("\n");

/** @param {Codec.Turn} turn @returns {object[]} */
function messagesOf(turn) {
  if (turn.tag === "user") {
    const { results, content } = turn.val;
    const answers = results.map((one) => ({ role: "tool", tool_call_id: one.callId, content: textOf(one.content) }));
    return content.length ? [...answers, { role: "user", content: textOf(content) }] : answers;
  }
  const content = turn.val.map((part) => (part.tag === "text" ? part.val.text : "")).join("");
  const calls = turn.val
    .filter((part) => part.tag === "tool-call")
    .map(({ val }) => ({ id: val.id, type: "function", function: { name: val.name, arguments: val.arguments } }));
  return [{ role: "assistant", content, tool_calls: calls.length ? calls : undefined }];
}

/** @param {string} message @returns {Codec.Event} */
const failure = (message) => ({ tag: "failure", val: { kind: "server", message } });

/** One response. An error response gives no events, so the host classifies it by its status. */
class Reply {
  decoder = new TextDecoder();
  unread = "";
  /** @type {Codec.ToolCall[]} */
  calls = [];
  /** @type {Codec.Stop} */
  stop = "complete";

  /** @param {Uint8Array} chunk */
  feed(chunk) {
    const lines = (this.unread + this.decoder.decode(chunk, { stream: true })).split("\n");
    this.unread = lines.pop() ?? "";
    return lines.filter((line) => line.startsWith("data:")).flatMap((line) => this.read(line.slice(5).trim()));
  }

  /** @param {string} data @returns {Codec.Event[]} */
  read(data) {
    if (data === "[DONE]") {
      /** @type {Codec.Event[]} */
      const calls = this.calls.map((val) => ({ tag: "tool-call", val }));
      return [...calls, { tag: "finish", val: this.stop }];
    }
    let chunk;
    try {
      chunk = JSON.parse(data);
    } catch (error) {
      return [failure(`the reply is unreadable: ${error}`)];
    }
    if (chunk.error) return [failure(JSON.stringify(chunk.error))];
    const choice = chunk.choices?.[0];
    for (const { id, function: part } of choice?.delta?.tool_calls ?? []) {
      if (part?.name) this.calls.push({ id: id ?? "", name: part.name, arguments: "" });
      const call = this.calls.at(-1);
      if (call) call.arguments += part?.arguments ?? "";
    }
    if (choice?.finish_reason === "length") this.stop = "length";
    /** @type {Codec.Event[]} */
    const events = [{ tag: "text", val: choice?.delta?.content ?? "" }];
    if (chunk.usage) {
      const { prompt_tokens: inputTokens, completion_tokens: outputTokens } = chunk.usage;
      events.push({ tag: "usage", val: { inputTokens, outputTokens, cacheReadTokens: 0, cacheWriteTokens: 0 } });
    }
    return events;
  }
}

let reply = new Reply();

/** @type {typeof Codec} */
export const codec = {
  describe: () => ({ name: "example-provider", summary: "The core of Chat Completions", paths: [PATH], auth: "bearer" }),

  encode(request) {
    const tools = request.tools.map(({ name, description, schema }) => ({
      type: "function",
      function: { name, description, parameters: JSON.parse(schema) },
    }));
    const body = {
      model: request.model,
      stream: true,
      stream_options: { include_usage: true },
      max_tokens: request.maxOutputTokens,
      ...(tools.length ? { tools, tool_choice: request.forbidCalls ? "none" : "auto" } : {}),
      messages: [{ role: "system", content: request.system }, ...request.turns.flatMap(messagesOf)],
    };
    return { path: PATH, headers: [], body: new TextEncoder().encode(JSON.stringify(body)) };
  },

  begin() {
    reply = new Reply();
  },

  decode: (chunk) => reply.feed(chunk),

  end: () => reply.feed(Uint8Array.of(10)),
};
