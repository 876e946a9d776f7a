// What a hostile server or a faulty link can do to an answer. The layout is that of docs/wire-format.md.

import { blake3 } from "@noble/hashes/blake3.js";

const CHECKSUM_BYTES = 32;
/** The header, the plan's digest, the key id and the query's digest precede the accepted logit range. */
const RANGE_OFFSET = 6 + 32 + 16 + 32;

/**
 * Applies `edit` to a copy of `answer`, and recomputes the checksum.
 * @param {Buffer} answer
 * @param {(content: Buffer) => void} edit
 * @returns {Buffer}
 */
function rewriteAnswer(answer, edit) {
  const content = Buffer.from(answer.subarray(0, -CHECKSUM_BYTES));
  edit(content);
  return Buffer.concat([content, blake3(content)]);
}

/**
 * For each error code, a function that changes a correct answer into one that a client rejects with that code.
 * @type {Record<string, (answer: Buffer) => Buffer>}
 */
export const ANSWER_FAULTS = {
  damaged_message: (answer) => Buffer.from(answer).fill(0, answer.length - CHECKSUM_BYTES),
  // Zero is a reduced residue, so the ciphertext still parses.
  check_failed: (answer) => rewriteAnswer(answer, (content) => content.fill(0, content.length - 15)),
  out_of_range: (answer) =>
    rewriteAnswer(answer, (content) => {
      content.writeDoubleLE(1000, RANGE_OFFSET);
      content.writeDoubleLE(1001, RANGE_OFFSET + 8);
    }),
};
