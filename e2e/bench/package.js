// The package in Node, through its public calls; and HTTP alone, with the messages that the package makes.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runVeilray } from "../support/harness.js";
import { measureMedianMs } from "./measure.js";
import { COHORT_SIZE } from "./native.js";

export async function loadPackage(tempDirectory) {
  runVeilray("site", "--out", join(tempDirectory, "site"));
  return import(join(tempDirectory, "site/veilray/index.js"));
}

export async function timePackage({ connect, generateKeys }, server, model, file, age) {
  const client = await connect(server);
  const image = readFileSync(file);
  const manifest = await client.manifest(model);
  const keys = await generateKeys(manifest);
  const keyMessages = await keys.evaluationKeys();
  const query = await keys.encrypt(image, { age });
  const send = async (method, path, body) => {
    const reply = await fetch(`${server}/v1/models/${model}/keys/${keys.id}/${path}`, { method, body });
    if (!reply.ok) throw new Error(await reply.text());
    return reply.arrayBuffer();
  };
  const figures = {
    keygen_ms: await measureMedianMs(5, async () => (await generateKeys(manifest)).evaluationKeys()),
    encrypt_ms: await measureMedianMs(21, () => keys.encrypt(image, { age })),
    http_keys_ms: await measureMedianMs(1, () => Promise.all(keyMessages.map((body, index) => send("PUT", index, body)))),
    http_query_ms: await measureMedianMs(11, () => send("POST", "queries", query)),
    first_ms: await measureMedianMs(1, () => client.classify(image, { model, age })),
    later_ms: await measureMedianMs(11, () => client.classify(image, { model, age })),
  };
  await Promise.all([client.close(), keys.close()]);
  return figures;
}

export async function timeCohort({ connect }, server, model, file, age) {
  const client = await connect(server);
  const ms = await measureMedianMs(1, async () => {
    for await (const { error } of client.classifyAll(Array(COHORT_SIZE).fill(new Blob([readFileSync(file)])), { model, age })) if (error) throw error;
  });
  await client.close();
  return ms;
}
