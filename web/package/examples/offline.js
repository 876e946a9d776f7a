import { execFileSync } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { generateKeys } from "veilray";

execFileSync("veilray", ["inspect", "pneumonia-28", "--manifest", "manifest"]);
const keys = await generateKeys(await readFile("manifest"));
await writeFile("evaluation.keys", await keys.evaluationKeys());
const query = await keys.encrypt(await readFile("xray.png"), { age: 3 });
await writeFile("xray.query", query);
execFileSync("veilray", ["evaluate", "xray.query", "--keys", "evaluation.keys", "--out", "."]);
console.log(JSON.stringify(await keys.decrypt(await readFile("xray.answer"), { query })));
