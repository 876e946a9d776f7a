// A second client, written from docs/wire-format.md alone. It is slow and keeps no secret: it only proves the page.

import { randomBytes, randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { blake3 } from "@noble/hashes/blake3.js";
import { test } from "@playwright/test";
import { ROOT, Site, expectLogitsMatch, runVeilray } from "../support/harness.js";
import { buildDicom, writeTestFile } from "../support/image-files.js";

const N = 8192;
const table = readFileSync(join(ROOT, "docs/wire-format.md"), "utf8").match(/^n8192\n([^n]*)/m)[1];
const PRIMES = table.trim().split(/\s+/).map((pair) => pair.split(":").map(Number));

const range = (count, item) => Array.from({ length: count }, (_, index) => item(index));
const multiplyMod = (a, b, q) => ((((a >>> 15) * b) % q) * 32768 + (a & 32767) * b) % q;
const powerMod = (base, exponent, q) => (exponent ? multiplyMod(powerMod(multiplyMod(base, base, q), exponent >>> 1, q), exponent & 1 ? base : 1, q) : 1);
const REVERSED = range(N, (index) => parseInt([...index.toString(2).padStart(13, "0")].reverse().join(""), 2));
const ROOTS = PRIMES.map(([q, root]) => REVERSED.map((exponent) => powerMod(root, exponent, q)));

/** The values at root^(2 rev(i) + 1), modulo prime number `l`. */
function computeNtt(coefficients, l) {
  const [q] = PRIMES[l];
  const values = coefficients.map((coefficient) => ((coefficient % q) + q) % q);
  for (let blocks = 1, half = N / 2; half >= 1; blocks *= 2, half /= 2) {
    for (let index = 0; index < N; index++) {
      if (index & half) continue;
      const twisted = multiplyMod(values[index + half], ROOTS[l][blocks + Math.floor(index / (2 * half))], q);
      [values[index], values[index + half]] = [(values[index] + twisted) % q, (values[index] + q - twisted) % q];
    }
  }
  return values;
}

function* chacha12(seed, nonce) {
  const turn = (word, bits) => (word << bits) | (word >>> (32 - bits));
  for (let block = 0; ; block++) {
    const start = new Uint32Array(Uint8Array.from([...Buffer.from("expand 32-byte k"), ...seed, ...new Uint8Array(16)]).buffer);
    [start[12], start[14]] = [block, nonce];
    const x = start.slice();
    for (let step = 0; step < 48; step++) {
      const [a, b, c, d] = range(4, (row) => 4 * row + ((step + (step & 4 ? row : 0)) % 4));
      for (const [p, r, s, bits] of [[a, b, d, 16], [c, d, b, 12], [a, b, d, 8], [c, d, b, 7]]) {
        x[p] += x[r];
        x[s] = turn(x[s] ^ x[p], bits);
      }
    }
    yield* x.map((word, index) => (word + start[index]) & (2 ** 30 - 1));
  }
}

function expandSeed(seed, d, l) {
  const words = chacha12(seed, 256 * d + l);
  const below = (word) => (word < PRIMES[l][0] ? word : below(words.next().value));
  return range(N, () => words.next().value).map(below);
}

const encodeVarint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...encodeVarint(value >>> 7)]);
const encodeMessage = (kind, ...fields) => ((head) => Buffer.concat([head, blake3(head)]))(Buffer.concat(["VRAY", [1, kind], ...fields].map((field) => Buffer.from(field))));

function packResidues(residues) {
  const bytes = Buffer.alloc((residues.length * 30) / 8 + 6);
  residues.forEach((residue, index) => bytes.writeUIntLE(bytes[(index * 30) >>> 3] + residue * 2 ** ((index * 30) & 7), (index * 30) >>> 3, 5));
  return Buffer.concat([Buffer.from(encodeVarint(bytes.length - 6)), bytes.subarray(0, -6)]);
}

function createReader(message) {
  let index = 6;
  const take = (count) => message.subarray(index, (index += count));
  const int = () => ((byte) => (byte < 128 ? byte : byte - 128 + 128 * int()))(take(1)[0]);
  const bytes = () => take(int());
  const residues = () => {
    const padded = Buffer.concat([bytes(), Buffer.alloc(6)]);
    return range(((padded.length - 6) * 8) / 30, (index) => Math.floor(padded.readUIntLE((index * 30) >>> 3, 5) / 2 ** ((index * 30) & 7)) % 2 ** 30);
  };
  return { take, int, bytes, residues, f64: () => take(8).readDoubleLE(), list: (item) => range(int(), item) };
}

function parseManifest(message) {
  const { take, int, bytes, f64, list } = createReader(message);
  const option = list;
  const floats = () => take(4 * int());
  // All before the keys is passed over.
  [bytes(), take(32), int(), int(), int(), int() && [floats(), floats()], int(), option(() => [int(), take(32)]), int(), list(bytes), list(f64)];
  [bytes(), bytes(), option(() => take(2)), bytes(), bytes(), list(() => [range(4, int), option(f64)]), option(() => [take(16), int()])];
  option(() => [floats(), list(bytes), bytes(), take(8)]);
  return {
    keys: list(() => ({ rotation: option(int)[0], level: take(1)[0], special: take(1)[0], width: take(1)[0] })),
    query: list(() => ({ level: int(), scale: f64(), slots: list(int) })),
    answer: { scale: f64(), period: int(), outputs: list(int) },
    mode: int(),
  };
}

/** The real part of zeta^(5^slot * exponent), for a vector of length n. */
function createCosineTable(n) {
  const orbit = range(n, (slot) => powerMod(5, slot, 4 * n));
  const cosine = range(4 * n, (step) => Math.cos((Math.PI * step) / (2 * n)));
  return (slot, exponent) => cosine[(orbit[slot] * exponent) % (4 * n)];
}

const sampleBinomial = () => [...randomInt(2 ** 21).toString(2)].filter((bit) => bit === "1").length;

/** Over `level` primes: -a t + e + extra(l, i), where t and the extra are transformed. */
function encryptPolynomial(seed, d, level, t, extra) {
  const noise = range(N, () => sampleBinomial() - sampleBinomial());
  return range(level, (l) => {
    const [q] = PRIMES[l];
    const e = computeNtt(noise, l);
    return expandSeed(seed, d, l).map((a, index) => (q - multiplyMod(a, t[l][index], q) + multiplyMod((e[index] + extra(l, index)) % q, 2 ** 32 % q, q)) % q);
  }).flat();
}

function generateEvaluationKey({ rotation, level, special, width }, secret, s) {
  const seed = randomBytes(32);
  const rotatedSecret = [];
  const galois = powerMod(5, N / 2 - (rotation ?? 0), 2 * N);
  secret.forEach((coefficient, index) => (rotatedSecret[(index * galois) % N] = (index * galois) % (2 * N) < N ? coefficient : -coefficient));
  const t = range(level + special, (l) => computeNtt(rotatedSecret, l));
  const g = PRIMES.map(([q]) => PRIMES.slice(level, level + special).reduce((product, [prime]) => multiplyMod(product, prime % q, q), 1));
  const w = (l, index) => multiplyMod(s[l][index], rotation === undefined ? s[l][index] : 1, PRIMES[l][0]);
  const digit = (d) => encryptPolynomial(seed, d, level + special, t, (l, index) => (l < level && Math.floor(l / width) === d ? multiplyMod(g[l], w(l, index), PRIMES[l][0]) : 0));
  return [seed, packResidues(range(Math.ceil(level / width), digit).flat())];
}

function encrypt({ level, scale, slots }, input, s) {
  const n = slots.length;
  const seed = randomBytes(32);
  const cosine = createCosineTable(slots.length);
  const m = new Array(N).fill(0);
  for (let k = 0; k < 2 * n; k++) {
    m[(k * N) / (2 * n)] = Math.round((scale / n) * slots.reduce((sum, slot, j) => sum + (slot && input[slot - 1] * cosine(j, k)), 0));
  }
  const encoded = range(level, (l) => computeNtt(m, l));
  return [[0], seed, packResidues(encryptPolynomial(seed, 0, level, s, (l, index) => encoded[l][index]))];
}

function decrypt(message, { scale, period, outputs }, s) {
  const { take, residues } = createReader(message);
  take(32 + 16 + 32 + 1);
  const mask = residues();
  const body = residues();
  const [q, root] = PRIMES[0];
  const cosine = createCosineTable(period);
  const powers = range(2 * N, (exponent) => powerMod(root, exponent, q));
  const inverse = powerMod(multiplyMod(N, 2 ** 32 % q, q), q - 2, q);
  const coefficients = body.map((own, k) => {
    const term = (index) => multiplyMod(multiplyMod(mask[index], s[0][index], q), powers[(2 * N - (((2 * REVERSED[index] + 1) * k * N) / (2 * period)) % (2 * N)) % (2 * N)], q);
    const phase = (own + multiplyMod(range(N, term).reduce((sum, value) => (sum + value) % q), inverse, q)) % q;
    return (phase > q / 2 ? phase - q : phase) / scale;
  });
  return outputs.map((slot) => coefficients.reduce((sum, coefficient, k) => sum + coefficient * cosine(slot, k), 0));
}

test("a client written from the wire format's page gets the plain network's logits", async ({ browserName }, info) => {
  const site = new Site();
  await site.serve("--only", "modality");
  try {
    const base = `${site.backend}/v1/models/modality`;
    const id = randomBytes(16);
    const secret = range(N, () => randomInt(3) - 1);
    const send = async (path, method, body) => Buffer.from(await (await fetch(base + path, { method, body })).arrayBuffer());
    const manifest = await send("/manifest");
    const { keys, query, answer } = parseManifest(manifest);
    const binding = Buffer.concat([manifest.subarray(-32), id]);
    const s = range(PRIMES.length, (l) => computeNtt(secret, l));
    for (const [index, key] of keys.entries()) {
      await send(`/keys/${id.toString("hex")}/${index}`, "PUT", encodeMessage(2, binding, encodeVarint(index), ...generateEvaluationKey(key, secret, s)));
    }
    const pixels = Buffer.from(range(28 * 28, (index) => (index * 7) % 256));
    const ciphertexts = query.flatMap((spec) => encrypt(spec, [...pixels].map((pixel) => pixel / 255), s));
    const reply = await send(`/keys/${id.toString("hex")}/queries`, "POST", encodeMessage(3, binding, [query.length], ...ciphertexts));
    const file = writeTestFile(info.outputPath(browserName), buildDicom(pixels));
    expectLogitsMatch(decrypt(reply, answer, s), runVeilray("predict", file, "--model", "modality", "--plain").logits);
  } finally {
    site.stopServer();
  }
});
