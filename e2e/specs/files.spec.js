// Whatever file the hospital gave them.

import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { SAMPLE, requireData, test } from "../support/harness.js";
import { getAgeField, openPage, getButton, chooseFiles, expectNoResult, expectPlainAnswer, checkAccessibility, retypeAge, sendImage } from "../support/page-actions.js";
import { buildDicom, drawSample, writeTestFile, buildZip } from "../support/image-files.js";

test("a file can be dropped, pasted or photographed, and needs no extension", async ({ page, site }) => {
  await openPage(page, site.url);
  await expect(page.getByLabel("Choose a file")).not.toHaveAttribute("accept");
  for (const [type, property] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
    await page.locator(".chooser").evaluate((target, [type, property, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], "scan"));
      target.dispatchEvent(Object.assign(new Event(type, { bubbles: true, composed: true }), { [property]: transfer }));
    }, [type, property, [...readFileSync(SAMPLE)]]);
    await sendImage(page);
    await expectPlainAnswer(page, SAMPLE);
    await getButton(page, "Start again").click();
    await expect(getAgeField(page)).toHaveValue("");
    await getAgeField(page).fill("3");
    await page.locator("[value=pneumonia-28]").check();
  }
  await page.getByLabel("Take a photo").setInputFiles(SAMPLE);
  await sendImage(page);
  await expectPlainAnswer(page, SAMPLE);
});

test("the wrong file replaces the last result with a rejection, and sends nothing", async ({ page, site }, info) => {
  await openPage(page, site.url);
  await sendImage(page, SAMPLE);
  await expectPlainAnswer(page, SAMPLE);
  // Typed anew, the age stays until an image is sent.
  await retypeAge(page, "4");
  const uploads = () => site.filterRequests("PUT").length + site.filterRequests("POST").length;
  const before = uploads();
  const quarter = await drawSample(page, [224, 224], (context, image) => context.drawImage(image, 0, 0, 600, 600));
  for (const [bytes, code, words] of [
    ["%PDF-1.7", "unsupported_format", "screenshot"],
    ["Dear parent", "not_an_image", "DICOM"],
    ["\0\0\0\x18ftypheic", "unsupported_format", "HEIC"],
    [buildDicom(quarter.grey).subarray(0, 9000), "damaged_image", "fresh copy"],
    [quarter.png, "not_a_chest_xray", "Nothing has been sent"],
  ]) {
    await chooseFiles(page, writeTestFile(info.outputPath(`${words}.png`), bytes));
    await expectNoResult(page, code);
    await expect(page.getByRole("alert")).toContainText(words);
    await expect(getButton(page, "Encrypt and send")).toHaveCount(0);
  }
  await checkAccessibility(page, info, "rejection");
  expect(uploads()).toBe(before);
});

test("a turned negative is offered set right", async ({ page, site }, info) => {
  await openPage(page, site.url);
  const { png } = await drawSample(page, [224, 224], (context, image) => {
    context.filter = "invert(1)";
    context.setTransform(0, 1, -1, 0, 224, 0);
    context.drawImage(image, 0, 0);
  });
  await chooseFiles(page, writeTestFile(info.outputPath("turned.png"), png));
  await expectNoResult(page, "misoriented_image");
  await checkAccessibility(page, info, "offer");
  await getButton(page, "Use it set right").click();
  await sendImage(page);
  await expectPlainAnswer(page, SAMPLE);
});

test("a screenshot is cropped by dragging or by slider", async ({ page, site }, info) => {
  await openPage(page, site.url);
  const { png } = await drawSample(page, [448, 224], (context, image) => {
    for (let index = 0; index < 400; index++) {
      context.fillStyle = `hsl(0 0% ${(index * 37) % 100}%)`;
      context.fillRect(224 + (index % 20) * 12, Math.floor(index / 20) * 12, 12, 12);
    }
    context.drawImage(image, 0, 0);
  });
  await chooseFiles(page, writeTestFile(info.outputPath("screenshot.png"), png));
  await expectNoResult(page, "not_a_chest_xray");
  await page.locator(".adjust summary").click();
  await page.locator(".stage").scrollIntoViewIfNeeded();
  const box = await page.locator(".stage").boundingBox();
  await page.mouse.move(box.x + 1, box.y + 1);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.49, box.y + box.height + 5, { steps: 3 });
  await page.mouse.up();
  await expect(getButton(page, "Encrypt and send")).toBeEnabled();
  await checkAccessibility(page, info, "cropped");

  await getButton(page, "Undo all").click();
  await getButton(page, "Turn right").click();
  await page.getByRole("slider", { name: "Bottom" }).fill("50");
  await getButton(page, "Turn left").click();
  await sendImage(page);
  await expectPlainAnswer(page, SAMPLE);
});

test("a disc, its ZIP or several files show the frontal view first, with its age", async ({ page, site, browserName }, info) => {
  await page.goto(site.url);
  const { png, grey } = await drawSample(page, [224, 224]);
  const disc = {
    "DICOM/IM1": buildDicom(Buffer.from(grey).reverse(), { view: "LL" }),
    "DICOM/IM2": buildDicom(grey, { age: "030M", view: "AP" }),
    "DICOM/IM3": buildDicom(grey).subarray(0, 999),
    "DICOM/SR1": buildDicom(),
    DICOMDIR: buildDicom(),
    "viewer/logo.png": png,
    "viewer/view.exe": Buffer.from("MZ"),
  };
  const paths = Object.entries(disc).map(([name, bytes]) => writeTestFile(info.outputPath("disc", name), bytes));
  const ways = [() => chooseFiles(page, writeTestFile(info.outputPath("disc.zip"), buildZip(disc))), () => chooseFiles(page, paths)];
  // Firefox's driver cannot fill a directory picker.
  if (browserName === "chromium") ways.push(() => page.getByLabel("Choose a folder").setInputFiles(info.outputPath("disc")));
  for (const way of ways) {
    await way();
    await expect(page.locator(".chooser [role=status]")).toContainText("2 pictures");
    await expect(page.locator(".gallery span")).toHaveText(["IM2", "IM1"]);
    await expect(page.locator(".unreadable")).toContainText("IM3");
    await expect(getAgeField(page)).toHaveValue("");
    await getButton(page, "IM2").click();
    await expect(getAgeField(page)).toHaveValue("2 years 6 months");
  }
  await checkAccessibility(page, info, "gallery");
  await sendImage(page);
  await expectPlainAnswer(page, paths[1], "pneumonia", "2.5");
  expect(site.requests.some(({ body }) => body.includes("Doe^Jane"))).toBe(false);
});

test("broken image files in a directory or a ZIP are listed as unreadable", async ({ page, site, browserName }, info) => {
  await openPage(page, site.url);
  const brokenFiles = { "empty.jpg": Buffer.alloc(0), "page.png": Buffer.from("<!doctype html>"), "zeros.dcm": Buffer.alloc(4096) };
  const files = { ...brokenFiles, "notes.txt": Buffer.from("notes"), "xray.png": readFileSync(SAMPLE) };
  const paths = Object.entries(files).map(([name, bytes]) => writeTestFile(info.outputPath("scans", name), bytes));
  const selections = [() => chooseFiles(page, writeTestFile(info.outputPath("scans.zip"), buildZip(files))), () => chooseFiles(page, paths)];
  if (browserName === "chromium") selections.push(() => page.getByLabel("Choose a folder").setInputFiles(info.outputPath("scans")));
  for (const select of selections) {
    await select();
    await expect(page.locator(".gallery span")).toHaveText(["xray.png"]);
    await expect(page.locator(".unreadable li")).toHaveCount(3);
    for (const name of Object.keys(brokenFiles)) await expect(page.locator(".unreadable")).toContainText(name);
  }
  await chooseFiles(page, writeTestFile(info.outputPath("broken.zip"), buildZip({ "empty.jpg": Buffer.alloc(0) })));
  await expectNoResult(page, "not_an_image");
  await expect(page.locator(".unreadable li")).toHaveText([/empty\.jpg/]);
});

test("a DICOM decoder that fails to load is requested again by Try again alone, with no new choice of file", async ({ page, site }, info) => {
  const countDecoderRequests = () => site.requests.filter(({ url }) => url.includes("decoders")).length;
  site.alterResponse = (request, body) => (request.url.includes("decoders") ? Promise.reject() : body);
  await page.goto(site.url);
  await expectNoResult(page, "network");
  const requestCount = countDecoderRequests();
  const fileError = page.evaluate(() => new Promise((resolve) => document.addEventListener("veilray-error", ({ detail }) => detail.message.includes("this file") && resolve())));
  await chooseFiles(page, writeTestFile(info.outputPath("IM1"), buildDicom((await drawSample(page, [224, 224])).grey, { age: "002Y" })));
  await fileError;
  expect(countDecoderRequests()).toBe(requestCount);
  site.alterResponse = (request, body) => body;
  await getButton(page, "Try again").click();
  await expect(getAgeField(page)).toHaveValue("2 years");
  expect(site.filterRequests("PUT")).toEqual([]);
});

test("every DICOM syntax opens, and an adult's gets chest14 with each finding's record", async ({ page, site }, info) => {
  const directory = requireData("xrays/dicom");
  await page.goto(site.url);
  await chooseFiles(page, readdirSync(directory).map((name) => join(directory, name)));
  await expect(page.locator(".chooser [role=status]")).toContainText("13 pictures", { timeout: 90_000 });
  await getButton(page, "RG1_J2KI").click();
  await expect(getAgeField(page)).toHaveValue(/^64 years/);
  await sendImage(page);
  await expectPlainAnswer(page, join(directory, "RG1_J2KI.dcm"), "chest14", "64");
  await expect(page.locator(".findings li", { hasText: "Effusion" })).toContainText(/missed \d+ of \d+/);
  await expect(page.locator(".findings")).not.toContainText("Hernia");
  await expect(page.locator(".left-out")).toContainText("hernia");
  await checkAccessibility(page, info, "adult");
});
