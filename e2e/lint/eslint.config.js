import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["e2e/test-results"] },
  js.configs.recommended,
  { files: ["e2e/**", "web/package/examples/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  { files: ["web/package/js/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["web/package/worker.js"],
    languageOptions: { globals: { ...globals.worker, loadCore: "readonly", loadDecoders: "readonly", loadComparison: "readonly" } },
  },
];
