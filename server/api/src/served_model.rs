//! A compiled model, with its manifest and its lazily encoded weights.

use std::sync::{Arc, LazyLock};

use actix_web::web;
use tokio::sync::OnceCell;
use veilray_engine::{CompileError, Evaluator, Plan};
use veilray_model::Model;
use veilray_protocol::{LabelMetrics, ValidatedManifest};

use crate::cached_response::CachedResponse;
use crate::error::ApiError;

type Compile = fn(&Model) -> Result<Plan, CompileError>;
type Encode = Box<dyn FnOnce() -> Option<Arc<Evaluator>> + Send>;

/// A model that the server offers. Its weights are encoded on its first request, because they can take hundreds of MB.
pub struct ServedModel {
    pub(crate) manifest: ValidatedManifest,
    pub(crate) manifest_response: CachedResponse,
    pub(crate) weight_bytes: usize,
    /// The ciphertexts made from one query.
    pub(crate) ciphertext_bytes: usize,
    model: Arc<Model>,
    /// Compiles the plan again for a trial encoding. `None` if the weights are certain to encode.
    compile: Option<Compile>,
    /// The cohort plan of the same model, until the service registers or discards it.
    pub(crate) cohort: Option<Box<ServedModel>>,
    /// Outlives a dropped request that started it, so that the weights are never encoded twice.
    encoding: Arc<LazyLock<Option<Arc<Evaluator>>, Encode>>,
    evaluator: OnceCell<Option<Arc<Evaluator>>>,
}

impl ServedModel {
    /// Compiles the model, so that one that cannot run is rejected now.
    pub fn new(model: Model) -> Result<Self, CompileError> {
        let model = Arc::new(model);
        let cohort = Plan::compile_cohort(&model)
            .map(|plan| Self::from_plan(model.clone(), plan, None))
            .transpose()?;
        Ok(Self {
            cohort: cohort.map(Box::new),
            ..Self::from_plan(model.clone(), Plan::compile(&model)?, Some(Plan::compile))?
        })
    }

    /// Compiles the model to give verdicts only. It has no cohort plan, which would reveal the scores.
    pub fn new_verdict_only(model: Model) -> Result<Self, CompileError> {
        let plan = Plan::compile_verdict_only(&model)?;
        Self::from_plan(model.into(), plan, Some(Plan::compile_verdict_only))
    }

    fn from_plan(model: Arc<Model>, plan: Plan, compile: Option<Compile>) -> Result<Self, CompileError> {
        let manifest = plan.build_manifest(&model)?;
        let weight_bytes = plan.weight_bytes();
        let ciphertext_bytes = plan.ciphertext_bytes();
        let manifest_response = CachedResponse::new("application/octet-stream", manifest.as_bytes().to_vec());
        let compile = compile.filter(|_| !plan.is_certainly_encodable());
        let shared_model = model.clone();
        let encode: Encode = Box::new(move || {
            let evaluator = Evaluator::from_plan(&shared_model, plan);
            evaluator.inspect_err(|error| tracing::error!(%error, "cannot encode weights")).ok().map(Arc::new)
        });
        Ok(Self {
            manifest,
            manifest_response,
            weight_bytes,
            ciphertext_bytes,
            model,
            compile,
            cohort: None,
            encoding: LazyLock::new(encode).into(),
            evaluator: OnceCell::new(),
        })
    }

    /// The card's current test metrics, which the manifest does not carry.
    pub(crate) fn get_test_metrics(&self) -> &[LabelMetrics] {
        &self.model.metadata().card.test_metrics
    }

    /// Encodes any doubtful weights and discards them, so that a model that cannot be encoded is never listed.
    pub(crate) fn check_encoding(&self) -> Result<(), CompileError> {
        let Some(compile) = self.compile else { return Ok(()) };
        Evaluator::from_plan(&self.model, compile(&self.model)?).map(drop)
    }

    pub(crate) async fn load_evaluator(&self) -> Result<Arc<Evaluator>, ApiError> {
        let encoding = self.encoding.clone();
        let encode = async || web::block(move || (*encoding).clone()).await.ok().flatten();
        self.evaluator.get_or_init(encode).await.clone().ok_or(ApiError::Internal)
    }

    pub(crate) fn get_max_body_bytes(&self) -> usize {
        let schema = self.manifest.schema();
        (0..)
            .map_while(|index| schema.get_max_key_message_bytes(index))
            .fold(schema.get_max_query_message_bytes(), usize::max)
    }
}
