//! CUDA source for a [`Sweep`], and how to launch it.
//!
//! Folds over different axes need different shapes of work, so each such set gets a kernel that computes the terms
//! anew. The plain writes go with the last, since they may overwrite inputs.

use super::queue::{PARTIALS, THREADS};
use super::{Address, Function, Gpu, Queue};
use crate::kernels::{Access, Fold, Func, Half, Sweep, Term, Write};

/// About how many blocks fill a large GPU.
const FULL_GRID: usize = 1024;

/// One kernel's share of a sweep.
struct Portion<'a> {
    sweep: &'a Sweep,
    /// For each axis.
    is_folded: Vec<bool>,
    writes: Vec<&'a Write>,
}

struct Launcher {
    function: Function,
    is_folded: Vec<bool>,
    /// The threads of a block that share one result.
    team: usize,
    folds: usize,
}

pub struct SweepKernels {
    extents: Vec<usize>,
    per_row: bool,
    launchers: Vec<Launcher>,
}

impl SweepKernels {
    pub fn new(gpu: &Gpu, sweep: &Sweep, inputs: usize, results: usize) -> Self {
        let launcher = |portion: Portion| Launcher {
            function: gpu.function(&portion.source(inputs, results), "sweep"),
            team: portion.team(),
            folds: portion.folds().count(),
            is_folded: portion.is_folded,
        };
        Self {
            extents: sweep.extents.clone(),
            per_row: sweep.per_row,
            launchers: portions(sweep).into_iter().map(launcher).collect(),
        }
    }

    /// `buffers` are the inputs and then the results.
    pub fn launch(&self, queue: &mut Queue, rows: usize, buffers: impl Iterator<Item = Address> + Clone) {
        let extent = |axis: usize| self.extents[axis] * if axis == 0 && self.per_row { rows } else { 1 };
        for Launcher { function, is_folded, team, folds } in &self.launchers {
            let [kept, folded] = [false, true].map(|wanted| {
                (0..is_folded.len()).filter(|&axis| is_folded[axis] == wanted).map(extent).product::<usize>()
            });
            let blocks = kept.div_ceil(THREADS / team);
            let splits =
                (folded / (8 * team)).min(FULL_GRID / blocks.max(1)).min(PARTIALS / (kept * folds).max(1)).max(1);
            let (partials, arrivals) = if splits > 1 { queue.fold_memory() } else { (0, 0) };
            queue.launch(
                function,
                [blocks, splits],
                THREADS,
                [kept as u64, folded as u64, partials, arrivals].into_iter().chain(buffers.clone()),
            );
        }
    }
}

fn portions(sweep: &Sweep) -> Vec<Portion<'_>> {
    let mut portions: Vec<Portion> = Vec::new();
    for write in sweep.writes.iter().filter(|write| write.fold.is_some()) {
        let is_folded: Vec<bool> = write.to.strides.iter().map(|&stride| stride == 0).collect();
        match portions.iter_mut().find(|portion| portion.is_folded == is_folded) {
            Some(portion) => portion.writes.push(write),
            None => portions.push(Portion { sweep, is_folded, writes: vec![write] }),
        }
    }
    let mut last =
        portions.pop().unwrap_or(Portion { sweep, is_folded: vec![false; sweep.extents.len()], writes: Vec::new() });
    last.writes.extend(sweep.writes.iter().filter(|write| write.fold.is_none()));
    portions.push(last);
    portions
}

impl Portion<'_> {
    fn folds(&self) -> impl Iterator<Item = (&Write, Fold)> {
        self.writes.iter().filter_map(|&write| Some((write, write.fold?)))
    }

    fn folds_last_axis(&self) -> bool {
        self.is_folded[self.is_folded.len() - 1]
    }

    /// Neighbouring threads must read neighbouring elements, so the last axis decides which way a block is cut.
    fn team(&self) -> usize {
        let extent = |axis: usize| self.sweep.extents[axis] * if axis == 0 && self.sweep.per_row { THREADS } else { 1 };
        let folded: usize = (0..self.is_folded.len()).filter(|&axis| self.is_folded[axis]).map(extent).product();
        let most = if self.folds_last_axis() {
            THREADS
        } else {
            THREADS / extent(self.is_folded.len() - 1).next_power_of_two().min(16)
        };
        folded.div_ceil(4).next_power_of_two().min(most)
    }

    /// Declares the index along each folded, or each kept, axis from their combined number.
    fn indices(&self, folded: bool, number: &str) -> String {
        let axes: Vec<usize> = (0..self.is_folded.len()).filter(|&axis| self.is_folded[axis] == folded).collect();
        let declare = |(place, &axis): (usize, &usize)| {
            let inner: usize = axes[place + 1..].iter().map(|&axis| self.sweep.extents[axis]).product();
            let wrap = if place == 0 { String::new() } else { format!(" % {}ull", self.sweep.extents[axis]) };
            format!("const Word i{axis} = {number} / {inner}ull{wrap};\n")
        };
        axes.iter().enumerate().map(declare).collect()
    }

    fn source(&self, inputs: usize, results: usize) -> String {
        let (team, others) = (self.team(), THREADS / self.team());
        let (member, other, stride) = match self.folds_last_axis() {
            true => (format!("threadIdx.x % {team}"), format!("threadIdx.x / {team}"), 1),
            false => (format!("threadIdx.x / {others}"), format!("threadIdx.x % {others}"), others),
        };
        let inputs = (0..inputs).map(|buffer| format!(", const float* in{buffer}"));
        let parameters: String = inputs.chain((0..results).map(|buffer| format!(", float* out{buffer}"))).collect();
        let terms: String = self
            .sweep
            .terms
            .iter()
            .enumerate()
            .map(|(index, term)| format!("const float t{index} = {};\n", expression(term)))
            .collect();
        let plain = self.writes.iter().filter(|write| write.fold.is_none());
        let stores: String = plain.map(|write| format!("{} = t{};\n", element("out", &write.to), write.term)).collect();

        // Each piece of the folds' code is written once for each fold, with its names filled in.
        let each_fold = |template: &str| -> String {
            let fill = |(index, (write, fold)): (usize, (&Write, Fold))| {
                let combine = if fold == Fold::Sum { "added" } else { "largest" };
                let names = [
                    ("SUM", format!("sum{index}")),
                    ("COMBINE", combine.into()),
                    ("START", number(fold.identity())),
                    ("TERM", format!("t{}", write.term)),
                    ("RESULT", element("out", &write.to)),
                    ("PARTIAL", format!("(partials + {index} * gridDim.y * kept + own)")),
                ];
                names.iter().fold(format!("{template}\n"), |text, (name, value)| text.replace(name, value))
            };
            self.folds().enumerate().map(fill).collect()
        };
        let meet = each_fold(&format!("SUM = across_block<COMBINE, {team}, {stride}>(SUM, member, shared);"));
        let finish = format!(
            "__shared__ float shared[{THREADS}];\n{meet}\
             if (gridDim.y > 1) {{\n\
             if (own < kept && member == 0) {{ {} }}\n\
             if (!is_last_block(arrivals)) return;\n{}\
             for (Word split = member; own < kept && split < gridDim.y; split += {team}) {{ {} }}\n{meet}}}\n\
             if (own < kept && member == 0) {{ {} }}\n",
            each_fold("PARTIAL[blockIdx.y * kept] = SUM;"),
            each_fold("SUM = START;"),
            each_fold("SUM = COMBINE(SUM, __ldcg(PARTIAL + split * kept));"),
            each_fold("RESULT = SUM;"),
        );
        let (walk, finish) = match self.folds().next() {
            Some(_) => (
                format!(
                    "#pragma unroll 4\nfor (Word at = blockIdx.y * {team} + member; at < folded; at += gridDim.y * {team})"
                ),
                finish,
            ),
            None => Default::default(),
        };
        format!(
            "KERNEL __launch_bounds__({THREADS}) sweep(Word kept, Word folded, float* partials, unsigned* arrivals{parameters}) {{\n\
             const int member = {member};\n\
             const Word own = (Word)blockIdx.x * {others} + {other};\n{}{}\
             if (own < kept) {{\n{walk} {{\n{}{terms}{stores}{}}}}}\n{finish}}}\n",
            self.indices(false, "own"),
            each_fold("float SUM = START;"),
            self.indices(true, "at"),
            each_fold("SUM = COMBINE(SUM, TERM);"),
        )
    }
}

fn element(side: &str, access: &Access) -> String {
    let steps = access.strides.iter().enumerate().filter(|&(_, &stride)| stride != 0);
    format!(
        "{side}{}[{}ull{}]",
        access.buffer,
        access.offset,
        steps.map(|(axis, stride)| format!(" + i{axis} * {stride}ull")).collect::<String>()
    )
}

fn number(value: f64) -> String {
    format!("__uint_as_float({:#x}u)", (value as f32).to_bits())
}

fn expression(term: &Term) -> String {
    let (func, a, b) = match *term {
        Term::Read(ref access) => return element("in", access),
        Term::Number(value) => return number(value),
        Term::Apply(func, a, b) => (func, format!("t{a}"), format!("t{b}")),
    };
    let (call, infix) = (|name: &str| format!("{name}({a})"), |operator: &str| format!("{a} {operator} {b}"));
    match func {
        Func::Copy => call(""),
        Func::Neg => call("-"),
        Func::Abs => call("fabsf"),
        Func::Sqrt => call("sqrtf"),
        Func::Exp => call("expf"),
        Func::Log => call("logf"),
        Func::Tanh => call("tanhf"),
        Func::Sigmoid => format!("1.0f / (1.0f + expf(-{a}))"),
        Func::Erf => call("erff"),
        Func::Floor => call("floorf"),
        Func::Round(Half::Bf16) => call("round_bf16"),
        Func::Round(Half::F16) => call("round_f16"),
        Func::Library(function) => call(&format!("{}f", function.name)),
        Func::Add => infix("+"),
        Func::Sub => infix("-"),
        // Never contracted into a sum, so that a term has the same value in each kernel that computes it.
        Func::Mul => format!("__fmul_rn({a}, {b})"),
        Func::Div => infix("/"),
        Func::Max => format!("larger({a}, {b})"),
        Func::Min => format!("smaller({a}, {b})"),
        Func::Equal => infix("=="),
        Func::Less => infix("<"),
        Func::LessEqual => infix("<="),
        Func::Gate => format!("{b} != 0.0f ? {a} : 0.0f"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Library;

    #[test]
    fn every_function_and_kind_of_fold_compiles() {
        use Func::*;
        let access = |buffer, strides: [usize; 2]| Access { buffer, offset: 0, strides: strides.into() };
        let rare = [Round(Half::Bf16), Round(Half::F16), Library(&self::Library::COS), Floor, Erf, Copy];
        let funcs =
            [Neg, Abs, Sqrt, Exp, Log, Tanh, Sigmoid, Add, Sub, Mul, Div, Max, Min, Equal, Less, LessEqual, Gate];
        let mut terms = vec![Term::Read(access(0, [7, 1])), Term::Number(f64::NEG_INFINITY)];
        terms.extend(rare.into_iter().chain(funcs).enumerate().map(|(index, func)| Term::Apply(func, index + 1, 0)));
        let targets = [(None, [7, 1]), (Some(Fold::Sum), [0, 1]), (Some(Fold::Max), [1, 0]), (Some(Fold::Sum), [0, 0])];
        for count in [1, 4] {
            let write = |(buffer, &(fold, strides))| Write { term: terms.len() - 1, to: access(buffer, strides), fold };
            let sweep = Sweep {
                extents: vec![1, 7],
                per_row: true,
                grain: 7,
                terms: terms.clone(),
                writes: targets[..count].iter().enumerate().map(write).collect(),
            };
            assert_eq!(portions(&sweep).len(), (count - 1).max(1));
            for portion in portions(&sweep) {
                assert!(!super::super::gpu::compile(&portion.source(1, count), 90).unwrap().is_empty());
            }
        }
    }
}
