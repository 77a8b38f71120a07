//! Ways to train on many classes without scoring them all: sampled classes, and a softmax in two levels.

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

use super::elementwise::{log_add_exp, softplus};
use super::layers::{affine, matrix};
use super::reductions::{Over, softmax_along};
use super::{Arg, Call, Function, function, other_function};
use crate::diag::{Error, Result, bail};
use crate::graph::{Rows, Type, Var};
use crate::ops::Meaning;

const SAMPLED: &str = "weights, num_samples, allow_duplicates, seed=None";

pub const FUNCTIONS: &[Function] = &[
    function(
        "random_sample",
        SAMPLED,
        "Classes drawn in proportion to `weights`, once for each minibatch, as sparse one-hot rows [num_samples, \
         classes].",
        |c| Sampler::new(c, "weights")?.draw(c),
    ),
    function(
        "random_sample_inclusion_frequency",
        SAMPLED,
        "How often each class is expected in a `random_sample`. Without duplicates it is an estimate.",
        |c| Ok(Sampler::new(c, "weights")?.frequencies()),
    ),
    function(
        "nce_loss",
        "weights, biases, inputs, labels, noise_distribution, num_samples=32, allow_duplicates=true, seed=None",
        "Noise-contrastive estimation, for `weights` [classes, dimension] and `biases` [classes, 1]. It scores only \
         the label and classes drawn from `noise_distribution`.",
        nce_loss,
    ),
    other_function(
        "hierarchical_softmax_layer",
        "input_var, label_index, label_dim, label_classes=None, init=glorot_uniform(), share=None",
        "A softmax over groups of labels, times one within the group. Three results: the probability of \
         `label_index`, those of the groups, and a list with those of each group's labels. Parameters: `W1` \
         [dimension, groups], `b1`, `W2` [groups, dimension, labels in a group], `b2`.",
        hierarchical_softmax,
    ),
];

#[derive(Clone, Copy)]
struct Sampler<'g> {
    /// They sum to 1.
    shares: Var<'g>,
    count: usize,
    allows_duplicates: bool,
}

impl<'g> Sampler<'g> {
    fn new(call: &Call<'_, 'g>, name: &str) -> Result<Self> {
        let (weights, count) = (call.weights(name)?.dense().flat().stop_gradient(), call.size("num_samples")?);
        let allows_duplicates = call.flag("allow_duplicates")?;
        if !allows_duplicates && count > weights.width() {
            return Err(call.wrong("num_samples", &format!("at most the {} classes", weights.width())));
        }
        super::check_size(&[count, weights.width()])?;
        Ok(Self { shares: weights / weights.sum(&[0]), count, allows_duplicates })
    }

    fn draw(self, call: &Call<'_, 'g>) -> Result<Var<'g>> {
        let (Self { shares, count, allows_duplicates }, seed) = (self, call.seed()?);
        let classes =
            call.graph.on_host("random_sample", &[shares], Type::dense(Rows::One, [count]), false, move |host| {
                let (shares, mut random) = (&host.inputs[0], seed.numbered(host.context.first_draw()).generator());
                let drawn: Vec<usize> = match allows_duplicates {
                    true => WeightedIndex::new(shares).map(|index| index.sample_iter(random).take(count).collect()),
                    false => rand::seq::index::sample_weighted(&mut random, shares.len(), |class| shares[class], count)
                        .map(|indices| indices.into_vec()),
                }
                .unwrap_or_default();
                if drawn.len() < count {
                    bail!("the weights of a sample cannot be negative, and enough of them must be above 0");
                }
                Ok(drawn.into_iter().map(|class| class as f64).collect())
            });
        Ok(classes.meaning(Meaning::SampledClasses, &[]).one_hot(shares.width()))
    }

    /// Drawing without duplicates is drawing with them until enough classes differ. The estimate takes the number of
    /// tries at which that many are expected to.
    fn frequencies(self) -> Var<'g> {
        let (shares, count) = (self.shares, self.count as f64);
        if self.allows_duplicates {
            return shares * count;
        }
        shares.graph.on_host("random_sample_inclusion_frequency", &[shares], shares.ty(), false, move |host| {
            let misses: Vec<f64> =
                host.inputs[0].iter().map(|share| (-share).ln_1p().max(f64::MIN_EXP.into())).collect();
            let seen = |tries: f64| misses.iter().map(move |miss| -(miss * tries).exp_m1());
            // Newton's method, which cannot overshoot on this concave function.
            let mut tries = count;
            for _ in 0..100 {
                let add = |(total, slope), (seen, miss): (f64, &f64)| (total + seen, slope - miss * (1.0 - seen));
                let (total, slope): (f64, f64) = seen(tries).zip(&misses).fold((0.0, 0.0), add);
                if count - total < 1e-9 * count || slope <= 0.0 {
                    break;
                }
                tries += (count - total) / slope;
            }
            Ok(seen(tries).collect())
        })
    }
}

fn nce_loss<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (sampler, x) = (Sampler::new(call, "noise_distribution")?, call.node("inputs")?.dense().flat());
    let classes = sampler.shares.width();
    let shaped = |name: &str, node: Var<'g>, shape: &[usize]| {
        let clash = || Error::input(format!("`{name}` must have the shape {shape:?}, not {:?}", node.shape()));
        node.reshape(shape)
            .ok()
            .filter(|_| node.rank() < 2 || node.shape() == shape)
            .ok_or_else(|| call.blame(name, clash()))
    };
    let weights = shaped("weights", call.weights("weights")?, &[classes, x.width()])?;
    let biases = shaped("biases", call.weights("biases")?, &[classes, 1])?;
    let (labels, noise) = (shaped("labels", call.node("labels")?, &[classes])?, sampler.draw(call)?);
    let expected = sampler.shares * sampler.count as f64;
    let of =
        |rows: Var<'g>, values: Var<'g>| Ok::<_, Error>(rows.times(values.with_shape(&[classes, 1]), false)?.flat());
    let own = (x * labels.times(weights, false)?).sum(&[0]) + of(labels, biases)?;
    let others = x.times(noise.times(weights, false)?, true)? + of(noise, biases)?;
    let importance = of(noise, expected)? / of(noise, sampler.frequencies())?;
    let on_noise = (log_add_exp(others, of(noise, expected)?.log()) * importance).sum(&[0]);
    let constant = (expected.log() * expected).only_where(expected).sum(&[0]);
    (softplus(of(labels, expected)?.log() - own) + on_noise - constant).reshape(&[])
}

fn hierarchical_softmax<'g>(call: &Call<'_, 'g>) -> Result<Arg<'g>> {
    let (x, labels) = (call.node("input_var")?.dense().flat(), call.size("label_dim")?);
    let index = call.node("label_index")?.reshape(&[]).map_err(|_| call.wrong("label_index", "one number"))?;
    let groups = call.optional("label_classes", Call::size)?.unwrap_or((labels as f64).sqrt().ceil() as usize);
    if groups > labels.min(1 << 16) {
        return Err(call.wrong("label_classes", "at most `label_dim`, and at most 65,536"));
    }
    let size = labels.div_ceil(groups);
    let of_groups = softmax_along(affine(call, x, groups, "W1", Some("b1"))?, Over::along(0));
    let (weights, biases) = (matrix(call, "W2", &[groups, x.width(), size])?, call.zeros("b2", &[groups, size])?);
    let group = ((index + 0.5) / size as f64).floor().stop_gradient();
    let within = softmax_along(x.times(weights.gather(group, 0)?, false)? + biases.gather(group, 0)?, Over::along(0));
    let place = (index - group * size as f64 + 0.5).floor().stop_gradient();
    let own = within.gather(place.flat(), 0)? * of_groups.gather(group.flat(), 0)?;
    let scores = x.times(weights.move_axis(1, 0).reshape(&[x.width(), groups * size])?, false)?;
    let all =
        softmax_along(scores.with_shape(&[groups, size]) + biases, Over::along(1)) * of_groups.with_shape(&[groups, 1]);
    let each = Arg::nodes((0..groups).map(|group| all.narrow(0, group..group + 1).flat()));
    Ok(Arg::List([Arg::Node(own), Arg::Node(of_groups), each].into()))
}
