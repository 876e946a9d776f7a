/** A file's bytes (DICOM, PNG, JPEG, TIFF, BMP, WebP, or a ZIP of one of them), or pixels. */
export type ImageSource = Blob | ArrayBuffer | ArrayBufferView | ImageData | HTMLCanvasElement | OffscreenCanvas;

export interface ConnectOptions {
  /** Sent as `Authorization: Bearer`. */
  token?: string | undefined;
  /** Sent with every request. */
  headers?: HeadersInit | undefined;
  /** Makes every request, in place of the global `fetch`. It must pass on `init.redirect`, which forbids redirects. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /** Cancels connecting, and nothing later. */
  signal?: AbortSignal | undefined;
}

export interface Abortable {
  signal?: AbortSignal | undefined;
}

export interface ImageOptions extends Abortable {
  /**
   * The patient's age in years; by default a DICOM file's own. A model that states ages rejects an image with no age
   * (`age_required`), and an age outside them (`outside_population`).
   */
  age?: number | undefined;
  /** Uses `age` even if the file states another in completed years. Otherwise that is `age_mismatch`. */
  overrideAge?: boolean | undefined;
  /** Rotates the image clockwise, in degrees, before preprocessing. */
  rotate?: 0 | 90 | 180 | 270 | undefined;
  /** Inverts the intensities before preprocessing. */
  invert?: boolean | undefined;
}

export interface ClassifyOptions extends ImageOptions {
  /** By default, each image goes to the model with the largest input among those for its patient's age. */
  model?: string | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
}

export interface ClassifyAllOptions extends ClassifyOptions {
  /** Gives each image ciphertexts of its own, however many there are. */
  singly?: boolean | undefined;
}

/** An image, alone or with options of its own. */
export type Item = ImageSource | ({ image: ImageSource } & Omit<ImageOptions, "signal">);

/** The result or the error for the image at `index`. */
export type Outcome = { index: number; result: Result; error?: undefined } | { index: number; result?: undefined; error: VeilrayError };

/** `sent` and `total` are bytes. Only a model's first image has the `keys` step. */
export type Progress =
  | { step: "reading" | "encrypting" | "decrypting" }
  | { step: "keys"; sent: number; total: number }
  | { step: "evaluating"; total: number }
  | { step: "waiting"; milliseconds: number };

export type Likelihood = "unlikely" | "uncertain" | "likely";

export interface Result {
  /**
   * The chosen label. For a multi-label model, all that apply, joined by `|`, or `none`.
   * It is one side of a threshold however near, so look at `uncertain` before you show it.
   */
  label: string;
  /**
   * `negative` means that no finding reached its threshold. A verdict-only model gives its likeliest finding's
   * verdict instead, and the label `uncertain` with that one. Neither `negative` nor `unlikely` rules out illness.
   */
  verdict: "positive" | "negative" | "classified" | Likelihood;
  findings: Record<string, Likelihood>;
  /** Each label's score, from 0 to 1. Like `logits`, it is empty for a verdict-only model. */
  scores: Record<string, number>;
  logits: number[];
  /** The findings whose score is within the uncertain band around its threshold. */
  uncertain: string[];
  /** Whose images the model was trained on. It says nothing about anyone else. */
  population: string;
  /** The model's name. `Keys` know no name, and give the digest of its weights in hexadecimal. */
  model: string;
  /** The patient's age in years, as it was given or as the file states it. */
  age: number | null;
}

/** Its `age` is `null` unless the same `Keys` object encrypted the query. */
export interface DecryptedResult extends Result {
  /** The digest of the query that the answer belongs to: the query's last 32 bytes, in hexadecimal. */
  query: string;
}

export interface DecryptOptions {
  /** The query, as `encrypt` returned it. The answer to any other query is rejected with `wrong_answer`. */
  query?: ArrayBuffer | ArrayBufferView | undefined;
}

/** One label's metrics on the model's test split. */
export interface Measured {
  with: number;
  missed: number;
  without: number;
  false_alarms: number;
  auc: number | null;
}

export interface Model {
  name: string;
  description: {
    input: {
      height: number;
      width: number;
      colour: "grey" | "rgb";
      normalisation: "standardise" | { fixed: { mean: number[]; deviation: number[] } };
      trim: boolean;
      /** If there is one, only the command line can use the model. */
      backbone: { kind: "resnet50" | "vgg16"; weights: number[] } | null;
    };
    task: "binary" | "multiclass" | "multi_label";
    labels: string[];
    thresholds: number[];
    card: {
      summary: string;
      population: string;
      /** The minimum and the maximum, in completed years. */
      ages: [number, number] | null;
      credit: string;
      limits: string;
      measured: Measured[];
      /** The differential privacy that its training gave the people in its data. */
      privacy: { epsilon: number; delta: number; unit: "patient" | "image" } | null;
    };
  };
  parameter_set: string;
  plan_digest: string;
  key_bytes: number;
  query_bytes: number;
  answer_bytes: number;
  /** Whether its results have verdicts and no scores. */
  verdict_only: boolean;
}

export interface Client {
  models(options?: Abortable): Promise<Model[]>;
  /** Checks, encrypts and sends an image, and decrypts the answer. */
  classify(image: ImageSource, options?: ClassifyOptions): Promise<Result>;
  /** The same for many images, in order. Enough of them share their ciphertexts, which is far faster and smaller. */
  classifyAll(images: Iterable<Item> | AsyncIterable<Item>, options?: ClassifyAllOptions): AsyncGenerator<Outcome, void>;
  /** Generates a model's keys before its first image. Uploads nothing. */
  prepare(model: string, options?: Abortable): Promise<void>;
  /** Fetches a model's manifest, for `generateKeys`. */
  manifest(model: string, options?: Abortable): Promise<Uint8Array<ArrayBuffer>>;
  /** Aborts all calls, destroys the keys and deletes the server's evaluation keys. Garbage collection does the same. */
  close(): Promise<void>;
}

/** One key, with no network. A public key can only encrypt. */
export interface Keys {
  /** The key id in the server's URLs. */
  readonly id: string;
  /** For the evaluator, in order. Concatenated, they are the file that `veilray evaluate` takes. */
  evaluationKeys(options?: Abortable): Promise<Uint8Array<ArrayBuffer>[]>;
  /** Lets others encrypt for this key's holder. */
  publicKey(): Promise<Uint8Array<ArrayBuffer>>;
  /** Whoever has this can read every query and answer made under it. */
  secretKey(): Promise<Uint8Array<ArrayBuffer>>;
  /** Validates an image, and returns its encrypted query. */
  encrypt(image: ImageSource, options?: ImageOptions): Promise<Uint8Array<ArrayBuffer>>;
  /** Checks an answer, and returns its result. A rejected answer leaves the key usable. */
  decrypt(answer: ArrayBuffer | ArrayBufferView, options?: DecryptOptions): Promise<DecryptedResult>;
  close(): Promise<void>;
}

/** A server may send codes that are not listed here. */
export type ErrorCode =
  | "aborted"
  | "age_bands_too_narrow"
  | "age_mismatch"
  | "age_required"
  | "batch_failed"
  | "blank_image"
  | "body_too_large"
  | "cancelled"
  | "cannot_compile"
  | "check_failed"
  | "closed"
  | "damaged_image"
  | "damaged_message"
  | "demand_too_large"
  | "diverged"
  | "download_failed"
  | "encryption_failed"
  | "failed"
  | "features_withheld"
  | "file_exists"
  | "image_too_large"
  | "image_too_small"
  | "incomplete_keys"
  | "incomplete_table"
  | "insecure_context"
  | "internal"
  | "invalid_argument"
  | "invalid_data"
  | "invalid_key_id"
  | "invalid_model"
  | "invalid_model_name"
  | "key_conflict"
  | "malformed_message"
  | "misoriented_image"
  | "model_mismatch"
  | "needs_backbone"
  | "network"
  | "not_a_chest_xray"
  | "not_an_image"
  | "not_found"
  | "out_of_range"
  | "outside_population"
  | "overloaded"
  | "privacy_refused"
  | "rate_limited"
  | "several_images"
  | "stopping"
  | "table_too_large"
  | "too_slow"
  | "unauthorized"
  | "unexpected_reply"
  | "unknown_key"
  | "unknown_model"
  | "unknown_parameter_set"
  | "unreadable_file"
  | "unsupported_format"
  | "version_mismatch"
  | "worker_stopped"
  | "wrong_answer"
  | "wrong_key"
  | (string & {});

/** Every failure. Its `name` is `AbortError` if the call was aborted. */
export class VeilrayError extends Error {
  constructor(code: ErrorCode, message: string, options?: { cause?: unknown });
  readonly code: ErrorCode;
}

/** Checks that a compatible server is at that address. */
export function connect(server: string | URL, options?: ConnectOptions): Promise<Client>;
/** Generates a secret key for the model that a manifest describes. */
export function generateKeys(manifest: ArrayBuffer | ArrayBufferView): Promise<Keys>;
/** Loads a secret or a public key, from `Keys` or from `veilray keygen`. */
export function loadKeys(key: ArrayBuffer | ArrayBufferView): Promise<Keys>;
