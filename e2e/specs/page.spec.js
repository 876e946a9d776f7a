// The patient's path, and what goes wrong between the page and the server.

import { writeFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { SAMPLE, startStaticHost, test, runVeilray } from "../support/harness.js";
import { getAgeField, openPage, getButton, chooseFiles, expectNoResult, expectPlainAnswer, checkAccessibility, retypeAge, sendImage } from "../support/page-actions.js";

const readPixelRow = (canvas) => [...canvas.getContext("2d").getImageData(0, 0, 100, 1).data].filter((_, index) => index % 4 === 0);

test("the sample gets the plain network's answer, in plain words", async ({ page, site }, info) => {
  // Straight to the server, so that its own headers and compression are what the browser gets.
  await page.goto(site.backend);
  await expect(getAgeField(page)).toBeVisible();
  await checkAccessibility(page, info, "start");
  await getButton(page, "Try the sample").click();
  await expect(page.locator(".send")).toContainText(/Uploads [1-9]\d\.\d\sMB/);
  await checkAccessibility(page, info, "review");
  await sendImage(page);

  await expectPlainAnswer(page, SAMPLE, "pneumonia");
  const result = page.locator(".result");
  await expect(result.locator("h2")).toBeFocused();
  for (const words of [/Likelihood: \w+ \d+ in 100/, /is uncertain/, /624 other X-rays, and about 63 in 100/, /missed \d+ of the 390/]) {
    await expect(result).toContainText(words);
  }
  for (const words of ["What to do next", "seek urgent care", "not a medical device", "children aged 1 to 5"]) {
    await expect(result).toContainText(words);
  }
  await checkAccessibility(page, info, "result");
  await page.setViewportSize({ width: 360, height: 740 });
  await page.evaluate(() => (document.documentElement.style.colorScheme = "dark"));
  await page.locator(".adjust summary").click();
  await checkAccessibility(page, info, "phone");

  await retypeAge(page, "4");
  await expect(result).toHaveCount(0);
});

test("the result prints on one page, without the controls", async ({ page, site, browserName }, info) => {
  test.skip(browserName !== "chromium", "only Chromium can be made to print");
  await openPage(page, site.url);
  await sendImage(page, SAMPLE);
  await expectPlainAnswer(page, SAMPLE);
  await page.emulateMedia({ media: "print" });
  await expect(page.getByRole("button")).toHaveCount(0);
  await page.screenshot({ path: info.outputPath("print.png"), fullPage: true });
  expect((await page.pdf()).toString("latin1")).toContain("/Count 1\n");
});

test("only a model for that age is offered, and none for anyone else", async ({ page, site }, info) => {
  await page.goto(site.url);
  await chooseFiles(page, SAMPLE);
  await expect(page.locator(".review")).toContainText("Enter the patient's age");
  for (const [years, models] of [["0.5", []], ["1", ["pneumonia", "pneumonia-28"]], ["18", ["chest14"]], ["6", []]]) {
    await retypeAge(page, years);
    await expect.poll(() => page.getByRole("radio").evaluateAll((radios) => radios.map((radio) => radio.value))).toEqual(models);
  }
  await expectNoResult(page, "outside_population");
  await expect(getButton(page, "Encrypt and send")).toHaveCount(0);
  await checkAccessibility(page, info, "no-model");
  expect(site.filterRequests("PUT")).toEqual([]);
});

test("the keyboard alone gets from the start to a result", async ({ page, site }) => {
  await page.goto(site.url);
  for (const name of ["Try the sample", "Encrypt and send"]) {
    await expect(getButton(page, name)).toBeEnabled();
    for (let presses = 0; !(await getButton(page, name).evaluate((target) => target.getRootNode().activeElement === target)); presses++) {
      expect(presses).toBeLessThan(12);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  }
  await expectPlainAnswer(page, SAMPLE, "pneumonia");
});

test("progress is real, a cancelled upload goes on where it was, and the noise is the query", async ({ page, site }, info) => {
  await openPage(page, site.url);
  site.alterResponse = (request, body) => (request.url.endsWith("/9") ? new Promise(() => {}) : body);
  await sendImage(page, SAMPLE);
  await expect.poll(() => site.filterRequests("PUT").length).toBe(11);
  await expect(page.locator("[aria-current=step]")).toContainText(/keys.*[1-9].*MB of .*MB, \d/);
  await checkAccessibility(page, info, "progress");
  await getButton(page, "Cancel").click();

  site.alterResponse = (request, body) => body;
  await sendImage(page);
  await expectPlainAnswer(page, SAMPLE);
  expect(site.filterRequests("PUT").slice(11, 13).map(({ url }) => url).sort()).toEqual(site.filterRequests("PUT").slice(9, 11).map(({ url }) => url).sort());
  expect(await page.locator(".ciphertext canvas").evaluate(readPixelRow)).toEqual([...site.filterRequests("POST")[0].body.subarray(0, 100)]);
});

test("a cut connection, a stopped server and a restarted server need no new choice of file", async ({ page, site }, info) => {
  await openPage(page, site.url);
  site.alterResponse = (request, body) => {
    if (request === site.filterRequests("PUT")[2]) throw new Error("cut");
    return body;
  };
  await sendImage(page, SAMPLE);
  await expectPlainAnswer(page, SAMPLE);

  site.stopServer();
  await sendImage(page, SAMPLE);
  await expectNoResult(page, "network");
  await checkAccessibility(page, info, "failure");

  await site.serve();
  await getButton(page, "Try again").click();
  await expectPlainAnswer(page, SAMPLE);
  await site.serve();
  await sendImage(page, SAMPLE);
  await expectPlainAnswer(page, SAMPLE);
});

test("a worker that cannot load is an error, not an endless wait", async ({ page, site }) => {
  site.alterResponse = (request, body) => (request.url.endsWith("core.js") ? Buffer.from('export const binary = "";') : body);
  page.removeAllListeners("pageerror");
  await page.goto(site.url);
  await expectNoResult(page, "worker_stopped");
});

test("hosted apart, the page asks for the evaluator's token and works", async ({ page, site }, info) => {
  const pages = await startStaticHost(info.outputPath("site"));
  writeFileSync(info.outputPath("tokens"), "open-sesame\n");
  await site.serve("--allow-origin", pages.url, "--token-file", info.outputPath("tokens"));
  runVeilray("site", "--server", site.backend, "--out", info.outputPath("site"));
  await page.goto(pages.url);
  await expectNoResult(page, "unauthorized");
  await checkAccessibility(page, info, "token");
  await page.getByLabel("Access token").fill("open-sesame");
  await getButton(page, "Go on").click();
  await getButton(page, "Try the sample").click();
  await sendImage(page);
  await expectPlainAnswer(page, SAMPLE, "pneumonia");
  pages.close();
});
