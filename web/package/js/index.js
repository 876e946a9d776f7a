export { connect } from "./client.js";
export { VeilrayError } from "./error.js";
export { generateKeys, loadKeys } from "./keys.js";
