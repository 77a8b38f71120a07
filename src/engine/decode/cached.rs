//! Steps that do no work twice.

use candle_core::Tensor;

use super::rewrite::{SCORING, Stepwise, TAKING, rewrite};
use super::supply::{Known, Lane, Ring, Row, Stock};
use super::survey::Survey;
use super::{Decoder, Stepping, branch};
use crate::diag::Result;
use crate::engine::Fetched;
use crate::functions::Mode;
use crate::graph::{Graph, Node, Store};
use crate::minibatch::{Minibatch, Stream, Values};
use crate::network::Network;
use crate::plan::{Backend, Outcome, Plan, Workspace};

/// A prompt is taken in by runs of at most this many rows.
const MOST_ROWS: usize = 256;

/// One of the two graphs of a step.
struct Stage {
    plan: Plan,
    workspace: Workspace,
    /// The number of each input's supply.
    supplies: Vec<usize>,
    /// The numbers of the kept values that it gives. The scores follow them.
    kept: Vec<usize>,
}

pub struct Cached {
    network: Network,
    backend: Box<dyn Backend>,
    stepwise: Stepwise,
    stages: Vec<Stage>,
    stock: Stock,
    needs_first_token: bool,
}

impl Cached {
    pub fn new(decoder: &Decoder, sources: &Minibatch) -> Result<Self> {
        let (Decoder { engine, network, wiring, traits }, mut mode) = (decoder, Mode::default());
        let mut backend = engine.backend(network.dtype())?;
        // An encoder whose steps are unpacked tells their number by failing.
        let (graphs, stepwise, scores, known) = loop {
            let (graph, graphs) = (Graph::new(network.dtype()), [(); 2].map(|()| Graph::new(network.dtype())));
            let survey = Survey::new(network, &network.lower(&graph, &mode, &Store::default())?, wiring)?;
            let (stepwise, scores) = rewrite(&survey, &graphs, &mode, sources.sequences())?;
            if let Some(known) = run_once(decoder, &graph, &stepwise, sources, backend.as_mut(), &mut mode)? {
                break (graphs, stepwise, scores, known);
            }
        };
        let stage = |graph: usize, scores: Option<Node>| {
            let kept: Vec<usize> = (0..stepwise.kept.len()).filter(|&at| stepwise.kept[at].graph == graph).collect();
            let wanted: Vec<Node> = kept.iter().map(|&at| stepwise.kept[at].node).chain(scores).collect();
            let plan = Plan::new(&graphs[graph], &wanted, backend.as_ref())?;
            let supplies = plan.input_names().filter_map(|name| name.parse().ok()).collect();
            Ok(Stage { plan, workspace: Workspace::default(), supplies, kept })
        };
        let stages = [stage(SCORING, Some(scores)), stage(TAKING, None)].into_iter().collect::<Result<_>>()?;
        let kept: Vec<Ring> = stepwise.kept.iter().map(|kept| Ring::new(kept.reach)).collect();
        let lanes = (0..sources.sequences()).map(|source| Lane { source, steps: 0, kept: kept.clone() }).collect();
        let stock = Stock { lanes, known, draws: sources.draws.clone() };
        let (network, needs_first_token) = (network.clone(), traits.needs_first_token);
        Ok(Self { network, backend, stepwise, stages, stock, needs_first_token })
    }

    /// Runs one of the graphs, and keeps what it gives.
    fn run(&mut self, graph: usize, rows: &[Row]) -> Result<()> {
        let Stage { plan, workspace, supplies, kept } = &mut self.stages[graph];
        let stream = |&supply: &usize| {
            let (supply, ty) = &self.stepwise.supplies[supply];
            let mut stream = Stream::empty(self.network.dtype(), ty.sparse);
            rows.iter().try_for_each(|&row| self.stock.supply(*supply, row, ty.width(), &mut stream)).map(|()| stream)
        };
        let streams = supplies.iter().map(stream).collect::<Result<_>>()?;
        let minibatch =
            Minibatch { streams, ids: vec![0; rows.len()], draws: vec![0; rows.len()], continues: Vec::new() };
        let reading = self.network.store().access.read();
        plan.run(&minibatch, workspace, self.backend.as_mut())?;
        drop(reading);
        // A GPU tells of an index out of range only now.
        self.backend.collect(&mut Vec::new())?;
        for (wanted, &kept) in kept.iter().enumerate() {
            let (ty, Stream { values, .. }) = plan.fetch(wanted, workspace)?;
            for (row, start) in rows.iter().zip((0..).step_by(ty.width())) {
                let value = (start..start + ty.width()).map(|at| values.get(at)).collect();
                self.stock.lanes[row.lane].kept[kept].set(row.step, value);
            }
        }
        Ok(())
    }

    /// Scores a new step for each of `tokens`, which come with their lanes.
    fn score(&mut self, tokens: &[(usize, u32)], scores: &mut [f32]) -> Result<()> {
        let next = |&(lane, token): &(usize, u32)| {
            self.stock.lanes[lane].steps += 1;
            Row { lane, step: self.stock.lanes[lane].steps - 1, token }
        };
        let rows: Vec<Row> = tokens.iter().map(next).collect();
        self.run(SCORING, &rows)?;
        let Stage { plan, workspace, kept, .. } = &self.stages[SCORING];
        let (ty, stream) = plan.fetch(kept.len(), workspace)?;
        for (row, own) in rows.iter().zip(stream.values.into_f32().chunks_exact(ty.width())) {
            scores[row.lane * own.len()..][..own.len()].copy_from_slice(own);
        }
        Ok(())
    }

    /// Takes in the tokens for the steps that were scored last.
    fn take(&mut self, tokens: &[(usize, u32)]) -> Result<()> {
        let row = |&(lane, token): &(usize, u32)| Row { lane, step: self.stock.lanes[lane].steps - 1, token };
        self.run(TAKING, &tokens.iter().map(row).collect::<Vec<_>>())
    }
}

/// Computes what no token changes. `None` if that takes another `mode`, which is then set.
fn run_once(
    Decoder { network, traits, .. }: &Decoder,
    graph: &Graph,
    stepwise: &Stepwise,
    sources: &Minibatch,
    backend: &mut dyn Backend,
    mode: &mut Mode,
) -> Result<Option<Vec<Known>>> {
    graph.forget_assignments();
    let mut plan = Plan::new(graph, &Vec::from_iter(stepwise.known.iter().copied()), backend)?;
    let names: Vec<&str> = plan.input_names().collect();
    let streams = traits.sources.iter().zip(&sources.streams).filter(|(source, _)| names.contains(&source.name()));
    let streams = streams.map(|(_, stream)| stream.clone()).collect();
    let minibatch =
        Minibatch { streams, ids: sources.ids.clone(), draws: sources.draws.clone(), continues: Vec::new() };
    let (mut workspace, _reading) = (Workspace::default(), network.store().access.read());
    if let Outcome::Resize(rows, extent) = plan.run(&minibatch, &mut workspace, backend)? {
        mode.extents.insert(rows, extent);
        return Ok(None);
    }
    backend.collect(&mut Vec::new())?;
    let fetch = |index: usize| {
        let mut fetched = Fetched::new(plan.fetch(index, &workspace)?);
        if let Some(stored) = stepwise.constants.get(&index) {
            let cpu = &candle_core::Device::Cpu;
            stored.set_value(&match std::mem::take(&mut fetched.stream.values) {
                Values::F32(values) => Tensor::from_vec(values, stored.shape(), cpu)?,
                Values::F64(values) => Tensor::from_vec(values, stored.shape(), cpu)?,
            })?;
        }
        Ok(Known::new(fetched, sources.sequences()))
    };
    (0..stepwise.known.len()).map(fetch).collect::<Result<_>>().map(Some)
}

impl Stepping for Cached {
    fn rearrange(&mut self, parents: &[usize]) {
        branch(&mut self.stock.lanes, parents);
        for cache in self.stepwise.own_caches.iter().chain(&self.stepwise.source_caches) {
            branch(&mut cache.lanes(), parents);
        }
    }

    fn clear(&mut self, lane: usize) {
        self.stock.lanes[lane].steps = 0;
        self.stepwise.own_caches.iter().for_each(|cache| cache.lanes()[lane] = Default::default());
    }

    fn advance(&mut self, tokens: &[&[u32]], scores: &mut [f32]) -> Result<()> {
        if !self.needs_first_token {
            let unbegun = (0..tokens.len()).filter(|&lane| self.stock.lanes[lane].steps == 0);
            let unbegun: Vec<(usize, u32)> = unbegun.map(|lane| (lane, 0)).collect();
            if !unbegun.is_empty() {
                self.score(&unbegun, scores)?;
            }
        }
        // With no state but caches, a run can have several steps of a lane.
        if self.stepwise.kept.is_empty() {
            let all = tokens.iter().enumerate().flat_map(|(lane, own)| own.iter().map(move |&token| (lane, token)));
            let all: Vec<(usize, u32)> = all.collect();
            return all.chunks(MOST_ROWS.max(tokens.len())).try_for_each(|some| self.score(some, scores));
        }
        for turn in 0..tokens.iter().map(|own| own.len()).max().unwrap_or(0) {
            let some = tokens.iter().enumerate().filter_map(|(lane, own)| Some((lane, *own.get(turn)?)));
            let some: Vec<(usize, u32)> = some.collect();
            if !self.needs_first_token {
                self.take(&some)?;
            }
            self.score(&some, scores)?;
        }
        Ok(())
    }
}
