//! The counts and statistics of a dataset, from one pass over it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::sample::IGNORED_NAME;
use crate::data::column::{for_each_stream_entry, stream_spans};
use crate::data::{Dataset, Input, Preprocessing, Watch, planes};
use crate::diag::{Result, bail};
use crate::minibatch::Stream;

/// As in CNTK, so that a constant dimension has a finite inverse deviation.
const SMALLEST_VARIANCE: f64 = 1e-10;
const MOST_DIMENSIONS: usize = 1 << 24;
/// A wider sparse input gets figures for the whole alone, so that one large index costs no memory.
const MOST_SPARSE_DIMENSIONS: usize = 1 << 20;
const NO_RANGE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub samples: u64,
    pub sequences: u64,
    pub streams: Vec<StreamSummary>,
    /// The id and a hash of the values of each sequence.
    #[serde(skip)]
    hashes: Vec<(u64, u64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StreamSummary {
    pub name: String,
    pub shape: Vec<usize>,
    pub sparse: bool,
    pub samples: u64,
    /// The shortest and longest sequence, if it has sequences.
    pub lengths: Option<[usize; 2]>,
    /// How many sequences have each length.
    #[serde(skip)]
    pub length_counts: BTreeMap<usize, u64>,
    /// The least and the greatest value of each dimension.
    #[serde(skip)]
    pub ranges: Vec<[f64; 2]>,
    pub min: f64,
    pub max: f64,
    /// Over all dimensions together.
    pub overall_mean: f64,
    pub overall_std_dev: f64,
    pub mean: Vec<f64>,
    pub inv_std_dev: Vec<f64>,
    pub constant_dimensions: usize,
    /// The name and the count of each class, if every sample is one-hot.
    pub classes: Option<Vec<(String, u64)>>,
    /// Present for a mask, whose classes count pixels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored_pixels: Option<u64>,
}

/// The sequences of one dataset that another has too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlap {
    pub count: usize,
    pub first_id: u64,
}

impl Summary {
    /// With `comparable`, it remembers enough of each sequence for [`Self::overlap_with`].
    pub fn of(dataset: &Dataset, preprocessing: &Preprocessing, comparable: bool) -> Result<Self> {
        Self::watched(dataset, preprocessing, comparable, &Watch::default())
    }

    /// As [`Self::of`], but `watch` can cancel it.
    pub fn watched(dataset: &Dataset, preprocessing: &Preprocessing, comparable: bool, watch: &Watch) -> Result<Self> {
        let mut tallies = dataset.inputs().into_iter().map(Tally::new).collect::<Result<Vec<_>>>()?;
        let (mut hashes, mut hasher) = (Vec::new(), Xxh3Default::new());
        dataset.sweep(|minibatch| {
            let spans: Vec<_> =
                minibatch.streams.iter().map(|stream| stream_spans(stream, minibatch.sequences())).collect();
            for (sequence, &id) in minibatch.ids.iter().enumerate() {
                hasher.reset();
                for ((tally, stream), spans) in tallies.iter_mut().zip(&minibatch.streams).zip(&spans) {
                    tally.add(stream, spans[sequence].clone(), comparable.then_some(&mut hasher));
                }
                hashes.extend(comparable.then(|| (id, hasher.digest())));
            }
            watch.check()
        })?;
        let streams = tallies.into_iter().map(|tally| tally.finish(preprocessing)).collect();
        Ok(Self { samples: dataset.samples(), sequences: dataset.sequences(), streams, hashes })
    }

    pub fn overlap_with(&self, other: &Self) -> Option<Overlap> {
        let mut unseen: HashSet<u64> = self.hashes.iter().map(|&(_, hash)| hash).collect();
        for (_, hash) in &other.hashes {
            unseen.remove(hash);
        }
        let mut shared = self.hashes.iter().filter(|(_, hash)| !unseen.contains(hash));
        Some(Overlap { first_id: shared.next()?.0, count: 1 + shared.count() })
    }
}

impl StreamSummary {
    /// More classes than this are not read one by one.
    pub const FEW_CLASSES: usize = 20;

    /// What the counts of the classes are shares of: the samples, or a mask's pixels.
    pub fn classified(&self) -> u64 {
        self.samples
            * planes(&self.shape).filter(|_| self.ignored_pixels.is_some()).map_or(1, |(_, [h, w])| (h * w) as u64)
    }

    /// The pixels that do not count, as if they were a class, if there are any.
    pub fn ignored(&self) -> Option<(String, u64)> {
        self.ignored_pixels.filter(|&pixels| pixels > 0).map(|pixels| (IGNORED_NAME.into(), pixels))
    }

    /// Puts the commonest first, unless there are few.
    pub fn rank_many_classes(&mut self) {
        if let Some(classes) = self.classes.as_mut().filter(|classes| classes.len() > Self::FEW_CLASSES) {
            classes.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
        }
    }
}

fn union(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// Welford's running mean and sum of squared deviations.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn of(value: f64, count: f64) -> Self {
        Self { count, mean: value, squares: 0.0 }
    }

    fn merge(self, other: Self) -> Self {
        let (count, step) = (self.count + other.count, other.mean - self.mean);
        let weight = other.count / count.max(1.0);
        Self {
            count,
            mean: self.mean + step * weight,
            squares: self.squares + other.squares + step * step * self.count * weight,
        }
    }

    fn variance(self) -> f64 {
        self.squares / self.count
    }
}

struct Tally {
    input: Input,
    /// Of the values that are not zero. The zeros are merged in at the end, so sparse streams cost only their entries.
    dimensions: Vec<Moments>,
    /// For a very wide input: the place of each dimension that has been seen.
    places: Option<HashMap<usize, usize>>,
    samples: u64,
    lengths: BTreeMap<usize, u64>,
    ranges: Vec<[f64; 2]>,
    is_one_hot: bool,
}

impl Tally {
    fn new(input: Input) -> Result<Self> {
        let size = input.size().unwrap_or(0);
        let places = (input.sparse && size > MOST_SPARSE_DIMENSIONS).then(HashMap::new);
        let size = if places.is_some() { 0 } else { size };
        if size > MOST_DIMENSIONS {
            bail!("`{}` has {size} dimensions, but statistics can be had for at most {MOST_DIMENSIONS}", input.name);
        }
        let (dimensions, ranges) = (vec![Moments::default(); size], vec![NO_RANGE; size]);
        Ok(Self { input, dimensions, places, samples: 0, lengths: BTreeMap::new(), ranges, is_one_hot: size != 1 })
    }

    fn place(&mut self, index: usize) -> usize {
        let Some(places) = &mut self.places else { return index };
        *places.entry(index).or_insert_with(|| {
            self.dimensions.push(Moments::default());
            self.ranges.push(NO_RANGE);
            self.ranges.len() - 1
        })
    }

    fn add(&mut self, stream: &Stream, samples: std::ops::Range<usize>, mut hasher: Option<&mut Xxh3Default>) {
        self.samples += samples.len() as u64;
        *self.lengths.entry(samples.len()).or_default() += 1;
        for sample in samples {
            // A sum, so that the order of sparse entries does not matter.
            let (mut entries, mut hash) = (0, 0u64);
            for_each_stream_entry(stream, self.dimensions.len(), sample, |index, value| {
                if value != 0.0 {
                    let place = self.place(index);
                    self.dimensions[place] = self.dimensions[place].merge(Moments::of(value, 1.0));
                    self.ranges[place] = union(self.ranges[place], [value; 2]);
                    self.is_one_hot &= value == 1.0;
                    entries += 1;
                    hash = hash.wrapping_add(crate::seed::Seed(index as u64).numbered(value.to_bits()).0);
                }
            });
            self.is_one_hot &= entries == 1;
            hasher.iter_mut().for_each(|hasher| hasher.update(&hash.to_le_bytes()));
        }
    }

    fn finish(self, preprocessing: &Preprocessing) -> StreamSummary {
        let samples = self.samples as f64;
        let unseen = self.input.size().unwrap_or(0) - self.dimensions.len();
        let mut whole: Vec<Moments> =
            self.dimensions.iter().map(|it| it.merge(Moments::of(0.0, samples - it.count))).collect();
        let overall = whole.iter().copied().fold(Moments::of(0.0, samples * unseen as f64), Moments::merge);
        let with_zeros =
            |(&range, seen): (_, &Moments)| if seen.count < samples { union(range, [0.0; 2]) } else { range };
        let mut ranges: Vec<[f64; 2]> = self.ranges.iter().zip(&self.dimensions).map(with_zeros).collect();
        let [min, max] = ranges.iter().copied().fold(if unseen > 0 { [0.0; 2] } else { NO_RANGE }, union);
        let constant_dimensions = unseen + whole.iter().filter(|it| it.squares == 0.0).count();
        let indices: HashMap<usize, usize> =
            self.places.iter().flatten().map(|(&index, &place)| (place, index)).collect();
        if self.places.is_some() {
            (whole, ranges) = Default::default();
        }
        let lengths = self.lengths.keys().next().zip(self.lengths.keys().next_back()).map(|(&low, &high)| [low, high]);
        let names = preprocessing.class_names(&self.input.name).unwrap_or_default();
        let class = |(place, count): (usize, u64)| {
            let index = indices.get(&place).copied().unwrap_or(place);
            (names.get(index).cloned().unwrap_or(index.to_string()), count)
        };
        let (counts, ignored_pixels) = match preprocessing.mask(&self.input.name).and_then(|_| self.pixels(max)) {
            Some((counts, ignored)) => (Some(counts), Some(ignored)),
            None => (self.is_one_hot.then(|| self.dimensions.iter().map(|seen| seen.count as u64).collect()), None),
        };
        StreamSummary {
            shape: self.input.shape.unwrap_or_default(),
            name: self.input.name,
            sparse: self.input.sparse,
            samples: self.samples,
            lengths: self.input.sequence.and(lengths),
            length_counts: self.lengths,
            ranges,
            min,
            max,
            overall_mean: overall.mean,
            overall_std_dev: overall.variance().sqrt(),
            mean: whole.iter().map(|it| it.mean).collect(),
            inv_std_dev: whole.iter().map(|it| it.variance().max(SMALLEST_VARIANCE).sqrt().recip()).collect(),
            constant_dimensions,
            classes: counts.map(|counts: Vec<u64>| counts.into_iter().enumerate().map(class).collect()),
            ignored_pixels,
        }
    }

    /// The pixels of each class of a mask, and the ignored ones. `None` if its one channel has more than two classes.
    fn pixels(&self, max: f64) -> Option<(Vec<u64>, u64)> {
        let (channels, [height, width]) = planes(self.input.shape.as_deref()?).filter(|_| max <= 1.0)?;
        let planes = self.dimensions.chunks(height * width);
        let counts: Vec<u64> = planes.map(|plane| plane.iter().map(|seen| seen.count as u64).sum()).collect();
        let rest = self.samples * (height * width) as u64 - counts.iter().sum::<u64>();
        Some(if channels == 1 { (vec![rest, counts[0]], 0) } else { (counts, rest) })
    }
}
