//! Whether one word is a slip for another.

/// The first of `known` that `written` may stand for: it differs only in case and punctuation, or failing that
/// in one stretch of at most `slack` letters.
pub fn meant<'a>(written: &str, known: impl IntoIterator<Item = &'a str>, slack: usize) -> Option<&'a str> {
    let gaps = known.into_iter().map(|word| (gap(written, word), word));
    gaps.filter(|(gap, _)| *gap <= slack).min_by_key(|(gap, _)| *gap).map(|(_, word)| word)
}

/// The length of what is left of the longer word without the start and the end that both share.
pub fn gap(one: &str, other: &str) -> usize {
    let [one, other] = [one, other]
        .map(|word| word.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect::<Vec<_>>());
    let start = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let end = one[start..].iter().rev().zip(other[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    one.len().max(other.len()) - start - end
}
