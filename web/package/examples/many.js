import { readFile } from "node:fs/promises";
import { connect } from "veilray";

const files = [await readFile("xray.png"), await readFile("many.js")];
const client = await connect("https://evaluator.example");
for await (const { index, result, error } of client.classifyAll(files, { model: "pneumonia-28", age: 3 })) {
  console.log(index, result?.label ?? error?.code);
}
