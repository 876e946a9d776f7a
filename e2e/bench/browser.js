// The page in Chromium, from a first visit to the result.
//
// This speaks to the browser directly, since Playwright records each upload, which triples the time.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { getMedian } from "./measure.js";

const SLOW_BYTES_PER_SECOND = 20e6 / 8;
const TIMEOUT_MS = 60_000;

/** Runs in the page. Returns once it is usable, and leaves `finished` to wait on. */
async function drivePage(age, model, timeoutMs) {
  const tasks = [];
  new PerformanceObserver((list) => tasks.push(...list.getEntries())).observe({ type: "longtask", buffered: true });
  const find = (selector) => document.querySelector("veilray-scan")?.shadowRoot?.querySelector(selector);
  const waitFor = async (selector) => {
    while (!find(selector)) {
      if (performance.now() > timeoutMs) throw new Error(`no ${selector} beside: ${find("div")?.textContent}`);
      await new Promise((resolveWait) => setTimeout(resolveWait, 2));
    }
    return find(selector);
  };
  const ageField = await waitFor("[name=age]");
  const typeAge = () => Object.assign(ageField, { value: age }).dispatchEvent(new InputEvent("input", { bubbles: true }));
  typeAge();
  const usable_ms = performance.now();
  await waitFor("[type=radio]");
  const selectModel = () => {
    const others = find("select");
    if (find(`[value="${model}"]`)) find(`[value="${model}"]`).click();
    else if (others.value !== model) Object.assign(others, { value: model }).dispatchEvent(new Event("change", { bubbles: true }));
  };
  const classifyImage = async (start) => {
    selectModel();
    await waitFor(".review");
    // The page clears a typed age once its image is sent, and asks which age applies if the file states another.
    if (ageField.value !== `${age}`) {
      typeAge();
      await waitFor(".send button:enabled, [data-code=age_mismatch]");
      // A new age selects its own default model.
      selectModel();
      await new Promise((resolveWait) => setTimeout(resolveWait));
    }
    await waitFor(".send button:enabled, [data-code=age_mismatch]");
    find("[data-code=age_mismatch] button")?.click();
    (await waitFor(".send button:enabled")).click();
    await waitFor(".result");
    return performance.now() - start;
  };
  const picker = find("[type=file]");
  globalThis.finished = async () => {
    const first_ms = await first;
    const longest_task_ms = Math.max(0, ...tasks.filter(({ startTime }) => startTime > usable_ms).map(({ duration }) => duration));
    const transfer = new DataTransfer();
    transfer.items.add(chosen);
    const start = performance.now();
    Object.assign(picker, { files: transfer.files }).dispatchEvent(new Event("change", { bubbles: true }));
    await new Promise((resolveWait) => setTimeout(resolveWait));
    return { usable_ms, first_ms, later_ms: await classifyImage(start), longest_task_ms };
  };
  let chosen;
  const first = new Promise((done) =>
    picker.addEventListener("input", () => ((chosen = picker.files[0]), done(classifyImage(performance.now()))), { once: true }),
  );
  return picker;
}

function connectToBrowser(browser) {
  const waiting = new Map();
  let text = "";
  browser.stdio[4].on("data", (data) => {
    const messages = (text + data).split("\0");
    text = messages.pop();
    for (const { id, result, error } of messages.map((message) => JSON.parse(message))) waiting.get(id)?.(result ?? Promise.reject(error));
  });
  return (method, params, sessionId) =>
    new Promise((answer) => {
      waiting.set(waiting.size, answer);
      browser.stdio[3].write(`${JSON.stringify({ id: waiting.size - 1, method, params, sessionId })}\0`);
    });
}

export class Browser {
  constructor(tempDirectory) {
    const flags = ["--headless", "--no-sandbox", "--remote-debugging-pipe", `--user-data-dir=${join(tempDirectory, "profile")}`];
    this.process = spawn("chromium", flags, { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
    this.call = connectToBrowser(this.process);
  }

  /** Runs `work` on a tab in a context of its own, so that nothing is cached. */
  async withTab(work) {
    const { browserContextId } = await this.call("Target.createBrowserContext");
    const { targetId } = await this.call("Target.createTarget", { url: "about:blank", browserContextId });
    const { sessionId } = await this.call("Target.attachToTarget", { targetId, flatten: true });
    const sendCommand = (method, params) => this.call(method, params, sessionId);
    const run = async (expression, returnByValue) => {
      const { result, exceptionDetails } = await sendCommand("Runtime.evaluate", { expression, awaitPromise: true, returnByValue });
      if (exceptionDetails) throw new Error(exceptionDetails.exception?.description ?? exceptionDetails.text);
      return result;
    };
    try {
      return await work({ sendCommand, run, evaluate: async (expression) => (await run(expression, true)).value });
    } finally {
      await this.call("Target.disposeBrowserContext", { browserContextId });
    }
  }

  /** Runs `work` with every page's process slowed four times. */
  async runThrottled(work) {
    const { processInfo } = await this.call("SystemInfo.getProcessInfo");
    const processes = processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
    const released = new Int32Array(new SharedArrayBuffer(4));
    const throttle = new Worker(new URL("cpu-throttle.js", import.meta.url), { workerData: { processes, released } });
    await once(throttle, "online");
    try {
      return await work();
    } finally {
      Atomics.store(released, 0, 1);
      await once(throttle, "exit");
    }
  }

  /** Medians over that many first visits. The file is chosen as soon as the page is usable. */
  async timeVisits(server, { model, age, file, slow, runs }) {
    const visit = async ({ sendCommand, run, evaluate }) => {
      if (slow) {
        await sendCommand("Network.enable", { maxPostDataSize: 1 });
        await sendCommand("Network.emulateNetworkConditions", { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput: SLOW_BYTES_PER_SECOND });
      }
      // The new tab's own start-up must not compete.
      await sleep(1000);
      await sendCommand("Page.navigate", { url: server });
      const { objectId } = await run(`(${drivePage})(${age}, ${JSON.stringify(model)}, ${TIMEOUT_MS})`);
      const finish = async () => (await sendCommand("DOM.setFileInputFiles", { objectId, files: [resolve(file)] }), evaluate("finished()"));
      return slow ? this.runThrottled(finish) : finish();
    };
    const figures = [];
    while (figures.length < runs) figures.push(await this.withTab(visit));
    return Object.fromEntries(Object.keys(figures[0]).map((key) => [key, getMedian(figures.map((run) => run[key]))]));
  }

  async close() {
    this.process.kill();
    await once(this.process, "exit");
  }
}
