import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const browserScripts = ["gateway/observe/src/status/**"];

export default defineConfig(
  globalIgnores(["target/", ".tools/", "gateway/templates/"]),
  js.configs.recommended,
  { files: browserScripts, languageOptions: { globals: globals.browser } },
  { ignores: browserScripts, languageOptions: { globals: globals.node } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
