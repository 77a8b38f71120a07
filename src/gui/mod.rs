//! The desktop window.
//!
//! Each frame, `views` draw the `model` and queue an `action` for whatever the user asks. The actions are applied
//! after drawing. Anything that may take time is `work` for another thread, which answers with an action of its own
//! and wakes the window; otherwise no frame is drawn. `command` is the one table behind menus, keys and buttons, and
//! `look` holds the design tokens. `language` reads and rewrites half-typed text, and `diagram` lays it out as a graph.

mod action;
mod command;
mod diagram;
mod language;
mod look;
mod model;
mod views;
mod window;
mod work;

use std::path::PathBuf;

use eframe::egui::ViewportBuilder;

pub use self::window::{Setup, Window};
use crate::compare::survey;
use crate::diag::{Error, Result};
use crate::engine::Options;
use crate::experiment::{is_model_file, templates};

const NAME: &str = "Tallow";
const FIRST_SIZE: [f32; 2] = [1400.0, 860.0];

/// Shows the window with `folders` open, until the user closes it. Its runs use the `engine`.
pub fn open(folders: Vec<PathBuf>, engine: Options) -> Result<()> {
    folders.iter().filter(|path| !is_model_file(path)).try_for_each(|folder| survey::root_for(folder).map(drop))?;
    let home = templates::home();
    let viewport = ViewportBuilder::default()
        .with_app_id("tallow")
        .with_icon(look::icon())
        .with_inner_size(FIRST_SIZE)
        .with_min_inner_size([640.0, 420.0]);
    let options = eframe::NativeOptions { viewport, dithering: false, ..Default::default() };
    let create: eframe::AppCreator = Box::new(|creation| {
        let window = Window::new(creation, Setup { folders, engine, home });
        #[cfg(unix)]
        window.close_on_signals()?;
        Ok(Box::new(window))
    });
    eframe::run_native(NAME, options, create).map_err(cannot_open)
}

fn cannot_open(error: eframe::Error) -> Error {
    let cause = match error {
        eframe::Error::WinitEventLoop(_) => "there is no display".into(),
        other => other.to_string(),
    };
    let hint = "everything also runs headless: `tallow new NAME` makes an experiment, `tallow train NAME` trains it, \
                and `tallow --help` lists the rest";
    Error::input(format!("cannot open the window: {cause}")).hint(hint)
}
