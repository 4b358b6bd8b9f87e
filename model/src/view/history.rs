//! How long a job usually runs, from its earlier runs.

use std::collections::HashMap;

use super::{Job, State};

/// Older runs say less about the next one.
const RUNS_THAT_COUNT: usize = 20;
/// How much run times are taken to vary until several runs have shown it, as a part of their mean.
const ASSUMED_SPREAD: f64 = 0.15;

/// In seconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Usual {
    pub mean: f64,
    /// The standard deviation.
    pub spread: f64,
    pub runs: usize,
    /// Tells one recurring job from another.
    pub series: usize,
}

/// By namespace and name.
#[derive(Debug, Default)]
pub struct History(HashMap<(String, String), Usual>);

impl History {
    /// `ended` has the newest first. A run that failed says nothing about the time that the work takes.
    pub fn of(ended: &[Job]) -> Self {
        let mut runs = HashMap::<_, (usize, Vec<f64>)>::new();
        for job in ended.iter().filter(|job| job.state == State::Succeeded) {
            let Some((start, end)) = job.started_at.zip(job.ended_at) else { continue };
            for name in names(&job.gang) {
                let next = runs.len();
                let (_, lengths) =
                    runs.entry((job.namespace.clone(), name.to_owned())).or_insert((next, Vec::new()));
                lengths.extend(
                    (lengths.len() < RUNS_THAT_COUNT)
                        .then(|| end.duration_since(start).as_secs_f64().max(0.0)),
                );
            }
        }
        Self(runs.into_iter().map(|(key, (series, seconds))| (key, usual(series, &seconds))).collect())
    }

    pub fn usual(&self, job: &Job) -> Option<Usual> {
        names(&job.gang).find_map(|name| self.0.get(&(job.namespace.clone(), name.to_owned()))).copied()
    }
}

/// Those of the `ended` that are taken for other runs of this job.
pub fn other_runs<'a>(job: &Job, ended: &'a [Job]) -> Vec<&'a Job> {
    let is_other =
        |run: &&Job| run.namespace == job.namespace && (&run.gang, &run.id) != (&job.gang, &job.id);
    let Some(name) = series(&job.gang) else { return Vec::new() };
    ended.iter().filter(is_other).filter(|run| series(&run.gang) == Some(name)).collect()
}

/// The name that all the runs of a gang's job share.
pub(super) fn series(gang: &str) -> Option<&str> {
    names(gang).last()
}

fn usual(series: usize, seconds: &[f64]) -> Usual {
    let runs = seconds.len();
    let mean = seconds.iter().sum::<f64>() / runs as f64;
    let squares: f64 = seconds.iter().map(|one| (one - mean).powi(2)).sum();
    Usual { mean, spread: ((squares + (ASSUMED_SPREAD * mean).powi(2)) / runs as f64).sqrt(), runs, series }
}

/// The names under which a gang's job may have run before, the most exact first. A gang's name is its job's and
/// a hash. Launchers add a date, a number or five random letters to the job's.
fn names(gang: &str) -> impl Iterator<Item = &str> {
    let is_added = |part: &str| {
        part.contains(|c: char| c.is_ascii_digit())
            || (part.len() == 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y']))
            || part == "raycluster"
    };
    let of_job = gang.rsplit_once('-').map(|(name, _)| name);
    std::iter::successors(of_job, move |name| {
        name.rsplit_once('-').filter(|(_, last)| is_added(last)).map(|(rest, _)| rest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_launcher_adds_is_dropped_from_a_name() {
        for (gang, want) in [
            ("etl-daily-0a1b2c3d4e", &["etl-daily"][..]),
            ("etl-7-1767225600-0a1b2c3d4e", &["etl-7-1767225600", "etl-7", "etl"]),
            ("train-raycluster-xkcdq-0a1b2c3d4e", &["train-raycluster-xkcdq", "train-raycluster", "train"]),
            ("0a1b2c3d4e", &[]),
        ] {
            assert_eq!(names(gang).collect::<Vec<_>>(), want);
        }
    }
}
