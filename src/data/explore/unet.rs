//! A first experiment for images with masks or target images: a small U-Net.

use std::path::Path;

use super::guess::Guess;
use super::pairs::Part;
use super::starter::string;
use crate::data::{Mark, StreamSpec, TRAINING_READER, Watch};
use crate::diag::Result;
use crate::dtype::DType;

/// The network halves an image twice.
const SIDE_STEP: usize = 4;
const LARGEST_SIDE: usize = 96;
const MINIBATCH: u64 = 8;
/// Epochs are chosen to give about this many steps.
const STEPS: u64 = 1000;

const BLOCKS: &str = r#"# A block is a reusable piece. Each call makes parameters of its own.
[blocks.twice]
args = ["x", "filters"]
once = "relu(batch_norm(conv(x, filters, 3, pad=1, bias=false), momentum=0.1))"
out  = "relu(batch_norm(conv(once, filters, 3, pad=1, bias=false), momentum=0.1))"
"#;

const LAYERS: &str = r#"width  = 16
down1  = "twice(image / 255, width)"
down2  = "twice(max_pool(down1, 2), 2 * width)"
bottom = "twice(max_pool(down2, 2), 4 * width)"
up2    = "twice(splice(upsample(bottom), down2, axis=0), 2 * width)"
up1    = "twice(splice(upsample(up2), down1, axis=0), width)"
"#;

/// `guess` is of a folder with two folders in it, and `written_path` is how the experiment names the outer one.
pub(super) fn starter(mut guess: Guess, written_path: &Path, watch: Watch) -> Result<String> {
    let [image, target] = [0, 1].map(|input| guess.inputs[input].shape.clone().unwrap_or_default());
    let scale = (target[1] + image[1] / 2) / image[1];
    let shrink = (image[1].max(image[2]) as f64 / LARGEST_SIDE as f64).max(1.0);
    let [height, width] =
        [image[1], image[2]].map(|side| ((side as f64 / shrink) as usize).next_multiple_of(SIDE_STEP).max(SIDE_STEP));
    let (image, target) = (vec![image[0], height, width], vec![target[0], height * scale.max(1), width * scale.max(1)]);
    (guess.inputs[0].shape, guess.inputs[1].shape) = (Some(image.clone()), Some(target.clone()));
    let dataset = guess.loader(DType::F32, watch).open(TRAINING_READER, &guess.inputs)?;

    let (name, channels) = (&guess.inputs[1].name, target[0]);
    let (task, end, metric) = match name.as_str() {
        "mask" => (
            "Segments",
            format!(
                "logits = \"conv(up1, {channels}, 1)\"\nloss   = \"cross_entropy(logits, mask)\"\niou    = \"mean_iou(logits, mask)\"\n"
            ),
            "iou",
        ),
        _ => {
            let last = if scale > 1 { format!("twice(upsample(up1, {scale}), width)") } else { "up1".into() };
            let end = format!(
                "result = \"255 * conv({last}, {channels}, 1)\"\nloss   = \"mse(result, target) / 255\"\nerror  = \"mae(result, target)\"\n"
            );
            ("Restores", end, "error")
        }
    };
    let description =
        string(&format!("{task} the images of {}", written_path.file_name().unwrap_or_default().display()));
    let epochs = (STEPS * MINIBATCH / dataset.sequences()).clamp(5, 100);
    Ok(format!(
        "description = {description}\nseed = 1\n\n{BLOCKS}\n\
         # A U-Net. The sides of the image must be multiples of {SIDE_STEP}.\n\
         [network]\nimage  = \"input({image:?})\"\n{name:6} = \"input({target:?})\"\n{LAYERS}{end}\n{}\n\
         [learner]\nkind = \"adam\"\nlearning_rate = 0.003\nschedule = {{ kind = \"cosine\" }}\n\n\
         [training]\nloss = \"loss\"\nmetrics = [\"{metric}\"]\nminibatch = {MINIBATCH}\nepochs = {epochs}\n\
         test_every = 1  # epochs between the points of the test curve\n\
         keep_best = \"validation.loss\"  # the final test and `predict` use the best epoch's model\n",
        readers(&guess, written_path, dataset.bad_rows().len())
    ))
}

fn readers(guess: &Guess, folder: &Path, bad_rows: usize) -> String {
    let path = |part: &Part, side: usize| {
        let path = string(&folder.join(&part.folders[side]).to_string_lossy());
        format!("streams.{}.path = {path}\n", guess.reader.streams[side].input)
    };
    let pattern = |stream: &StreamSpec| {
        let pattern = stream.file.as_ref().and_then(|file| file.pattern.as_deref());
        pattern.map(|it| format!("streams.{}.pattern = {}\n", stream.input, string(it))).unwrap_or_default()
    };
    let (image, target) = (&guess.reader.streams[0], &guess.reader.streams[1]);
    let mut text = format!(
        "# Files are joined by name, and the {} is cropped and flipped with its image.\n[readers.train]\n",
        target.input
    );
    if bad_rows > 0 {
        text += &format!("max_errors = {bad_rows}  # the bad rows to skip\n");
    }
    text += &(path(&guess.parts[0], 0) + &pattern(image));
    text += "streams.image.transforms = [\n  { kind = \"scale\" },\n  \
             { kind = \"flip\" },  # in training only; remove it if left and right matter\n]\n";
    text += &(path(&guess.parts[0], 1) + &pattern(target));
    if target.field.is_some() {
        text += "streams.target.field = \"image\"\n";
    }
    if !target.values.is_empty() {
        let values = Vec::from_iter(target.values.iter().flatten().map(Mark::to_string)).join(", ");
        text += &format!("streams.mask.values = [{values}]  # what stands for each class\n");
    }
    for name in ["validation", "test"] {
        text += &match guess.parts.iter().find(|part| part.reader == name) {
            Some(part) => format!("\n[readers.{name}]\nlike = \"train\"\n{}{}", path(part, 0), path(part, 1)),
            None => format!("\n[readers.{name}]\nfrom = \"train\"\nfraction = 0.15\n"),
        };
    }
    text
}
