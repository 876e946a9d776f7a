// A thread that lets some processes run for a quarter of the time. Chromium's own throttle spares workers,
// which is where the keys are made.

import { workerData } from "node:worker_threads";

const { processes, released } = workerData;
// Signals take time too, so stopping for three times as long would slow a loop only 3.6 times.
const RUNNING_MS = 2;
const STOPPED_MS = 6.7;

function signal(name) {
  for (const id of processes) {
    try {
      process.kill(id, name);
    } catch {
      // It has ended.
    }
  }
}

while (Atomics.wait(released, 0, 0, RUNNING_MS) === "timed-out") {
  signal("SIGSTOP");
  Atomics.wait(released, 0, 0, STOPPED_MS);
  signal("SIGCONT");
}
