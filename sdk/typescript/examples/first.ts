import { call, Remit } from "remit-host";

await using remit = await Remit.start();
const model = await remit.script({ Greet: [call("Write", { path: "hi.txt", content: "Hello" }), "Done."] });
const session = await remit.session(".", { model, allow: ["edit"] });
const result = await session.prompt("Greet the world");
console.log(result.text, result.files_changed);
