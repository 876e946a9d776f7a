//! What a client and a server agree on: parameter sets, the model manifest, the wire formats and the error codes.
//!
//! A server publishes a [`Manifest`]. A client parses it into a [`ValidatedManifest`], whose [`MessageSchema`] fixes
//! the size of every [`EvaluationKeyMessage`], [`Query`] and [`Answer`] that follows. Everything parsed here is
//! untrusted, and is validated in full before any of it is used.
//!
//! Binary messages are postcard, which is positional: the order of fields and variants is part of the wire format.
//! The doc comments of a type that derives `ToSchema` are published in `openapi.json`.

mod age_bands;
mod backbone;
mod bit_packing;
pub mod comparison;
mod digest;
mod envelope;
mod error;
mod error_code;
mod identifiers;
mod input_spec;
mod logit_range;
mod manifest;
mod message_kind;
mod message_schema;
mod messages;
mod metadata;
mod model_card;
mod model_list;
mod ood_detector;
mod output_spec;
mod parameters;
mod public_key_file;
pub mod regression;
mod validated_manifest;

pub use age_bands::check_age_bands;
pub use backbone::{Backbone, BackboneKind};
pub use bit_packing::get_packed_bytes;
pub use digest::Digest;
pub use envelope::EncodedMessage;
pub use error::Error;
pub use error_code::{ErrorCode, Problem};
pub use identifiers::{KeyId, ModelName};
pub use input_spec::{Colour, InputSpec, MAX_INPUT_SIDE, Normalisation};
pub use logit_range::LogitRange;
pub use manifest::{
    ANSWER_SCALE_RANGE, AnswerSpec, CHECK_VALUE, EvaluationMode, IoSpec, MIN_CHECK_SLOT_COUNT, Manifest,
    QUERY_SCALE_RANGE, QuerySpec, WireKeySpec, compute_logit_tolerance,
};
pub use message_kind::{FORMAT_VERSION, MessageKind};
pub use message_schema::{CiphertextSpec, MessageSchema, RequiredKey};
pub use messages::answer::{Answer, ComparisonResult};
pub use messages::evaluation_key::{EvaluationKey, EvaluationKeyMessage};
pub use messages::query::{Query, QueryCiphertext};
pub use metadata::ModelMetadata;
pub use model_card::{LabelMetrics, ModelCard, PrivacyGuarantee, PrivacyUnit};
pub use model_list::{ModelList, ModelSummary};
pub use ood_detector::OodDetector;
pub use output_spec::{MAX_OUTPUT_COUNT, OutputSpec, Task};
pub use parameters::{PARAMETER_SETS, ParameterSet};
pub use public_key_file::PublicKeyFile;
pub use validated_manifest::{
    MAX_COHORT_BYTES, MAX_KEY_BYTES, MAX_KEY_COUNT, MAX_KEY_FILE_BYTES, MAX_MANIFEST_BYTES, MAX_QUERY_BYTES,
    ValidatedManifest,
};
