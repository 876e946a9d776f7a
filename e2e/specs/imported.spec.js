// Networks from real PyTorch, through the same page and worker, against PyTorch's own logits.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { SAMPLE, test, runVeilray } from "../support/harness.js";
import { expectLogits, sendImage } from "../support/page-actions.js";

const FIXTURES = join(import.meta.dirname, "../pytorch/fixtures");
const CASES = JSON.parse(readFileSync(join(FIXTURES, "cases.json")));

async function serveImported({ page, site }, info, name, flags) {
  runVeilray("import", join(FIXTURES, `${name}.dynamo.onnx`), ...flags, "--out", info.outputPath(`${name}.safetensors`));
  await site.serve("--models", info.outputPath());
  await page.goto(site.url);
  await page.getByText("For researchers").click();
  await page.getByRole("combobox").selectOption(name);
}

for (const name of ["lenet", "xray128", "residual", "colour"]) {
  test(`${name} matches PyTorch`, async ({ page, site }, info) => {
    await serveImported({ page, site }, info, name, CASES[name].flags);
    for (const [image, logits] of Object.entries(CASES[name].logits)) {
      await sendImage(page, join(FIXTURES, image));
      await expectLogits(page, logits);
    }
  });
}

test("a model's labels and card stay text", async ({ page, site }, info) => {
  const markup = "<img src=x onerror=alert(1)>";
  const flags = ["--labels", `${markup},<b>`, "--standardise", "--population", markup];
  await serveImported({ page, site }, info, "xray128", flags);
  await sendImage(page, SAMPLE);
  await expect(page.locator(".result h2")).toHaveText(`The model's answer: ${markup}`);
  await expect(page.locator(".result img, .chooser img, .result b")).toHaveCount(0);
});
