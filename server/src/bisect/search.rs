//! Which toolchain to try next. No I/O.

use lockstep_protocol::Outcome;

/// Each takes a worker that others are waiting for.
const MAX_UNTESTABLE: usize = 5;

/// Toolchains go by their place among the candidates, oldest first.
#[derive(Debug, PartialEq)]
pub enum Next {
    Try(usize),
    Found {
        good: usize,
        bad: usize,
    },
    /// One of the two ends did not do what it was said to.
    Contradicted(usize, Outcome),
}

/// There are at least two candidates. The ends are tried first, since a wrong end would give a wrong answer.
pub fn next(count: usize, tried: &[(usize, Outcome)]) -> Next {
    let outcome = |place: usize| tried.iter().find(|(it, _)| *it == place).map(|(_, outcome)| *outcome);
    for (end, expected) in [(count - 1, Outcome::Bad), (0, Outcome::Good)] {
        match outcome(end) {
            None => return Next::Try(end),
            Some(other) if other != expected => return Next::Contradicted(end, other),
            Some(_) => {}
        }
    }
    let with = |wanted| tried.iter().filter(move |(_, outcome)| *outcome == wanted).map(|(place, _)| *place);
    let bad = with(Outcome::Bad).min().unwrap_or(count - 1);
    let good = with(Outcome::Good).filter(|place| *place < bad).max().unwrap_or(0);
    let open = Vec::from_iter((good + 1..bad).filter(|place| outcome(*place).is_none()));
    match open.get(open.len() / 2) {
        Some(place) if with(Outcome::Untestable).count() < MAX_UNTESTABLE => Next::Try(*place),
        _ => Next::Found { good, bad },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_culprit_is_among_the_suspects_and_only_untestable_ones_are_with_it(
            (count, culprit) in (2..300_usize).prop_flat_map(|count| (Just(count), 1..count)),
            broken in prop::collection::btree_set(1..300_usize, 0..MAX_UNTESTABLE),
        ) {
            let outcome = |place| match broken.contains(&place) && place < count - 1 {
                true => Outcome::Untestable,
                false if place < culprit => Outcome::Good,
                false => Outcome::Bad,
            };
            let mut tried = Vec::new();
            while let Next::Try(place) = next(count, &tried) {
                tried.push((place, outcome(place)));
            }

            let Next::Found { good, bad } = next(count, &tried) else { panic!("{tried:?}") };
            prop_assert!(good < culprit && culprit <= bad);
            prop_assert!((good + 1..bad).all(|place| broken.contains(&place)));
            prop_assert!(tried.len() <= 3 + count.ilog2() as usize + broken.len());
        }
    }
}
