//! The model file, and the model's digest.
//!
//! The file is safetensors. Layer `n`, counted from 1, has the flat tensors `n.weight` and `n.bias`, and the metadata
//! entry `veilray` holds a [`Header`] as JSON. It stores layers, never a compiled plan.

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use veilray_protocol::{Digest, LabelMetrics, ModelMetadata, OodDetector};

use crate::error::ModelError;
use crate::limits::MODEL_FORMAT_VERSION;
use crate::model::{EpochLosses, Model, ValidatedRanges, ValidationSplit};
use crate::network::{Layer, Network};

/// A model's digest is its checksum in this format version, so that keys remain valid when the format changes.
const DIGEST_FORMAT_VERSION: u64 = 1;
const HEADER_KEY: &str = "veilray";

/// Everything but the weights. The checksum is verified by serialising this again, so renaming, reordering or adding a
/// JSON key, here or in any field's type, invalidates every stored model.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    #[serde(rename = "format")]
    version: u64,
    /// The BLAKE3 hash of this header, with this field empty, and then of the tensors.
    checksum: String,
    #[serde(rename = "description")]
    metadata: ModelMetadata,
    layers: Vec<Layer>,
    magnitudes: Vec<f64>,
    history: Vec<EpochLosses>,
    #[serde(rename = "held_out")]
    validation_split: Option<ValidationSplit>,
    #[serde(rename = "screen")]
    ood_detector: Option<OodDetector>,
    // Version 1 has none of the fields below.
    #[serde(skip_serializing_if = "Option::is_none")]
    validated_ranges: Option<ValidatedRanges>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digested_metrics: Option<Vec<LabelMetrics>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_fraction: Option<f64>,
}

/// The one field that the header has in every version.
#[derive(Deserialize)]
struct VersionHeader {
    #[serde(rename = "format")]
    version: u64,
}

struct EncodedTensor {
    name: String,
    /// Little-endian `f32`s.
    bytes: Vec<u8>,
}

impl Model {
    /// Parses and validates a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        let tensors = SafeTensors::deserialize(bytes).map_err(ModelError::from_corruption)?;
        let header = Header::from_file(bytes)?;
        header.metadata.input.validate()?;
        let mut network = Network::new((&header.metadata.input).into());
        for (layer, number) in header.layers.into_iter().zip(1..) {
            let [weights, bias] = format_tensor_names(number).map(|name| decode_tensor(&tensors, &name));
            network.push(layer.with_weights(weights, bias))?;
        }
        let mut model = Self::new(header.metadata, network, header.magnitudes)?
            .with_training_history(header.history, header.validation_split)
            .with_ood_detector(header.ood_detector)
            .with_test_fraction(header.test_fraction);
        if let Some(ranges) = header.validated_ranges.filter(|ranges| !ranges.is_valid()) {
            return Err(ModelError::Corrupt {
                reason: format!("a validated range is not an interval: {ranges:?}"),
            });
        }
        model.validated_ranges = header.validated_ranges;
        model.digested_metrics =
            header.digested_metrics.unwrap_or_else(|| model.metadata().card.test_metrics.clone());
        model.get_digested_metadata().validate(model.network().output_count())?;
        if compute_checksum(&model, header.version).to_string() != header.checksum {
            return Err(ModelError::from_corruption("its checksum is wrong"));
        }
        Ok(model)
    }

    /// Serialises the model in the current format version.
    pub fn to_bytes(&self) -> Vec<u8> {
        let checksum = compute_checksum(self, MODEL_FORMAT_VERSION).to_string();
        let header = Header { checksum, ..Header::from_model(self, MODEL_FORMAT_VERSION) };
        let tensors = encode_tensors(self.network());
        let views = tensors.iter().map(|EncodedTensor { name, bytes }| {
            let shape = vec![bytes.len() / size_of::<f32>()];
            (name, TensorView::new(Dtype::F32, shape, bytes).expect("the shape matches the bytes"))
        });
        let entries = HashMap::from([(HEADER_KEY.into(), header.to_json())]);
        safetensors::serialize(views, Some(entries)).expect("the tensors are well formed")
    }

    /// Computes the model's identity, to which keys, queries and fitted heads are bound.
    ///
    /// It excludes the validated ranges, the test fraction, and test metrics that were not in a format 1 file.
    pub fn compute_digest(&self) -> Digest {
        compute_checksum(self, DIGEST_FORMAT_VERSION)
    }
}

impl Header {
    /// The header of `model` in format `version`, with an empty checksum.
    fn from_model(model: &Model, version: u64) -> Self {
        let metadata = if version == 1 { model.get_digested_metadata() } else { model.metadata().clone() };
        let header = Self {
            version,
            checksum: String::new(),
            metadata,
            layers: model.network().layers().to_vec(),
            magnitudes: model.magnitudes().to_vec(),
            history: model.history().to_vec(),
            validation_split: model.validation_split(),
            ood_detector: model.ood_detector().cloned(),
            validated_ranges: model.validated_ranges,
            digested_metrics: Some(model.digested_metrics.clone()),
            test_fraction: model.get_test_fraction(),
        };
        header.remove_later_fields()
    }

    fn from_file(bytes: &[u8]) -> Result<Self, ModelError> {
        let (_, file_metadata) = SafeTensors::read_metadata(bytes).map_err(ModelError::from_corruption)?;
        let json = file_metadata.metadata().as_ref().and_then(|entries| entries.get(HEADER_KEY));
        let json = json.ok_or_else(|| ModelError::from_corruption("it holds weights but no layers"))?;
        let VersionHeader { version } = serde_json::from_str(json).map_err(ModelError::from_corruption)?;
        if !(1..=MODEL_FORMAT_VERSION).contains(&version) {
            return Err(ModelError::UnsupportedVersion { version });
        }
        serde_json::from_str(json).map(Self::remove_later_fields).map_err(ModelError::from_corruption)
    }

    /// Removes the fields that `self.version` does not have, and that its checksum therefore does not cover.
    fn remove_later_fields(self) -> Self {
        match self.version {
            1 => Self { validated_ranges: None, digested_metrics: None, test_fraction: None, ..self },
            _ => self,
        }
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a header is plain data")
    }
}

fn compute_checksum(model: &Model, version: u64) -> Digest {
    let mut hasher = blake3::Hasher::new();
    hasher.update(Header::from_model(model, version).to_json().as_bytes());
    for tensor in encode_tensors(model.network()) {
        hasher.update(&tensor.bytes);
    }
    Digest(hasher.finalize().into())
}

fn format_tensor_names(layer_number: usize) -> [String; 2] {
    ["weight", "bias"].map(|parameter| format!("{layer_number}.{parameter}"))
}

/// Encodes the tensors that are not empty, in the order of the layers.
fn encode_tensors(network: &Network) -> Vec<EncodedTensor> {
    let named_values = network.layers().iter().zip(1..).flat_map(|(layer, number)| {
        format_tensor_names(number).into_iter().zip([&layer.weights, &layer.bias])
    });
    named_values
        .filter(|(_, values)| !values.is_empty())
        .map(|(name, values)| EncodedTensor {
            name,
            bytes: values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        })
        .collect()
}

/// A tensor that the file omits is empty.
fn decode_tensor(tensors: &SafeTensors, name: &str) -> Vec<f32> {
    let bytes = tensors.tensor(name).map_or(&[][..], |tensor| tensor.data());
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}
