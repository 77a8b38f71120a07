//! The expression language and the engine, through the library's interface.

mod arguments;
mod cases;
mod corners;
mod exporting;
mod functions;
mod generating;
#[cfg(feature = "cuda")]
mod gpu;
mod gradients;
mod language;
mod learners;
mod planning;
mod sequences;
mod support;
mod variables;
mod workers;
