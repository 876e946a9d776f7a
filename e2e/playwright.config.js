import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";

// With no such browser on the PATH, Playwright takes its own.
const findOnPath = (name) => process.env.PATH.split(delimiter).map((directory) => join(directory, name)).find(existsSync);
const firefox = findOnPath("firefox-esr");

export default defineConfig({
  testDir: "specs",
  timeout: 120_000,
  expect: { timeout: 30_000 },
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  projects: [
    { name: "chromium", use: { launchOptions: { executablePath: findOnPath("chromium") } } },
    {
      name: "firefox",
      testMatch: ["page.spec.js", "files.spec.js", "age.spec.js"],
      use: { browserName: "firefox", channel: firefox && "moz-firefox", launchOptions: { executablePath: firefox } },
    },
  ],
});
