// The benchmark's figures as Markdown tables. What needs an absent peer shows as a dash.

const formatNumber = (value) => (Number.isFinite(value) ? value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 }) : "-");
const unit = (name, divisor = 1) => (value) => (Number.isFinite(value) ? formatNumber(value / divisor) + name : "-");
const ms = unit(" ms");
const seconds = unit(" s", 1e3);
const times = unit("×");
const kB = unit(" kB", 1e3);
const MB = unit(" MB", 1e6);
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
const sumStages = (stages, key) => stages.reduce((sum, stage) => sum + stage[key], 0);

function formatTable(title, header, rows) {
  const line = (cells) => `| ${cells.join(" | ")} |`;
  return [`## ${title}`, "", line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}

/** Each comparison with a peer: its name, our figure, the peer's name and figure, and their format. */
export function listComparisons({ tenseal, seal, node_seal, one, two, avx2, verdicts, page, logistic, fits, package: { "pneumonia-28": client } }) {
  const single = one["pneumonia-28"];
  const light = two["pneumonia-28"];
  return [
    [`Evaluation, one thread, ${single.instructions}`, single.evaluate_ms, "SEAL, packed by hand", seal?.evaluate_ms, ms],
    ...(avx2 ? [["Evaluation, one thread, AVX2", avx2.evaluate_ms, "SEAL, packed by hand", seal?.evaluate_ms, ms]] : []),
    ["Evaluation, two threads", light.evaluate_ms, "TenSEAL", tenseal?.evaluate_ms, ms],
    ["Evaluation, for each image of a cohort", 1e3 / light.images_per_second, "TenSEAL", tenseal?.evaluate_ms, ms],
    ["Evaluation at 128x128 (pneumonia)", two.pneumonia.evaluate_ms, "TenSEAL at 28x28", tenseal?.evaluate_ms, ms],
    ["What verdict-only adds, two threads", verdicts["pneumonia-28"].evaluate_ms - light.evaluate_ms, "TenSEAL's evaluation", tenseal?.evaluate_ms, ms],
    ["First visit in Chromium, keys included", page["pneumonia-28"].first_ms, "TenSEAL's evaluation alone", tenseal?.evaluate_ms, ms],
    ["Keys", light.key_bytes, "node-seal", node_seal?.key_bytes, MB],
    ["Query and answer", light.query_bytes + light.answer_bytes, "TenSEAL", tenseal?.query_bytes + tenseal?.answer_bytes, kB],
    ["Making keys in WebAssembly", client.keygen_ms, "node-seal", node_seal?.keygen_ms, ms],
    ["Encrypting in WebAssembly, from a PNG", client.encrypt_ms, "node-seal, from numbers", node_seal?.encrypt_ms, ms],
    ["An epoch of fitting 891 rows, over HTTP", fits[0].remote.epoch_ms, "TenSEAL, a row to a ciphertext", logistic?.epoch_ms, ms],
  ];
}

export function formatReport(figures) {
  const { one, two, cohort } = figures;
  const perModel = (title, header, cells) => formatTable(title, ["Model", ...header], Object.keys(two).map((name) => [`\`${name}\``, ...cells(name)]));
  const stages = (name) =>
    formatTable(`Stages of \`${name}\`, one thread`, ["Stage", "Time", "Share", "Transforms", "NTT floor, of its time"], [
      ...one[name].stages.map((stage) => [stage.name, ms(stage.ms), formatPercent(stage.ms / sumStages(one[name].stages, "ms")), formatNumber(stage.transforms), formatPercent(stage.floor_ms / stage.ms)]),
    ]);
  const { cohort: batch, images_per_second, images } = two["pneumonia-28"];
  const runs = [...Object.values(one), ...Object.values(two), ...Object.values(figures.verdicts)];
  return [
    `${figures.processor}, ${one.pneumonia.instructions}. One transform takes ${formatNumber(one["pneumonia-28"].transform_us)} µs at degree 8,192. ` +
      `${formatPercent(Math.min(...runs.map(({ matching, compared }) => matching / compared)))} of results matched plain. ` +
      `The server starts in ${ms(figures.start_ms)}. The page and the command line were given ${figures.image}.`,
    formatTable("Beside the peers", ["`pneumonia-28`", "Veilray", "Peer", "Its figure", "Ratio"],
      listComparisons(figures).map(([name, ours, peer, theirs, format]) => [name, format(ours), peer, format(theirs), times(theirs / ours)])),
    perModel("The engine", ["Loading", "One thread", "NTT floor, of that", "Two threads", "Gain", "Keys", "Query", "Answer"], (name) => [
      ms(two[name].load_ms), ms(one[name].evaluate_ms), formatPercent(sumStages(one[name].stages, "floor_ms") / sumStages(one[name].stages, "ms")),
      ms(two[name].evaluate_ms), times(one[name].evaluate_ms / two[name].evaluate_ms),
      MB(two[name].key_bytes), kB(two[name].query_bytes), kB(two[name].answer_bytes),
    ]),
    stages("pneumonia-28"),
    stages("pneumonia"),
    formatTable(`A cohort of ${formatNumber(images)}`, ["`pneumonia-28`", "Figure"], [
      ["Evaluation", `${ms(batch.evaluate_ms)}, or ${formatNumber(images_per_second)} images a second`],
      ["With keys, encryption and decryption", seconds(batch.end_to_end_ms)],
      ["Keys, query and answer", `${MB(batch.key_bytes)}, ${MB(batch.query_bytes)} and ${kB(batch.answer_bytes)}`],
      ["`veilray predict` on PNG files: plain, encrypted, with a server", [cohort.plain_ms, cohort.local_ms, cohort.remote_ms].map(seconds).join(", ")],
      ["The package on the same files", seconds(cohort.package_ms)],
    ]),
    formatTable("Verdict-only", ["Model", "Evaluation, two threads", "Making keys", "Keys", "Keys in memory", "Answer"],
      Object.entries(figures.verdicts).map(([name, run]) => [`\`${name}\``, ms(run.evaluate_ms), seconds(run.keygen_ms), MB(run.key_bytes), MB(run.key_memory_bytes), kB(run.answer_bytes)])),
    `In Chromium, verdict-only \`pneumonia-28\` takes ${seconds(figures.verdict_page.first_ms)} for the first image, and ${ms(figures.verdict_page.later_ms)} for later ones.`,
    formatTable("Fitting a table", ["Rows by columns", "Upload", "Epoch", "Epoch over HTTP", "Whole command", "Over HTTP", "Weights, from plain"],
      figures.fits.map(({ columns, local, remote }) => [
        `${formatNumber(local.rows)} by ${columns}`, ...[local.upload_ms, local.epoch_ms, remote.epoch_ms].map(ms),
        ...[local.whole_ms, remote.whole_ms].map(seconds), Math.max(local.weight_error, remote.weight_error).toFixed(4),
      ])),
    perModel("In Chromium", ["Usable after", "First image", "Later images", "First, slow", "Later, slow"], (name) => {
      const fast = figures.page[name];
      const slow = figures.slow_page[name];
      return [...[fast.usable_ms, fast.first_ms, fast.later_ms].map(ms), ...[slow.first_ms, slow.later_ms].map(seconds)];
    }),
    perModel("The package", ["Keys", "Encryption", "First `classify`", "Later"], (name) =>
      ["keygen_ms", "encrypt_ms", "first_ms", "later_ms"].map((key) => ms(figures.package[name][key]))),
    perModel("HTTP and the command line", ["All keys", "One query", "`predict`", "`predict --server`"], (name) =>
      [figures.package[name].http_keys_ms, figures.package[name].http_query_ms, figures.command[name].local_ms, figures.command[name].remote_ms].map(ms)),
    formatTable("Large DICOM files, with `chest14`", ["File", "First in Chromium", "Later", "`predict`", "`predict --server`"],
      Object.entries(figures.dicom).map(([name, file]) => [name, ...[file.first_ms, file.later_ms, file.local_ms, file.remote_ms].map(ms)])),
  ].join("\n\n");
}
