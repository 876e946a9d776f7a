// The engine, the command line and the server's start.

import { execFileSync } from "node:child_process";
import { linkSync, copyFileSync, mkdirSync } from "node:fs";
import { extname, join } from "node:path";
import { BINARY, Site, runVeilray } from "../support/harness.js";
import { measureMedianMs } from "./measure.js";

export const COHORT_SIZE = 4080;

export function timeEngine(model, threads, batch, { binary = BINARY, flags = [] } = {}) {
  return JSON.parse(execFileSync(binary, ["--json", "bench", "--model", model, "--threads", threads, "--batch", batch, ...flags].map(String)));
}

/** A whole `veilray predict` of one file: in its own process, and against a server. */
export async function timeCommandLine(server, model, file, age) {
  const predict = (...args) => measureMedianMs(3, () => runVeilray("predict", file, "--model", model, "--age", `${age}`, "--override-age", ...args));
  return { local_ms: await predict(), remote_ms: await predict("--server", server) };
}

/** The same for a directory of that many copies of the file. */
export async function timeCohortCommand(server, model, file, tempDirectory, age) {
  const directory = join(tempDirectory, "cohort");
  const first = join(tempDirectory, "first");
  mkdirSync(directory);
  copyFileSync(file, first);
  for (let copy = 0; copy < COHORT_SIZE; copy++) linkSync(first, join(directory, copy + extname(file)));
  const predict = (...args) => measureMedianMs(1, () => execFileSync(BINARY, ["predict", directory, "--model", model, "--age", `${age}`, ...args], { stdio: "ignore" }));
  return { plain_ms: await predict("--plain"), local_ms: await predict(), remote_ms: await predict("--server", server) };
}

/** From starting `veilray serve` to its first answer about its models. */
export async function timeStartUp() {
  const site = new Site();
  const ms = await measureMedianMs(3, async () => (await site.serve(), (await fetch(`${site.backend}/v1/models`)).arrayBuffer()));
  site.stopServer();
  return ms;
}
