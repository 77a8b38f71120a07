//! Cosine similarity, and the criteria of ranking. A group is a run of neighbouring samples with one group number.

use super::images::root;
use super::{Call, Function, function, on_same_rows};
use crate::diag::{Error, Result};
use crate::graph::{Rows, Type, Var};
use crate::ops::{HostCall, Link, concat};

const RANKED: &str = "output, gain, group";
const MOST_NEGATIVES: usize = 4096;

pub const FUNCTIONS: &[Function] = &[
    function("cosine_distance", "x, y", "The cosine of the angle between two samples; 0 if either is zero.", |c| {
        let [x, y] = directions(c)?;
        (x * y).sum(&[0]).reshape(&[])
    }),
    function(
        "cosine_distance_with_negative_samples",
        "x, y, shift, num_negative_samples",
        "The cosines between `x` of sample `i` and `y` of the samples `i`, `i + shift`, `i + shift + 1` and so on, \
         wrapping around the minibatch.",
        with_negative_samples,
    ),
    function(
        "lambda_rank",
        RANKED,
        "A loss for ranking each run of samples with one `group`. It reports 100 times (1 - the groups' mean NDCG), \
         and has LambdaRank's gradient.",
        lambda_rank,
    ),
    function(
        "ndcg_at_1",
        RANKED,
        "Reports 100 times the groups' mean of the top-scored sample's gain over the largest gain.",
        ndcg_at_1,
    ),
];

/// The arguments `x` and `y` as vectors of length 1.
fn directions<'g>(call: &Call<'_, 'g>) -> Result<[Var<'g>; 2]> {
    let (x, y) = (call.node("x")?, call.node("y")?);
    if x.width() != y.width() {
        return Err(call.blame("y", Error::input(format!("the shapes {:?} and {:?} differ", x.shape(), y.shape()))));
    }
    Ok([x, y].map(|vector| {
        let vector = vector.dense().flat();
        let length = root(vector.square().sum(&[0]));
        vector / length.is_zero().select(1.0, length)
    }))
}

fn with_negative_samples<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ([x, y], shift) = (on_same_rows(directions(call)?)?, call.count("shift")?);
    let negatives = call.count("num_negative_samples")?;
    if negatives > MOST_NEGATIVES {
        return Err(call.wrong("num_negative_samples", &format!("at most {MOST_NEGATIVES}")));
    }
    if y.rows() == Rows::One {
        return Err(call.wrong("y", "a value for each sample"));
    }
    let others = (shift..shift + negatives).map(|by| y.take(Link::Rotate(by), y.rows()));
    concat(&[Ok(y)].into_iter().chain(others).map(|y| Ok((x * y?).sum(&[0]))).collect::<Result<Vec<_>>>()?, 0)
}

/// The scores, gains and group numbers, each one number for each sample.
fn ranked<'g>(call: &Call<'_, 'g>) -> Result<[Var<'g>; 3]> {
    let scalar = |name: &str| {
        let node = Some(call.node(name)?).filter(|node| node.width() == 1 && node.rows() != Rows::One);
        node.ok_or_else(|| call.wrong(name, "one number for each sample"))?.dense().reshape(&[])
    };
    on_same_rows([scalar("output")?, scalar("gain")?, scalar("group")?])
}

/// The rows of each group, from the highest score down. As in CNTK, a tie puts the lower gain first, so that equal
/// scores earn nothing.
fn rankings(host: &HostCall, rows: Rows) -> Vec<Vec<usize>> {
    let (scores, gains, groups) = (&host.inputs[0], &host.inputs[1], &host.inputs[2]);
    let by_score = |group: &[usize]| {
        let mut group = group.to_vec();
        group.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)).then(gains[a].total_cmp(&gains[b])));
        group
    };
    host.context.in_order(rows).chunk_by(|&a, &b| groups[a] == groups[b]).map(by_score).collect()
}

fn discount(rank: usize) -> f64 {
    (2.0 + rank as f64).ln().recip()
}

/// The discounted gain of the first `depth` of `gains`.
fn discounted(gains: &[f64], depth: usize) -> f64 {
    gains.iter().take(depth).enumerate().map(|(rank, gain)| gain * discount(rank)).sum()
}

/// A ranking's gains, with the factor that normalizes their discounted sum: 0 if there is nothing to gain.
fn gains_and_norm(host: &HostCall, ranking: &[usize], depth: usize) -> (Vec<f64>, f64) {
    let gains: Vec<f64> = ranking.iter().map(|&row| host.inputs[1][row]).collect();
    let mut best = gains.clone();
    best.sort_by(|a, b| b.total_cmp(a));
    let ideal = discounted(&best, depth);
    (gains, if ideal == 0.0 { 0.0 } else { ideal.recip() })
}

/// The groups' mean NDCG over the first `depth` ranks.
fn mean_ndcg<'g>(name: &'static str, operands: [Var<'g>; 3], depth: usize) -> Var<'g> {
    let rows = operands[0].rows();
    operands[0].graph.on_host(name, &operands, Type::scalar(), false, move |host| {
        let rankings = rankings(host, rows);
        let each = rankings.iter().map(|ranking| gains_and_norm(host, ranking, depth));
        let total: f64 = each.map(|(gains, norm)| discounted(&gains, depth) * norm).sum();
        // Ranks hide a score that is not a number, and with it a diverged run.
        let is_valid = !host.inputs[0].iter().any(|score| score.is_nan());
        Ok(vec![if is_valid { total / rankings.len().max(1) as f64 } else { f64::NAN }])
    })
}

fn ndcg_at_1<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let operands = ranked(call)?;
    let (rows, mean) = (operands[0].rows(), mean_ndcg("ndcg_at_1", operands, 1));
    Ok(super::metric("`ndcg_at_1`", mean * 100.0 * call.graph.row_count(rows), operands[0]))
}

fn lambda_rank<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let operands = ranked(call)?;
    let rows = operands[0].rows();
    let total = (1.0 - mean_ndcg("lambda_rank", operands, usize::MAX)) * 100.0 * call.graph.row_count(rows);
    let loss = total.with_gradient(&operands[..1], &operands, move |up, saved| {
        let slopes = up.graph.on_host("lambda_rank", saved, saved[0].ty(), false, move |host| Ok(lambdas(host, rows)));
        Ok(vec![slopes * up])
    });
    Ok(loss.tallied(rows, false))
}

/// LambdaRank's gradient for each row.
fn lambdas(host: &HostCall, rows: Rows) -> Vec<f64> {
    let scores = &host.inputs[0];
    let mut slopes = vec![0.0; scores.len()];
    for ranking in rankings(host, rows) {
        let (gains, norm) = gains_and_norm(host, &ranking, usize::MAX);
        let discounts: Vec<f64> = (0..ranking.len()).map(discount).collect();
        for (i, &better) in ranking.iter().enumerate() {
            for (j, &worse) in ranking.iter().enumerate().filter(|&(j, _)| gains[i] > gains[j]) {
                let change = ((gains[i] - gains[j]) * (discounts[i] - discounts[j]) * norm).abs();
                let lambda = change / (1.0 + (scores[better] - scores[worse]).exp());
                slopes[better] -= lambda;
                slopes[worse] += lambda;
            }
        }
    }
    slopes
}
