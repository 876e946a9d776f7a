// The worker's requests are made from the caller's thread, where a custom `fetch` lives.

import { VeilrayError } from "./error.js";

/**
 * @typedef {{ method: string, path: string, body: Uint8Array<ArrayBuffer> | undefined, maxResponseBytes: number }} Request
 * @typedef {(request: Request, signal: AbortSignal) => Promise<[string, Uint8Array]>} Transport
 */

/** A request's timeout is this, plus its body's upload time at a server's minimum rate. */
const TIMEOUT_MS = 60_000;
const MIN_BYTES_PER_MS = 4;
/** A query may also wait in a full queue. */
const QUEUE_TIMEOUT_MS = 240_000;
/** Stands for a redirect whose own status `fetch` does not expose. */
const REDIRECT_STATUS = 300;

/**
 * @param {string | URL} server
 * @param {import("./index.js").ConnectOptions} options
 * @returns {Transport}
 */
export function createTransport(server, options) {
  let base;
  try {
    base = new URL(server, globalThis.document?.baseURI);
    if (!/^https?:$/.test(base.protocol) || !server) throw new TypeError("it is not http or https");
    buildHeaders(options);
  } catch (cause) {
    throw new VeilrayError("invalid_argument", "give the server's URL, such as https://evaluator.example, and valid headers", { cause });
  }
  const baseUrl = base.origin + base.pathname.replace(/\/?$/, "/");
  return async ({ method, path, body, maxResponseBytes }, signal) => {
    const headers = buildHeaders(options);
    if (body) headers.set("content-type", "application/octet-stream");
    const controller = new AbortController();
    const abort = () => controller.abort();
    const timer = setTimeout(abort, TIMEOUT_MS + (body ? body.length / MIN_BYTES_PER_MS + QUEUE_TIMEOUT_MS : 0));
    signal.addEventListener("abort", abort);
    try {
      const sendRequest = options.fetch ?? fetch;
      const response = await sendRequest(baseUrl + path, {
        method,
        headers,
        body: body ?? null,
        signal: controller.signal,
        credentials: "omit",
        referrerPolicy: "no-referrer",
        redirect: "manual",
      });
      // `redirected` is set if a custom `fetch` dropped the `redirect` option.
      const status = response.type === "opaqueredirect" || response.redirected ? REDIRECT_STATUS : response.status;
      return [JSON.stringify([status, response.headers.get("retry-after")]), await readBody(response, maxResponseBytes)];
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    }
  };
}

/** @param {import("./index.js").ConnectOptions} options */
function buildHeaders({ headers, token }) {
  const merged = new Headers(headers);
  if (token) merged.set("authorization", `Bearer ${token.trim()}`);
  return merged;
}

/**
 * Stops reading once the body exceeds `maxResponseBytes`.
 * @param {Response} response
 * @param {number} maxResponseBytes
 */
async function readBody(response, maxResponseBytes) {
  const reader = response.body?.getReader();
  const chunks = [];
  let length = 0;
  for (let next; length <= maxResponseBytes && (next = await reader?.read())?.value; length += next.value.length) chunks.push(next.value);
  if (length > maxResponseBytes) await reader?.cancel();
  const body = new Uint8Array(length);
  chunks.reduce((offset, chunk) => (body.set(chunk, offset), offset + chunk.length), 0);
  return body;
}
