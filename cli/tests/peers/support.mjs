// Profiles in a temporary directory, and the binary on them.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

export const toolquay = join(process.env.BIN, "toolquay");
export const directory = mkdtempSync(join(tmpdir(), "toolquay-"));
after(() => rmSync(directory, { recursive: true }));

let written = 0;
export function write(content) {
  const path = join(directory, `${written++}.json`);
  writeFileSync(path, JSON.stringify(content));
  return path;
}

/** The arguments for a profile with every operation of a document. No backend is ever called. */
export function profile(document, spec = {}) {
  const backend = { name: "api", endpoint: "http://api.invalid", openapi: { inline: "-" }, include: [{}] };
  const manifest = write({
    apiVersion: "toolquay.dev/v1alpha1",
    kind: "McpProfile",
    metadata: { name: "api" },
    spec: { backends: [backend], ...spec },
  });
  return ["-f", manifest, "--document", `api=${document}`];
}

export const run = (...args) =>
  execFileSync(toolquay, args, { encoding: "utf8", maxBuffer: Infinity, stdio: "pipe" });
