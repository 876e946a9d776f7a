// A worker, in a browser or in Node.

/**
 * @typedef {object} Thread
 * @property {(message: unknown) => void} postMessage
 * @property {(keepAlive: boolean) => void} setKeepAlive Whether it keeps a Node process alive.
 * @property {() => void} terminate
 */

/**
 * @param {string} source
 * @param {(message: any) => void} onMessage
 * @param {(cause: unknown) => void} onError
 * @returns {Thread}
 */
export function spawnThread(source, onMessage, onError) {
  // Not an import, which a bundler would try to resolve.
  const threads = globalThis.Worker ? undefined : /** @type {any} */ (globalThis).process.getBuiltinModule("node:worker_threads");
  if (threads) {
    const prelude = "const self = require('node:worker_threads').parentPort;";
    const worker = new threads.Worker(prelude + source, { eval: true, execArgv: [] });
    worker.on("message", onMessage).on("error", onError);
    return {
      postMessage: (message) => worker.postMessage(message),
      setKeepAlive: (keepAlive) => (keepAlive ? worker.ref() : worker.unref()),
      terminate: () => worker.terminate(),
    };
  }
  // A blob has the page's origin, whatever this module's origin.
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const worker = new Worker(url);
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = (event) => (event.preventDefault(), onError(event.message));
  return {
    postMessage: (message) => worker.postMessage(message),
    setKeepAlive: () => {},
    terminate: () => (worker.terminate(), URL.revokeObjectURL(url)),
  };
}
