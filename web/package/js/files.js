/**
 * Lists each dropped or pasted file with its path, recursing into directories until the count exceeds `maxCount`.
 * @param {DataTransfer} transfer
 * @param {number} maxCount
 * @returns {Promise<[File, string][]>}
 */
export async function listTransferredFiles(transfer, maxCount) {
  /** @type {[File, string][]} */
  const files = [];
  /** @type {FileSystemEntry[]} */
  const entries = [];
  // The items expire when the event handler returns, so all are read before the first `await`.
  for (const item of transfer.items) {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    if (entry?.isDirectory) entries.push(entry);
    else if (file) files.push([file, file.name]);
  }
  for (const entry of entries) {
    if (files.length > maxCount) break;
    if (entry.isFile) {
      files.push([await new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle)), entry.fullPath.slice(1)]);
      continue;
    }
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length > 0; ) entries.push(...batch);
  }
  return files;
}
