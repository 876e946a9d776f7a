// WebAssembly is embedded in JavaScript modules as base64 of gzip, so that bundlers need no configuration.

/** @param {string} base64 */
export function decodeBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Blob([bytes]);
}

/** @param {{ binary: string }} module */
export async function compileBinary({ binary }) {
  const stream = decodeBase64(binary).stream().pipeThrough(new DecompressionStream("gzip"));
  return WebAssembly.compile(await new Response(stream).arrayBuffer());
}
