//! A job's progress, and the duration of each step.

use veilray_client::Progress;

const READ_STEP: usize = 0;
pub const KEY_UPLOAD_STEP: usize = 1;
const ENCRYPT_STEP: usize = 2;
pub const EVALUATE_STEP: usize = 3;
const DECRYPT_STEP: usize = 4;
pub const STEP_COUNT: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub struct UploadProgress {
    pub sent_bytes: usize,
    pub total_bytes: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct Timeline {
    /// The index of the running step, or [`STEP_COUNT`] once all have finished.
    pub current_step: usize,
    pub durations_ms: [f64; STEP_COUNT],
    /// `None` if the server already had the keys.
    pub key_upload: Option<UploadProgress>,
    pub query_bytes: usize,
    /// Whether the client is waiting to retry a request.
    pub is_backing_off: bool,
    last_tick_ms: f64,
}

impl Timeline {
    pub fn start() -> Self {
        Self { last_tick_ms: js_sys::Date::now(), ..Self::default() }
    }

    /// Adds the time since the last call to the running step's duration.
    pub fn tick(&mut self) {
        let previous_tick_ms = std::mem::replace(&mut self.last_tick_ms, js_sys::Date::now());
        if let Some(duration_ms) = self.durations_ms.get_mut(self.current_step) {
            *duration_ms += (self.last_tick_ms - previous_tick_ms).max(0.0);
        }
    }

    pub fn record_progress(&mut self, progress: Progress) {
        self.tick();
        self.is_backing_off = matches!(progress, Progress::Waiting { .. });
        self.current_step = match progress {
            Progress::Reading => READ_STEP,
            Progress::UploadingKeys { sent_bytes, total_bytes } => {
                self.key_upload = Some(UploadProgress { sent_bytes, total_bytes });
                KEY_UPLOAD_STEP
            }
            Progress::Encrypting => ENCRYPT_STEP,
            Progress::Evaluating { query_bytes } => {
                self.query_bytes = query_bytes;
                EVALUATE_STEP
            }
            Progress::Decrypting => DECRYPT_STEP,
            Progress::Waiting { .. } => self.current_step,
        };
    }

    /// Whether an answer has arrived, valid or not.
    pub fn has_answer(&self) -> bool {
        self.current_step >= DECRYPT_STEP
    }

    pub fn finish(&mut self) {
        self.tick();
        self.current_step = STEP_COUNT;
    }
}
