import { copyBytes, parseImageArguments } from "./arguments.js";
import { Handle } from "./rpc.js";
import { loadModule, retryFailedModules } from "./modules.js";

/** @typedef {import("./index.js").Keys} Api */

/** @type {typeof import("./index.js").generateKeys} */
export function generateKeys(manifest) {
  return openKeys("generateKeys", manifest);
}

/** @type {typeof import("./index.js").loadKeys} */
export function loadKeys(key) {
  return openKeys("loadKeys", key);
}

/**
 * @param {string} command
 * @param {ArrayBuffer | ArrayBufferView} data
 */
async function openKeys(command, data) {
  const bytes = copyBytes(data);
  const handle = new Handle();
  loadModule("decoders");
  try {
    return new Keys(handle, (await handle.call(command, [bytes]))[0]);
  } catch (error) {
    await handle.close();
    throw error;
  } finally {
    bytes.fill(0);
  }
}

/** @implements {Api} */
class Keys {
  #handle;
  /**
   * The patient's age for each query that `encrypt` made, by the query's digest.
   * @type {Map<string, number | null>}
   */
  #ages = new Map();

  /**
   * @param {Handle} handle
   * @param {string} id
   */
  constructor(handle, id) {
    this.#handle = handle;
    this.id = id;
    handle.setOwner(this);
  }

  /** @type {Api["evaluationKeys"]} */
  async evaluationKeys({ signal } = {}) {
    retryFailedModules();
    return (await this.#handle.call("exportEvaluationKeys", [], { signal })).slice(1);
  }

  /** @type {Api["publicKey"]} */
  async publicKey() {
    return (await this.#handle.call("exportPublicKey"))[1];
  }

  /** @type {Api["secretKey"]} */
  async secretKey() {
    return (await this.#handle.call("exportSecretKey"))[1];
  }

  /** @type {Api["encrypt"]} */
  async encrypt(source, options = {}) {
    const [imageOptions, blob] = parseImageArguments(source, options);
    retryFailedModules();
    const [[queryDigest, age], query] = await this.#handle.call({ encrypt: { options: imageOptions } }, [blob], { signal: options.signal });
    this.#ages.set(queryDigest, age);
    return query;
  }

  /** @type {Api["decrypt"]} */
  async decrypt(answer, { query } = {}) {
    const messages = query === undefined ? [answer] : [answer, query];
    const [[queryDigest, result]] = await this.#handle.call("decrypt", messages.map(copyBytes));
    return { ...result, age: this.#ages.get(queryDigest) ?? null, query: queryDigest };
  }

  close() {
    this.#ages.clear();
    return this.#handle.close();
  }
}
