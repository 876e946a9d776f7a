// The worker's script. The build prepends wasm-bindgen's loaders: `loadCore`, `loadDecoders` and `loadComparison`.

/** @typedef {{ resolve: (value: any) => void, reject: (reason: unknown) => void }} PendingCall */

/**
 * Each job's pending calls, by id. Ending a job rejects them, which frees its memory.
 * @type {Map<number, Map<number, PendingCall>>}
 */
const jobs = new Map();
let lastCallId = 0;
/** @type {Promise<Bindings>} */
let core;

/**
 * @param {() => Bindings} load
 * @param {WebAssembly.Module} module
 */
async function instantiateModule(load, module) {
  const bindings = load();
  await bindings({ module_or_path: module });
  return bindings;
}

/**
 * @param {unknown} message
 * @param {any[]} attachments Typed arrays are transferred, not copied.
 */
function sendMessage(message, attachments = []) {
  self.postMessage(message, attachments.filter(ArrayBuffer.isView).map((view) => view.buffer));
}

/** @param {{ jobId: number, handle: number, command: unknown }} message */
async function runJob({ jobId, handle, command }) {
  /** @type {Map<number, PendingCall>} */
  const calls = new Map();
  jobs.set(jobId, calls);
  /** @type {(start: (callId: number) => void) => Promise<any>} */
  const startCall = (start) =>
    new Promise((resolve, reject) => {
      if (!jobs.has(jobId)) return reject("the job has ended");
      calls.set(++lastCallId, { resolve, reject });
      start(lastCallId);
    });
  const host = {
    aborted: startCall(() => {}).catch(() => {}),
    emit: (/** @type {any[]} */ message) => sendMessage({ type: "event", jobId, message }, message),
    /** @type {(method: string, path: string, body: Uint8Array | undefined, maxResponseBytes: number) => Promise<unknown>} */
    fetch: (method, path, body, maxResponseBytes) =>
      startCall((callId) => sendMessage({ type: "request", jobId, callId, request: { method, path, body, maxResponseBytes } }, [body])),
    sleep: (/** @type {number} */ milliseconds) => startCall((callId) => setTimeout(() => settleCall(jobId, callId, {}), milliseconds)),
    loadDecoders: async () => instantiateModule(loadDecoders, await startCall((callId) => sendMessage({ type: "decoders", jobId, callId }))),
    loadComparison: async () => instantiateModule(loadComparison, await startCall((callId) => sendMessage({ type: "comparison", jobId, callId }))),
  };
  try {
    const message = await (await core).runCommand(handle, command, host);
    sendMessage({ type: "done", jobId, message }, message);
  } catch (error) {
    if (Array.isArray(error)) return sendMessage({ type: "failed", jobId, message: error });
    // An unhandled rejection does not fire the worker's `error` event.
    queueMicrotask(() => {
      throw error;
    });
  }
}

/**
 * @param {number} jobId
 * @param {number} callId
 * @param {{ value?: unknown, reason?: string }} result
 */
function settleCall(jobId, callId, { value, reason }) {
  const call = jobs.get(jobId)?.get(callId);
  jobs.get(jobId)?.delete(callId);
  if (reason === undefined) call?.resolve(value);
  else call?.reject(reason);
}

self.onmessage = ({ data }) => {
  if (data.type === "start") {
    core = instantiateModule(loadCore, data.module);
  } else if (data.type === "run") {
    runJob(data);
  } else if (data.type === "reply") {
    settleCall(data.jobId, data.callId, data);
  } else {
    for (const callId of jobs.get(data.jobId)?.keys() ?? []) settleCall(data.jobId, callId, { reason: "the job has ended" });
    jobs.delete(data.jobId);
  }
};
