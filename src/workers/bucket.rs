//! Several values that are summed over the workers in one round: exactly, or with one bit for each element.
//!
//! Each value is cut into a stripe for each worker, which sums it and passes the result on. Where that saves too little
//! traffic to pay for the second hop, each worker gets everything. The sums are the same either way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use candle_core::{DType, Tensor};

use super::parcel::{Draft, Reader, words_for};
use super::team::{Merge, Ticket};
use super::{Parcel, Team};
use crate::diag::{Result, locked};
use crate::kernels::Fold;
use crate::kernels::exchange::{Real, SIGNS, add_into, dequantize, fold_parts, quantize};

/// A bucket goes whole to each worker if that takes no more elements than this in all.
const MOST_UNSTRIPED: usize = 1 << 14;
/// In a value of three axes or more, a column covers as many last axes as it takes to get this long.
const LEAST_RUN: usize = 64;

/// What quantizing has lost so far and the next step makes up for, by name. Clones share it.
#[derive(Clone, Default)]
pub struct Residuals(Arc<Mutex<BTreeMap<String, Vec<f32>>>>);

impl Residuals {
    pub fn all(&self) -> MutexGuard<'_, BTreeMap<String, Vec<f32>>> {
        locked(&self.0)
    }

    /// Lends one, which starts at zero.
    fn with(&self, name: String, length: usize, work: impl FnOnce(&mut [f32])) {
        let mut all = self.all();
        let residual = all.entry(name).or_default();
        residual.resize(length, 0.0);
        work(residual);
    }
}

#[derive(Clone)]
pub enum Coding {
    Exact(Fold),
    /// A sum, with the name of its residuals.
    OneBit(Residuals, String),
}

/// One of a bucket's values, as columns of `run` elements.
#[derive(Clone)]
pub struct Member {
    coding: Coding,
    columns: usize,
    run: usize,
}

impl Member {
    pub fn new(shape: &[usize], coding: Coding) -> Self {
        let mut run = 1;
        if let (Coding::OneBit(..), [outer @ .., last]) = (&coding, shape) {
            let widen = |run: usize, length: &usize| if run < LEAST_RUN { run * length } else { run };
            run = outer.iter().skip(1).rev().fold(*last, widen).max(1);
        }
        Self { coding, columns: shape.iter().product::<usize>() / run, run }
    }

    pub fn elements(&self) -> usize {
        self.columns * self.run
    }

    /// The elements of stripe number `index` of `stripes`.
    fn stripe(&self, index: usize, stripes: usize) -> Range<usize> {
        self.columns * index / stripes * self.run..self.columns * (index + 1) / stripes * self.run
    }

    /// The words that this many of its elements take.
    pub(super) fn words<T>(&self, elements: usize) -> usize {
        match self.coding {
            Coding::Exact(_) => words_for::<T>(elements),
            Coding::OneBit(..) => elements / self.run + words_for::<u16>(self.signs(elements)),
        }
    }

    fn signs(&self, elements: usize) -> usize {
        elements / self.run * self.run.div_ceil(SIGNS)
    }

    /// Appends a stripe of this worker's values to each draft.
    fn pack<T: Real>(&self, values: Option<&[T]>, drafts: &mut [Draft]) {
        let count = drafts.len();
        let stripes = drafts.iter_mut().enumerate().map(|(index, draft)| (self.stripe(index, count), draft));
        match &self.coding {
            Coding::Exact(fold) => stripes.for_each(|(stripe, draft)| match values {
                Some(values) => draft.put(stripe.len()).copy_from_slice(&values[stripe]),
                None => draft.put(stripe.len()).fill(T::from_f64(fold.identity())),
            }),
            Coding::OneBit(residuals, name) => residuals.with(format!("{name}.own"), self.elements(), |residual| {
                add_into(values.unwrap_or_default(), residual);
                stripes.for_each(|(stripe, draft)| self.put_quantized(&mut residual[stripe], draft));
            }),
        }
    }

    /// Appends the sum of all workers' `elements` of one stripe.
    fn merge<'a, T: Real>(&self, parts: impl Iterator<Item = Reader<'a>>, elements: usize, draft: &mut Draft) {
        match &self.coding {
            Coding::Exact(fold) => {
                fold_parts(*fold, parts.map(|mut part| part.take::<T>(elements)), draft.put(elements))
            }
            Coding::OneBit(residuals, name) => residuals.with(format!("{name}.stripe"), elements, |residual| {
                parts.for_each(|part| self.take_quantized(part, residual, |sum, value| *sum += value));
                self.put_quantized(residual, draft);
            }),
        }
    }

    fn unpack<T: Real>(&self, mut stripe: Reader, out: &mut [T]) {
        match self.coding {
            Coding::Exact(_) => out.copy_from_slice(stripe.take(out.len())),
            Coding::OneBit(..) => self.take_quantized(stripe, out, |out, value| *out = value),
        }
    }

    fn put_quantized(&self, values: &mut [f32], draft: &mut Draft) {
        let (means, signs) = draft.put::<u64>(self.words::<f32>(values.len())).split_at_mut(values.len() / self.run);
        quantize(values, self.run, bytemuck::cast_slice_mut(means), bytemuck::cast_slice_mut(signs));
    }

    fn take_quantized<T: Real>(&self, mut reader: Reader, out: &mut [T], put: impl Fn(&mut T, T)) {
        let (means, signs) = (reader.take(out.len() / self.run), reader.take(self.signs(out.len())));
        dequantize(means, signs, self.run, out, put);
    }
}

/// A round of a bucket: under way, or arrived.
#[derive(Default)]
pub(super) struct Journey {
    ticket: Option<Ticket>,
    pub parcels: Vec<Parcel>,
}

impl Journey {
    pub fn new(ticket: Ticket) -> Self {
        Self { ticket: Some(ticket), parcels: Vec::new() }
    }

    pub fn wait(&mut self, team: &Team) -> Result<()> {
        if let Some(ticket) = self.ticket.take() {
            self.parcels = team.finish(ticket)?;
        }
        Ok(())
    }
}

pub struct Bucket {
    team: Team,
    members: Arc<[Member]>,
    stripes: usize,
    journey: Mutex<Journey>,
}

impl Bucket {
    pub fn new(team: &Team, members: Vec<Member>) -> Self {
        let is_exact = members.iter().all(|member| matches!(member.coding, Coding::Exact(_)));
        let is_small = members.iter().map(Member::elements).sum::<usize>() * team.size() <= MOST_UNSTRIPED;
        let stripes = if is_exact && (team.size() == 2 || is_small) { 1 } else { team.size() };
        Self { team: team.clone(), members: members.into(), stripes, journey: Mutex::default() }
    }

    /// The elements and the fold of each member, unless one is quantized.
    #[cfg(feature = "cuda")]
    pub fn exact_members(&self) -> Option<Vec<(usize, Fold)>> {
        let exact = |member: &Member| match member.coding {
            Coding::Exact(fold) => Some((member.elements(), fold)),
            Coding::OneBit(..) => None,
        };
        self.members.iter().map(exact).collect()
    }

    /// Begins the round. A worker without samples has no `values`.
    pub fn send<T: Real>(&self, values: Option<&[&[T]]>) {
        let mut journey = locked(&self.journey);
        journey.parcels.clear();
        let draft = |stripe: usize| self.team.draft(words::<T>(&self.members, stripe, self.stripes));
        let mut drafts: Vec<Draft> = (0..self.stripes).map(draft).collect();
        for (index, member) in self.members.iter().enumerate() {
            member.pack(values.map(|values| values[index]), &mut drafts);
        }
        *journey = Journey::new(self.team.begin(drafts, (self.stripes > 1).then(|| self.merge::<T>())));
    }

    fn merge<T: Real>(&self) -> Merge {
        let (members, own, stripes) = (self.members.clone(), self.team.rank(), self.stripes);
        Box::new(move |parcels, shelf| {
            let (mut draft, mut offset) = (shelf.draft(words::<T>(&members, own, stripes)), 0);
            for member in members.iter() {
                let elements = member.stripe(own, stripes).len();
                member.merge::<T>(parcels.iter().map(|parcel| parcel.reader(offset)), elements, &mut draft);
                offset += member.words::<T>(elements);
            }
            draft
        })
    }

    pub fn wait(&self) -> Result<()> {
        locked(&self.journey).wait(&self.team)
    }

    /// The result for member number `index`, after [`Bucket::wait`].
    pub fn read<T: Real>(&self, index: usize, out: &mut [T]) {
        let (member, journey) = (&self.members[index], locked(&self.journey));
        let offset = |stripe: usize| words::<T>(&self.members[..index], stripe, self.stripes);
        if let (1, Coding::Exact(fold)) = (self.stripes, &member.coding) {
            let (offset, elements) = (offset(0), out.len());
            return fold_parts(*fold, journey.parcels.iter().map(|parcel| parcel.reader(offset).take(elements)), out);
        }
        for (stripe, parcel) in journey.parcels.iter().enumerate() {
            member.unpack(parcel.reader(offset(stripe)), &mut out[member.stripe(stripe, self.stripes)]);
        }
    }
}

/// The words that one stripe of all `members` takes.
fn words<T>(members: &[Member], stripe: usize, stripes: usize) -> usize {
    members.iter().map(|member| member.words::<T>(member.stripe(stripe, stripes).len())).sum()
}

/// Each of `tensors`, which are on the CPU and of one dtype, summed over the workers.
pub fn sum_tensors(team: &Team, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    fn sum<T: Real>(bucket: &Bucket, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        let values = tensors.iter().map(|tensor| tensor.flatten_all()?.to_vec1());
        let values: Vec<Vec<T>> = values.collect::<candle_core::Result<_>>()?;
        bucket.send(Some(&values.iter().map(Vec::as_slice).collect::<Vec<_>>()));
        bucket.wait()?;
        let summed = values.into_iter().zip(tensors).enumerate().map(|(index, (mut values, tensor))| {
            bucket.read(index, &mut values);
            Ok(Tensor::from_vec(values, tensor.shape(), tensor.device())?)
        });
        summed.collect()
    }
    let members = tensors.iter().map(|tensor| Member::new(tensor.dims(), Coding::Exact(Fold::Sum)));
    let bucket = Bucket::new(team, members.collect());
    match tensors.first().map(Tensor::dtype) {
        Some(DType::F64) => sum::<f64>(&bucket, tensors),
        _ => sum::<f32>(&bucket, tensors),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each of `size` workers reads in each of `rounds`, when worker `k` sends `values(k)`.
    fn results(
        size: usize,
        rounds: usize,
        member: impl Fn() -> Member + Sync,
        values: impl Fn(usize) -> Option<Vec<f32>> + Sync,
    ) -> Vec<Vec<f32>> {
        let work = |team: &Team| {
            let (bucket, own) = (Bucket::new(team, vec![member(), member()]), values(team.rank()));
            let round = |_| {
                bucket.send(own.as_deref().map(|own| [own, own]).as_ref().map(|both| &both[..]));
                bucket.wait().unwrap();
                let mut out = vec![0.0; member().elements()];
                bucket.read(1, &mut out);
                out
            };
            (0..rounds).map(round).collect::<Vec<_>>()
        };
        let teams = Team::of_threads(size);
        let mut all: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = teams.iter().map(|team| scope.spawn(|| work(team))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        all.dedup();
        assert_eq!(all.len(), 1, "all workers read the same");
        all.remove(0)
    }

    #[test]
    fn sums_go_by_rank_whether_or_not_they_are_striped() {
        for (size, length) in [(2, 5), (3, 5), (3, MOST_UNSTRIPED + 1), (5, MOST_UNSTRIPED + 2)] {
            let value = |rank: usize, at: usize| 0.1 * at as f32 + 7.3 / (1 + rank) as f32;
            let own = |rank: usize| (rank != 1).then(|| (0..length).map(|at| value(rank, at)).collect());
            let sum = |at| (0..size).filter(|&rank| rank != 1).fold(0.0, |sum, rank| sum + value(rank, at));
            let summed = results(size, 1, || Member::new(&[length], Coding::Exact(Fold::Sum)), own);
            assert!(summed[0] == (0..length).map(sum).collect::<Vec<f32>>());
        }
    }

    #[test]
    fn one_bit_sums_are_quantized_twice_and_make_up_for_it() {
        let member = || Member::new(&[2, 3], Coding::OneBit(Residuals::default(), "w".into()));
        let own = |rank: usize| Some([[1.0, 3.0, -2.0, 4.0, 0.0, 2.0], [-1.0, 5.0, -3.0, 1.0, 1.0, 1.0]][rank].into());
        let rounds = results(2, 200, member, own);
        // The workers send [2, 2, -2] and [-2, 5, -2] for the first column, whose sum is [0, 7, -4].
        assert_eq!(rounds[0], [3.5, 3.5, -4.0, 3.0, 3.0, 3.0]);
        for (at, exact) in [0.0, 8.0, -5.0, 5.0, 1.0, 3.0].into_iter().enumerate() {
            let mean = rounds.iter().map(|round| round[at]).sum::<f32>() / 200.0;
            assert!((mean - exact).abs() < 0.2, "{mean} should be near {exact}");
        }
    }
}
