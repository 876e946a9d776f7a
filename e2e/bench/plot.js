// The ratios to the peers, as SVG.

import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import { listComparisons } from "./report.js";

export function drawPlot(figures) {
  const all = listComparisons(figures).map(([name, ours, peer, theirs]) => ({ name: `${name}\nagainst ${peer}`, ratio: theirs / ours }));
  const rows = all.filter(({ ratio }) => ratio > 0);
  const label = ({ ratio }) => `${ratio.toLocaleString("en", { maximumSignificantDigits: 3 })}×`;
  const svg = Plot.plot({
    document: parseHTML("<html></html>").document,
    width: 800,
    height: 70 + 34 * rows.length,
    marginLeft: 290,
    marginRight: 60,
    marginBottom: 40,
    
    x: { type: "log", label: "Times faster or smaller", ticks: [1, 10, 100, 1e3, 1e4], tickFormat: ",", grid: true },
    y: { label: null, domain: rows.map(({ name }) => name), tickSize: 0 },
    marks: [
      Plot.barX(rows, { x1: 1, x2: "ratio", y: "name", fill: "#2a6f97", insetTop: 5, insetBottom: 5 }),
      Plot.text(rows, { x: "ratio", y: "name", text: label, textAnchor: "start", dx: 5 }),
    ],
  });
  svg.setAttribute("style", "background: white; color: black; font-size: 12px");
  svg.setAttribute("xmlns", "http://www.w3.org/2000/svg");
  return `${svg.outerHTML}\n`;
}
