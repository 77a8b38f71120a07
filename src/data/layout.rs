//! What people call the folders of a data set of pairs.

use std::path::{Path, PathBuf};

pub const IMAGES: &[&str] = &["image", "img", "input", "jpegimage", "photo", "noisy", "blur", "low", "lr", "source"];
pub const MASKS: &[&str] = &["mask", "segmentationclass", "segmentation", "trimap", "label", "annotation"];
/// These may hold masks or images.
pub const TARGETS: &[&str] = &["target", "gt", "groundtruth", "output", "clean", "sharp", "high", "hr"];
/// The names of each reader's part.
pub const PARTS: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("validation", &["val", "valid", "validation"]),
    ("test", &["test", "testing"]),
];

/// The folder or archive in `folder` that has one of `names`, in any letter case and number. Earlier names go first.
pub fn inner(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let rank = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace(['_', '-', ' '], "");
        let name = if path.is_dir() { Some(name.as_str()) } else { name.strip_suffix(".zip") };
        name.and_then(|name| names.iter().position(|&known| matches!(name.strip_prefix(known), Some("" | "s"))))
    };
    folder
        .read_dir()
        .ok()?
        .flatten()
        .filter_map(|entry| Some((rank(&entry.path())?, entry.path())))
        .min()
        .map(|(_, path)| path)
}
