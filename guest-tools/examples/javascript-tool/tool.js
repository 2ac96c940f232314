// A Remit tool that sorts the lines of a workspace file; change it to do your job.
// wit/tool.wit documents every type, and `jco guest-types wit -n tool -o types` declares them for editors.

/** @import * as Handler from "remit:plugin/handler@0.1.0" */
import { readFile, writeFile } from "remit:plugin/host@0.1.0";

const SCHEMA = {
  type: "object",
  properties: { path: { type: "string" } },
  required: ["path"],
  additionalProperties: false,
};

/** @param {Uint8Array} bytes */
function textOf(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw { code: "invalid_arguments", message: "The file is not UTF-8 text." };
  }
}

/** @type {typeof Handler} */
export const handler = {
  define: () => ({
    name: "SortLines",
    description: "Sort the lines of a text file in place.",
    schema: JSON.stringify(SCHEMA),
    capabilities: ["read", "edit"],
  }),

  // A request that the host denies throws, and that failure reaches the model as it is.
  run(json) {
    const { path } = JSON.parse(json);
    const text = textOf(readFile(path));
    const mark = text.startsWith("\ufeff") ? "\ufeff" : "";
    const ending = text.includes("\r\n") ? "\r\n" : "\n";
    const last = text.endsWith(ending) ? ending : "";
    const lines = text.slice(mark.length, text.length - last.length).split(ending).sort();
    writeFile(path, mark + lines.join(ending) + last);
    return `Sorted the ${lines.length} lines of ${path}.`;
  },
};
