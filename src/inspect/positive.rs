//! Says which of two named classes a metric is of. Names are numbered in sorted order, which may put the common one second.

use super::calls;
use crate::data::Preprocessing;
use crate::diag::quoted;
use crate::network::Network;

/// Their value is quite another for the other class.
const ONE_SIDED: [&str; 4] = ["precision", "recall", "f1", "average_precision"];

/// A sentence on the `criteria` that leave the choice to the default, if there are any.
pub fn default_positive(network: &Network, criteria: &[String], preprocessing: &Preprocessing) -> Option<String> {
    let classes = |criterion: &String| {
        let (_, call) = calls::find(network.definition(), std::slice::from_ref(criterion), &ONE_SIDED)?;
        let chooses = |(name, _): &(String, String)| ["positive", "average", "multilabel"].contains(&name.as_str());
        let is_default = call.positionals <= 2 && !call.keywords.iter().any(chooses);
        preprocessing.class_names(&call.operands[1]).filter(|names| is_default && names.len() == 2)
    };
    let names = criteria.iter().find_map(classes)?;
    let metrics = Vec::from_iter(criteria.iter().filter(|criterion| classes(criterion) == Some(names)));
    Some(format!(
        "The positive class of {} is `{}`; `positive=0` would make it `{}`.",
        quoted(&metrics),
        names[1],
        names[0]
    ))
}
