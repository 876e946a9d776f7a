// Accounts for every byte that leaves the browser.

import { readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { expect } from "@playwright/test";
import { SAMPLE, requireData, test, runVeilray } from "../support/harness.js";
import { openPage, expectPlainAnswer, sendImage } from "../support/page-actions.js";

const PAGE_FILE = /^\/(|veilray\/(generated\/)?[a-z]+\.js|style\.css|icon\.svg)$/;
const MODEL_INFO = /^\/v1\/models(\/(pneumonia|pneumonia-28|chest14)\/manifest)?$/;
const UPLOAD = /^\/v1\/models\/pneumonia-28\/keys\/([0-9a-f]{32})\/(\d+|queries)$/;
const BROWSER_HEADER = /^(host|connection|accept.*|user-agent|if-none-match|origin|sec-.*|upgrade-.*|content-(type|length))$/;
const KEY = 2;
const QUERY = 3;

/** Checks each field of a key or a query, as docs/protocol.md lays them out. Returns seed and polynomials. */
function parseMessage({ url, body }, plan) {
  const [, id, index] = url.match(UPLOAD);
  const head = index === "queries" ? { header: [2, QUERY], start: [1, 0] } : { header: [1, KEY], start: [Number(index)] };
  const fields = [Buffer.from("VRAY"), head.header, Buffer.from(plan + id, "hex"), head.start];
  const expected = Buffer.concat(fields.map((field) => Buffer.from(field)));
  expect(body.subarray(0, expected.length)).toEqual(expected);
  const rest = body.subarray(expected.length, -32);
  const length = (rest[32] & 127) | ((rest[33] & 127) << 7) | (rest[34] << 14);
  expect(rest.length).toBe(35 + length);
  return { seed: rest.toString("hex", 0, 32), polynomials: rest.subarray(35) };
}

/** Pearson's statistic against uniform bytes, with 255 degrees of freedom. Pixels or a ternary key give thousands. */
function computeChiSquare(bytes) {
  const counts = new Array(256).fill(0);
  bytes.forEach((byte) => counts[byte]++);
  return counts.reduce((sum, count) => sum + (count - bytes.length / 256) ** 2, 0) / (bytes.length / 256);
}

async function expectOnlyKeysAndCiphertexts(page, site, files) {
  const origins = new Set();
  page.context().on("request", (request) => origins.add(new URL(request.url()).origin));
  await openPage(page, site.url);
  for (const file of files) {
    await sendImage(page, file);
    await expectPlainAnswer(page, file);
  }
  expect([...origins]).toEqual([site.url]);

  for (const { method, url, headers, body } of site.requests) {
    expect(method === "GET" ? PAGE_FILE.test(url) || MODEL_INFO.test(url) : UPLOAD.test(url), url).toBe(true);
    expect(body.length > 0).toBe(method !== "GET");
    expect(Object.keys(headers).filter((name) => !BROWSER_HEADER.test(name))).toEqual([]);
    const everything = Buffer.concat([Buffer.from(url + JSON.stringify(headers)), body]);
    for (const file of files) {
      expect(everything.includes(basename(file)) || everything.includes(readFileSync(file).subarray(2000, 2016))).toBe(false);
    }
  }

  const model = runVeilray("models").models.find(({ name }) => name === "pneumonia-28");
  const [keys, queries] = ["PUT", "POST"].map((method) => site.filterRequests(method).map((sent) => parseMessage(sent, model.plan_digest)));
  expect(keys.reduce((sum, key) => sum + key.polynomials.length, 0)).toBe(model.key_bytes);
  expect(queries.map((query) => query.polynomials.length)).toEqual(files.map(() => model.query_bytes));
  const messages = [...keys, ...queries];
  expect(new Set(messages.map((message) => message.seed)).size).toBe(messages.length);
  messages.forEach((message) => expect(computeChiSquare(message.polynomials)).toBeLessThan(450));
  expect(await page.context().storageState({ indexedDB: true })).toEqual({ cookies: [], origins: [] });
}

test("only evaluation keys and ciphertexts leave, for the sample", async ({ page, site }) => {
  await expectOnlyKeysAndCiphertexts(page, site, [SAMPLE, SAMPLE]);
});

test("only evaluation keys and ciphertexts leave, for full-size X-rays", async ({ page, site }) => {
  const directory = requireData("xrays/originals");
  const names = readdirSync(directory, { recursive: true }).filter((name) => name.endsWith(".jpeg"));
  expect(names.length).toBeGreaterThan(0);
  await expectOnlyKeysAndCiphertexts(page, site, names.map((name) => join(directory, name)));
});
