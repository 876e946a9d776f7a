//! The patient's page, which the package's `<veilray-scan>` element mounts.
//!
//! It follows the Elm architecture: `views` renders the `state` and dispatches a `message`, which `update` applies.

mod age_text;
mod connection;
mod formatting;
mod host;
mod images;
mod message;
mod model_selection;
mod page;
mod patient_age;
mod state;
mod timeline;
mod update;
mod views;

use host::Host;
use message::Message;
use page::{Page, Props};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, Element};

fn main() {}

/// The mounted page.
#[wasm_bindgen]
pub struct App(yew::AppHandle<Page>);

/// Renders the page in `root`.
#[wasm_bindgen]
pub fn mount(root: Element, host: Host) -> App {
    App(yew::Renderer::<Page>::with_root_and_props(root, Props { host }).render())
}

#[wasm_bindgen]
impl App {
    /// Opens `files`, which were dropped or pasted, and whose paths are `paths`.
    #[wasm_bindgen(js_name = openFiles)]
    pub fn open_files(&self, files: Vec<Blob>, paths: Vec<String>) {
        self.0.send_message(Message::OpenFiles(paths.into_iter().zip(files).collect()));
    }

    /// The number of files above which `open_files` rejects them all.
    #[wasm_bindgen(js_name = getMaxFileCount)]
    pub fn get_max_file_count(&self) -> usize {
        veilray_imaging::MAX_FILE_COUNT
    }

    /// Cancels every task, and empties the root.
    pub fn unmount(self) {
        self.0.destroy();
    }
}
