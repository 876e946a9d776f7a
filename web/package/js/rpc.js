// Calls to the one worker that all clients and keys share. It starts with the first command, and stops with the last handle.

import { VeilrayError } from "./error.js";
import { compileModule } from "./modules.js";
import { spawnThread } from "./thread.js";
import { compileBinary } from "./wasm.js";

/**
 * JSON, followed by its attachments.
 * @typedef {[string, ...any[]]} WorkerMessage
 * @typedef {import("./http.js").Transport} Transport
 * @typedef {{ signal?: AbortSignal | undefined, onEvent?: ((event: WorkerMessage) => void) | undefined }} RunOptions
 * @typedef {object} Job
 * @property {Handle} handle
 * @property {object | undefined} owner Prevents its garbage collection during the call.
 * @property {AbortController} controller
 * @property {RunOptions["onEvent"]} onEvent
 * @property {(result: WorkerMessage) => void} resolve
 * @property {(error: unknown) => void} reject
 */

const CLOSE_TIMEOUT_MS = 5000;

/** @type {Map<number, Job>} */
const jobs = new Map();
/** @type {Set<Handle>} */
const handles = new Set();
/** @type {Promise<import("./thread.js").Thread> | undefined} */
let threadPromise;
let lastId = 0;

/** @type {FinalizationRegistry<Handle>} */
const owners = new FinalizationRegistry((handle) => handle.close());

/** Identifies one client, one batch or one key in the worker. */
export class Handle {
  id = ++lastId;
  /** @type {WeakRef<object> | undefined} */
  #owner;
  /** @type {Handle | undefined} */
  #parent;

  /**
   * @param {Transport} [transport]
   * @param {Handle} [parent] Closing `parent` closes this handle too.
   */
  constructor(transport, parent) {
    if (parent && !handles.has(parent)) throw createClosedError();
    this.transport = transport;
    this.#parent = parent;
    handles.add(this);
  }

  /** @param {object} owner Its garbage collection closes this handle. */
  setOwner(owner) {
    this.#owner = new WeakRef(owner);
    owners.register(owner, this);
  }

  /**
   * @param {WorkerMessage} command
   * @param {RunOptions} [options]
   * @returns {Promise<WorkerMessage>}
   */
  runCommand(command, { signal, onEvent } = {}) {
    return new Promise((resolve, reject) => {
      if (!handles.has(this)) throw createClosedError();
      if (signal && !signal.addEventListener) throw new VeilrayError("invalid_argument", "signal must be an AbortSignal");
      const jobId = ++lastId;
      const controller = new AbortController();
      jobs.set(jobId, { handle: this, owner: this.#owner?.deref(), controller, onEvent, resolve, reject });
      const abort = () => endJob(jobId)?.reject(new VeilrayError("aborted", "the call was cancelled", { cause: signal?.reason }));
      if (signal?.aborted) return abort();
      signal?.addEventListener("abort", abort);
      controller.signal.addEventListener("abort", () => signal?.removeEventListener("abort", abort));
      threadPromise ??= startWorker();
      sendMessage({ type: "run", jobId, handle: this.id, command });
    });
  }

  /**
   * Runs `command`, and returns its parsed value and its attachments.
   * @param {unknown} command
   * @param {unknown[]} [attachments]
   * @param {RunOptions} [options]
   * @returns {Promise<[any, ...any[]]>}
   */
  async call(command, attachments = [], options) {
    const [json, ...resultAttachments] = await this.runCommand([JSON.stringify(command), ...attachments], options);
    return [JSON.parse(json), ...resultAttachments];
  }

  async close() {
    for (const handle of handles) if (handle.#parent === this) handle.close();
    for (const [jobId, job] of jobs) if (job.handle === this && handles.has(this)) endJob(jobId)?.reject(createClosedError());
    const closePromise = threadPromise && this.call("close", [], { signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) });
    handles.delete(this);
    // A failure is harmless, since the server evicts idle keys.
    await closePromise?.catch(() => {});
    if (handles.size === 0 && jobs.size === 0) stopWorker(undefined);
  }
}

function createClosedError() {
  return new VeilrayError("closed", "this client or key has been closed");
}

async function startWorker() {
  const core = await import("./generated/core.js");
  const module = await compileBinary(core);
  const thread = spawnThread(core.source, handleMessage, stopWorker);
  thread.postMessage({ type: "start", module });
  return thread;
}

/** @param {unknown} cause */
function stopWorker(cause) {
  threadPromise?.then((thread) => thread.terminate(), () => {});
  threadPromise = undefined;
  const message = "the worker that encrypts could not run; reload, and check that blob: workers and WebAssembly are allowed";
  for (const jobId of jobs.keys()) endJob(jobId)?.reject(new VeilrayError("worker_stopped", message, { cause }));
}

/** @param {unknown} message */
function sendMessage(message) {
  const current = threadPromise;
  current
    ?.then((thread) => (thread.postMessage(message), thread.setKeepAlive(jobs.size > 0)))
    .catch((cause) => current === threadPromise && stopWorker(cause));
}

/**
 * Aborts a job's requests and its command.
 * @param {number} jobId
 */
function endJob(jobId) {
  const job = jobs.get(jobId);
  jobs.delete(jobId);
  job?.controller.abort();
  sendMessage({ type: "end", jobId });
  return job;
}

/** @param {any} data */
async function handleMessage({ type, jobId, callId, message, request }) {
  const job = jobs.get(jobId);
  if (!job) return;
  if (type === "done") {
    endJob(jobId)?.resolve(message);
  } else if (type === "failed") {
    const problem = JSON.parse(message[0]);
    endJob(jobId)?.reject(new VeilrayError(problem.code, problem.message));
  } else if (type === "event") {
    try {
      job.onEvent?.(message);
    } catch (error) {
      endJob(jobId)?.reject(error);
    }
  } else {
    try {
      const value = await (type === "request" ? job.handle.transport?.(request, job.controller.signal) : compileModule(type));
      sendMessage({ type: "reply", jobId, callId, value });
    } catch (error) {
      sendMessage({ type: "reply", jobId, callId, reason: error instanceof Error ? error.message : String(error) });
    }
  }
}
