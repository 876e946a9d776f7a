// `classifyAll`: feeds an iterable of images to the worker's batch queue, and yields its outcomes in order.

import { parseImageArguments } from "./arguments.js";
import { Handle } from "./rpc.js";
import { VeilrayError } from "./error.js";

/** @typedef {import("./index.js").Item} Item */

/**
 * @param {Handle} client
 * @param {Iterable<Item> | AsyncIterable<Item>} images
 * @param {import("./index.js").ClassifyAllOptions} options
 * @param {import("./rpc.js").RunOptions} runOptions
 * @returns {AsyncGenerator<import("./index.js").Outcome, void>}
 */
export async function* classifyAll(client, images, options, runOptions) {
  if (ArrayBuffer.isView(images) || ![Symbol.iterator, Symbol.asyncIterator].some((key) => typeof images === "object" && key in Object(images))) {
    throw new VeilrayError("invalid_argument", "images must be an iterable or an async iterable of images");
  }
  const disableCohorts = Boolean(options.singly);
  const batch = new Handle(client.transport, client);
  let index = 0;

  /**
   * @param {boolean} flush Whether to send the waiting inputs even if they do not fill a cohort.
   * @returns {AsyncGenerator<import("./index.js").Outcome, void>}
   */
  async function* takeOutcomes(flush) {
    for (;;) {
      const [outcome] = await batch.call({ nextOutcome: { flush } }, [], runOptions);
      if (!outcome) return;
      yield outcome.Ok ? { index, result: outcome.Ok } : { index, error: new VeilrayError(outcome.Err.code, outcome.Err.message) };
      index++;
    }
  }

  /** @type {unknown[]} */
  const iteratorErrors = [];
  /** Defers the iterator's error until the images before it have their outcomes. */
  async function* readImages() {
    try {
      yield* images;
    } catch (error) {
      iteratorErrors.push(error);
    }
  }

  try {
    await batch.call({ openBatch: { client_handle: client.id, model: options.model, disable_cohorts: disableCohorts } }, [], runOptions);
    for await (const item of readImages()) {
      await batch.call(...createPushCommand(item, options), runOptions);
      yield* takeOutcomes(disableCohorts);
    }
    yield* takeOutcomes(true);
  } finally {
    await batch.close();
  }
  if (iteratorErrors.length > 0) throw iteratorErrors[0];
}

/**
 * Returns the command that queues `item`, and its attachments. An invalid item is queued as a failure.
 * @param {Item} item
 * @param {import("./index.js").ImageOptions} defaultOptions
 * @returns {[object, Blob[]]}
 */
function createPushCommand(item, defaultOptions) {
  const { image: source, ...itemOptions } = item && typeof item === "object" && "image" in item ? item : { image: item };
  try {
    const [options, blob] = parseImageArguments(source, { ...defaultOptions, ...itemOptions });
    return [{ pushImage: { options } }, [blob]];
  } catch (error) {
    if (!(error instanceof VeilrayError)) throw error;
    return [{ pushFailure: { code: error.code, message: error.message } }, []];
  }
}
