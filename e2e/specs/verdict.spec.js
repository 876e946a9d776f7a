// Models that give verdicts and no scores.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { SAMPLE, test, runVeilray } from "../support/harness.js";
import { openPage, getButton, chooseFiles, expectNoResult, checkAccessibility, sendImage } from "../support/page-actions.js";

const predictPlaintext = (model) => runVeilray("predict", SAMPLE, "--plain", "--verdict-only", "--model", model, "--age", model === "chest14" ? "40" : "3");

test("the page makes the extra keys under a progress bar, and shows a verdict with no score", async ({ page, site }, info) => {
  await site.serve("--only", "pneumonia-28", "--verdict-only", "pneumonia-28");
  site.alterResponse = (request, body) => (request.url.includes("comparison") ? Promise.reject() : body);
  await openPage(page, site.url);
  await chooseFiles(page, SAMPLE);
  await expectNoResult(page, "network");
  expect(site.filterRequests("PUT")).toEqual([]);

  site.alterResponse = (request, body) => body;
  await getButton(page, "Try again").click();
  await sendImage(page);
  await expect(page.getByRole("progressbar", { name: "Keys sent" })).toBeVisible();
  const result = page.locator(".result");
  await expect(result).toHaveAttribute("data-label", predictPlaintext("pneumonia-28").label, { timeout: 90_000 });
  await expect(result).toContainText(`Verdict: ${predictPlaintext("pneumonia-28").verdict}`);
  await expect(result).not.toContainText(/Likelihood|Logits/);
  await checkAccessibility(page, info, "verdict");
});

test("the page lists each finding's verdict", async ({ page, site }, info) => {
  await site.serve("--only", "chest14", "--verdict-only", "chest14");
  await page.goto(site.backend);
  await sendImage(page, SAMPLE, "40");
  await expect(page.locator(".result")).toHaveAttribute("data-label", predictPlaintext("chest14").label, { timeout: 90_000 });
  await expect(page.locator(".findings span").first()).toHaveText(/^(Signs found|Uncertain|No signs found)$/);
  await checkAccessibility(page, info, "verdicts");
});

test("the package gives the winning class, in Node", async ({ site }, info) => {
  await site.serve("--only", "modality", "--verdict-only", "modality");
  runVeilray("site", "--out", info.outputPath("site"));
  const { connect } = await import(join(info.outputPath("site"), "veilray/index.js"));
  const client = await connect(site.backend);
  expect((await client.models())[0].verdict_only).toBe(true);
  const result = await client.classify(readFileSync(SAMPLE), { model: "modality", age: 3 });
  expect({ file: SAMPLE, ...result }).toEqual(predictPlaintext("modality"));
  await client.close();
});
