import { parseImageArguments } from "./arguments.js";
import { classifyAll } from "./batch.js";
import { Handle } from "./rpc.js";
import { createTransport } from "./http.js";
import { loadModule, retryFailedModules } from "./modules.js";

/** @typedef {import("./index.js").Client} Api */

/** @type {typeof import("./index.js").connect} */
export async function connect(server, options = {}) {
  const client = new Client(new Handle(createTransport(server, options)));
  try {
    await client.models(options);
  } catch (error) {
    await client.close();
    throw error;
  }
  return client;
}

/**
 * @param {import("./index.js").ClassifyOptions | undefined} options
 * @returns {import("./rpc.js").RunOptions}
 */
function createRunOptions(options) {
  /** @param {import("./rpc.js").WorkerMessage} event */
  const onEvent = ([json]) => {
    const { progress } = JSON.parse(json);
    if (progress) options?.onProgress?.(progress);
  };
  return { signal: options?.signal, onEvent };
}

/** @implements {Api} */
class Client {
  #handle;

  /** @param {Handle} handle */
  constructor(handle) {
    this.#handle = handle;
    handle.setOwner(this);
  }

  /** @type {Api["models"]} */
  async models({ signal } = {}) {
    /** @type {[import("./index.js").Model[], ...unknown[]]} */
    const [models] = await this.#handle.call("listModels", [], { signal });
    loadModule("decoders");
    if (models.some((model) => model.verdict_only)) loadModule("comparison");
    return models;
  }

  /** @type {Api["classify"]} */
  async classify(source, options) {
    const [imageOptions, blob] = parseImageArguments(source, options ?? {});
    retryFailedModules();
    return (await this.#handle.call({ classify: { model: options?.model, options: imageOptions } }, [blob], createRunOptions(options)))[0];
  }

  /** @type {Api["classifyAll"]} */
  async *classifyAll(images, options) {
    retryFailedModules();
    yield* classifyAll(this.#handle, images, { ...options }, createRunOptions(options));
  }

  /** @type {Api["prepare"]} */
  async prepare(model, { signal } = {}) {
    retryFailedModules();
    await this.#handle.call({ pregenerateKeys: { model } }, [], { signal });
  }

  /** @type {Api["manifest"]} */
  async manifest(model, { signal } = {}) {
    return (await this.#handle.call({ fetchManifest: { model } }, [], { signal }))[1];
  }

  close() {
    return this.#handle.close();
  }
}
