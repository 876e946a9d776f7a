// What the page loads. Times are measured by `bench`, and never tested.

import { gzipSync } from "node:zlib";
import { expect } from "@playwright/test";
import { SAMPLE, test } from "../support/harness.js";
import { openPage, expectPlainAnswer, sendImage } from "../support/page-actions.js";

const BACKGROUND_MODULE = /generated\/(decoders|sample)\.js/;

test("the page gives a result with at most 600 kB compressed, and loads no TFHE that no model needs", async ({ page, site }) => {
  let loadedBytes = 0;
  site.alterResponse = (request, body) => {
    // These never arrive, which shows that the page is usable without them.
    if (BACKGROUND_MODULE.test(request.url)) return new Promise(() => {});
    loadedBytes += /\/v1\/models\//.test(request.url) ? 0 : gzipSync(body).length;
    return body;
  };
  await openPage(page, site.url);
  await sendImage(page, SAMPLE);
  await expectPlainAnswer(page, SAMPLE);
  console.log(`The page loaded ${loadedBytes} bytes.`);
  expect(loadedBytes).toBeLessThan(600_000);
  expect(site.requests.filter(({ url }) => url.includes("comparison"))).toEqual([]);
});
