import { readFile } from "node:fs/promises";
import { connect } from "veilray";

const file = await readFile("xray.png");
const client = await connect("https://evaluator.example");
const result = await client.classify(file, { age: 3 });
console.log(JSON.stringify(result));
