import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["tests/browser/*", "tests/sdk/*"], languageOptions: { globals: globals.node } },
  { files: ["src/console/*"], languageOptions: { globals: globals.browser } },
];
