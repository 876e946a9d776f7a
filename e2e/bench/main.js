// The benchmark: every bundled model through every interface, beside the peers. `./run bench` starts it.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { BINARY, SAMPLE, Site, runVeilray } from "../support/harness.js";
import { buildDicom, drawSample, writeTestFile } from "../support/image-files.js";
import { Browser } from "./browser.js";
import { timeFits } from "./fit.js";
import { COHORT_SIZE, timeCohortCommand, timeCommandLine, timeEngine, timeStartUp } from "./native.js";
import { loadPackage, timeCohort, timePackage } from "./package.js";
import { createPeers } from "./peers.js";
import { drawPlot } from "./plot.js";
import { formatReport } from "./report.js";

const SMALL_MODEL = "pneumonia-28";
const DICOM_SIDE = 3000;
const DIGIT_IMAGE = join(import.meta.dirname, "../pytorch/fixtures/digit-0.png");
const text = { type: "string" };
const options = { image: { ...text, default: SAMPLE }, dicom: { ...text, multiple: true, default: [] }, avx2: text };
const { values: flags, positionals } = parseArgs({ options, allowPositionals: true });
const out = resolve(BINARY, "../../bench");
const tempDirectory = mkdtempSync(join(tmpdir(), "veilray-"));
const { models } = runVeilray("models");

const runStep = (name, work) => (console.error(name), work());
const getAgeFor = (model) => models.find(({ name }) => name === model).description.card.ages?.[0] ?? 3;
// An X-ray drives the logits of `digits` out of their validated range.
const getImageFor = (model, xray) => (model === "digits" ? DIGIT_IMAGE : xray);

async function timeEachModel(what, work, except = []) {
  const figures = {};
  for (const { name } of models.filter(({ name }) => !except.includes(name))) figures[name] = await runStep(`${what}: ${name}`, () => work(name));
  return figures;
}

/** The sample, enlarged to the size of a detector. */
async function writeLargeDicom(browser) {
  const { grey } = await browser.withTab((tab) => drawSample(tab, [224, 224]));
  const source = (index) => Math.floor((index * 224) / DICOM_SIDE);
  const pixels = Buffer.alloc(DICOM_SIDE ** 2).map((_, index) => grey[224 * source(Math.floor(index / DICOM_SIDE)) + source(index % DICOM_SIDE)]);
  return writeTestFile(join(tempDirectory, `${DICOM_SIDE}x${DICOM_SIDE}.dcm`), buildDicom(pixels));
}

async function timeEngineAndPeers(peer) {
  return {
    tenseal: runStep("TenSEAL", peer.tenseal),
    two: await timeEachModel("two threads", (model) => timeEngine(model, 2, model === SMALL_MODEL ? COHORT_SIZE : 30)),
    seal: runStep("SEAL", peer.seal),
    one: await timeEachModel("one thread", (model) => timeEngine(model, 1, model === SMALL_MODEL ? 90 : 15)),
    avx2: flags.avx2 && timeEngine(SMALL_MODEL, 1, 90, { binary: flags.avx2 }),
    verdicts: await timeEachModel("verdict-only", (model) => timeEngine(model, 2, model.startsWith("pneumonia") ? 5 : 1, { flags: ["--verdict-only"] }), ["digits"]),
    node_seal: runStep("node-seal", peer.nodeSeal),
    start_ms: await timeStartUp(),
  };
}

async function timeInNode(server) {
  const veilrayPackage = await loadPackage(tempDirectory);
  return {
    package: await timeEachModel("package and HTTP", (model) => timePackage(veilrayPackage, server, model, getImageFor(model, SAMPLE), getAgeFor(model))),
    command: await timeEachModel("command line", (model) => timeCommandLine(server, model, getImageFor(model, flags.image), getAgeFor(model))),
    cohort: await runStep("cohort", async () => ({
      ...(await timeCohortCommand(server, SMALL_MODEL, SAMPLE, tempDirectory, getAgeFor(SMALL_MODEL))),
      package_ms: await timeCohort(veilrayPackage, server, SMALL_MODEL, SAMPLE, getAgeFor(SMALL_MODEL)),
    })),
  };
}

async function timeInChromium(server, browser) {
  const visits = (model, file, slow) => browser.timeVisits(server, { model, age: getAgeFor(model), file, slow, runs: slow ? 1 : 5 });
  const figures = { dicom: {} };
  for (const file of [await writeLargeDicom(browser), ...flags.dicom]) {
    const both = async () => ({ ...(await visits("chest14", file)), ...(await timeCommandLine(server, "chest14", file, getAgeFor("chest14"))) });
    figures.dicom[basename(file)] = await runStep(basename(file), both);
  }
  figures.page = await timeEachModel("page", (model) => visits(model, getImageFor(model, flags.image)));
  figures.slow_page = await timeEachModel("slow page", (model) => visits(model, getImageFor(model, flags.image), true));
  return figures;
}

const site = new Site();
let browser;
try {
  mkdirSync(out, { recursive: true });
  const figures = { processor: `${cpus().length} x ${cpus()[0].model}`, image: basename(flags.image) };
  const peer = createPeers(resolve(positionals[0] ?? join(import.meta.dirname, "peers")), join(out, "tools"));
  Object.assign(figures, await timeEngineAndPeers(peer));
  await site.serve();
  Object.assign(figures, { logistic: runStep("TenSEAL's fit", peer.logistic), fits: runStep("fit", () => timeFits(site.backend, tempDirectory)) });
  Object.assign(figures, await timeInNode(site.backend));
  Object.assign(figures, await timeInChromium(site.backend, (browser = new Browser(tempDirectory))));
  await site.serve("--verdict-only", SMALL_MODEL);
  figures.verdict_page = await runStep("verdict-only page", () => browser.timeVisits(site.backend, { model: SMALL_MODEL, age: getAgeFor(SMALL_MODEL), file: flags.image, runs: 1 }));
  writeFileSync(join(out, "figures.json"), JSON.stringify(figures, null, 1));
  console.log(formatReport(figures));
  writeFileSync(join(out, "performance.svg"), drawPlot(figures));
  console.error(`The figures and the plot are in ${out}.`);
} finally {
  site.stopServer();
  await browser?.close();
  rmSync(tempDirectory, { recursive: true, force: true, maxRetries: 5 });
}
