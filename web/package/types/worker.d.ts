// What the worker's script uses of wasm-bindgen's loaders.

interface Bindings {
  (options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
  runCommand(handle: number, command: unknown, host: object): Promise<unknown[]>;
}

declare function loadCore(): Bindings;
declare function loadDecoders(): Bindings;
declare function loadComparison(): Bindings;
