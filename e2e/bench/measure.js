// Medians of timed work.

export const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median milliseconds of that many runs. */
export async function measureMedianMs(runs, work) {
  const times = [];
  for (let run = 0; run < runs; run++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return getMedian(times);
}
