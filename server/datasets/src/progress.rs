//! Progress reporting for long computations.

/// Receives progress events. `()` ignores them.
///
/// Stages nest: `advance` and `finish_stage` apply to the innermost unfinished stage.
pub trait ProgressObserver: Sync {
    /// Starts a stage of `total` steps.
    fn start_stage(&self, label: &str, total: usize);

    /// Records `count` more completed steps. Any thread may call this.
    fn advance(&self, count: usize);

    /// Ends the stage, whether or not all its steps completed.
    fn finish_stage(&self);
}

impl ProgressObserver for () {
    fn start_stage(&self, _label: &str, _total: usize) {}

    fn advance(&self, _count: usize) {}

    fn finish_stage(&self) {}
}

/// A guard that finishes its stage when dropped, so that an early return leaves no stage open.
#[must_use = "dropping the guard finishes the stage"]
pub struct ProgressStage<'a>(&'a dyn ProgressObserver);

impl<'a> ProgressStage<'a> {
    /// Starts a stage of `total` steps on `observer`.
    pub fn start(observer: &'a dyn ProgressObserver, label: &str, total: usize) -> Self {
        observer.start_stage(label, total);
        Self(observer)
    }

    /// Records `count` more completed steps.
    pub fn advance(&self, count: usize) {
        self.0.advance(count);
    }
}

impl Drop for ProgressStage<'_> {
    fn drop(&mut self) {
        self.0.finish_stage();
    }
}
