//! The page and the npm package, as the build script generated them.

use veilray_api::Asset;

pub static PAGE_ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/page.rs"));
