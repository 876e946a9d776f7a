//! Progress bars on standard error. They show only on a terminal, and clear themselves.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use veilray_datasets::ProgressObserver;
use veilray_sdk::DownloadProgress;
use veilray_training::TrainingObserver;

const STAGE_TEMPLATE: &str = "{prefix} {bar:30} {pos}/{len} {eta} {msg}";
const DOWNLOAD_TEMPLATE: &str = "{bar:30} {decimal_bytes}/{decimal_total_bytes} {eta}";

/// A stack of bars, with one for each unfinished stage.
#[derive(Default)]
pub struct ProgressBars(Mutex<Vec<ProgressBar>>);

impl ProgressBars {
    pub fn report_download(&self, progress: DownloadProgress) {
        let DownloadProgress { name, path, received_bytes, total_bytes } = progress;
        if received_bytes == 0 {
            eprintln!("Downloading timm/{name} to {}", path.display());
            self.lock_stack().push(create_bar(total_bytes, DOWNLOAD_TEMPLATE));
        }
        self.update_innermost(|bar| bar.set_position(received_bytes));
        if received_bytes >= total_bytes {
            self.finish_stage();
        }
    }

    fn update_innermost(&self, update: impl FnOnce(&ProgressBar)) {
        if let Some(bar) = self.lock_stack().last() {
            update(bar);
        }
    }

    fn lock_stack(&self) -> MutexGuard<'_, Vec<ProgressBar>> {
        self.0.lock().expect("no thread panics while it holds the lock")
    }
}

impl ProgressObserver for ProgressBars {
    fn start_stage(&self, label: &str, total: usize) {
        self.lock_stack().push(create_bar(total as u64, STAGE_TEMPLATE).with_prefix(label.to_owned()));
    }

    fn advance(&self, count: usize) {
        self.update_innermost(|bar| bar.inc(count as u64));
    }

    fn finish_stage(&self) {
        self.lock_stack().pop();
    }
}

impl TrainingObserver for ProgressBars {
    fn report_epoch(&self, training_loss: f64, validation_loss: f64, duration: Duration) {
        let message = format!("loss {training_loss:.4}, validation {validation_loss:.4}, {duration:.1?}");
        self.update_innermost(|bar| bar.set_message(message));
    }
}

fn create_bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
