//! One sample on its way through the network: the output beside its target, each node's activations, and the filters.

use super::mosaic::{Tiles, mosaic};
use super::{Pair, values, with_outputs};
use crate::data::explore::{Content, Part, Sample};
use crate::diag::{Error, Result};
use crate::engine::Fetched;
use crate::experiment::Study;
use crate::gui::model::inspection::{Closeup, Judged, Mosaic};
use crate::inspect::{Task, is_under};
use crate::network::{Axes, Kind, Variable};

const MOST_NODES: usize = 48;
const MOST_FILTERS: usize = 64;
const LIKELIEST_CLASSES: usize = 5;
/// Larger weights are not copied just to be looked at.
const MOST_WEIGHTS: usize = 1 << 22;

/// Without an id, of the worst sample.
pub fn closeup(judged: &Judged, id: Option<u64>) -> Result<Closeup> {
    let Judged { study, verdicts, ranking, .. } = judged;
    let rank = id.map_or(Some(0), |id| ranking.iter().position(|&other| other == id));
    let verdict = rank.and_then(|rank| verdicts.samples.iter().find(|sample| Some(&sample.id) == ranking.get(rank)));
    let missing = || Error::input(format!("the reader `{}` has no sample with this id", study.reader));
    let verdict = verdict.ok_or_else(|| missing().hint("choose another one, or another reader"))?;
    let (mut samples, pairs) = with_outputs(judged, &[verdict.id])?;
    let (mut sample, nodes) = (samples.remove(0), shown_nodes(study));
    name_roles(study, &mut sample);
    let fetched = if nodes.is_empty() { Vec::new() } else { values(study, &study.network, &nodes, &[verdict.id])? };
    Ok(Closeup {
        loss: verdict.loss,
        rank: rank.unwrap_or(0),
        misses: verdicts
            .guesses(verdict)
            .iter()
            .map(|guess| verdicts.classes > 0 && guess.output != guess.target)
            .collect(),
        classes: pairs.first().map(|pair| likeliest(judged, pair)).unwrap_or_default(),
        overlay: pairs.first().and_then(|pair| overlay(study, pair)),
        activations: nodes.iter().zip(&fetched).filter_map(|(name, node)| activations(name, node)).collect(),
        filters: filters(study, &sample)?,
        sample,
    })
}

fn name_roles(study: &Study, sample: &mut Sample) {
    let Some(pairing) = &study.pairing else { return };
    for part in &mut sample.parts {
        let roles = [(pairing.target.name(), " (target)"), (pairing.output.name(), " (output)")];
        part.name += roles.into_iter().find(|(name, _)| *name == part.name).map_or("", |(_, role)| role);
    }
}

/// The computed keys that have several values for a sample, and that the reader can feed.
fn shown_nodes(Study { network, usage, dataset, .. }: &Study) -> Vec<String> {
    let variables = network.summaries().iter().filter_map(|summary| network.computed(&summary.name).ok());
    let is_shown = |variable: &Variable| {
        let is_plural = variable.shape().iter().product::<usize>() > 1 || matches!(variable.axes(), Axes::Sequence(_));
        variable.kind() == Kind::Output && *variable.axes() != Axes::None && is_plural && !variable.is_sparse()
    };
    let names = variables.filter(is_shown).map(|variable| variable.name().to_owned());
    let mut names: Vec<String> = names.filter(|name| !usage.criteria.contains(name)).take(MOST_NODES).collect();
    let fed = dataset.inputs();
    let is_fed = |nodes: &[String]| {
        network.inputs_of(nodes).is_ok_and(|all| all.iter().all(|input| fed.iter().any(|own| own.name == input.name())))
    };
    if !is_fed(&names) {
        names.retain(|name| is_fed(std::slice::from_ref(name)));
    }
    names
}

fn likeliest(Judged { study, verdicts, .. }: &Judged, [scores, target]: &Pair) -> Vec<(String, f32, bool)> {
    let (probabilities, target) =
        match study.pairing.as_ref().filter(|pairing| pairing.width() == scores.len()).map(|it| it.task) {
            Some(Task::Classes) => (probabilities(scores), target.clone()),
            Some(Task::YesOrNo) => (vec![1.0 - scores[0], scores[0]], vec![1.0 - target[0], target[0]]),
            _ => return Vec::new(),
        };
    let mut classes: Vec<usize> = (0..probabilities.len()).collect();
    let right = classes.iter().copied().rev().max_by(|&a, &b| target[a].total_cmp(&target[b]));
    classes.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));
    let shown =
        classes.into_iter().enumerate().filter(|&(place, class)| place < LIKELIEST_CLASSES || Some(class) == right);
    shown.map(|(_, class)| (verdicts.class_name(class), probabilities[class] as f32, Some(class) == right)).collect()
}

/// The softmax, unless the scores are probabilities already.
fn probabilities(scores: &[f64]) -> Vec<f64> {
    if scores.iter().all(|&score| score >= 0.0) && (scores.iter().sum::<f64>() - 1.0).abs() < 1e-4 {
        return scores.into();
    }
    let peak = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
    scores.iter().map(|score| (score - peak).exp() / sum).collect()
}

fn overlay(study: &Study, [output, target]: &Pair) -> Option<Part> {
    let pairing = study.pairing.as_ref().filter(|pairing| pairing.task == Task::Values && output.len() > 1)?;
    let is_series = pairing.width() == 1 || pairing.width() == output.len() && pairing.output.shape().len() == 1;
    let values = target.iter().zip(output).flat_map(|(&target, &output)| [target as f32, output as f32]).collect();
    let names = vec!["target".into(), pairing.output_name().into()];
    is_series.then(|| Part { name: names.join(" and "), content: Content::Curves { width: 2, values, names } })
}

/// A tile for each channel of an image, units over steps for a sequence, and rows of cells for a vector.
fn activations(name: &str, node: &Fetched) -> Option<Mosaic> {
    let (values, units) = (node.stream.values.to_f64(), node.shape.iter().product::<usize>());
    let shape = if node.sequence {
        format!("{} steps × {:?}", values.len() / units, node.shape)
    } else {
        format!("{:?}", node.shape)
    };
    let (values, tiles) = match node.shape[..] {
        _ if values.is_empty() => return None,
        _ if node.sequence => {
            let steps = values.len() / units;
            let by_unit = (0..values.len()).map(|at| values[at % steps * units + at / steps]).collect();
            (by_unit, Tiles::grey(units, steps))
        }
        [_, .., height, width] if height * width > 1 => (values, Tiles::grey(height, width)),
        [height, width] if width > 1 => (values, Tiles::grey(height, width)),
        _ => {
            let width = if units <= 16 { units } else { ((2 * units) as f64).sqrt().ceil() as usize };
            (values, Tiles::grey(units.div_ceil(width), width))
        }
    };
    Some(mosaic(name, &shape, &values, tiles))
}

/// Of each key's first convolution, and of a first dense layer that reads the sample's picture.
fn filters(Study { network, .. }: &Study, sample: &Sample) -> Result<Vec<Mosaic>> {
    let pictures = sample.parts.iter().filter_map(|part| match &part.content {
        Content::Picture(picture) => Some((picture.height, picture.width)),
        _ => None,
    });
    let (picture, parameters, mut mosaics) = (pictures.take(1).next(), network.parameters(), Vec::new());
    let first_layer = parameters.iter().find(|weights| weights.shape().len() > 1).map(Variable::name);
    let picture_for = |weights: &Variable| picture.filter(|_| first_layer == Some(weights.name()));
    for key in network.summaries().iter().take(MOST_NODES) {
        let is_small = |weights: &&Variable| weights.shape().iter().product::<usize>() <= MOST_WEIGHTS;
        let mut own = parameters.iter().filter(|weights| is_under(weights.name(), &key.name)).filter(is_small);
        let Some((weights, (tiles, is_dense))) =
            own.find_map(|weights| Some((weights, tiling(weights.shape(), picture_for(weights))?)))
        else {
            continue;
        };
        let (shape, count) = (weights.shape(), weights.shape().iter().product::<usize>());
        let all = weights.elements(std::slice::from_ref(&(0..count)))?;
        let units = if is_dense { shape[shape.len() - 1] } else { shape[0] };
        let place = |unit: usize, at: usize| if is_dense { at * units + unit } else { unit * (count / units) + at };
        let shown = (0..units.min(MOST_FILTERS)).flat_map(|unit| (0..tiles.size()).map(move |at| (unit, at)));
        let values: Vec<f64> = shown.map(|(unit, at)| all[place(unit, at)]).collect();
        let part = if tiles.size() < count / units { ", first channel" } else { "" };
        let some = if units > MOST_FILTERS { format!(", first {MOST_FILTERS}") } else { String::new() };
        mosaics.push(mosaic(weights.name(), &format!("{shape:?}{some}{part}"), &values, tiles));
    }
    Ok(mosaics)
}

/// How to draw a unit's weights, and whether the units lie along the last axis, as a dense layer's do.
fn tiling(shape: &[usize], picture: Option<(usize, usize)>) -> Option<(Tiles, bool)> {
    let (_, read) = shape.split_last()?;
    let tiles = |channels, height, width| Tiles { height, width, is_rgb: channels == 3 };
    match (shape, picture, read.iter().product::<usize>()) {
        (_, Some((height, width)), size) if [1, 3].map(|channels| channels * height * width).contains(&size) => {
            Some((tiles(size / height / width, height, width), true))
        }
        (&[_, channels, height @ 2..=15, width @ 2..=15], ..) if height == width => {
            Some((tiles(channels, height, width), false))
        }
        _ => None,
    }
}
