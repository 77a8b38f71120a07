//! Folders that are joined by file stem, masks as people save them, and what follows an image's crops and flips.

use png::{BitDepth, ColorType};
use tallow::data::{Pass, Size};

use super::commands::expect;
use super::images::png as photo;
use super::*;

const BLACK: [u8; 3] = [0; 3];
const RED: [u8; 3] = [128, 0, 0];
const GREEN: [u8; 3] = [0, 128, 0];

fn encoded(size: [usize; 2], (color, depth): (ColorType, BitDepth), palette: &[[u8; 3]], bytes: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size[1] as u32, size[0] as u32);
    encoder.set_color(color);
    encoder.set_depth(depth);
    if !palette.is_empty() {
        encoder.set_palette(palette.concat());
    }
    encoder.write_header().unwrap().write_image_data(bytes).unwrap();
    file
}

fn grey_rows(height: usize, levels: &[u8]) -> Vec<u8> {
    encoded([height, levels.len() / height], (ColorType::Grayscale, BitDepth::Eight), &[], levels)
}

fn grey(levels: &[u8]) -> Vec<u8> {
    grey_rows(1, levels)
}

fn indexed(palette: &[[u8; 3]], indices: [u8; 3]) -> Vec<u8> {
    encoded([1, 3], (ColorType::Indexed, BitDepth::Eight), palette, &indices)
}

fn colored(colors: [[u8; 3]; 3]) -> Vec<u8> {
    encoded([1, 3], (ColorType::Rgb, BitDepth::Eight), &[], &colors.concat())
}

/// The class of each pixel, with `.` for an ignored one.
fn classes(values: &[f64], channels: usize) -> String {
    let area = values.len() / channels;
    let class = |pixel: usize| match channels {
        1 => values[pixel].to_string(),
        _ => (0..channels).find(|class| values[class * area + pixel] == 1.0).map_or(".".into(), |it| it.to_string()),
    };
    (0..area).map(class).collect()
}

/// The classes of two masks of three pixels, and then the warnings; or else the error.
fn read(masks: [Vec<u8>; 2], channels: usize, keys: &str) -> String {
    let [first, second] = masks;
    let folder = folder(&[("m/a.png", first), ("m/b.png", second)]);
    let mut loader = loader(readers(folder.path(), &format!("train.streams.mask = {{ path = 'm'{keys} }}")));
    let dataset = match loader.open("train", &inputs(&format!("mask {channels}x1x3"))) {
        Ok(dataset) => dataset,
        Err(error) => return error.to_string(),
    };
    let values = dataset.pick(&dataset.inputs(), &[0, 1]).unwrap().streams[0].values.to_f64();
    let masks = values.chunks(3 * channels).map(|mask| classes(mask, channels));
    masks.chain(dataset.warnings().map(|warning| warning.message)).collect::<Vec<_>>().join(" ")
}

#[test]
fn masks_are_read_as_people_save_them() {
    let mut voc = vec![BLACK; 256];
    (voc[1], voc[2], voc[255]) = (RED, GREEN, [224, 224, 192]);
    let packed = |depth, palette: &[_], byte| encoded([1, 3], (ColorType::Indexed, depth), palette, &[byte]);
    let one_bit = encoded([1, 3], (ColorType::Grayscale, BitDepth::One), &[], &[0b0110_0000]);
    let deep = encoded([1, 3], (ColorType::Grayscale, BitDepth::Sixteen), &[], &[0, 2, 0, 1, 0, 0]);
    let trimaps = || [grey(&[1, 2, 3]), grey(&[3, 1, 1])];
    let colors = || [colored([BLACK, RED, GREEN]), colored([RED, RED, BLACK])];
    let cases = [
        ([grey(&[0, 1, 2]), deep], 3, "", "012 210"),
        ([grey(&[0, 1, 255]), grey(&[255, 0, 0])], 2, "", "01. .00"),
        ([indexed(&voc, [0, 1, 255]), packed(BitDepth::Two, &voc[..3], 0b1001_0000)], 3, "", "01. 210"),
        ([indexed(&[BLACK; 3], [2, 2, 2]), indexed(&[BLACK; 3], [0, 1, 0])], 3, "", "222 010"),
        ([grey(&[0, 255, 0]), one_bit], 2, "", "010 011"),
        ([grey(&[0, 255, 0]), grey(&[0, 0, 0])], 1, "", "010 000"),
        // Palettes that were made up for each file, to shrink it.
        ([indexed(&[[2; 3], [1; 3], BLACK], [0, 1, 2]), indexed(&[[2; 3], [1; 3]], [0, 0, 1])], 3, "", "210 221"),
        ([indexed(&[RED, BLACK], [0, 1, 1]), indexed(&[BLACK, RED], [0, 1, 1])], 2, "", "100 011"),
        (colors(), 3, "", "021 220"),
        (colors(), 2, ", values = ['#000000', '#800000'], ignore = '#008000'", "01. 110"),
        (trimaps(), 3, ", values = [1, 2, 3]", "012 200"),
        (trimaps(), 1, ", values = [2, [1, 3]]", "101 111"),
        ([grey(&[0, 1, 2]), grey(&[0, 7, 0])], 3, ", ignore = [0, 7]", ".12 ..."),
    ];
    for (masks, channels, keys, expected) in cases {
        assert_eq!(read(masks, channels, keys), expected, "{channels} channels{keys}");
    }
}

#[test]
fn masks_that_do_not_fit_say_why() {
    let colors = || [colored([BLACK, RED, GREEN]), colored([RED, RED, BLACK])];
    let plain = || [grey(&[0, 1, 2]), grey(&[0, 1, 0])];
    let cases = [
        ([grey(&[1, 2, 3]), grey(&[3, 1, 1])], 3, "", "write `values = [1, 2, 3]`"),
        ([grey(&[0, 128, 255]), grey(&[0, 128, 0])], 3, "", "write `values = [0, 128, 255]`"),
        (plain(), 2, "", "the mask has 2 in 1 of its pixels, which is none of the 2 classes"),
        (plain(), 3, ", classes = ['a', 'b', 'c', 'd']", "4 classes are listed"),
        (plain(), 300, "", "at most 255"),
        (plain(), 3, ", transforms = [{ kind = 'color' }]", "no colours to change"),
        (colors(), 2, "", "3 colours, but `mask` has 2 classes"),
        (colors(), 3, ", classes = ['a', 'b', 'c']", "`values = [\"#000000\", \"#008000\", \"#800000\"]`"),
        ([grey(&[0, 1, 0]), grey(&[0, 255, 0])], 2, "", "`values = [0, [1, 255]]`"),
        ([grey(&[0, 1, 255]), grey(&[0, 0, 0])], 1, "", "one channel cannot say that"),
        ([grey(&[0, 0, 0]), grey(&[0, 0, 0])], 2, "", "transparency"),
        ([grey(&[0, 1, 0]), b"nothing".into()], 2, "", "cannot read the image"),
    ];
    for (masks, channels, keys, expected) in cases {
        let found = read(masks, channels, keys);
        assert!(found.contains(expected), "{expected} is not in {found}");
    }
    let noisy = read([grey(&[0, 1, 2, 3, 120, 140, 252, 253, 254]), grey(&[255, 0, 5])], 2, "");
    assert!(noisy.starts_with("001 100 the masks of `mask` have greys"), "{noisy}");
}

#[test]
fn other_readers_read_masks_as_training_did() {
    let folder = folder(&[("a/1.png", grey(&[1, 2, 3])), ("b/1.png", grey(&[3, 3, 1]))]);
    let read = |mut loader: Loader, input: &str| {
        let wanted = inputs(&format!("{input} 3x1x3"));
        loader.open("train", &wanted).and_then(|_| sequences(&loader.open("test", &wanted)?)).unwrap()
    };
    let tables = "train.streams.y = { path = 'a', values = [1, 2, 3] }\ntest.streams.y.path = 'b'";
    assert_eq!(read(loader(readers(folder.path(), tables)), "y"), ["0 | 0 0 1 0 0 0 1 1 0"]);
}

#[test]
fn a_model_of_version_0_2_reads_its_folders_as_it_did() {
    let folder = folder(&[("x/one.png", grey(&[7, 8, 9])), ("y/other.png", grey(&[255]))]);
    let readers = readers(
        folder.path(),
        "test.streams = { x = { path = 'x', transforms = [{ kind = 'crop' }] }, mask.path = 'y' }",
    );
    let old = Preprocessing::from_json(r#"{"format_version": 1, "format": "images", "inputs": {"mask": {}}}"#).unwrap();
    let saved_again = Preprocessing::from_json(&old.to_json()).unwrap();
    let dataset =
        Loader::new(readers, saved_again, DType::F32, 1, Watch::default()).open("test", &inputs("x 1x1x1, mask 1x1x1"));
    assert_eq!(sequences(&dataset.unwrap()).unwrap(), ["0 | 8 | 255"]);
}

#[test]
fn folders_are_joined_by_stem() {
    let join = |names: &[&str], keys: [&str; 2], expected| {
        // Each file holds the number that its name has, and those of `y` ten more.
        let number = |name: &str| name.bytes().find(u8::is_ascii_digit).unwrap() - b'0';
        let file = |name: &str| grey(&[number(name) + if name.contains('y') { 10 } else { 0 }]);
        let files = Vec::from_iter(names.iter().map(|&name| (name, file(name))));
        let [x, y] = keys.map(|keys| format!("{{ field = 'image', {keys} }}"));
        check(&files, &format!("test.streams = {{ x = {x}, y = {y} }}"), "x 1x1x1, y 1x1x1", expected);
    };
    let (plain, both) = (["path = 'x'", "path = 'y'"], Ok(&["0 | 1 | 11", "1 | 2 | 12"][..]));
    join(&["x/B1.jpg", "x/a2.JPEG", "y/A2.png", "y/sub/b1.PNG"], plain, both);
    join(&["x/1/a.png", "x/2/a.png", "y/all/1/a.png", "y/all/2/a.png"], plain, both);
    let marked = ["x/1.png", "x/2.png", "y/1_Gt.png", "y/2_gt.png"];
    join(&marked, plain, Err(&["no file here has a partner", "`pattern = \"*_gt\"`"]));
    join(&marked, [plain[0], "path = 'y', pattern = '*_gt'"], both);
    join(&marked, [plain[0], "path = 'y', pattern = '*_mask'"], Err(&["fits the pattern", "1_Gt.png"]));
    join(&["d/1.png", "d/1y.png", "d/2.png", "d/2y.png"], ["path = 'd'", "path = 'd', pattern = '*y'"], both);
    join(&["x/1.png", "x/2.png", "y/2.png"], plain, Err(&["`1.png` has no partner", "missing = \"skip\""]));
    join(&["x/1.png", "y/1.png", "y/2.png", "y/3.png"], plain, Err(&["`2.png` has no partner", "nor have 1 more"]));
    join(&["x/1.png", "x/1.jpg", "y/1.png"], plain, Err(&["`1.jpg` and `1.png` have the same stem"]));
    join(
        &["x/1.png", "x/2.png", "y/2.png", "y/3.png"],
        [plain[0], "path = 'y', missing = 'skip'"],
        Ok(&["1 | 2 | 12"]),
    );
}

/// 60 training samples of an image whose pixels count up from 1, and of a partner that has these `scale` times as large.
fn drawn(transforms: &str, scale: usize, partner: &str) -> Vec<[Vec<f64>; 2]> {
    let counting = |scale: usize| {
        let level = |at: usize| (1 + at / (6 * scale) / scale * 6 + at % (6 * scale) / scale) as u8;
        grey_rows(4 * scale, &Vec::from_iter((0..24 * scale * scale).map(level)))
    };
    let folder = folder(&[("x/a.png", counting(1)), ("y/a.png", counting(scale))]);
    let name = partner.split(' ').next().unwrap();
    let tables = format!("train.streams = {{ {name}.path = 'y', x = {{ path = 'x', transforms = [{transforms}] }} }}");
    let dataset = loader(readers(folder.path(), &tables)).open("train", &inputs(&format!("x 1x2x3, {partner}")));
    let (dataset, mut minibatch) = (dataset.unwrap_or_else(|error| panic!("{error}")), Minibatch::default());
    dataset.source(&dataset.inputs(), Pass::Training).unwrap().fill(&mut minibatch, Size::Samples(60), 60).unwrap();
    let [images, partners] = [0, 1].map(|stream| minibatch.streams[stream].values.to_f64());
    images.chunks(6).zip(partners.chunks(partners.len() / 60)).map(|(own, other)| [own.into(), other.into()]).collect()
}

#[test]
fn a_partner_gets_the_crop_and_flip_but_not_the_colours() {
    let moves = "{ kind = 'pad', pixels = 1 }, { kind = 'crop', random = true }, { kind = 'flip' }";
    let masks = drawn(moves, 1, "mask 25x2x3");
    for [image, mask] in &masks {
        let class = |&level: &f64| if level == 0.0 { ".".into() } else { level.to_string() };
        assert_eq!(classes(mask, 25), String::from_iter(image.iter().map(class)));
    }
    assert!(masks.iter().filter(|[image, _]| *image != masks[0][0]).count() > 50);
    assert_eq!(drawn(moves, 3, "mask 25x2x3"), masks);
    for [image, large] in drawn(moves, 2, "large 1x4x6") {
        assert_eq!(large, Vec::from_iter((0..24).map(|at| image[at / 12 * 3 + at % 6 / 2])));
    }

    let jitter = |radius: f64| drawn(&format!("{{ kind = 'color', contrast = {radius} }}, {moves}"), 1, "clean 1x2x3");
    let (still, jittered) = (jitter(0.0), jitter(0.9));
    assert!(still.iter().zip(&jittered).all(|([image, _], [_, clean])| image == clean));
    assert!(jittered.iter().any(|[image, clean]| image != clean));

    // Blending would make up classes.
    let scaled = drawn("{ kind = 'scale', interpolation = 'cubic' }", 1, "mask 25x2x3");
    assert_eq!(classes(&scaled[0][1], 25), [8, 10, 12, 20, 22, 24].map(|class| class.to_string()).concat());
}

#[test]
fn partners_that_do_not_fit_say_why() {
    let files = [
        ("x/a.png", photo(2, 4, 0)),
        ("turned/a.png", grey_rows(4, &[0; 8])),
        ("y/a.png", grey_rows(2, &[1; 8])),
        ("y.ctf", "|y 0 0 0 0 1 1 1 1".into()),
    ];
    let cases = [
        ("mask.path = 'turned'", "mask 2x2x4", "lies on its side"),
        ("mask = { path = 'y', transforms = [{ kind = 'scale' }] }", "mask 2x2x4", "remove its own `transforms`"),
        ("y.path = 'y.ctf'", "y 1x2x4", "`y` is not cropped and flipped with `x`"),
        ("y.path = 'y'", "y 3x2x4", "look like masks"),
        ("y = { path = 'y', transforms = [{ kind = 'scale' }] }", "y 3x2x4", "not cropped and flipped alike"),
    ];
    for (stream, input, expected) in cases {
        let folder = folder(&files);
        let tables =
            format!("train.streams = {{ x = {{ path = 'x', transforms = [{{ kind = 'flip' }}] }}, {stream} }}");
        let found = match loader(readers(folder.path(), &tables)).open("train", &inputs(&format!("x 3x2x4, {input}"))) {
            Ok(dataset) => dataset.warnings().map(|warning| warning.message).collect(),
            Err(error) => error.to_string(),
        };
        assert!(found.contains(expected), "{expected} is not in {found}");
    }
}

/// Eight images of 8 × 8 in `pairs/images`, which are bright up to some column, and for each a file in `pairs/{partners}`.
fn stripes(partners: &str, [dark, bright]: [u8; 2]) -> Vec<(String, Vec<u8>)> {
    let stripe = |number: usize, [dark, bright]: [u8; 2]| {
        grey_rows(8, &Vec::from_iter((0..64).map(|at| if at % 8 < 2 * (1 + number % 3) { bright } else { dark })))
    };
    let pair = |number| {
        let file = |folder: &str, levels| (format!("pairs/{folder}/n{number}.png"), stripe(number, levels));
        [file("images", [40, 200]), file(partners, [dark, bright])]
    };
    (0..8).flat_map(pair).collect()
}

fn trained(files: Vec<(String, Vec<u8>)>, network: &str, streams: &str) -> TempDir {
    let folder = folder(&Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes))));
    let experiment = format!(
        "network = {{ image = 'input([1, 4, 4])', {network} }}
         readers.train.streams = {{ {streams}, image = {{ path = 'pairs/images', transforms = [{{ kind = 'scale', interpolation = 'nearest' }}] }} }}
         learner = {{ kind = 'adam', learning_rate = 0.1 }}
         training = {{ loss = 'loss', minibatch = 8, epochs = 200 }}"
    );
    std::fs::write(folder.path().join("experiment.toml"), experiment).unwrap();
    expect(&folder, "train . --out run", 0, &[]);
    folder
}

fn levels(folder: &TempDir, name: &str) -> Vec<u8> {
    image::open(folder.path().join(name)).unwrap().into_luma8().into_raw()
}

#[test]
fn predicted_masks_are_written_as_the_training_masks_were() {
    for (channels, loss) in [(2, "cross_entropy"), (1, "binary_cross_entropy_with_logits")] {
        let network = format!(
            "mask = 'input([{channels}, 4, 4])', logits = 'conv(image / 80 - 1.5, {channels}, 1)', loss = '{loss}(logits, mask)'"
        );
        let folder =
            trained(stripes("masks", [0, 255]), &network, "mask = { path = 'pairs/masks', classes = ['sea', 'land'] }");
        expect(&folder, "data .", 0, &["mask has 2 classes", "land", "46.9 %"]);
        expect(&folder, "predict run --reader train", 0, &["n1.png  logits = sea 50.0 %, land 50.0 %"]);
        expect(&folder, "predict run --reader train --out found", 0, &[]);
        expect(&folder, "predict run --data pairs/images/n1.png --out one.png", 0, &[]);
        expect(&folder, "predict run/model.safetensors --data pairs/images --out again", 0, &[]);
        for name in ["found/n1.png", "one.png", "again/n1.png"] {
            assert_eq!(levels(&folder, name), levels(&folder, "pairs/masks/n1.png"), "{name}");
        }
        expect(&folder, "eval run/model.safetensors --data pairs", 0, &["samples  8"]);
        expect(&folder, "eval run --data pairs/images", 2, &["has no folder for `mask`"]);
        expect(&folder, "eval run --reader train --data pairs/images", 2, &["has no folder for `mask`"]);
        expect(&folder, "predict run --reader train --out found", 2, &["exists already"]);
        expect(&folder, "predict run --reader train --out pairs/masks/n0.png", 2, &["not replaced"]);
        expect(&folder, "predict run --reader train --out all.png", 2, &["8 pictures"]);
    }
}

#[test]
fn a_criterion_that_counts_ignored_pixels_is_named() {
    let experiment = "network = { mask = 'input([2, 1, 3])', loss = 'reduce_mean(cross_entropy_with_softmax(parameter([2, 1, 3]), mask, 0))' }
        readers.train.path = 'a.png'
        learner = { kind = 'sgd', learning_rate = 0.1 }
        training = { loss = 'loss', epochs = 1 }";
    let folder = folder(&[("a.png", grey(&[0, 1, 255])), ("experiment.toml", experiment.into())]);
    expect(&folder, "train .", 0, &["`cross_entropy_with_softmax` does not leave out the ignored pixels"]);
}

#[test]
fn predicted_images_have_the_range_of_their_targets() {
    let network =
        "clean = 'input([1, 4, 4])', out = 'conv(image / 80 - 1.5, 1, 1)', loss = 'mse(out, clean / 127.5 - 1)'";
    let folder = trained(stripes("clean", [220, 30]), network, "clean = { path = 'pairs/clean', field = 'image' }");
    expect(&folder, "predict run --data pairs/images --out found", 0, &[]);
    assert!(levels(&folder, "found/n1.png").iter().zip([30, 30, 220, 220].repeat(4)).all(|(&a, b)| a.abs_diff(b) <= 2));
}

#[test]
fn a_folder_of_pairs_gets_a_first_experiment() {
    for (partners, levels, expected) in [("Masks", [3, 90], "values = [3, 90]"), ("labels", [0, 255], "cross_entropy")]
    {
        let files = stripes(partners, levels);
        let folder = folder(&Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes))));
        expect(&folder, "data pairs", 0, &["mask has 2 classes"]);
        expect(&folder, "new first --data pairs", 0, &[]);
        expect(&folder, "check first", 0, &[]);
        expect(&folder, "data first", 0, &["validation: 1 sample"]);
        assert!(std::fs::read_to_string(folder.path().join("first/experiment.toml")).unwrap().contains(expected));
    }
}

#[test]
fn parts_and_marked_names_are_found_for_a_first_experiment() {
    let moved = |(name, bytes): (String, Vec<u8>)| {
        let name = name.replace("pairs", if name.contains("n7") { "roads/Val" } else { "roads/train" });
        (if name.contains("masks") { name.replace(".png", "_mask.png") } else { name }, bytes)
    };
    let files = Vec::from_iter(stripes("masks", [0, 1]).into_iter().map(moved));
    let folder = folder(&Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes))));
    expect(&folder, "new first --data roads", 0, &["Segments the images of roads"]);
    expect(&folder, "data first", 0, &["train: 6 samples", "validation: 1 sample", "test: 1 sample"]);
}
