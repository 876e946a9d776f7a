import { readFile } from "node:fs/promises";
import { VeilrayError, connect } from "veilray";

const file = await readFile("xray.png");
const client = await connect("https://evaluator.example", { headers: { "x-ward": "4" } });
try {
  await client.classify(file, {
    model: "pneumonia",
    age: 40,
    signal: AbortSignal.timeout(60_000),
    onProgress: (progress) => progress.step === "keys" && console.log(progress.sent / progress.total),
  });
} catch (error) {
  if (!(error instanceof VeilrayError)) throw error;
  console.log(error.code); // outside_population
} finally {
  await client.close();
}
