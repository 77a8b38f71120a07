//! The `transforms` of an image stream.

use super::refuse;
use crate::data::{Extent, Interpolation, ScaleMode, Transform};
use crate::diag::{Error, Result};
use crate::settings::{FromValue, OneOrMore, Table, Value};

type Parse = fn(&mut Table) -> Option<Transform>;

const KINDS: [(&str, Parse); 6] =
    [("crop", crop), ("scale", scale), ("pad", pad), ("flip", flip), ("color", color), ("mean", mean)];
const MODES: [(&str, ScaleMode); 3] = [("fill", ScaleMode::Fill), ("crop", ScaleMode::Crop), ("pad", ScaleMode::Pad)];
const INTERPOLATIONS: [(&str, Interpolation); 4] = [
    ("nearest", Interpolation::Nearest),
    ("linear", Interpolation::Linear),
    ("cubic", Interpolation::Cubic),
    ("lanczos", Interpolation::Lanczos),
];
const LONGEST_SIDE_PIXELS: usize = 16_384;
const WIDEST_ASPECT: f64 = 100.0;

pub fn transform_kinds() -> impl Iterator<Item = &'static str> {
    KINDS.into_iter().map(|(name, _)| name)
}

pub fn parse_all(value: &Value) -> Vec<Transform> {
    let Some(items) = value.items() else {
        value.report(value.expected("a list such as `[{ kind = \"scale\" }]`"));
        return Vec::new();
    };
    let transforms: Vec<Transform> = items.iter().filter_map(parse).collect();
    if transforms.iter().rev().skip(1).any(|step| matches!(step, Transform::Mean(_) | Transform::MeanFile(_))) {
        value.report(Error::input("`mean` must be the last transform"));
    }
    transforms
}

fn parse(value: &Value) -> Option<Transform> {
    let mut table = value.table()?;
    table.offer("kind", &KINDS);
    let kind = table.required_value("kind").and_then(|kind| table.check(kind.choice(&KINDS)));
    let Some(parse) = kind else {
        table.rest();
        return None;
    };
    let transform = parse(&mut table);
    table.finish();
    transform
}

/// Two values, or one that stands for both.
fn pair<T: FromValue + Copy>(
    table: &mut Table,
    key: &'static str,
    is_valid: impl Fn([T; 2]) -> bool,
    what: &str,
) -> Option<[T; 2]> {
    let value = table.value(key)?;
    let pair = match value.get::<OneOrMore<T>>()?.0[..] {
        [both] => Some([both, both]),
        [first, second] => Some([first, second]),
        _ => None,
    };
    table.check(pair.filter(|&pair| is_valid(pair)).ok_or_else(|| value.expected(what)))
}

fn size(table: &mut Table) -> Option<[usize; 2]> {
    let is_valid = |size: [usize; 2]| size.iter().all(|side| (1..=LONGEST_SIDE_PIXELS).contains(side));
    pair(table, "size", is_valid, &format!("a side or `[height, width]`, from 1 to {LONGEST_SIDE_PIXELS}"))
}

fn range(table: &mut Table, key: &'static str, most: f64) -> Option<[f64; 2]> {
    let is_valid = |[low, high]: [f64; 2]| 0.0 < low && low <= high && high <= most;
    pair(table, key, is_valid, &format!("a number or `[low, high]`, above 0 and up to {most}"))
}

/// A number from 0 to `most`.
fn up_to(table: &mut Table, key: &'static str, most: f64) -> Option<f64> {
    let value = table.value(key)?;
    let checked = |number| {
        if (0.0..=most).contains(&number) { Ok(number) } else { Err(value.expected(&format!("from 0 to {most}"))) }
    };
    let number: Result<f64> = f64::from_value(&value).and_then(checked);
    table.check(number)
}

fn crop(table: &mut Table) -> Option<Transform> {
    let extents = [
        size(table).map(Extent::Pixels),
        range(table, "side", 1.0).map(Extent::Side),
        range(table, "area", 1.0).map(Extent::Area),
    ];
    let mut extents = extents.into_iter().flatten();
    let extent = extents.next().unwrap_or(Extent::Input);
    if extents.next().is_some() {
        table.report(Error::input("a crop takes only one of `size`, `side` and `area`"));
    }
    if table.peek("side").or(table.peek("area")).is_none() {
        refuse(table, &["aspect"], "it needs `side` or `area`");
    }
    let aspect = range(table, "aspect", WIDEST_ASPECT).unwrap_or([1.0, 1.0]);
    Some(Transform::Crop { random: table.get_or("random", false), extent, aspect })
}

fn scale(table: &mut Table) -> Option<Transform> {
    Some(Transform::Scale {
        mode: table.choice("mode", &MODES).unwrap_or(ScaleMode::Fill),
        size: size(table),
        interpolation: table.choice("interpolation", &INTERPOLATIONS).unwrap_or(Interpolation::Linear),
        pad_value: up_to(table, "pad_value", 255.0).unwrap_or(0.0) as u8,
    })
}

fn pad(table: &mut Table) -> Option<Transform> {
    table.required_value("pixels")?;
    up_to(table, "pixels", LONGEST_SIDE_PIXELS as f64 / 4.0).map(|pixels| Transform::Pad(pixels as usize))
}

fn flip(table: &mut Table) -> Option<Transform> {
    Some(Transform::Flip(up_to(table, "probability", 1.0).unwrap_or(0.5)))
}

fn color(table: &mut Table) -> Option<Transform> {
    let [brightness, contrast, saturation] =
        ["brightness", "contrast", "saturation"].map(|key| up_to(table, key, 1.0).unwrap_or(0.0));
    Some(Transform::Color { brightness, contrast, saturation })
}

fn mean(table: &mut Table) -> Option<Transform> {
    table.describe::<std::path::PathBuf>("file");
    if let Some(file) = table.value("file") {
        return file.get().map(Transform::MeanFile);
    }
    let OneOrMore::<f64>(values) = table.require("values")?;
    Some(Transform::Mean(values.into_iter().map(|value| value as f32).collect()))
}
