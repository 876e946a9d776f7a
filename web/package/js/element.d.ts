import type { Progress, Result } from "./index.js";

export interface ScanEventMap extends HTMLElementEventMap {
  "veilray-progress": CustomEvent<Progress>;
  "veilray-result": CustomEvent<Result>;
  "veilray-error": CustomEvent<{ code: string; message: string }>;
}

/** `<veilray-scan server="…">`, with the optional attributes `model` and `token`. */
export interface ScanElement extends HTMLElement {
  addEventListener<K extends keyof ScanEventMap>(
    type: K,
    listener: (this: ScanElement, event: ScanEventMap[K]) => unknown,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(type: string, listener: EventListenerOrEventListenerObject, options?: boolean | AddEventListenerOptions): void;
}

declare global {
  interface HTMLElementTagNameMap {
    "veilray-scan": ScanElement;
  }
}
