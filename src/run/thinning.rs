//! Which checkpoints to give up. Any step can be replayed from the one before it, so losing one only costs time.

/// The newest, and others to fall back on. They are kept whatever the budget.
const ALWAYS_KEPT: usize = 3;
/// A checkpoint goes if the gap that it leaves is at most this share of the gap's age: about three stay for each doubling.
const TOLERATED_GAP: f64 = 0.5;

/// The steps of those to remove, among checkpoints given as (step, bytes), oldest first.
///
/// One at step 0 stays, since it is only saved when the run's start cannot be made again.
pub(super) fn superfluous(mut kept: Vec<(u64, u64)>, budget_bytes: u64) -> Vec<u64> {
    let mut removed = Vec::new();
    while let Some(&(newest, _)) = kept.last() {
        let gap_share = |index: usize| {
            let (before, after) = (index.checked_sub(1).map_or(0, |before| kept[before].0), kept[index + 1].0);
            (after - before) as f64 / (newest - after) as f64
        };
        let candidates = (0..kept.len().saturating_sub(ALWAYS_KEPT)).filter(|&index| kept[index].0 > 0);
        let least_missed = candidates.min_by(|&a, &b| gap_share(a).total_cmp(&gap_share(b)));
        let is_over_budget = kept.iter().map(|&(_, bytes)| bytes).sum::<u64>() > budget_bytes;
        match least_missed.filter(|&index| is_over_budget || gap_share(index) <= TOLERATED_GAP) {
            Some(index) => removed.push(kept.remove(index).0),
            None => break,
        }
    }
    removed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left after saving one byte at each of these steps.
    fn left(steps: impl Iterator<Item = u64>, budget_bytes: u64) -> Vec<u64> {
        let mut kept = Vec::new();
        for step in steps {
            kept.push(step);
            let removed = superfluous(kept.iter().map(|&step| (step, 1)).collect(), budget_bytes);
            kept.retain(|step| !removed.contains(step));
        }
        kept
    }

    #[test]
    fn gaps_grow_with_age() {
        let kept = left(1..=10_000, u64::MAX);
        assert!((20..45).contains(&kept.len()), "{kept:?}");
        assert!(kept[0] < 4000 && kept.ends_with(&[9998, 9999, 10_000]), "{kept:?}");
        assert!(kept.windows(2).all(|pair| pair[1] - pair[0] <= 1 + (10_000 - pair[1]) / 2), "{kept:?}");
    }

    #[test]
    fn a_budget_leaves_the_newest_the_start_and_a_spread_of_the_rest() {
        assert_eq!(left(1..=100, 0), [98, 99, 100]);
        assert_eq!(left(0..=100, 0), [0, 98, 99, 100]);
        let kept = left(1..=1000, 8);
        assert!(kept.len() == 8 && kept[0] < 900, "{kept:?}");
    }
}
