// Runs the scripts in `peers`, and installs their libraries under `toolsDirectory`.

import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";

const runProgram = (program, args) => execFileSync(program, args, { stdio: ["ignore", "pipe", "inherit"] });

export function createPeers(scriptDirectory, toolsDirectory) {
  const runPython = (script, ...args) => {
    runProgram("python3", ["-m", "venv", toolsDirectory]);
    runProgram(join(toolsDirectory, "bin/pip"), ["install", "--quiet", "--disable-pip-version-check", "tenseal==0.3.18", "numpy"]);
    return JSON.parse(runProgram(join(toolsDirectory, "bin/python"), ["-B", join(scriptDirectory, script), ...args]));
  };
  return {
    tenseal: () => runPython("tenseal_encconvnet.py", "--threads", "2"),
    seal: () => runPython("seal_tuned.py"),
    logistic: () => runPython("tenseal_logistic.py"),
    nodeSeal() {
      const script = "node_seal_client.mjs";
      runProgram("npm", ["install", "--silent", "--prefix", toolsDirectory, "node-seal@7"]);
      copyFileSync(join(scriptDirectory, script), join(toolsDirectory, script));
      return JSON.parse(runProgram(process.execPath, [join(toolsDirectory, script)]));
    },
  };
}
