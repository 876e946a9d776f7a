// Validates the public API's arguments, and converts them for the worker.

import { VeilrayError } from "./error.js";

/**
 * Copies `data`, since posting a view would clone its whole buffer.
 * @param {ArrayBuffer | ArrayBufferView} data
 */
export function copyBytes(data) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
  if (getTypeTag(data) === "ArrayBuffer") return new Uint8Array(data).slice();
  throw createArgumentError(`expected bytes, and got ${getTypeTag(data)}`);
}

/**
 * Returns the worker's `ImageOptions`, and the blob to attach.
 * @param {import("./index.js").ImageSource} source
 * @param {import("./index.js").ImageOptions} options
 * @returns {[object, Blob]}
 */
export function parseImageArguments(source, { age, overrideAge = false, rotate = 0, invert = false }) {
  if (age !== undefined && !(typeof age === "number" && age >= 0 && age < 150)) throw createArgumentError("age must be a number of years, at least 0 and under 150");
  if (typeof overrideAge !== "boolean") throw createArgumentError("overrideAge must be a boolean");
  if (![0, 90, 180, 270].includes(rotate)) throw createArgumentError("rotate must be 0, 90, 180 or 270");
  const options = { age, override_age: overrideAge, transform: { orientation: { quarter_turns: rotate / 90, invert } } };
  if (["Blob", "File"].includes(getTypeTag(source))) return [options, /** @type {Blob} */ (source)];
  if (ArrayBuffer.isView(source) || getTypeTag(source) === "ArrayBuffer") return [options, new Blob([copyBytes(/** @type {ArrayBuffer} */ (source))])];
  const pixels = /** @type {ImageData} */ (getTypeTag(source).includes("Canvas") ? readCanvas(/** @type {OffscreenCanvas} */ (source)) : source);
  if (pixels?.data?.length !== 4 * pixels?.width * pixels?.height || pixels.data.BYTES_PER_ELEMENT !== 1) {
    throw createArgumentError(`expected a File, a Blob, bytes, ImageData or a canvas, and got ${getTypeTag(source)}`);
  }
  return [{ ...options, raw_dimensions: [pixels.width, pixels.height] }, new Blob([pixels.data])];
}

/**
 * Reads through a second canvas, since `canvas` may not have a 2D context.
 * @param {OffscreenCanvas} canvas
 */
function readCanvas(canvas) {
  try {
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(canvas.width, canvas.height).getContext("2d"));
    context.drawImage(canvas, 0, 0);
    return context.getImageData(0, 0, canvas.width, canvas.height);
  } catch (cause) {
    throw new VeilrayError("invalid_argument", "this canvas is empty, or shows an image from another origin", { cause });
  }
}

/**
 * Unlike `instanceof`, this works across realms.
 * @param {unknown} value
 */
function getTypeTag(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** @param {string} message */
function createArgumentError(message) {
  return new VeilrayError("invalid_argument", message);
}
