import type { WorkerMessage } from "../rpc.js";
import type { ModuleName } from "../modules.js";

interface Host {
  modelList: Promise<WorkerMessage>;
  model: string | null;
  runCommand(command: WorkerMessage, onEvent: (event: WorkerMessage) => void, signal: AbortSignal): Promise<WorkerMessage>;
  emit(name: string, detail: WorkerMessage): void;
  getSampleImage(): Promise<Blob>;
  loadModule(name: ModuleName): Promise<unknown>;
  retryFailedModules(): void;
  setToken(token: string): void;
}

interface App {
  openFiles(files: Blob[], paths: string[]): void;
  getMaxFileCount(): number;
  unmount(): void;
}

export default function init(options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
export function mount(root: Element, host: Host): App;
export const style: string;
export const binary: string;
