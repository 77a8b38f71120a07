//! Learning an input's classes, categories and fill values from the training rows.

use super::binding::Binding;
use super::classes;
use super::join::FieldId;
use super::selection::Selection;
use crate::data::formats::{Field, Role};
use crate::data::image::read_mean_file;
use crate::data::preprocessing::Fitted;
use crate::data::spec::{Missing, Transform};
use crate::diag::{Error, Result};

/// Whether feeding `binding` takes something that only the training data can tell.
pub fn needs_fitting(selection: &Selection, binding: &Binding) -> bool {
    let is_named = binding.stream.classes.is_some() || binding.stream.labels.is_some();
    let has_words = selection.field_ids(binding).iter().any(|&id| selection.joined.width(id).is_none());
    fills_from_data(binding) || binding.is_mask() || (has_words && !binding.is_image() && !is_named)
}

fn fills_from_data(binding: &Binding) -> bool {
    matches!(binding.stream.missing, Missing::Mean | Missing::Median | Missing::Previous)
}

/// Adds what `fitted` lacks for `binding`.
pub fn fit(selection: &Selection, binding: &Binding, fitted: &mut Fitted) -> Result<()> {
    if fitted.classes.is_none() {
        fitted.classes = classes::given(selection, binding)?;
    }
    for transform in &binding.stream.transforms {
        if let (Transform::MeanFile(path), None) = (transform, &fitted.mean) {
            fitted.mean = Some(read_mean_file(&selection.reader.folder.join(path))?);
        }
    }
    for (field, id) in binding.fields.iter().zip(selection.field_ids(binding)) {
        let name = field.name();
        match selection.joined.width(id) {
            Some(width) if fills_from_data(binding) && !fitted.fills.contains_key(name) => {
                fitted.fills.insert(name.into(), fit_fills(selection, binding, field, id, width)?);
            }
            Some(_) => {}
            None if field.role == Role::Words && binding.stream.columns.is_some() => {
                if !fitted.categories.contains_key(name) {
                    let words = selection.tally(id)?;
                    let kept =
                        words.iter().filter(|word| !word.text.is_empty() || binding.stream.missing != Missing::Skip);
                    fitted.categories.insert(name.into(), kept.map(|word| word.text.into()).collect());
                }
            }
            None if binding.is_image() || fitted.classes.is_some() => {}
            None if binding.is_tokens() => fitted.classes = Some(classes::fit_vocabulary(selection, binding, id)?),
            None => fitted.classes = Some(classes::fit_labels(selection, binding, id)?),
        }
    }
    Ok(())
}

fn fit_fills(selection: &Selection, binding: &Binding, field: &Field, id: FieldId, width: usize) -> Result<Vec<f64>> {
    let wants_median = binding.stream.missing == Missing::Median;
    // For each column: the count, the running mean, and for a median all values.
    let mut columns = vec![(0u64, 0.0, Vec::new()); width];
    selection.joined.scan(id, &selection.rows, |_, view, sample| {
        view.column.for_each_entry(sample, |column, value| {
            if let (count, mean, values) = &mut columns[column]
                && !value.is_nan()
            {
                *count += 1;
                *mean += (value - *mean) / *count as f64;
                values.extend(wants_median.then_some(value));
            }
        });
    })?;
    let fill = |(column, (count, mean, mut values)): (usize, (u64, f64, Vec<f64>))| {
        if count == 0 {
            let name = field.names.get(column).unwrap_or(&field.names[0]);
            let error = Error::input(format!("the column `{name}` has no value at all in the training data"));
            return Err(error.hint("leave it out").in_file(&binding.file.path));
        }
        values.sort_unstable_by(f64::total_cmp);
        Ok(if wants_median { values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]) } else { mean })
    };
    columns.into_iter().enumerate().map(fill).collect()
}
