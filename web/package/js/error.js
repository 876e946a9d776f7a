export class VeilrayError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {{ cause?: unknown }} [options]
   */
  constructor(code, message, options) {
    super(message, options);
    this.name = code === "aborted" ? "AbortError" : "VeilrayError";
    this.code = code;
  }
}
