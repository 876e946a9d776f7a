// Run by package.spec.js beside the installed tarball, with a server's URL.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { VeilrayError, connect, generateKeys, loadKeys } from "veilray";

const server = process.argv[2];
const file = readFileSync("xray.png");
const model = "pneumonia-28";
const age = 3;
/** The same image as `file`, with a stated age of 64. */
const adultFile = readFileSync("adult.dcm");

/** A client whose requests are recorded, and which `intercept` may answer instead of the server. */
async function createRecordingClient(intercept = () => {}, options = {}) {
  const requests = [];
  const send = async (url, init) => (requests.push({ url, ...init }), (await intercept(url, init)) ?? fetch(url, init));
  const count = (method) => requests.filter((request) => request.method === method).length;
  return { client: await connect(server, { fetch: send, ...options }), requests, count };
}

const expectRejection = (promise, code) => assert.rejects(promise, (error) => error instanceof VeilrayError && (assert.equal(error.code, code), true));

test("calls at once share one upload of keys, and each gets its own image's answer", async () => {
  const { client, requests, count } = await createRecordingClient(undefined, { token: "t", headers: { "x-ward": "4" } });
  const classify = (options) => client.classify(file, { model, age, ...options }).then(({ label }) => label, ({ code }) => code);
  const labels = await Promise.all([{}, { rotate: 180 }, {}, { age: 9 }, { model: "lungs" }, { model: "../x" }, { age: "3" }].map(classify));
  assert.deepEqual(labels, ["NORMAL", "misoriented_image", "NORMAL", "outside_population", "unknown_model", "invalid_argument", "invalid_argument"]);
  assert.equal(new Set(requests.filter(({ method }) => method === "PUT").map(({ url }) => url.split("/").pop())).size, count("PUT"));
  assert(requests.every(({ headers }) => headers.get("authorization") === "Bearer t" && headers.get("x-ward") === "4"));
  await client.close();
  assert.equal(count("DELETE"), 1);
  await expectRejection(client.models(), "closed");
});

test("keys that the server has lost are uploaded again, and a busy server is waited for", async () => {
  let busy = true;
  const rejection = () => ((busy = false), new Response("{}", { status: 503, headers: { "retry-after": "1" } }));
  const { client, requests, count } = await createRecordingClient((url, { method }) => (method === "POST" && busy ? rejection() : undefined));
  const steps = [];
  await client.classify(file, { model, age, onProgress: (progress) => steps.push(progress) });
  assert.deepEqual([...new Set(steps.map(({ step }) => step))], ["reading", "keys", "encrypting", "evaluating", "waiting", "decrypting"]);
  assert.deepEqual(steps.at(-2), { step: "waiting", milliseconds: 1000 });
  const keys = count("PUT");
  await fetch(requests.at(-1).url.replace("/queries", ""), { method: "DELETE" });
  for (const { label } of await Promise.all([1, 2, 3].map(() => client.classify(file, { model, age })))) assert.equal(label, "NORMAL");
  assert.equal(count("PUT"), 2 * keys);
  await client.close();
});

test("an abort in any phase ends that call alone", async () => {
  for (const phase of ["before", "reading", "keys", "encrypting", "evaluating", "decrypting"]) {
    const { client } = await createRecordingClient();
    const controller = new AbortController();
    if (phase === "before") controller.abort();
    const onProgress = ({ step, sent }) => step === phase && sent !== 0 && controller.abort();
    const aborted = client.classify(file, { model, age, onProgress, signal: controller.signal });
    const other = client.classify(new Blob([file]), { model: "modality" });
    await assert.rejects(aborted, { name: "AbortError", code: "aborted" });
    assert.equal((await other).verdict, "classified");
    assert.equal((await client.classify(file, { model, age })).label, "NORMAL");
    await client.close();
  }
});

test("a version mismatch names the side to upgrade", async () => {
  for (const [version, message] of [[0, /upgrade the server/], [2, /upgrade this client/]]) {
    await assert.rejects(createRecordingClient(() => Response.json({ version })), { code: "version_mismatch", message });
  }
  await expectRejection(createRecordingClient(() => new Response("<html>")), "unexpected_reply");
  await expectRejection(connect("evaluator.example"), "invalid_argument");
});

test("a public key encrypts, and a stored secret key reads the answer", async () => {
  const { client } = await createRecordingClient();
  const keys = await generateKeys(await client.manifest(model));
  const centre = await loadKeys(await keys.publicKey());
  const patient = await loadKeys(await keys.secretKey());
  const address = `${server}/v1/models/${model}/keys/${keys.id}`;
  await Promise.all((await keys.evaluationKeys()).map((body, index) => fetch(`${address}/${index}`, { method: "PUT", body })));
  await keys.close();
  const answer = await (await fetch(`${address}/queries`, { method: "POST", body: await centre.encrypt(file, { age }) })).arrayBuffer();
  assert.equal((await patient.decrypt(answer)).label, "NORMAL");
  await expectRejection(centre.decrypt(answer), "wrong_key");
  await expectRejection(patient.encrypt("xray.png"), "invalid_argument");
  await Promise.all([client, centre, patient].map((owner) => owner.close()));
});

test("many images share their ciphertexts, come back in order, and fail alone", async () => {
  const { client, requests, count } = await createRecordingClient();
  const odd = { 3: Buffer.from("not an image"), 40: { image: file, age: 30 }, 41: { image: file, rotate: 180 }, 899: 7 };
  async function* images(total) {
    for (let index = 0; index < total; index++) yield odd[index] ?? file;
  }
  const run = async (total, options) => {
    const outcomes = [];
    for await (const outcome of client.classifyAll(images(total), { model, age, ...options })) outcomes.push(outcome);
    assert.deepEqual(outcomes.map(({ index }) => index), [...Array(total).keys()]);
    return outcomes;
  };
  const { logits } = (await run(50))[0].result;
  assert.equal(count("POST"), 47);
  const outcomes = await run(900);
  assert.equal(count("POST"), 48);
  assert.match(requests.at(-1).url, /pneumonia-28~cohort/);
  assert.deepEqual(outcomes.flatMap(({ index, error }) => (error ? `${index} ${error.code}` : [])), [
    "3 not_an_image",
    "40 outside_population",
    "41 misoriented_image",
    "899 invalid_argument",
  ]);
  assert(outcomes.every(({ result }) => !result || result.logits.every((logit, index) => Math.abs(logit - logits[index]) <= 0.01)));
  const broken = client.classifyAll((function* () { yield file; throw new RangeError(); })(), { model, age });
  assert.equal((await broken.next()).value.result.label, "NORMAL");
  await assert.rejects(broken.next(), RangeError);
  await expectRejection(run(1, { model: "lungs" }), "unknown_model");
  await expectRejection(run(40, { signal: AbortSignal.abort() }), "aborted");
  await expectRejection(client.classifyAll(file, { model, age }).next(), "invalid_argument");
  await client.close();
});

test("without a model, each image's age selects one, and the result names both", async () => {
  const { client } = await createRecordingClient();
  const describe = ({ result, error }) => error?.code ?? `${result.model} ${result.age}`;
  const items = [{ image: file, age: 3.5 }, adultFile, file, { image: file, age: 9 }, { image: adultFile, age }, { image: adultFile, age, overrideAge: true }];
  const expected = ["pneumonia 3.5", "chest14 64", "age_required", "outside_population", "age_mismatch", "pneumonia 3"];
  assert.deepEqual((await Array.fromAsync(client.classifyAll(items))).map(describe), expected);
  assert.equal(describe({ result: await client.classify(adultFile) }), "chest14 64");
  await expectRejection(client.classify(file, { model }), "age_required");
  await expectRejection(client.classify(adultFile, { model, age }), "age_mismatch");
  await expectRejection(client.classify(adultFile, { model, age, overrideAge: "no" }), "invalid_argument");
  await client.close();
});

test("decrypt rejects another query's answer, and names the query and the age of its own", async () => {
  const { client } = await createRecordingClient();
  const keys = await generateKeys(await client.manifest(model));
  const keyUrl = `${server}/v1/models/${model}/keys/${keys.id}`;
  for (const [index, body] of (await keys.evaluationKeys()).entries()) await fetch(`${keyUrl}/${index}`, { method: "PUT", body });
  const query = await keys.encrypt(file, { age: 2 });
  const otherQuery = await keys.encrypt(file, { age: 4 });
  const answer = await (await fetch(`${keyUrl}/queries`, { method: "POST", body: query })).arrayBuffer();
  await expectRejection(keys.decrypt(answer, { query: otherQuery }), "wrong_answer");
  await expectRejection(keys.encrypt(file), "age_required");
  const result = await keys.decrypt(answer, { query });
  assert.partialDeepStrictEqual(result, { label: "NORMAL", age: 2, query: query.subarray(-32).toHex() });
  const storedKeys = await loadKeys(await keys.secretKey());
  assert.deepEqual(await storedKeys.decrypt(answer), { ...result, age: null });
  await Promise.all([client, keys, storedKeys].map((owner) => owner.close()));
});

test("a redirect is not followed, and is an error even if a custom fetch follows it", async (context) => {
  const paths = [];
  const redirector = createServer(({ url }, outgoing) => {
    paths.push(url);
    outgoing.writeHead(307, { location: url === "/v1/models" ? "/moved" : server + "/v1/models" }).end();
  });
  await once(redirector.listen(0, "127.0.0.1"), "listening");
  context.after(() => redirector.close().closeAllConnections());
  const url = `http://127.0.0.1:${redirector.address().port}`;
  const expected = { code: "unexpected_reply", message: /redirects are not followed/ };
  await assert.rejects(connect(url), expected);
  await assert.rejects(connect(url, { fetch: (address, init) => fetch(address, init) }), expected);
  assert.deepEqual(paths, ["/v1/models", "/v1/models"]);
  await assert.rejects(connect(url, { fetch: (address) => fetch(address) }), expected);
});

test("classifyAll stops sending to a dead server, and still reports every image", async () => {
  const { client, count } = await createRecordingClient((url, { method }) => (method === "POST" ? Promise.reject(new Error("refused")) : undefined));
  const outcomes = await Array.fromAsync(client.classifyAll(Array(12).fill(file), { model, age }));
  assert.deepEqual(outcomes.map(({ error }) => error.code), Array(12).fill("network"));
  // Two queries, each tried five times.
  assert.equal(count("POST"), 10);
  await client.close();
});

test("classifyAll falls back to single queries if a cohort gets no answer", async () => {
  const rejectCohort = (url, { method }) => (method === "PUT" && url.includes("~cohort") ? Response.json({ code: "too_slow", message: "" }, { status: 400 }) : undefined);
  const { client, requests } = await createRecordingClient(rejectCohort);
  const outcomes = client.classifyAll(Array(900).fill(file), { model, age });
  assert.equal((await outcomes.next()).value.result.label, "NORMAL");
  assert(requests.some(({ method, url }) => method === "PUT" && url.includes("~cohort")));
  await client.close();
  await expectRejection(outcomes.next(), "closed");
});

test("with singly, an outcome does not wait for the next image", async () => {
  const { client } = await createRecordingClient();
  const images = [file, file].values();
  const outcomes = client.classifyAll(images, { model, age, singly: true });
  assert.equal((await outcomes.next()).value.result.label, "NORMAL");
  assert.equal(images.toArray().length, 1);
  await outcomes.return();
  await client.close();
});

test("a client that is let go of drops its keys", async () => {
  const count = await createRecordingClient().then(async ({ client, count }) => (await client.classify(file, { model, age }), count));
  for (let tries = 0; count("DELETE") === 0; tries++) {
    assert(tries < 100);
    globalThis.gc();
    await sleep(20);
  }
});

test("memory stays flat over 500 calls", async () => {
  const client = await connect(server);
  const after = async (calls) => {
    let least = Infinity;
    for (let call = 0; call < calls; call++) {
      await client.classify(file, { model, age });
      // The least of the last readings, since the worker collects its own garbage when it likes.
      if (call % 10 === 0 && call >= calls - 200) least = Math.min(least, (globalThis.gc(), process.memoryUsage().rss));
    }
    return least;
  };
  await after(100);
  const early = await after(200);
  const late = await after(500);
  console.log(`${early} bytes, and ${late} after 500 more calls`);
  // Leaking each query alone would add 90 MB.
  assert(late - early < 30e6);
  await client.close();
});
