//! Groups steps that work row by row, so that a few rows at a time go through all of them while they are in the cache.
//!
//! Such a stage has no barriers between its steps, and what only it reads never leaves the cache. A step that sums over
//! the rows keeps a partial sum for each share of them. Shares and bands follow from shapes alone, never from the
//! number of threads.

use std::collections::HashSet;
use std::ops::Range;

use super::outline::Outline;
use super::{Repeat, Stage, Task, Work};
use crate::graph::{Node, Rows};
use crate::kernels::{TILE_ROWS, share};
use crate::ops::{Convolution, Link, Pool, Product, Random, Route, Sparse, Unknown};

/// A band's widest value should have about this many elements, and may have this many.
const GOOD_ELEMENTS: usize = 1 << 14;
const MOST_ELEMENTS: usize = 1 << 17;
/// With fewer, a step's fixed cost shows.
const LEAST_ELEMENTS: usize = 1 << 10;
/// Products and convolutions need this many rows or cells to make up for reading their weights.
const LEAST_LINES: usize = 64;
/// Larger weights would push a band out of the cache, and larger sums cost too much to keep for each share.
const MOST_WEIGHTS: usize = 1 << 17;
const MOST_SUMS: usize = 10_000;
/// With fewer shares than this, a machine with many cores does better to split each step.
const LEAST_SHARES: usize = 16;
const MOST_SHARES: usize = 64;

/// What steps ask of their bands.
#[derive(Clone, Copy)]
pub struct Bands {
    pub rows: Rows,
    least_rows: usize,
    /// The elements of a row of the widest value.
    width: usize,
    /// Those of all sums over rows.
    sums: usize,
}

/// The fewest rows on which `task` is efficient, or `None` if it cannot work on a band of `rows`.
fn least_rows(outline: &Outline, task: &Task, rows: Rows, weights: usize) -> Option<usize> {
    if let Some(product) = task.op_as::<Product>() {
        let left = &outline.entry(task.inputs[0]).ty;
        let lines = left.width() / left.shape[left.shape.len() - 1];
        let least = if matches!(product, Product::Batched { .. }) { 1 } else { LEAST_LINES.div_ceil(lines) };
        return (weights <= MOST_WEIGHTS).then_some(least);
    }
    if let Some(Convolution { filters, unknown }) = task.op_as() {
        // Winograd's method takes 16 cells as one line, and serves all but the smallest filters.
        let cells = LEAST_LINES * if *unknown == Unknown::Filters || weights > 1 << 12 { 4 } else { 1 };
        return (weights <= MOST_WEIGHTS).then(|| cells.div_ceil(filters.window.output_cells()));
    }
    let takes_from_elsewhere =
        |route: &Route| !route.spills && route.table != rows && !matches!(route.link, Link::Chosen | Link::Rotate(_));
    let is_rowwise = matches!(task.work, Work::Sweeps(_))
        || task.op_as::<Pool>().is_some()
        || task.op_as::<Random>().is_some()
        || task.op_as::<Sparse>().is_some_and(|op| *op != Sparse::AddToTable)
        || task.op_as().is_some_and(takes_from_elsewhere);
    is_rowwise.then_some(1)
}

impl Bands {
    fn of(outline: &Outline, task: &Task) -> Option<Self> {
        let ty = |node: &Node| &outline.entry(*node).ty;
        // A route sees all of its table.
        let tables = usize::from(task.op_as::<Route>().is_some());
        let operands = || task.inputs[tables..].iter().chain(&task.results).map(ty);
        let rows = operands().map(|ty| ty.rows).max().filter(|&rows| rows != Rows::One)?;
        let width = operands().filter(|ty| ty.rows == rows && !ty.sparse).map(|ty| ty.width()).max()?;
        let without_rows =
            |nodes: &[Node]| nodes.iter().map(ty).filter(|ty| ty.rows == Rows::One).map(|ty| ty.width()).sum();
        let least_rows = least_rows(outline, task, rows, without_rows(&task.inputs))?;
        let bands = Self { rows, least_rows, width, sums: without_rows(&task.results) };
        let is_dense = task.results.iter().all(|result| !ty(result).sparse);
        let has_one_axis = operands().all(|ty| [Rows::One, rows].contains(&ty.rows));
        (is_dense && has_one_axis && bands.sums <= MOST_SUMS && bands.fits()).then_some(bands)
    }

    fn fits(self) -> bool {
        self.least_rows.saturating_mul(self.width) <= MOST_ELEMENTS
    }

    fn joined(self, other: Self) -> Option<Self> {
        let (least_rows, width) = (self.least_rows.max(other.least_rows), self.width.max(other.width));
        Some(Self { least_rows, width, sums: self.sums + other.sums, ..self })
            .filter(|joined| self.rows == other.rows && joined.fits())
    }

    /// `None` if there are too few rows for bands.
    pub fn divide(self, rows: usize) -> Option<Division> {
        let least_rows = self.least_rows.max(LEAST_ELEMENTS.div_ceil(self.width));
        let band_rows = least_rows.max(GOOD_ELEMENTS / self.width);
        let unit = if least_rows >= TILE_ROWS { TILE_ROWS } else { 1 };
        let most_shares = if self.sums > LEAST_ELEMENTS { LEAST_SHARES } else { MOST_SHARES };
        let shares = 1 << (rows / band_rows).clamp(LEAST_SHARES, most_shares).ilog2();
        (rows / least_rows >= LEAST_SHARES && rows * self.width >= MOST_ELEMENTS / 2).then_some(Division {
            rows,
            shares,
            unit,
            band_rows: band_rows.next_multiple_of(unit),
        })
    }
}

/// The bands of one minibatch.
#[derive(Clone, Copy)]
pub struct Division {
    rows: usize,
    pub shares: usize,
    unit: usize,
    band_rows: usize,
}

impl Division {
    pub fn bands(self, number: usize) -> impl Iterator<Item = Range<usize>> {
        let own = share(self.rows, self.unit, self.shares, number);
        let (start, length, count) = (own.start, own.len(), (own.len() / self.band_rows).max(1));
        let bands = (0..count).map(move |band| share(length, self.unit, count, band));
        bands.map(move |band| start + band.start..start + band.end)
    }

    pub fn most_rows(self) -> usize {
        2 * self.band_rows + self.unit
    }
}

/// Goes through the stages in order, with one banded stage open. Steps that cannot join it wait until it is closed, or
/// are put before it if a step that joins needs them.
pub fn banded(outline: &Outline, stages: Vec<Stage<Task>>) -> Vec<Stage<Task>> {
    // Steps on a computed axis depend on its lengths without reading them.
    if !outline.computed_axes.is_empty() {
        return stages;
    }
    let mut order = Order {
        outline,
        done: Vec::new(),
        open: None,
        waiting: Vec::new(),
        late: HashSet::new(),
        made: HashSet::new(),
    };
    for stage in stages {
        let bands = match (&stage.repeat, &stage.steps[..]) {
            (Repeat::Once, [task]) => Bands::of(outline, task),
            _ => None,
        };
        match bands {
            Some(bands) => order.join(stage, bands),
            None => order.wait(stage),
        }
    }
    order.close();
    order.done
}

struct Order<'a> {
    outline: &'a Outline,
    done: Vec<Stage<Task>>,
    open: Option<(Bands, Vec<Task>)>,
    waiting: Vec<Stage<Task>>,
    /// The values that the open stage makes band by band, and those that cannot be had before it has ended.
    made: HashSet<Node>,
    late: HashSet<Node>,
}

impl Order<'_> {
    fn wait(&mut self, stage: Stage<Task>) {
        if self.open.is_none() {
            return self.done.push(stage);
        }
        if stage.reads(self.outline).any(|node| self.made.contains(&node) || self.late.contains(&node)) {
            self.late.extend(stage.results());
        }
        self.waiting.push(stage);
    }

    fn join(&mut self, stage: Stage<Task>, bands: Bands) {
        let is_ready = !stage.reads(self.outline).any(|node| self.late.contains(&node));
        let joined = self.open.as_ref().and_then(|(open, _)| open.joined(bands)).filter(|_| is_ready);
        // A sum is not needed soon, so it is no reason to end the stage.
        if joined.is_none()
            && self.open.is_some()
            && stage.results().all(|node| self.outline.entry(node).ty.rows == Rows::One)
        {
            return self.wait(stage);
        }
        match joined {
            Some(_) => self.bring_forward(stage.reads(self.outline).collect()),
            None => self.close(),
        }
        for node in stage.results() {
            if self.outline.entry(node).ty.rows == Rows::One {
                self.late.insert(node)
            } else {
                self.made.insert(node)
            };
        }
        let open = self.open.get_or_insert((bands, Vec::new()));
        open.0 = joined.unwrap_or(bands);
        open.1.extend(stage.steps);
    }

    fn bring_forward(&mut self, mut needed: HashSet<Node>) {
        let end = self.done.len();
        for at in (0..self.waiting.len()).rev() {
            if self.waiting[at].results().any(|node| needed.contains(&node)) {
                needed.extend(self.waiting[at].reads(self.outline));
                self.done.insert(end, self.waiting.remove(at));
            }
        }
    }

    fn close(&mut self) {
        if let Some((bands, steps)) = self.open.take() {
            self.done.push(Stage { repeat: if steps.len() > 1 { Repeat::Bands(bands) } else { Repeat::Once }, steps });
        }
        self.done.append(&mut self.waiting);
        self.made.clear();
        self.late.clear();
    }
}
