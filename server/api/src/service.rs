//! The state that all requests share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use actix_web::HttpRequest;
use veilray_protocol::regression::{RegressionPlan, TableShape};
use veilray_protocol::{ModelList, ModelName, ModelSummary};

use crate::bearer_auth::BearerAuth;
use crate::body_reader::{BodyReader, MIN_BYTES_PER_SECOND};
use crate::cached_response::{Asset, CachedResponse};
use crate::client_ip::ClientIpResolver;
use crate::cohort_admission::CohortAdmission;
use crate::compute_pool::ComputePool;
use crate::error::ApiError;
use crate::eviction::EvictionPolicy;
use crate::key_store::KeyStore;
use crate::memory::MemoryPlan;
use crate::metrics::Metrics;
use crate::rate_limiter::RateLimiter;
use crate::served_model::ServedModel;
use crate::session::SessionKey;
use crate::settings::Settings;
use crate::start_error::StartError;
use crate::target::Target;

/// A server's models, sessions and limits.
pub struct Service {
    /// Includes cohort plans and feature models, under their reserved names.
    models: BTreeMap<ModelName, ServedModel>,
    pub(crate) model_list: CachedResponse,
    pub(crate) assets: BTreeMap<&'static str, CachedResponse>,
    pub(crate) client_ip_resolver: ClientIpResolver,
    pub(crate) rate_limiter: RateLimiter,
    bearer_auth: BearerAuth,
    pub(crate) body_reader: BodyReader,
    pub(crate) cohort_admission: CohortAdmission,
    pub(crate) key_store: KeyStore,
    pub(crate) compute_pool: ComputePool,
    pub(crate) metrics: Metrics,
    pub(crate) is_stopping: AtomicBool,
    pub(crate) settings: Settings,
    memory: MemoryPlan,
}

impl Service {
    /// Fails if the models do not fit the memory allowed, or if the weights of one cannot be encoded.
    pub fn new(
        mut models: BTreeMap<ModelName, ServedModel>,
        assets: &[Asset],
        settings: Settings,
    ) -> Result<Self, StartError> {
        let memory = MemoryPlan::new(models.values(), &settings)?;
        // One at a time and after the plan, so that this too stays within the memory cap.
        for (name, model) in &models {
            model.check_encoding().map_err(|error| StartError::Model { name: name.clone(), error })?;
        }
        let listed = models.iter().filter(|(name, _)| !name.is_reserved());
        let summaries = listed
            .map(|(name, model)| ModelSummary::new(name.clone(), &model.manifest, model.get_test_metrics()));
        let model_list = CachedResponse::from_json(&ModelList::new(summaries));
        let cohorts = models
            .iter_mut()
            .filter_map(|(name, model)| Some((name.to_cohort_name(), *model.cohort.take()?)));
        let cohorts: Vec<_> = cohorts.filter(|(_, cohort)| memory.cohort_slots.can_hold(cohort)).collect();
        models.extend(cohorts);
        Ok(Self {
            models,
            model_list,
            assets: assets.iter().map(|asset| (asset.name, asset.into())).collect(),
            client_ip_resolver: ClientIpResolver::new(settings.trusted_proxies.clone()),
            rate_limiter: RateLimiter::new(settings.rate_limit),
            bearer_auth: BearerAuth::new(&settings.bearer_tokens),
            body_reader: BodyReader::new(memory.body_bytes, || MIN_BYTES_PER_SECOND, settings.read_timeout),
            cohort_admission: CohortAdmission::new(memory.cohort_slots, settings.read_timeout),
            key_store: KeyStore::new(EvictionPolicy {
                key_bytes: memory.key_bytes,
                table_bytes: memory.total_table_bytes,
                grace: settings.eviction_grace,
            }),
            compute_pool: ComputePool::new(settings.queue_capacity)?,
            metrics: Metrics::new(),
            is_stopping: false.into(),
            settings,
            memory,
        })
    }

    /// How the memory cap is divided.
    pub fn get_memory_plan(&self) -> MemoryPlan {
        self.memory
    }

    /// Applies the rate limit before authentication, so that guessing tokens is rate-limited too.
    pub(crate) fn check_request(&self, request: &HttpRequest, body_bytes: usize) -> Result<(), ApiError> {
        self.rate_limiter.charge_request(self.client_ip_resolver.resolve_ip(request), body_bytes)?;
        self.bearer_auth.check_token(request)
    }

    pub(crate) fn find_model(&self, name: &str) -> Result<(&ModelName, &ServedModel), ApiError> {
        self.models.get_key_value(name).ok_or_else(|| {
            match self.models.keys().find(|model_name| model_name.to_features_name().to_string() == name) {
                Some(model_name) => ApiError::FeaturesWithheld { name: model_name.to_string() },
                None => ApiError::UnknownModel { name: name.into() },
            }
        })
    }

    /// Resolves the `{model}` and `{id}` segments of a path. `name` is a model's name or a table's shape.
    pub(crate) fn resolve_target(
        &self,
        name: &str,
        key_id: &str,
    ) -> Result<(SessionKey, Target<'_>), ApiError> {
        let Some(shape) = TableShape::from_name(name) else {
            let (model_name, model) = self.find_model(name)?;
            return Ok((
                SessionKey { model_name: model_name.clone(), key_id: key_id.parse()? },
                Target::Model(model),
            ));
        };
        let target = Target::Table(RegressionPlan::new(shape).into());
        let required_bytes = target.get_session_bytes();
        let max_bytes = self.memory.max_table_bytes;
        if required_bytes > max_bytes {
            return Err(ApiError::TableTooLarge { required_bytes, max_bytes });
        }
        Ok((SessionKey { model_name: shape.to_model_name(), key_id: key_id.parse()? }, target))
    }
}
