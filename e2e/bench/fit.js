// `veilray fit` on drawn tables: one of the peer's size, and two large ones.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runVeilray } from "../support/harness.js";
import { getMedian } from "./measure.js";

/** Rows before a fifth is held out, and columns. The first leaves the peer's 891 to fit on. */
const SIZES = [[1114, 15], [12_500, 30], [125_000, 30]];

function generateTable(rows, columns) {
  const names = Array.from({ length: columns }, (_, column) => `x${column}`);
  const row = () => {
    const cells = names.map(() => Math.random() - 0.5);
    return [...cells.map((cell) => cell.toFixed(4)), Number(cells[0] - cells[1] > 2 * (Math.random() - 0.5))];
  };
  return [[...names, "y"], ...Array.from({ length: rows }, row)].join("\n");
}

/** For each size: the run with the median epoch, in one process and against a server. */
export function timeFits(server, tempDirectory) {
  return SIZES.map(([rows, columns]) => {
    const path = join(tempDirectory, "table.csv");
    writeFileSync(path, generateTable(rows, columns));
    const runFit = (flags) => {
      const start = performance.now();
      const { rows, epoch_ms, upload_ms, weight_error } = runVeilray("fit", path, "--target", "y", "--no-balance", "--out", join(tempDirectory, "fit.json"), ...flags);
      return { rows, epoch_ms, upload_ms, weight_error, whole_ms: performance.now() - start };
    };
    const selectMedianRun = (...flags) => {
      const runs = Array.from({ length: rows < 20_000 ? 5 : 1 }, () => runFit(flags));
      return runs.find(({ epoch_ms }) => epoch_ms === getMedian(runs.map((run) => run.epoch_ms)));
    };
    return { columns, local: selectMedianRun(), remote: selectMedianRun("--server", server) };
  });
}
