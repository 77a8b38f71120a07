//! Cutting a selection into pieces of about a chunk, and assembling a piece into a block of finished sequences.

use std::ops::Range;

use super::binding::Trim;
use super::feed::{Feed, Findings};
use super::join::Joined;
use super::selection::Selection;
use crate::data::column::{Cells, Column, Spans, View};
use crate::data::runs::Runs;
use crate::data::spec::Format;
use crate::diag::{Error, Result};

/// Sequences that are loaded together.
pub struct Block {
    pub ids: Runs,
    /// One for each input.
    pub views: Vec<View>,
}

#[derive(Default)]
struct Piece {
    rows: Runs,
    /// The groups or windows, as positions in `rows`. Empty where each row is a sequence.
    sequences: Vec<Range<usize>>,
}

pub struct Assembler {
    pub joined: Joined,
    pub feeds: Vec<Feed>,
    pieces: Vec<Piece>,
    frame_mode: bool,
}

impl Assembler {
    /// A bad row takes its group with it. No window reaches over a bad or skipped row. Training has whole
    /// windows only; other passes over running text end with a shorter one, so that they leave out no token.
    pub fn new(selection: Selection, feeds: Vec<Feed>, findings: &Findings, is_training: bool) -> Self {
        let Selection { reader, joined, series, .. } = selection;
        let bad: Vec<u64> = findings.bad.keys().copied().collect();
        let mut holes: Vec<u64> = findings.skipped.iter().chain(&bad).copied().collect();
        holes.sort_unstable();
        holes.dedup();
        let piece_rows = joined.cuts.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(1);
        let mut cutter = Cutter { pieces: Vec::new(), piece_rows };
        for rows in &series {
            let stretches = rows.between(&holes);
            if let Some(window) = reader.window {
                let is_text = joined.stores[0].request.format == Format::Text;
                let stride = reader.stride.unwrap_or(if is_text { window } else { 1 });
                let ahead = feeds.iter().map(|feed| feed.binding.stream.ahead).max().unwrap_or(0);
                let takes_any_length =
                    |feed: &Feed| feed.binding.input.sequence.is_some() && feed.binding.stream.steps.is_none();
                let keeps_rest = is_text && !is_training && feeds.iter().all(takes_any_length);
                for rows in &stretches {
                    cutter.add_windows(rows, window, stride, ahead);
                    if keeps_rest {
                        cutter.add_rest(rows, window, stride, ahead);
                    }
                }
            } else if reader.group.is_none() {
                let pieces = Runs::concat(&stretches).cut_at(&joined.cuts);
                cutter.pieces.extend(pieces.into_iter().map(|rows| Piece { rows, sequences: Vec::new() }));
            } else if rows.between(&bad).len() == 1 {
                let rows = Runs::concat(&stretches);
                cutter.add_windows(&rows, rows.len().max(1), 1, 0);
            }
        }
        Self { joined, feeds, pieces: cutter.pieces, frame_mode: reader.frame_mode }
    }

    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    /// The number of sequences in each piece, if each is one sample, so that nothing need be read to count them.
    pub fn single_samples(&self) -> Option<Vec<usize>> {
        let is_plain = !self.frame_mode && self.feeds.iter().all(|feed| feed.binding.input.sequence.is_none());
        let count = |piece: &Piece| if piece.sequences.is_empty() { piece.rows.len() } else { piece.sequences.len() };
        is_plain.then(|| self.pieces.iter().map(count).collect())
    }

    pub fn assemble(&self, piece: usize) -> Result<Block> {
        let piece = &self.pieces[piece];
        let views = self.feeds.iter().map(|feed| self.view(feed, piece)).collect::<Result<Vec<_>>>()?;
        let first_rows = match &piece.sequences[..] {
            [] => piece.rows.clone(),
            sequences => sequences.iter().map(|sequence| piece.rows.get(sequence.start)).collect(),
        };
        self.check_lengths(&views, &first_rows)?;
        let block = Block { ids: first_rows.iter().map(|row| self.joined.index().id(row as usize)).collect(), views };
        Ok(if self.frame_mode { frames(&block) } else { block })
    }

    fn view(&self, feed: &Feed, piece: &Piece) -> Result<View> {
        let (binding, view) = (&feed.binding, feed.encode(&self.joined, &piece.rows)?);
        let view = match binding.trim {
            Trim::First => view.with_spans(view.each_span().map(|span| span.start + 1..span.end)),
            Trim::Last => view.with_spans(view.each_span().map(|span| span.start..span.end - 1)),
            Trim::Nothing if piece.sequences.is_empty() => view,
            Trim::Nothing => {
                let view = if matches!(view.spans, Spans::Single(_)) { view } else { view.compact() };
                let takes_all = binding.input.sequence.is_some() || self.frame_mode;
                view.with_spans(piece.sequences.iter().map(|rows| {
                    let end = view.span(0).start + rows.end + binding.stream.ahead;
                    end - binding.stream.steps.unwrap_or(if takes_all { rows.len() } else { 1 })..end
                }))
            }
        };
        match binding.stream.context {
            [0, 0] => Ok(view),
            context => with_context(&view, context).ok_or_else(|| {
                Error::input(format!("`context` needs dense numbers, which `{}` has not", binding.input.name))
            }),
        }
    }

    /// Inputs that share a sequence axis, and in frame mode all that have several samples, must have equally many.
    fn check_lengths(&self, views: &[View], first_rows: &Runs) -> Result<()> {
        let input = |index: usize| &self.feeds[index].binding.input;
        for (a, b) in (0..views.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
            if !self.frame_mode && (input(a).sequence.is_none() || input(a).sequence != input(b).sequence) {
                continue;
            }
            let lengths = views[a].each_span().zip(views[b].each_span()).map(|(a, b)| (a.len(), b.len()));
            let differ = |&(_, (a, b)): &(u64, (usize, usize))| a != b && !(self.frame_mode && a.min(b) == 1);
            if let Some((row, (of_a, of_b))) = first_rows.iter().zip(lengths).find(differ) {
                let (a, b) = (&input(a).name, &input(b).name);
                let error = Error::input(format!("this sequence has {of_a} samples of `{a}`, but {of_b} of `{b}`"));
                let error =
                    error.hint("inputs of different lengths need axes of their own, such as `sequence='source'`");
                return Err(self.joined.index().place(error, row as usize));
            }
        }
        Ok(())
    }
}

struct Cutter {
    pieces: Vec<Piece>,
    piece_rows: usize,
}

impl Cutter {
    /// Adds the windows of `rows` that have `ahead` further rows after them.
    fn add_windows(&mut self, rows: &Runs, window: usize, stride: usize, ahead: usize) {
        let reach = window.saturating_add(ahead);
        let Some(last_start) = rows.len().checked_sub(reach) else { return };
        let starts: Vec<usize> = (0..=last_start).step_by(stride).collect();
        for starts in starts.chunks(self.piece_rows.max(reach).div_ceil(stride)) {
            if self.pieces.last().is_none_or(|piece| piece.rows.len() >= self.piece_rows) {
                self.pieces.push(Piece::default());
            }
            let piece = self.pieces.last_mut().expect("one was just added");
            let positions = starts.iter().map(|start| piece.rows.len() + start - starts[0]);
            piece.sequences.extend(positions.map(|position| position..position + window));
            piece.rows.append(&rows.slice(starts[0]..starts[starts.len() - 1] + reach));
        }
    }

    /// Adds the next window, cut short, if the whole ones do not reach the end of `rows`.
    fn add_rest(&mut self, rows: &Runs, window: usize, stride: usize, ahead: usize) {
        let end = rows.len().saturating_sub(ahead);
        let start = match end.checked_sub(window) {
            Some(spare) if spare % stride == 0 => return,
            Some(spare) => spare.next_multiple_of(stride),
            None => 0,
        };
        if start < end {
            self.add_windows(&rows.slice(start..rows.len()), end - start, 1, ahead);
        }
    }
}

/// Each sample joined with its neighbours. The first and last of a sequence stand in for those beyond it.
fn with_context(view: &View, [before, after]: [usize; 2]) -> Option<View> {
    let Column::Dense { width, cells: from } = &*view.column else { return None };
    let (mut cells, mut spans, mut end) = (Cells::U8(Vec::new()), Vec::new(), 0);
    for span in view.each_span() {
        for shifted in span.clone().flat_map(|sample| sample..=sample + before + after) {
            let neighbour = shifted.saturating_sub(before).clamp(span.start, span.end - 1);
            cells.append(from, neighbour * width..(neighbour + 1) * width);
        }
        spans.push([end, end + span.len() as u32]);
        end += span.len() as u32;
    }
    Some(View::new(Column::Dense { width: width * (before + 1 + after), cells }, spans))
}

/// A sequence for each step. A stream with one sample gives it to all steps.
fn frames(block: &Block) -> Block {
    let length = |sequence| block.views.iter().map(|view| view.span(sequence).len()).max().unwrap_or(1);
    let steps = || (0..block.ids.len()).flat_map(|sequence| (0..length(sequence)).map(move |step| (sequence, step)));
    let frames_of = |view: &View| {
        let sample =
            |(sequence, step): (usize, usize)| (view.span(sequence).start + step).min(view.span(sequence).end - 1);
        view.with_spans(steps().map(sample).map(|sample| sample..sample + 1))
    };
    Block {
        ids: steps().map(|(sequence, _)| block.ids.get(sequence)).collect(),
        views: block.views.iter().map(frames_of).collect(),
    }
}
