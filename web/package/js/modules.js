// The modules that load after the core. A request for one would disclose the file's format or the model, so callers
// preload them whatever the file and the age, and using one never repeats a request.

import { VeilrayError } from "./error.js";
import { compileBinary, decodeBase64 } from "./wasm.js";

/** A bundler must see each import as a literal. */
const IMPORTS = {
  decoders: () => import("./generated/decoders.js"),
  comparison: () => import("./generated/comparison.js"),
  sample: () => import("./generated/sample.js"),
};

/** @typedef {keyof typeof IMPORTS} ModuleName */

/** @type {Map<ModuleName, Promise<any>>} */
const downloads = new Map();
/** @type {Set<ModuleName>} */
const failedDownloads = new Set();
/** @type {Map<ModuleName, WebAssembly.Module>} */
const compiledModules = new Map();
let retryCount = 0;

/** Repeats each download that has failed. */
export function retryFailedModules() {
  for (const name of failedDownloads) downloads.set(name, downloadModule(name));
  failedDownloads.clear();
}

/**
 * @param {"decoders" | "comparison"} name
 * @returns {Promise<WebAssembly.Module>}
 */
export async function compileModule(name) {
  const module = compiledModules.get(name) ?? (await compileBinary(await loadModule(name)));
  compiledModules.set(name, module);
  return module;
}

/** @returns {Promise<Blob>} */
export async function getSampleImage() {
  return decodeBase64((await loadModule("sample")).png);
}

/**
 * Returns the latest download of `name`, even if it failed. Only the first call makes a request, and a caller
 * may ignore the promise.
 * @param {ModuleName} name
 * @returns {Promise<any>}
 */
export function loadModule(name) {
  const download = downloads.get(name) ?? downloadModule(name);
  downloads.set(name, download);
  return download;
}

/**
 * @param {ModuleName} name
 * @returns {Promise<any>}
 */
function downloadModule(name) {
  // Browsers cache a failed import, so a retry takes a new URL.
  const retryUrl = `./generated/${name}.js?${++retryCount}`;
  const download = IMPORTS[name]()
    .catch(() => import(/* @vite-ignore */ /* webpackIgnore: true */ retryUrl))
    .catch((cause) => Promise.reject(new VeilrayError("network", `the module ${name}.js did not load`, { cause })));
  download.catch(() => failedDownloads.add(name));
  return download;
}
