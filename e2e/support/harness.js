// The real binary, and a proxy in front of it that records all that the browser sends.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { test as base, expect } from "@playwright/test";

export const ROOT = resolve(import.meta.dirname, "../..");
export const SAMPLE = join(ROOT, "static/sample.png");
export const BINARY = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "release/veilray");
const DATA = process.env.VEILRAY_DATA ?? join(ROOT, "../shared/data");

export function runVeilray(...args) {
  return JSON.parse(execFileSync(BINARY, ["--json", ...args], { stdio: "pipe" }));
}

/** A path in the full data sets. Without them, the test is skipped, or in CI fails. */
export function requireData(name) {
  const message = `${name} is missing; set VEILRAY_DATA`;
  const isMissing = !existsSync(join(DATA, name));
  if (isMissing && process.env.CI) throw new Error(message);
  base.skip(isMissing, message);
  return join(DATA, name);
}

export async function startHttpServer(handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

/** A static host, such as a CDN. */
export function startStaticHost(directory) {
  const types = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };
  return startHttpServer(({ url }, outgoing) => {
    const path = join(directory, new URL(url, "http://host").pathname.replace(/\/$/, "/index.html"));
    if (!existsSync(path)) return outgoing.writeHead(404).end();
    outgoing.writeHead(200, { "content-type": types[extname(path)] ?? "", "access-control-allow-origin": "*" });
    outgoing.end(readFileSync(path));
  });
}

export class Site {
  requests = [];
  /** May change a reply's body, hold it back, or throw to cut the connection. */
  alterResponse = (request, body) => body;

  async serve(...args) {
    this.stopServer();
    this.server = spawn(BINARY, ["--json", "serve", "--bind", "127.0.0.1:0", ...args]);
    const [line] = await once(createInterface(this.server.stdout), "line");
    this.backend = JSON.parse(line).url;
  }

  stopServer() {
    this.server?.kill("SIGKILL");
  }

  async relay(incoming, outgoing) {
    const { method, url, headers } = incoming;
    const request = { method, url, headers, body: await buffer(incoming) };
    this.requests.push(request);
    const reply = await fetch(this.backend + url, {
      method,
      headers: { "accept-encoding": "identity" },
      body: method === "GET" ? undefined : request.body,
    });
    const body = await this.alterResponse(request, Buffer.from(await reply.arrayBuffer()));
    outgoing.writeHead(reply.status, { ...Object.fromEntries(reply.headers), "content-length": body.length });
    outgoing.end(body);
  }

  filterRequests(method) {
    return this.requests.filter((request) => request.method === method);
  }
}

export const test = base.extend({
  site: async ({ page }, use) => {
    const site = new Site();
    await site.serve();
    const proxy = await startHttpServer((incoming, outgoing) => site.relay(incoming, outgoing).catch(() => outgoing.destroy()));
    site.url = proxy.url;
    const crashes = [];
    // A screenshot in Firefox injects a style, which the page's policy rightly blocks.
    page.on("pageerror", (error) => `${error}`.includes("style-src-elem") || crashes.push(error));
    await use(site);
    site.stopServer();
    proxy.close();
    expect(crashes).toEqual([]);
  },
});

export function expectLogitsMatch(actual, expected) {
  const tolerance = Math.max(0.01, ...expected.map((logit) => Math.abs(logit) / 1000));
  expect(actual).toHaveLength(expected.length);
  actual.forEach((logit, index) => expect(Math.abs(logit - expected[index])).toBeLessThanOrEqual(tolerance));
}
