//! The flags that say where a backbone's weights are.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use veilray_backbone::FeatureExtractor;
use veilray_model::Model;
use veilray_protocol::BackboneKind;
use veilray_sdk::{BackboneStore, DEFAULT_HUB_URL};

use crate::output::progress::ProgressBars;

#[derive(clap::Args)]
pub struct BackboneArgs {
    /// A backbone's model.safetensors, or a folder that holds it [default: downloaded once, into the cache]
    #[arg(long, value_name = "PATH", env = "VEILRAY_WEIGHTS")]
    weights: Option<PathBuf>,
    /// Where downloaded weights and a data set's features are kept [default: veilray, in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "VEILRAY_CACHE")]
    cache: Option<PathBuf>,
    /// Where weights are downloaded from
    #[arg(
        long,
        value_name = "URL",
        env = "HF_ENDPOINT",
        default_value = DEFAULT_HUB_URL,
        hide_env_values = true
    )]
    hub: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum BackboneName {
    Resnet50,
    Vgg16,
}

impl From<BackboneName> for BackboneKind {
    fn from(name: BackboneName) -> Self {
        match name {
            BackboneName::Resnet50 => Self::Resnet50,
            BackboneName::Vgg16 => Self::Vgg16,
        }
    }
}

impl BackboneArgs {
    pub fn create_store(&self) -> BackboneStore {
        let progress = ProgressBars::default();
        BackboneStore {
            weights_path: self.weights.clone(),
            cache_directory: self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("veilray"))),
            hub_url: Some(self.hub.clone()),
            on_download: Some(Arc::new(move |download| progress.report_download(download))),
        }
    }

    /// The extractor to train on. It caches features unless the data `is_private`.
    pub fn load_for_training(
        &self,
        kind: Option<BackboneKind>,
        is_private: bool,
    ) -> Result<FeatureExtractor> {
        let store = self.create_store();
        Ok(store.add_feature_cache(store.load_backbone(kind)?, is_private)?)
    }

    /// The extractor that `model` was trained on. It caches features unless the model is private.
    pub fn load_for_model(&self, model: &Model) -> Result<FeatureExtractor> {
        let store = self.create_store();
        let metadata = model.metadata();
        Ok(store
            .add_feature_cache(store.load_for_input(&metadata.input)?, metadata.card.privacy.is_some())?)
    }
}
