//! Records failures, and reports them to the embedding page.

use veilray_protocol::{ErrorCode, Problem};

use super::context::UpdateContext;
use crate::state::{Operation, PageState};

/// Records `problem` as the failure of `state.last_operation`, and ends any job.
pub fn fail_operation(state: &mut PageState, context: &UpdateContext, problem: Problem) {
    match state.job.take() {
        Some(job) if job.timeline.has_answer() => state.last_operation = Operation::Decrypt,
        // The server may have evicted the keys.
        Some(_) => state.models_with_uploaded_keys.clear(),
        None => {}
    }
    if matches!(problem.code, ErrorCode::WorkerStopped) {
        state.models_with_uploaded_keys.clear();
        state.connection.invalidate_manifests();
    }
    context.host.emit("error", &problem);
    state.failure = Some(problem);
    state.needs_focus = true;
}

/// Records that the model list, a manifest or a module did not load. The page shows the first such `problem`.
pub fn fail_connection(state: &mut PageState, context: &UpdateContext, problem: Problem) {
    context.host.emit("error", &problem);
    state.connection.failure.get_or_insert(problem);
    state.needs_focus |= state.job.is_none();
}
