//! Runs a compiled [`Sweep`]: splits it over threads, and walks its planes.

use smallvec::SmallVec;

use super::ahead::LINE;
use super::compile::{Socket, compile};
use super::instruction::{Decoded, Instruction, Reach};
use super::machine::{Code, Port, TEMPORARY, run_plane};
use super::product::{FEW_ROWS, ROW_UNIT};
use super::team::{each, threads};
use super::threads::{share, with_scratch};
use super::tile::TILE_ROWS;
use super::{Access, Isa, Region, Sweep};

/// Elements times instructions that are worth a task of their own.
const WORK_PER_TASK: usize = 1 << 17;
/// Folds keep a partial result for each task, so their number follows the shape alone, up to this.
const MOST_TASKS: usize = 32;
/// A last axis at least this long is walked along; a shorter one, several rows at a time.
const LONG_ROW: usize = 512;

pub struct Program {
    isa: Isa,
    extents: Vec<usize>,
    per_row: bool,
    /// Where the sweep's first axis is among `extents`.
    first_axis: usize,
    grain: usize,
    sockets: Vec<Socket>,
    /// For tiles at the edges; for whole ones that take a vector from each of several rows; and along one long row.
    ragged: Vec<Decoded>,
    across_rows: Vec<Decoded>,
    along_row: Vec<Decoded>,
}

/// Tasks take ranges of one axis, which start at multiples of `unit`.
#[derive(Clone, Copy)]
struct Split {
    axis: usize,
    unit: usize,
    tasks: usize,
}

type Ports = SmallVec<[Port; 32]>;
type Regions<'a> = SmallVec<[Option<Region<'a>>; 32]>;

/// A tile goes across the last axis, and down the one before. Where that would leave most of it empty, this axis and
/// the next change places.
fn axis_to_swap(sweep: &Sweep) -> Option<usize> {
    match sweep.extents[..] {
        // A colour image that gets its channels last goes an element at a time either way.
        [ref before @ .., _, (LONG_ROW..), 0..TILE_ROWS]
            if sweep.scattered_along(before.len() + 1) <= sweep.scattered_along(before.len() + 2)
                && sweep.scattered_along(before.len() + 2) > 0 =>
        {
            Some(before.len() + 1)
        }
        [ref before @ .., (TILE_ROWS..), 0..TILE_ROWS, 0..LONG_ROW] => Some(before.len()),
        _ => None,
    }
}

impl Program {
    /// `shared` lists the (result, input) pairs that are the same memory, with the same accesses.
    pub fn new(isa: Isa, sweep: &Sweep, shared: &[(usize, usize)]) -> Self {
        let swapped = axis_to_swap(sweep);
        let sweep = &swapped.map_or_else(|| sweep.clone(), |outer| sweep.clone().swapped(outer));
        let first_axis = usize::from(swapped == Some(0));
        let (sockets, code) = compile(sweep, shared);
        let decode = |reach: &dyn Fn(&[usize]) -> Reach| {
            let reach = |socket: usize| match &sockets[socket] {
                Socket::Temporary => Reach::Contiguous,
                Socket::Number(_) => Reach::Scalar,
                Socket::Read(access) if access.is_scalar() => Reach::Scalar,
                Socket::Read(access) | Socket::Write(access, _) => reach(&access.strides),
            };
            let prefetch = |(socket, kind): (usize, &Socket)| {
                let writes = match kind {
                    Socket::Read(access) if shared.iter().all(|&(_, input)| input != access.buffer) => false,
                    Socket::Write(_, None) => true,
                    _ => return None,
                };
                // Where a row of a tile is less than a line, asking for each costs more than it saves.
                (reach(socket) == Reach::Contiguous || reach(socket) == Reach::Strided && isa.lanes() == LINE)
                    .then_some(Instruction::Prefetch(socket, writes))
            };
            let prefetches = sockets.iter().enumerate().filter_map(prefetch);
            prefetches.chain(code.iter().copied()).map(|instruction| instruction.decoded(reach)).collect()
        };
        let across_rows = decode(&|strides| match *strides {
            [.., 0, 1] => Reach::Repeated,
            [.., down, 1] if down == isa.lanes() && sweep.extents.ends_with(&[down]) => Reach::Contiguous,
            [.., 1] => Reach::Strided,
            [.., 0] => Reach::Splat,
            _ => Reach::Any,
        });
        let along_row = decode(&|strides| match *strides {
            [.., 1] => Reach::Contiguous,
            [.., 0] => Reach::Scalar,
            _ => Reach::Any,
        });
        let ragged = decode(&|_| Reach::Any);
        let Sweep { per_row, grain, .. } = *sweep;
        Self {
            isa,
            extents: sweep.extents.clone(),
            per_row,
            first_axis,
            grain,
            sockets,
            ragged,
            across_rows,
            along_row,
        }
    }

    pub fn run<'a>(&self, rows: usize, input: impl Fn(usize) -> Region<'a>, result: impl Fn(usize) -> Region<'a>) {
        self.run_piece(rows, input, result, None);
    }

    /// A piece is one of many, each on one thread. Folds into the results for which `piece` holds go on from what those contain.
    pub fn run_piece<'a>(
        &self,
        rows: usize,
        input: impl Fn(usize) -> Region<'a>,
        result: impl Fn(usize) -> Region<'a>,
        piece: Option<&dyn Fn(usize) -> bool>,
    ) {
        let mut extents = SmallVec::<[usize; 8]>::from_slice(&self.extents);
        extents[self.first_axis] *= if self.per_row { rows } else { 1 };
        let elements: usize = extents.iter().product();
        let checked = |access: &Access, region: Region<'a>| {
            let last = || {
                access.offset
                    + extents.iter().zip(&access.strides).map(|(extent, stride)| (extent - 1) * stride).sum::<usize>()
            };
            assert!(elements == 0 || last() < region.len(), "an access leaves its buffer");
            Some(region)
        };
        let regions: Regions = self
            .sockets
            .iter()
            .map(|socket| match socket {
                Socket::Read(access) => checked(access, input(access.buffer)),
                Socket::Write(access, _) => checked(access, result(access.buffer)),
                Socket::Number(_) | Socket::Temporary => None,
            })
            .collect();
        let split = self.split(&extents, piece.is_some());
        let folds = self.sockets.iter().zip(&regions).filter_map(|pair| match pair {
            (Socket::Write(access, Some(fold)), Some(region)) => Some((*fold, *region, access)),
            _ => None,
        });
        let fresh = folds.clone().filter(|(.., access)| !piece.is_some_and(|adds_up| adds_up(access.buffer)));
        fresh.for_each(|(fold, region, _)| region.write().fill(fold.identity() as f32));
        if elements == 0 {
            return;
        }
        let Split { axis, unit, tasks } = split;
        let goes_along = self.has_few_rows(&extents);
        let partial_folds = folds.filter(|(.., access)| access.strides[axis] == 0 && tasks > 1);
        let partial_length: usize = partial_folds.clone().map(|(_, region, _)| region.len().next_multiple_of(16)).sum();
        with_scratch(tasks * partial_length, |partials| {
            let partials = Region::from(partials);
            each(tasks, |task| {
                let range = share(extents[axis], unit, tasks, task);
                let mut extents = extents.clone();
                extents[axis] = range.len();
                self.run_task(
                    (&extents, goes_along),
                    (axis, range.start),
                    &regions,
                    (tasks > 1).then(|| partials.row(task, partial_length)),
                );
            });
            let mut start = 0;
            for (fold, region, _) in partial_folds {
                for task in 0..tasks {
                    let pairs = region.write().iter_mut().zip(&partials.row(task, partial_length).read()[start..]);
                    pairs.for_each(|(total, part)| *total = fold.combine(*total, *part));
                }
                start += region.len().next_multiple_of(16);
            }
        });
    }

    /// Short, wide values are split by columns, as the products around them are, so that each stays on its core.
    fn split(&self, extents: &[usize], is_piece: bool) -> Split {
        let folds = || {
            self.sockets
                .iter()
                .filter_map(|socket| if let Socket::Write(access, Some(_)) = socket { Some(access) } else { None })
        };
        let work = extents.iter().product::<usize>() * self.ragged.len();
        let (axis, unit, wanted) = match *extents {
            _ if threads() == 1 && (is_piece || folds().next().is_none()) => (0, 1, 1),
            [length] if length >= 8 * ROW_UNIT * self.grain && self.grain >= TILE_ROWS => {
                (0, ROW_UNIT * self.grain, work / WORK_PER_TASK)
            }
            [_] => (0, TEMPORARY, work / WORK_PER_TASK),
            [0..=FEW_ROWS, (256..)] if folds().all(|access| access.strides[1] != 0) => {
                (1, 16, (work / WORK_PER_TASK).max(2.min(work >> 14)))
            }
            [_, 0..LONG_ROW] => (0, TILE_ROWS, work / WORK_PER_TASK),
            [_, _, _, ..] if extents[self.first_axis] < threads() && folds().next().is_none() => {
                let longest = (0..extents.len()).max_by_key(|&axis| extents[axis]).unwrap_or(0);
                (longest, if longest + 1 < extents.len() { TILE_ROWS } else { LINE }, work / WORK_PER_TASK)
            }
            _ => (self.first_axis, 1, work / WORK_PER_TASK),
        };
        Split { axis, unit, tasks: 1 << wanted.min(extents[axis].div_ceil(unit)).clamp(1, MOST_TASKS).ilog2() }
    }

    /// Whether so many of a tile's vectors would be idle across the rows that it had better go along each.
    fn has_few_rows(&self, extents: &[usize]) -> bool {
        let [.., rows, columns] = *extents else { return false };
        let (lanes, last) = (self.isa.lanes(), extents.len() - 1);
        let tiles_along = rows * ((columns / lanes).div_ceil(TILE_ROWS) + usize::from(columns % lanes > 0));
        // A sum within a row must not depend on how many rows there are.
        let folds_rows =
            || self.sockets.iter().any(|socket| matches!(socket, Socket::Write(to, Some(_)) if to.strides[last] == 0));
        rows < TILE_ROWS && tiles_along < columns.div_ceil(lanes) && !folds_rows()
    }

    /// `extents` are the task's own, which begin at `first` along the axis `split`.
    fn run_task(
        &self,
        (extents, goes_along): (&[usize], bool),
        (split, first): (usize, usize),
        regions: &Regions,
        mut partials: Option<Region>,
    ) {
        let (last, lanes) = (extents.len() - 1, self.isa.lanes());
        let is_long = goes_along || last == 0 || extents[last] >= LONG_ROW;
        let outer = &extents[..if is_long { last } else { last - 1 }];
        let code = Code { whole: if is_long { &self.along_row } else { &self.across_rows }, ragged: &self.ragged };
        with_scratch(self.sockets.len() * TEMPORARY, |temporaries| {
            let temporaries = Region::from(temporaries);
            let mut ports = Ports::new();
            for (index, (socket, region)) in self.sockets.iter().zip(regions).enumerate() {
                let temporary = temporaries.row(index, TEMPORARY).start();
                ports.push(match (socket, *region) {
                    (Socket::Read(access) | Socket::Write(access, _), Some(mut region)) => {
                        if let (Socket::Write(_, Some(fold)), Some(rest), 0) =
                            (socket, &mut partials, access.strides[split])
                        {
                            region = rest.part(0..region.len());
                            region.write().fill(fold.identity() as f32);
                            *rest = rest.part(region.len().next_multiple_of(16)..rest.len());
                        }
                        let across = access.strides[last];
                        let down = if is_long { lanes * across } else { access.strides[last - 1] };
                        Port::memory(
                            region.start().wrapping_add(access.offset + first * access.strides[split]),
                            down,
                            across,
                            !is_long && extents[last - 1] <= 4 * TILE_ROWS,
                            temporary,
                        )
                    }
                    (Socket::Number(number), _) => {
                        Port::memory(std::ptr::from_ref(number).cast_mut(), 0, 0, false, temporary)
                    }
                    _ => Port::temporary(temporary, lanes),
                });
            }
            let mut index = SmallVec::<[usize; 8]>::from_elem(0, outer.len());
            loop {
                // SAFETY: `run` checked each access over the whole index space, of which this is one plane.
                unsafe {
                    if is_long {
                        let (whole, rest) = (extents[last] / lanes, extents[last] % lanes);
                        run_plane(self.isa, code, &ports, 0..whole, lanes);
                        run_plane(self.isa, code, &ports, whole..whole + usize::from(rest > 0), rest);
                    } else {
                        run_plane(self.isa, code, &ports, 0..extents[last - 1], extents[last]);
                    }
                }
                let Some(axis) = (0..outer.len()).rfind(|&axis| index[axis] + 1 < outer[axis]) else { break };
                for (port, socket) in ports.iter_mut().zip(&self.sockets) {
                    if let Socket::Read(access) | Socket::Write(access, _) = socket {
                        let back: usize =
                            (axis + 1..outer.len()).map(|inner| index[inner] * access.strides[inner]).sum();
                        port.start = port.start.wrapping_add(access.strides[axis]).wrapping_sub(back);
                    }
                }
                index[axis] += 1;
                index[axis + 1..].fill(0);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::{Func, Half, Term, Write};

    #[test]
    fn vector_functions_match_their_definitions() {
        use Func::*;
        let special = [
            0.0,
            1.0,
            -1.0,
            1e-6,
            1e-20,
            0.3,
            88.5,
            355.0,
            -4000.7,
            -80.0,
            65519.0,
            65520.0,
            1e30,
            f32::INFINITY,
            f32::NEG_INFINITY,
            f32::NAN,
        ];
        let mut a: Vec<f32> = (-600..600).map(|step| step as f32 * 0.0371).chain(special).collect();
        let mut b: Vec<f32> = a.iter().enumerate().map(|(index, &a)| [a, 0.0, 2.5][index % 3]).collect();
        let unary = [
            Copy,
            Neg,
            Abs,
            Sqrt,
            Exp,
            Log,
            Tanh,
            Sigmoid,
            Erf,
            Floor,
            Round(Half::Bf16),
            Round(Half::F16),
            Library(&super::super::Library::COS),
            Library(&super::super::Library::SIN),
        ];
        for func in unary.into_iter().chain([Add, Sub, Mul, Div, Max, Min, Equal, Less, LessEqual, Gate]) {
            let access = |buffer| Access { buffer, offset: 0, strides: vec![1] };
            let terms =
                vec![Term::Read(access(0)), Term::Read(access(1)), Term::Apply(func, 0, usize::from(func.is_binary()))];
            let sweep = Sweep {
                extents: vec![a.len()],
                per_row: false,
                grain: 1,
                terms,
                writes: vec![Write { term: 2, to: access(0), fold: None }],
            };
            for isa in Isa::available() {
                let mut results = vec![0.0; a.len()];
                let regions = [&mut a[..], &mut b[..], &mut results[..]].map(Region::from);
                Program::new(isa, &sweep, &[]).run(1, |input| regions[input], |_| regions[2]);
                for ((&a, &b), &got) in a.iter().zip(&b).zip(&results) {
                    let wanted = func.apply(a.into(), b.into()) as f32;
                    let allowed = if func == Erf { 6e-7 } else { 6e-7 * wanted.abs() };
                    let agrees = got == wanted || (got - wanted).abs() <= allowed || (got.is_nan() && wanted.is_nan());
                    assert!(agrees, "{func:?}({a}, {b}) on {} is {got}, not {wanted}", isa.name());
                }
            }
        }
    }
}
