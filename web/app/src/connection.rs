//! Every request that the page makes before Send: the model list, the manifests and the optional modules.
//!
//! None depends on the age or the file. A failure here is shown to everyone, and only "Try again" repeats a request.

use veilray_package::Command;
use veilray_protocol::{ModelName, Problem};
use yew::Callback;

use crate::host::{CommandResult, Host, Task};

#[derive(Default)]
pub struct Connection {
    pub has_model_list: bool,
    pub list_task: Option<Task>,
    pub failure: Option<Problem>,
    manifest_status: ManifestStatus,
}

/// Whether the worker has the manifests that a preview may use.
#[derive(Default)]
enum ManifestStatus {
    #[default]
    Unknown,
    Loading {
        remaining_models: Vec<ModelName>,
        _task: Task,
    },
    Loaded,
    Failed,
}

impl Connection {
    /// Whether a command may name a model without causing a request.
    pub fn has_manifests(&self) -> bool {
        matches!(self.manifest_status, ManifestStatus::Loaded)
    }

    pub fn needs_manifests(&self) -> bool {
        self.has_model_list && matches!(self.manifest_status, ManifestStatus::Unknown)
    }

    /// Marks the manifests for reloading. The worker sends no request for one that it still holds.
    pub fn invalidate_manifests(&mut self) {
        self.manifest_status = ManifestStatus::Unknown;
    }

    /// Loads the first of `models`. Pass its result to [`Self::continue_loading`], which loads the rest in order.
    pub fn load_manifests(
        &mut self,
        host: &Host,
        mut models: Vec<ModelName>,
        on_end: Callback<CommandResult<()>>,
    ) {
        self.manifest_status = if models.is_empty() {
            ManifestStatus::Loaded
        } else {
            let command = Command::FetchManifest { model: models.remove(0) };
            ManifestStatus::Loading {
                remaining_models: models,
                _task: host.start_command(&command, Vec::new(), Callback::noop(), on_end),
            }
        };
    }

    pub fn continue_loading(
        &mut self,
        host: &Host,
        result: CommandResult<()>,
        on_end: Callback<CommandResult<()>>,
    ) -> Result<(), Problem> {
        if let ManifestStatus::Loading { remaining_models, .. } = &mut self.manifest_status {
            let models = std::mem::take(remaining_models);
            self.manifest_status = ManifestStatus::Failed;
            result?;
            self.load_manifests(host, models, on_end);
        }
        Ok(())
    }
}
