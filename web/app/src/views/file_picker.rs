//! The file inputs, and the gallery of the images that the files hold.

use veilray_imaging::Projection;
use wasm_bindgen::prelude::*;
use web_sys::{File, HtmlInputElement};
use yew::prelude::*;

use super::callbacks::{create_filtered_listener, create_listener};
use super::canvas::Canvas;
use crate::images::{FileListing, ListedImage};
use crate::message::{Dispatch, Message};
use crate::state::PageState;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(extends = File)]
    type FileWithPath;
    #[wasm_bindgen(method, getter, js_name = webkitRelativePath)]
    fn relative_path(this: &FileWithPath) -> Option<String>;
}

pub fn render_section(state: &PageState, dispatch: &Dispatch) -> Html {
    let on_change = create_filtered_listener(dispatch, |event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        let file_list = input.files()?;
        let files: Vec<_> = (0..file_list.length())
            .filter_map(|index| file_list.get(index))
            .map(|file| (get_path(&file), file.into()))
            .collect();
        // Selecting the same file again must fire another `change` event.
        input.set_value("");
        (!files.is_empty()).then_some(Message::OpenFiles(files))
    });
    let FileListing { task, images, failures } = &state.listing;
    html! {
        <section class="card chooser">
            <h2>{ "Choose the X-ray" }</h2>
            <div class="drop">
                <p>{ "Drop or paste it here: a picture, a DICOM file, a ZIP or a whole CD." }</p>
                <div class="actions">
                    // With no `accept`, since a DICOM file often has no extension.
                    <label class={classes!("button", state.selected_image.is_none().then_some("primary"))}>
                        { "Choose a file" }<input type="file" multiple=true onchange={&on_change} />
                    </label>
                    <label class="button">
                        { "Choose a folder" }<input type="file" webkitdirectory=true onchange={&on_change} />
                    </label>
                    <label class="button">
                        { "Take a photo" }<input type="file" accept="image/*" capture="environment" onchange={on_change} />
                    </label>
                    <button class="button" onclick={create_listener(dispatch, || Message::LoadSample)}>{ "Try the sample" }</button>
                </div>
            </div>
            <div class="status">
                <p role="status">{ match (task, images.len()) {
                    (Some(_), 0) => "Reading…".into(),
                    (Some(_), count) => format!("Reading… {count} found so far."),
                    (None, count @ 2..) => format!("{count} pictures. Choose the chest, seen from the front."),
                    (None, _) => String::new(),
                } }</p>
                if task.is_some() {
                    <button class="button" onclick={create_listener(dispatch, || Message::CancelListing)}>{ "Stop reading" }</button>
                }
            </div>
            if images.len() + failures.len() > 1 || (state.selected_image.is_none() && task.is_none() && !images.is_empty()) {
                <ul class="gallery">{ for images.iter().map(|image| render_thumbnail(state, image, dispatch)) }</ul>
            }
            if !failures.is_empty() {
                <details class="unreadable">
                    <summary>{ format!("{} could not be read", failures.len()) }</summary>
                    <ul>{ for failures.iter().map(|(name, problem)| html! { <li>{ format!("{name}: {problem}.") }</li> }) }</ul>
                </details>
            }
        </section>
    }
}

/// Returns the path of `file` within the selected directory, or its name if no directory was selected.
fn get_path(file: &File) -> String {
    file.unchecked_ref::<FileWithPath>()
        .relative_path()
        .filter(|path| !path.is_empty())
        .unwrap_or(file.name())
}

fn render_thumbnail(
    state: &PageState,
    ListedImage { entry, thumbnail, .. }: &ListedImage,
    dispatch: &Dispatch,
) -> Html {
    let id = entry.id;
    let is_selected = state.selected_image.as_ref().is_some_and(|selected| selected.image.entry.id == id);
    html! {
        <li key={id}>
            <button aria-pressed={is_selected.to_string()} onclick={create_listener(dispatch, move || Message::SelectImage(id))}>
                <Canvas bitmap={thumbnail.clone()} label="Picture" />
                <span>{ entry.name.rsplit('/').next() }</span>
                <small>{ match entry.metadata.projection {
                    Projection::Frontal => "From the front",
                    Projection::Other => "Not from the front",
                    Projection::Unknown => "",
                } }</small>
            </button>
        </li>
    }
}
