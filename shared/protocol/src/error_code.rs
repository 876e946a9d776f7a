//! The error codes of every interface: HTTP, the command line's JSON and the JavaScript package.
//!
//! The table in `docs/protocol.md` and the TypeScript union are generated from this list by `tests/error_codes.rs`.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! define_error_codes {
    ($($variant:ident, $spelling:literal, $http_status:expr, $meaning:literal;)+) => {
        /// A stable name for a failure, for programs to match on.
        ///
        /// ```
        /// use veilray_protocol::ErrorCode;
        ///
        /// assert_eq!(ErrorCode::from("unknown_key"), ErrorCode::UnknownKey);
        /// assert_eq!(ErrorCode::from("quota_exceeded").as_str(), "quota_exceeded");
        /// ```
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        pub enum ErrorCode {
            $(#[doc = $meaning] $variant,)+
            /// A code that this build does not know, such as one from a newer server.
            Other(String),
        }

        impl ErrorCode {
            /// Every code but [`Self::Other`].
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The wire spelling.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $spelling,)+
                    Self::Other(spelling) => spelling,
                }
            }

            /// The status of an HTTP response with this code, if a server sends it.
            pub fn get_http_status(&self) -> Option<u16> {
                match self {
                    $(Self::$variant => $http_status,)+
                    Self::Other(_) => None,
                }
            }

            /// One sentence for the documentation. It is left out of WebAssembly builds, for their size.
            #[cfg(not(target_arch = "wasm32"))]
            pub fn get_meaning(&self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => Some($meaning),)+
                    Self::Other(_) => None,
                }
            }
        }
    };
}

define_error_codes! {
    // Reported by a server.
    DamagedMessage, "damaged_message", Some(400),
        "The message was truncated or altered, so its checksum is wrong.";
    InvalidKeyId, "invalid_key_id", Some(400),
        "The key id is not 32 hexadecimal digits.";
    MalformedMessage, "malformed_message", Some(400),
        "The bytes are not a valid message of the expected kind.";
    ModelMismatch, "model_mismatch", Some(400),
        "The message was made for another model or other weights; fetch the manifest again.";
    VersionMismatch, "version_mismatch", Some(400),
        "The two sides use different format versions; the message names the one to upgrade.";
    WrongKey, "wrong_key", Some(400),
        "The message was made under another key, or a public key was given for decryption.";
    Unauthorized, "unauthorized", Some(401),
        "The request has no valid bearer token.";
    FeaturesWithheld, "features_withheld", Some(403),
        "The server does not allow this model's features to be read.";
    NotFound, "not_found", Some(404),
        "The server has no such path.";
    UnknownKey, "unknown_key", Some(404),
        "The server holds no keys with that id; upload new ones.";
    UnknownModel, "unknown_model", Some(404),
        "There is no model of that name, or no model that an age can select.";
    TooSlow, "too_slow", Some(408),
        "The request body arrived too slowly.";
    IncompleteKeys, "incomplete_keys", Some(409),
        "An evaluation key is missing; upload new keys.";
    IncompleteTable, "incomplete_table", Some(409),
        "A chunk of the regression table is missing.";
    KeyConflict, "key_conflict", Some(409),
        "An evaluation key or a table chunk was sent twice with different contents.";
    BodyTooLarge, "body_too_large", Some(413),
        "The request body is larger than that message can be.";
    TableTooLarge, "table_too_large", Some(413),
        "The regression table needs more memory than the server allows for one.";
    RateLimited, "rate_limited", Some(429),
        "The client has exceeded its rate limit; wait for `Retry-After`.";
    Internal, "internal", Some(500),
        "The server failed, and produced no result.";
    Overloaded, "overloaded", Some(503),
        "The server is busy; wait for `Retry-After`.";
    Stopping, "stopping", Some(503),
        "The server is shutting down; wait for `Retry-After`.";

    // The file, the image or the patient. Nothing was uploaded.
    UnreadableFile, "unreadable_file", None,
        "The file could not be read.";
    NotAnImage, "not_an_image", None,
        "The file is empty, or holds no image.";
    UnsupportedFormat, "unsupported_format", None,
        "The file's format or encoding is not supported.";
    SeveralImages, "several_images", None,
        "The file holds more than one image.";
    DamagedImage, "damaged_image", None,
        "The image file is truncated or corrupt.";
    ImageTooLarge, "image_too_large", None,
        "The file, the image or the collection exceeds a size limit.";
    ImageTooSmall, "image_too_small", None,
        "The image has too few pixels.";
    BlankImage, "blank_image", None,
        "The image has no contrast.";
    NotAChestXray, "not_a_chest_xray", None,
        "The image does not look like a frontal chest X-ray.";
    MisorientedImage, "misoriented_image", None,
        "The image is rotated or inverted; the message states the correction.";
    AgeRequired, "age_required", None,
        "The model states an age range, and neither the caller nor the file gives an age.";
    AgeMismatch, "age_mismatch", None,
        "The age given differs from the age in the file.";
    OutsidePopulation, "outside_population", None,
        "No selected model is for a patient of that age.";

    // The client rejects a model, or cannot reach its server.
    UnknownParameterSet, "unknown_parameter_set", None,
        "The manifest names a parameter set that this build does not pin.";
    DemandTooLarge, "demand_too_large", None,
        "The manifest or the table exceeds a limit on keys, bytes, rows or columns.";
    AgeBandsTooNarrow, "age_bands_too_narrow", None,
        "The server's age ranges are narrow enough to reveal a patient's age.";
    InvalidModel, "invalid_model", None,
        "The model's file, metadata or training configuration is invalid.";
    InvalidModelName, "invalid_model_name", None,
        "The model name has an invalid character or length.";
    NeedsBackbone, "needs_backbone", None,
        "The model takes a backbone's features, and this client runs no backbone.";
    EncryptionFailed, "encryption_failed", None,
        "The input has the wrong size or could not be encrypted.";
    Network, "network", None,
        "The server could not be reached, or a module failed to load.";
    UnexpectedReply, "unexpected_reply", None,
        "The response is a redirect, or is not from a Veilray server.";

    // The client rejects an answer.
    WrongAnswer, "wrong_answer", None,
        "The answer belongs to another query.";
    CheckFailed, "check_failed", None,
        "The answer failed its check, so there is no result.";
    BatchFailed, "batch_failed", None,
        "A cohort's answer failed its check, so none of its images has a result.";
    OutOfRange, "out_of_range", None,
        "The output is far outside the range that the model was validated on.";

    // The JavaScript package.
    Aborted, "aborted", None,
        "The call was cancelled through its `AbortSignal`.";
    Closed, "closed", None,
        "The client or the key has been closed.";
    InsecureContext, "insecure_context", None,
        "The page was served neither over HTTPS nor from localhost.";
    InvalidArgument, "invalid_argument", None,
        "An argument has the wrong type or value.";
    WorkerStopped, "worker_stopped", None,
        "The worker stopped, and its keys were lost.";

    // Training, evaluation and the command line.
    InvalidData, "invalid_data", None,
        "The data set or the table is invalid, or too small.";
    CannotCompile, "cannot_compile", None,
        "No pinned parameter set can evaluate the model.";
    Diverged, "diverged", None,
        "Training diverged.";
    PrivacyRefused, "privacy_refused", None,
        "The requested privacy guarantee cannot be met.";
    DownloadFailed, "download_failed", None,
        "A backbone's weights could not be downloaded.";
    FileExists, "file_exists", None,
        "The output file already exists.";
    Cancelled, "cancelled", None,
        "The job was interrupted, and the server was asked to delete its data.";
    Failed, "failed", None,
        "A failure that has no more specific code.";
}

impl From<&str> for ErrorCode {
    fn from(spelling: &str) -> Self {
        let known_code = Self::ALL.iter().find(|code| code.as_str() == spelling);
        known_code.cloned().unwrap_or_else(|| Self::Other(spelling.into()))
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for ErrorCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ErrorCode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|spelling| spelling.as_str().into())
    }
}

/// A failure, as every interface reports it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The stable code for programs to match on.
    pub code: ErrorCode,
    /// What went wrong and what to do, for people. Over HTTP it is RFC 9457's `detail`.
    #[serde(alias = "detail")]
    pub message: String,
}

impl Problem {
    /// Creates a problem with `code` and `message`.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string() }
    }
}
