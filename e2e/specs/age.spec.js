// The patient's age on the page: how it is read, and which image it applies to.

import { expect } from "@playwright/test";
import { SAMPLE, test } from "../support/harness.js";
import { getAgeField, openPage, getButton, chooseFiles, expectNoResult, checkAccessibility, retypeAge, sendImage } from "../support/page-actions.js";
import { buildDicom, drawSample, writeTestFile } from "../support/image-files.js";

test("years and months are read as written, and repeated beside Send and in the result", async ({ page, site }) => {
  await openPage(page, site.url);
  await chooseFiles(page, SAMPLE);
  await expect(getButton(page, "Encrypt and send")).toBeEnabled();
  for (const [text, expected] of [["3,5", "3 years 6 months"], ["18 months", "1 year 6 months"], ["3y 6m", "3 years 6 months"]]) {
    await retypeAge(page, text);
    await expect(getAgeField(page)).toHaveValue(text);
    await expect(page.locator(".send .subject")).toHaveText(`Age: ${expected}. Model: pneumonia-28, for children aged 1 to 5.`);
  }
  await sendImage(page);
  await expect(page.locator(".result .subject")).toHaveText("Age: 3 years 6 months. Model: pneumonia-28, for children aged 1 to 5.");
});

test("text that is not an age blocks Send, and the page says why", async ({ page, site }, info) => {
  await openPage(page, site.url);
  await chooseFiles(page, SAMPLE);
  for (const [text, expected] of [["3 6", "cannot be read as an age"], ["3y 14m", "from 0 to 11"], ["2021", "under 120"]]) {
    await retypeAge(page, text);
    await expect(page.locator("#age-note")).toContainText(expected);
    await expect(getButton(page, "Encrypt and send")).toHaveCount(0);
  }
  await checkAccessibility(page, info, "invalid-age");
});

test("a file that finishes loading does not interrupt the typing of an age", async ({ page, site }) => {
  await page.goto(site.url);
  await getAgeField(page).press("4");
  await chooseFiles(page, SAMPLE);
  await expect(page.locator(".send")).toBeVisible();
  await page.keyboard.press("0");
  await expect(getAgeField(page)).toHaveValue("40");
});

test("the mouse wheel and the arrow keys do not change the age", async ({ page, site }) => {
  await openPage(page, site.url);
  // Chromium steps a number field only if something listens for the wheel.
  await getAgeField(page).evaluate((field) => field.addEventListener("wheel", () => (field.dataset.wheel = "seen")));
  await getAgeField(page).click();
  await page.mouse.wheel(0, -120);
  await expect(getAgeField(page)).toHaveAttribute("data-wheel", "seen");
  await getAgeField(page).press("ArrowUp");
  await expect(getAgeField(page)).toHaveValue("3");
});

test("a file's age that contradicts the typed one blocks Send until one is chosen", async ({ page, site }, info) => {
  await openPage(page, site.url);
  const adultFile = writeTestFile(info.outputPath("IM1"), buildDicom((await drawSample(page, [224, 224])).grey, { age: "064Y" }));
  await chooseFiles(page, adultFile);
  await expectNoResult(page, "age_mismatch");
  await expect(getAgeField(page)).toHaveValue("3");
  await expect(getButton(page, "Encrypt and send")).toHaveCount(0);
  await page.setViewportSize({ width: 360, height: 740 });
  await checkAccessibility(page, info, "age-mismatch");
  await getButton(page, "Use 64 years, from the file").click();
  await expect(page.locator(".send .subject")).toContainText("Age: 64 years. Model: chest14");

  await retypeAge(page, "4");
  await getButton(page, "Use 4 years, as typed").click();
  await sendImage(page);
  await expect(page.locator(".result .subject")).toContainText("Age: 4 years. Model: pneumonia-28");
});

test("an age does not carry over from the sample or from an image that was sent", async ({ page, site }) => {
  const expectAgeCleared = async () => {
    await chooseFiles(page, SAMPLE);
    await expect(page.locator(".review")).toContainText("Enter the patient's age");
    await expect(getAgeField(page)).toHaveValue("");
  };
  await page.goto(site.url);
  await getButton(page, "Try the sample").click();
  await expect(getAgeField(page)).toHaveValue("3 years");
  await retypeAge(page, "3");
  await expectAgeCleared();

  await retypeAge(page, "4");
  await page.locator("[value=pneumonia-28]").check();
  await sendImage(page);
  await expect(page.locator(".result")).toBeVisible();
  await expectAgeCleared();
});
