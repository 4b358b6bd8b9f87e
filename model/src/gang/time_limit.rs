//! How long a job may run, written as in a label: `90m`, `12h` or `1d6h`.

use std::{fmt, str::FromStr, time::Duration};

use crate::fault::Problem;

const UNITS: [(char, u32); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

/// In seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeLimit(u32);

impl TimeLimit {
    /// For Kueue's label, which has no unit.
    pub fn from_seconds(text: &str) -> Result<Self, Problem> {
        let seconds = text.parse().ok().filter(|seconds| *seconds > 0);
        let problem = || Problem::new("it is no number of seconds", "write a whole number such as 3600");
        seconds.map(Self).ok_or_else(problem)
    }

    pub fn seconds(self) -> u32 {
        self.0
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

impl FromStr for TimeLimit {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let add = |sum: u32, part: &str| {
            let in_unit =
                |(unit, each): (char, u32)| part.strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(each);
            sum.checked_add(UNITS.into_iter().find_map(in_unit)?)
        };
        let seconds = text.split_inclusive(|c: char| !c.is_ascii_digit()).try_fold(0, add);
        seconds.filter(|seconds| *seconds > 0).map(Self).ok_or_else(|| {
            Problem::new(
                "it is no length of time",
                "write whole numbers with d, h, m or s, such as 90m or 1d12h",
            )
        })
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        for (unit, each) in UNITS {
            if rest >= each {
                write!(f, "{}{unit}", rest / each)?;
                rest %= each;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_has_units_and_reads_back() {
        for (text, seconds, printed) in
            [("90m", 5400, "1h30m"), ("1d0h5s", 86_405, "1d5s"), ("12h", 43_200, "12h")]
        {
            let limit: TimeLimit = text.parse().unwrap();
            assert_eq!(
                (limit.seconds(), &*limit.to_string(), printed.parse()),
                (seconds, printed, Ok(limit))
            );
        }
    }

    #[test]
    fn anything_else_is_refused_and_not_guessed_at() {
        for text in ["", "90", "1h30", "0m", "1.5h", "-1h", "h", "2H", "1w", "10ms", "99999d", "１h"] {
            assert!(text.parse::<TimeLimit>().unwrap_err().fix.contains("such as 90m"), "{text}");
        }
    }
}
