// Files as patients bring them, all made from the sample.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { SAMPLE } from "./harness.js";

export function writeTestFile(path, bytes) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
  return path;
}

/** The sample on a canvas of that size, drawn by `paint(context, image)`: as a PNG, and as grey pixels. */
export async function drawSample(page, [width, height], paint = (context, image) => context.drawImage(image, 0, 0)) {
  const { png, grey } = await page.evaluate(`(async () => {
    const canvas = Object.assign(document.createElement("canvas"), { width: ${width}, height: ${height} });
    const context = canvas.getContext("2d");
    const file = Uint8Array.fromBase64("${readFileSync(SAMPLE, "base64")}");
    (${paint})(context, await createImageBitmap(new Blob([file])));
    const grey = [...context.getImageData(0, 0, 224, 224).data].filter((_, at) => at % 4 === 0);
    return { png: canvas.toDataURL().split(",")[1], grey };
  })()`);
  return { png: Buffer.from(png, "base64"), grey: Buffer.from(grey) };
}

const encodeUint16s = (...values) => Buffer.from(Uint16Array.from(values).buffer);
const encodeUint32 = (value) => Buffer.from(Uint32Array.of(value).buffer);

/** Implicit little endian, with no preamble. `grey` is a square; without it, this is a report. */
export function buildDicom(grey, { age = "", view = "" } = {}) {
  const elements = [[0x08, 0x16, `1.2.840.10008.5.1.4.1.1.${grey ? "1" : "88.11"}\0`], [0x10, 0x10, "Doe^Jane"], [0x10, 0x1010, age], [0x18, 0x5101, view]];
  if (grey) {
    const side = encodeUint16s(Math.sqrt(grey.length));
    elements.push([0x28, 4, "MONOCHROME2 "], [0x28, 0x10, side], [0x28, 0x11, side], [0x28, 0x100, encodeUint16s(8)], [0x7fe0, 0x10, grey]);
  }
  return Buffer.concat(elements.flatMap(([group, element, value]) => [encodeUint16s(group, element), encodeUint32(value.length), Buffer.from(value)]));
}

/** Stored, not compressed. */
export function buildZip(files) {
  const entries = [];
  const centralDirectory = [];
  for (const [path, bytes] of Object.entries(files)) {
    const name = Buffer.from(path);
    const offset = Buffer.concat(entries).length;
    const fields = [encodeUint16s(20, 0, 0, 0, 33), encodeUint32(crc32(bytes)), encodeUint32(bytes.length), encodeUint32(bytes.length), encodeUint16s(name.length, 0)];
    entries.push(encodeUint32(0x04034b50), ...fields, name, bytes);
    centralDirectory.push(encodeUint32(0x02014b50), encodeUint16s(20), ...fields, encodeUint16s(0, 0, 0, 0, 0), encodeUint32(offset), name);
  }
  const body = Buffer.concat(entries);
  const index = Buffer.concat(centralDirectory);
  const count = Object.keys(files).length;
  return Buffer.concat([body, index, encodeUint32(0x06054b50), encodeUint16s(0, 0, count, count), encodeUint32(index.length), encodeUint32(body.length), encodeUint16s(0)]);
}
