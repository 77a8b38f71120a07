//! Launches the kernels of `attention.cu`.

use super::{Address, Function, Gpu, Queue};
use crate::diag::Result;
use crate::kernels::Side;

/// The deepest head whose tiles fit in shared memory, and the steps of a block.
const MOST_DEPTH: usize = 160;
const TILE: usize = 32;

pub struct Attender {
    heads: usize,
    causal: bool,
    /// One that goes over the queries, and for gradients then one that goes over the keys.
    functions: Vec<Function>,
}

fn source(depth: usize) -> String {
    format!("#define DEPTH {depth}\n{}", include_str!("attention.cu"))
}

impl Attender {
    /// `None` if the heads are too deep.
    pub fn new(gpu: &Gpu, width: usize, heads: usize, causal: bool, is_backward: bool) -> Option<Self> {
        let names: &[&str] = if is_backward { &["of_queries", "of_keys_and_values"] } else { &["attend"] };
        let functions = || names.iter().map(|name| gpu.function(&source(width / heads), name)).collect();
        (width / heads <= MOST_DEPTH).then(|| Self { heads, causal, functions: functions() })
    }

    /// The inputs are queries, keys, values and the upstream gradient. What a forward pass lacks is 0.
    pub fn record(
        &self,
        queue: &mut Queue,
        sides: &[Side; 2],
        inputs: [Address; 4],
        results: [Address; 3],
    ) -> Result<()> {
        let summary_bytes = size_of::<[f32; 2]>() * self.heads * sides[0].rows.len();
        let summaries = if self.functions.len() > 1 { queue.scratch(summary_bytes)? } else { 0 };
        let lists = queue.stage_all([&sides[0].starts, &sides[1].starts, &sides[0].rows, &sides[1].rows])?;
        let options = [self.heads as u64, self.causal.into()];
        let arguments = inputs.into_iter().chain(results).chain([summaries]).chain(lists).chain(options);
        for (function, Side { starts, .. }) in self.functions.iter().zip(sides) {
            let longest = starts.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0);
            let grid = [(starts.len() - 1) * self.heads, longest.div_ceil(TILE)];
            queue.launch(function, grid, 4 * TILE, arguments.clone());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shallow_and_deep_heads_compile() {
        for depth in [3, MOST_DEPTH] {
            assert!(!super::super::gpu::compile(&source(depth), 90).unwrap().is_empty());
        }
    }
}
