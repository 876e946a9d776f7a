// What a person does on the page, and what they should find there.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { expect } from "@playwright/test";
import { expectLogitsMatch, runVeilray } from "./harness.js";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core"), "utf8");

export const getButton = (page, name) => page.getByRole("button", { name });
export const getAgeField = (page) => page.getByLabel("Age in years");

/** Key by key, so that the page also sees each prefix of the text. */
export async function retypeAge(page, years) {
  await getAgeField(page).press("ControlOrMeta+a");
  await getAgeField(page).pressSequentially(years);
}

/** Opens the page for a child, with the light model unless another is named. */
export async function openPage(page, url, model = "pneumonia-28") {
  await page.goto(url);
  await getAgeField(page).fill("3");
  await page.locator(`[type=radio][value=${model}]`).check();
}

export async function chooseFiles(page, files) {
  await page.getByLabel("Choose a file").setInputFiles(files);
}

/** Sends the current image or, with `files`, a new one. The page needs an age for each new image. */
export async function sendImage(page, files, years = "3") {
  if (files) {
    await chooseFiles(page, files);
    await getAgeField(page).fill(years);
  }
  await getButton(page, "Encrypt and send").click();
}

export async function expectLogits(page, expected) {
  expectLogitsMatch((await page.locator(".logits").textContent()).split(", ").map(Number), expected);
}

export async function expectPlainAnswer(page, file, model = "pneumonia-28", years = "3") {
  const plain = runVeilray("predict", file, "--plain", "--model", model, "--age", years);
  await expect(page.locator(".result")).toHaveAttribute("data-label", plain.label);
  await expectLogits(page, plain.logits);
}

export async function expectNoResult(page, code) {
  await expect(page.getByRole("alert")).toHaveAttribute("data-code", code);
  await expect(page.getByRole("alert")).toContainText("seek urgent care");
  await expect(page.locator(".result")).toHaveCount(0);
}

/** No axe violation, no forbidden word, nothing off the side; and a screenshot to look at. */
export async function checkAccessibility(page, info, name) {
  await page.evaluate(`${AXE}; undefined`);
  const violations = await page.evaluate(async () =>
    (await globalThis.axe.run({ preload: false })).violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
  );
  expect(violations).toEqual([]);
  await expect(page.locator(".scan")).not.toContainText(/healthy|diagnos/i);
  expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  await page.screenshot({ path: info.outputPath(`${name}.png`), fullPage: true });
}
