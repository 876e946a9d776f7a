// `<veilray-scan>`: the patient's page, from `web/app`, in a shadow root.

import { listTransferredFiles } from "./files.js";
import { Handle } from "./rpc.js";
import { VeilrayError } from "./error.js";
import { createTransport } from "./http.js";
import { getSampleImage, loadModule, retryFailedModules } from "./modules.js";
import { compileBinary } from "./wasm.js";

const INSECURE_CONTEXT_MESSAGE =
  "this page did not arrive over a secure connection, so someone on the network could change it to copy the X-ray; " +
  "open it at an address that starts with https://";

/** @type {Promise<typeof import("./generated/app.js")> | undefined} */
let appPromise;

async function loadApp() {
  const app = await import("./generated/app.js");
  await app.default({ module_or_path: await compileBinary(app) });
  return app;
}

// Server-side rendering has no `customElements`.
if (globalThis.customElements && !customElements.get("veilray-scan")) {
  customElements.define(
    "veilray-scan",
    class extends HTMLElement {
      static observedAttributes = ["server", "model", "token"];
      #root = this.attachShadow({ mode: "open" });
      /** @type {AbortController | undefined} */
      #controller;
      /** @type {import("./index.js").ConnectOptions} */
      #options = {};

      connectedCallback() {
        this.disconnectedCallback();
        const { signal } = (this.#controller = new AbortController());
        this.#root.replaceChildren(document.createElement("slot"));
        this.#mountApp(signal).catch((error) => signal.aborted || this.#showError(error));
      }

      disconnectedCallback() {
        this.#controller?.abort();
        this.#controller = undefined;
      }

      /** @param {string} name @param {string | null} oldValue @param {string | null} newValue */
      attributeChangedCallback(name, oldValue, newValue) {
        if (name === "token") this.#options.token = newValue ?? undefined;
        else if (this.#controller && newValue !== oldValue) this.connectedCallback();
      }

      /** @param {AbortSignal} signal */
      async #mountApp(signal) {
        if (!isSecureContext) throw new VeilrayError("insecure_context", INSECURE_CONTEXT_MESSAGE);
        // A token that was typed for one server is not sent to another.
        const options = (this.#options = { token: this.getAttribute("token") ?? undefined });
        const handle = new Handle(createTransport(this.getAttribute("server") ?? "", options));
        signal.addEventListener("abort", () => handle.close());
        // The worker starts, and fetches the model list, while the app loads.
        const modelList = handle.runCommand(['"listModels"']);
        modelList.catch(() => {});
        const { mount, style } = await (appPromise ??= loadApp());
        signal.throwIfAborted();

        const sheet = new CSSStyleSheet();
        const container = document.createElement("div");
        sheet.replaceSync(style);
        this.#root.adoptedStyleSheets = [sheet];
        this.#root.replaceChildren(container);
        const app = mount(container, {
          modelList,
          model: this.getAttribute("model"),
          runCommand: (command, onEvent, signal) => handle.runCommand(command, { onEvent, signal }),
          emit: (name, [json]) => this.#emit(name, JSON.parse(json)),
          getSampleImage,
          loadModule,
          retryFailedModules,
          setToken: (token) => void (options.token = token),
        });
        signal.addEventListener("abort", () => app.unmount());

        /** @param {Event} event @param {DataTransfer | null} transfer */
        const handleTransfer = async (event, transfer) => {
          if (!transfer?.types.includes("Files")) return;
          event.preventDefault();
          if (event.type === "dragover") return;
          const files = await listTransferredFiles(transfer, app.getMaxFileCount()).catch(() => []);
          if (!signal.aborted) app.openFiles(files.map(([file]) => file), files.map(([, path]) => path));
        };
        for (const type of /** @type {const} */ (["dragover", "drop"])) {
          this.addEventListener(type, (event) => handleTransfer(event, event.dataTransfer), { signal });
        }
        // A paste is ignored while another element has the focus.
        const acceptsPaste = () => [this, document.body].some((element) => element === document.activeElement);
        document.addEventListener("paste", (event) => acceptsPaste() && handleTransfer(event, event.clipboardData), { signal });
      }

      /** @param {{ code?: string, message: string }} error */
      #showError({ code = "worker_stopped", message }) {
        appPromise = undefined;
        const alert = Object.assign(document.createElement("p"), { role: "alert" });
        alert.textContent = `This check could not start (${message}). If someone has trouble breathing, seek urgent care now.`;
        alert.dataset.code = code;
        this.#root.replaceChildren(alert);
        this.#emit("error", { code, message });
      }

      /** @param {string} name @param {unknown} detail */
      #emit(name, detail) {
        this.dispatchEvent(new CustomEvent(`veilray-${name}`, { detail, bubbles: true }));
      }
    },
  );
}
