//! Converts preprocessed images to a model's inputs.

use std::path::{Path, PathBuf};

use veilray_protocol::{Backbone, BackboneKind};

use crate::error::Error;
use crate::feature_cache::FeatureCache;
use crate::feature_maps::FeatureMaps;
use crate::network::Network;
use crate::weights_file::WeightsFile;

/// The number of images to pass to one call, so that a late layer's weights are fetched from memory once for all.
pub const BATCH_SIZE: usize = 8;

/// Applies a model's backbone to preprocessed images. The default has no backbone, and is the identity.
#[derive(Default)]
pub struct FeatureExtractor {
    backbone: Option<LoadedBackbone>,
    cache: Option<FeatureCache>,
}

struct LoadedBackbone {
    identity: Backbone,
    network: Network,
}

impl FeatureExtractor {
    /// Loads timm's `model.safetensors` for `kind` from `path`.
    pub fn load(kind: BackboneKind, path: &Path) -> Result<Self, Error> {
        WeightsFile::read_network(path, kind.as_str(), |file| {
            let network = Network::read(kind, file)?;
            let identity = Backbone { kind, weights_digest: file.compute_digest() };
            Ok(Self { backbone: Some(LoadedBackbone { identity, network }), cache: None })
        })
    }

    /// Makes [`Self::extract_features`] cache each image's features in `directory`.
    pub fn with_cache_directory(self, directory: PathBuf) -> Self {
        Self { cache: Some(FeatureCache { directory }), ..self }
    }

    /// The backbone's architecture and the digest of its weights.
    pub fn backbone(&self) -> Option<Backbone> {
        self.backbone.as_ref().map(|backbone| backbone.identity)
    }

    /// Computes timm's `forward_features` and a global average pool. The images are square, of one size, and planar RGB.
    pub fn compute_pooled_features(&self, images: &[&[f32]]) -> Vec<Vec<f32>> {
        match &self.backbone {
            Some(backbone) if !images.is_empty() => {
                backbone.network.forward(FeatureMaps::from_planar_images(images)).compute_channel_means()
            }
            _ => Vec::new(),
        }
    }

    /// Converts one batch of images to a model's inputs, on the calling thread.
    ///
    /// Each image's features are scaled to a root mean square of 1, which bounds them.
    pub fn extract_features(&self, images: Vec<Vec<f32>>) -> Result<Vec<Vec<f32>>, Error> {
        let Some(backbone) = self.backbone() else { return Ok(images) };
        let get_entry = |image: &Vec<f32>| Some(self.cache.as_ref()?.get_entry(backbone, image));
        let entries: Vec<_> = images.iter().map(get_entry).collect();
        let mut features: Vec<_> = entries.iter().map(|entry| entry.as_ref()?.read_features()).collect();
        let miss_indices: Vec<_> = (0..images.len()).filter(|&index| features[index].is_none()).collect();
        let missed_images: Vec<_> = miss_indices.iter().map(|&index| &images[index][..]).collect();
        for (index, computed) in miss_indices.into_iter().zip(self.compute_pooled_features(&missed_images)) {
            if let Some(entry) = &entries[index] {
                entry.write_features(&computed)?;
            }
            features[index] = Some(computed);
        }
        Ok(features.iter().flatten().map(|features| normalise_rms(features)).collect())
    }
}

fn normalise_rms(features: &[f32]) -> Vec<f32> {
    let rms = (features.iter().map(|x| x * x).sum::<f32>() / features.len() as f32).sqrt();
    features.iter().map(|feature| feature / rms.max(f32::MIN_POSITIVE)).collect()
}
