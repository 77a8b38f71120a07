use super::*;

type Case = (Evidence, &'static [f64], &'static [f64], Result<f64, Undefined>);

fn counts(rate: Rate, average: Average, ignored: Option<usize>) -> Evidence {
    Evidence::Counts(Counts::new(rate, average, Layout::Classes { ignored }, 4))
}

fn ranking(area: Area) -> Evidence {
    Evidence::Ranking(Ranking::new(area, false, 1))
}

/// Worked out by hand.
fn cases() -> Vec<Case> {
    const GUESSES: &[f64] = &[0.0, 0.0, 1.0, 2.0, 1.0, 1.0];
    const TARGETS: &[f64] = &[0.0, 1.0, 1.0, 0.0, 1.0, SKIPPED];
    const SCORES: &[f64] = &[-0.0, 0.0, 3.0, -2.0, 1.0];
    let (ratio, moments) = (|then| Evidence::Ratio(Ratio::new(then)), || Evidence::Moments(Moments::new(1)));
    vec![
        (counts(Rate::Precision, Average::Of(1), None), GUESSES, TARGETS, Ok(1.0)),
        (counts(Rate::Recall, Average::Micro, None), GUESSES, TARGETS, Ok(0.6)),
        (counts(Rate::F1, Average::Macro, None), GUESSES, TARGETS, Ok((0.5 + 0.8) / 3.0)),
        (counts(Rate::F1, Average::Weighted, None), GUESSES, TARGETS, Ok((0.5 * 2.0 + 0.8 * 3.0) / 5.0)),
        (counts(Rate::Iou, Average::Macro, Some(2)), GUESSES, TARGETS, Ok(0.5)),
        (counts(Rate::Precision, Average::Of(3), None), GUESSES, TARGETS, Ok(0.0)),
        (counts(Rate::F1, Average::Macro, None), &[1.0], &[SKIPPED], Err(Undefined::NothingCounted)),
        (counts(Rate::F1, Average::Macro, None), &[1.0, 1.0], &[1.0, STRAY], Err(Undefined::StrayTarget)),
        (ranking(Area::Roc), SCORES, &[1.0, 0.0, 1.0, 0.0, 0.0], Ok(4.5 / 6.0)),
        (ranking(Area::AveragePrecision), SCORES, &[1.0, 0.0, 1.0, 0.0, 0.0], Ok(0.75)),
        (ranking(Area::Roc), SCORES, &[1.0; 5], Err(Undefined::OneClass)),
        (ranking(Area::AveragePrecision), SCORES, &[0.0; 5], Err(Undefined::NoPositive)),
        (ranking(Area::Roc), &[1.0, f64::NAN, 0.0], &[1.0, 1.0, 0.0], Err(Undefined::NotANumber)),
        (ratio(Then::Root), &[1.0, 17.0], &[1.0, 1.0], Ok(3.0)),
        (ratio(Then::Exp), &[f64::NAN, 1.0], &[1.0, 1.0], Err(Undefined::NotANumber)),
        (moments(), &[1e9, 1e9 + 2.0, 1e9 + 3.0], &[1e9, 1e9 + 2.0, 1e9 + 4.0], Ok(7.0 / 8.0)),
        (moments(), &[1.0, 2.0], &[0.1, 0.1], Ok(0.0)),
        (moments(), &[1.0], &[2.0], Err(Undefined::OneSample)),
    ]
}

#[test]
fn any_two_parts_give_the_value_of_the_whole_also_by_way_of_json() {
    for (empty, first, second, expected) in cases() {
        for cut in 0..=first.len() {
            let [mut whole, rest] = [0..cut, cut..first.len()].map(|part| {
                let mut evidence = empty.clone();
                evidence.observe(&first[part.clone()], &second[part]);
                serde_json::from_str::<Evidence>(&serde_json::to_string(&evidence).unwrap()).unwrap()
            });
            whole.merge(&rest);
            let rounded = |value: f64| (value * 1e9).round();
            assert_eq!(whole.value().map(rounded), expected.map(rounded), "{empty:?}, cut at {cut}");
        }
    }
}
