//! Starts a batch of commands: one by one at first, and as a CUDA graph once the same batch keeps coming.
//!
//! In the graph a command waits only for those whose memory it shares, so independent kernels run side by side.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result, sys};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::blas::Blas;
use super::dnn::Dnn;
use super::queue::{Action, Batch, Command};
use super::{Address, Checked};
use crate::diag::Result;

pub const SCRATCH_LANES: usize = 4;
/// Capturing costs as much as several runs, so it waits until a batch has been seen this often.
const SIGHTINGS: u32 = 2;
const LEAST_COMMANDS: usize = 4;
const MOST_REMEMBERED: usize = 512;

struct Graph(sys::CUgraphExec);

// SAFETY: a graph may be launched from any thread, and only its owner does so.
unsafe impl Send for Graph {}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: it is ours, and the driver lets running launches finish.
        let _ = unsafe { result::graph::exec_destroy(self.0) };
    }
}

pub struct Player {
    stream: Arc<CudaStream>,
    /// Other threads may use `stream` meanwhile, so graphs are captured on this one.
    capturer: Arc<CudaStream>,
    blas: Blas,
    dnn: Option<Dnn>,
    /// By the hash of a batch's words.
    seen: HashMap<u128, (u32, Option<Graph>)>,
}

impl Player {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            capturer: stream.context().new_stream().checked()?,
            blas: Blas::new()?,
            dnn: None,
            seen: HashMap::new(),
        })
    }

    /// cuDNN takes a while to start, so only networks that convolve wait for it.
    pub fn dnn(&mut self) -> Result<&Dnn> {
        self.stream.context().bind_to_thread().checked()?;
        let dnn = self.dnn.take().map_or_else(Dnn::new, Ok)?;
        Ok(self.dnn.insert(dnn))
    }

    pub(super) fn play(&mut self, batch: &Batch) -> Result<()> {
        let stream = self.stream.cu_stream();
        if batch.commands.len() >= LEAST_COMMANDS {
            if self.seen.len() > MOST_REMEMBERED {
                self.seen.retain(|_, (sightings, _)| std::mem::take(sightings) > 2 * SIGHTINGS);
            }
            let key = xxh3_128(bytemuck::cast_slice(&batch.words));
            let (sightings, mut graph) = self.seen.remove(&key).unwrap_or_default();
            if graph.is_none() && sightings >= SIGHTINGS {
                graph = Some(self.capture(batch)?);
            }
            if let (_, Some(graph)) = self.seen.entry(key).or_insert((sightings.saturating_add(1), graph)) {
                // SAFETY: the graph is of these very commands, and so of memory that is still there.
                return unsafe { result::graph::launch(graph.0, stream) }.checked();
            }
        }
        batch.commands.iter().try_for_each(|command| self.start(command, batch, stream))
    }

    fn start(&mut self, command: &Command, batch: &Batch, stream: sys::CUstream) -> Result<()> {
        let words = &batch.words[command.words.clone()];
        // SAFETY: the plan's kernels record commands over buffers of the sizes that they were planned for. Each argument
        // is one word, or a struct of consecutive ones, and the driver reads only as many as the kernel has.
        unsafe {
            match &command.action {
                Action::Launch { function, grid, threads } => {
                    let mut arguments: SmallVec<[*mut c_void; 96]> =
                        words.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()).collect();
                    result::launch_kernel(
                        function.handle(),
                        (grid[0], grid[1], 1),
                        (*threads, 1, 1),
                        0,
                        stream,
                        &mut arguments,
                    )
                    .checked()
                }
                Action::Gemm(gemm) => self.blas.multiply(gemm, words[0], stream),
                Action::Convolve(prepared) => self.dnn()?.convolve(prepared, words, stream),
            }
        }
    }

    fn capture(&mut self, batch: &Batch) -> Result<Graph> {
        let stream = self.capturer.cu_stream();
        // SAFETY: the capture is ended whatever happens, and its graph is destroyed once it has been instantiated.
        unsafe {
            result::stream::begin_capture(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)
                .checked()?;
            let recorded = self.record(batch, stream);
            let graph = result::stream::end_capture(stream).checked();
            let (graph, mut executable) = (recorded.and(graph)?, null_mut());
            let instantiated = sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result();
            result::graph::destroy(graph).and(instantiated).checked().map(|()| Graph(executable))
        }
    }

    fn record(&mut self, batch: &Batch, stream: sys::CUstream) -> Result<()> {
        // For each buffer, the command that wrote it last, and those that have read it since.
        let mut history: HashMap<Address, (Option<usize>, Vec<usize>)> = HashMap::new();
        let mut ends: Vec<Vec<sys::CUgraphNode>> = Vec::new();
        for (index, command) in batch.commands.iter().enumerate() {
            let mut earlier = Vec::new();
            for used in &batch.uses[command.uses.clone()] {
                let (writer, readers) = history.entry(used.buffer).or_default();
                earlier.extend(*writer);
                if used.writes {
                    earlier.append(readers);
                    *writer = Some(index);
                } else {
                    readers.push(index);
                }
            }
            follow(
                stream,
                earlier.into_iter().filter(|&other| other != index).flat_map(|other| ends[other].clone()).collect(),
            )?;
            self.start(command, batch, stream)?;
            ends.push(last_nodes(stream)?);
        }
        follow(stream, ends.concat())
    }
}

/// Makes what is captured next wait for just these.
fn follow(stream: sys::CUstream, mut nodes: Vec<sys::CUgraphNode>) -> Result<()> {
    const REPLACE: u32 = sys::CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES as u32;
    nodes.sort_unstable();
    nodes.dedup();
    // SAFETY: the stream is capturing, and the nodes are of its graph.
    unsafe {
        sys::cuStreamUpdateCaptureDependencies_v2(stream, nodes.as_mut_ptr(), std::ptr::null(), nodes.len(), REPLACE)
    }
    .result()
    .checked()
}

fn last_nodes(stream: sys::CUstream) -> Result<Vec<sys::CUgraphNode>> {
    let (mut status, mut nodes, mut edges, mut count) =
        (sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE, std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: the list that the driver lends is valid until the next call on the stream.
    unsafe {
        sys::cuStreamGetCaptureInfo_v3(stream, &mut status, null_mut(), null_mut(), &mut nodes, &mut edges, &mut count)
            .result()
            .checked()?;
        Ok((0..count).map(|index| *nodes.add(index)).collect())
    }
}
