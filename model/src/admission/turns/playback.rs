//! Plays runs through the order on a plain capacity, with no cluster. `replay` and the expected starts rest on it.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    time::Duration,
};

use jiff::Timestamp;

use super::{Check, Class, FairClass, Lanes, Outcome, Rival, Room, Seniority, Turns};
use crate::gang::{rank::Rank, resources::Resources};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Fair,
    /// By priority and age. No gang is tried once this many have been found not to fit.
    ByAge {
        look_ahead: usize,
    },
}

impl Rule {
    pub const STRICT: Self = Self::ByAge { look_ahead: 1 };
    pub const ANYTHING_THAT_FITS: Self = Self::ByAge { look_ahead: usize::MAX };
}

#[derive(Debug, Clone, Default)]
pub struct Run {
    /// Runs that have the same are one team's.
    pub team: String,
    /// It is submitted at `rank.since`.
    pub rank: Rank,
    pub size: Resources,
    pub time_limit: Option<Duration>,
    /// Set if it runs already.
    pub started: Option<Timestamp>,
    /// It is not expected to end, and so stretches nobody's patience.
    pub is_service: bool,
    pub seniority: Option<Seniority>,
    /// Nobody asks when it starts, so a play may end before that.
    pub is_bystander: bool,
}

/// For each resource of the capacity, in thousandths.
type Amounts = Vec<i128>;

pub struct Playback<'a> {
    runs: &'a [Run],
    rule: Rule,
    capacity: Amounts,
    sizes: Vec<Amounts>,
    teams: Vec<usize>,
    classes: Vec<Class>,
    from: Timestamp,
    /// Of the runs that have not started and that could, those that wait from the beginning.
    waiting: Turns<usize>,
    /// The others, by the time of their submission.
    arrivals: Vec<usize>,
    /// How many of both are no bystanders.
    awaited: usize,
}

impl<'a> Playback<'a> {
    /// Each play begins at `from`.
    pub fn new(runs: &'a [Run], capacity: &Resources, rule: Rule, from: Timestamp) -> Self {
        let amounts = |size: &Resources| -> Amounts {
            capacity.iter().map(|(name, _)| size.get(name).unwrap_or_default().as_milli()).collect()
        };
        let sizes = Vec::from_iter(runs.iter().map(|run| amounts(&run.size)));
        let teams = numbered(runs.iter().map(|run| &run.team));
        let class = |((run, team), size): ((&Run, &usize), usize)| {
            let fair = FairClass { team: *team as u64, size: size as u64, time_limit: run.time_limit };
            Class { fair: (rule == Rule::Fair).then_some(fair), ..Class::default() }
        };
        let classes: Vec<_> = runs.iter().zip(&teams).zip(numbered(sizes.iter())).map(class).collect();
        let could_start =
            |run: &usize| runs[*run].started.is_none() && runs[*run].size.above(capacity).is_empty();
        let mut arrivals = Vec::from_iter((0..runs.len()).filter(could_start));
        arrivals.sort_by_key(|run| runs[*run].rank.since);
        let awaited = arrivals.iter().filter(|run| !runs[**run].is_bystander).count();
        let mut waiting = Turns::default();
        for run in arrivals.extract_if(.., |run| runs[*run].rank.since <= from) {
            submit(&mut waiting, run, &runs[run], classes[run]);
        }
        Self {
            runs,
            rule,
            capacity: amounts(capacity),
            sizes,
            teams,
            classes,
            from,
            waiting,
            arrivals,
            awaited,
        }
    }

    /// Returns the runs that start, in that order, each with its time.
    ///
    /// `time_left` is counted from the beginning for a run that has started, and is None for one that does not end. The play
    /// stops early after about `most_steps`, which are one for each size of job that waits whenever a run ends.
    pub fn play(
        &self,
        time_left: impl Fn(usize) -> Option<Duration>,
        most_steps: usize,
    ) -> Vec<(usize, Timestamp)> {
        let (mut turns, mut ends, mut state) = (self.waiting.clone(), BinaryHeap::new(), State::new(self));
        let end_of =
            |run: usize, start: Timestamp| Some(Reverse((start.checked_add(time_left(run)?).ok()?, run)));
        for (run, started) in
            self.runs.iter().enumerate().filter_map(|(index, run)| Some((index, run.started?)))
        {
            state.add(run, started);
            ends.extend(end_of(run, self.from));
        }
        let (mut arrivals, mut steps, mut awaited) =
            (self.arrivals.iter().copied().peekable(), 0, self.awaited);
        while steps < most_steps && awaited > 0 {
            while let Some(run) = arrivals.next_if(|run| self.runs[*run].rank.since <= state.now) {
                submit(&mut turns, run, &self.runs[run], self.classes[run]);
            }
            let (now, known) = (state.now, state.starts.len());
            state.misfits = 0;
            turns.serve(&mut state, now);
            steps += 1 + turns.levels.values().map(|classes| classes.len()).sum::<usize>();
            for (run, _) in &state.starts[known..] {
                turns.remove(run);
                awaited -= usize::from(!self.runs[*run].is_bystander);
                ends.extend(end_of(*run, now));
            }

            let next_end = ends.peek().map(|Reverse((at, _))| *at);
            let next_arrival = arrivals.peek().map(|run| self.runs[*run].rank.since);
            let Some(next) = next_end.into_iter().chain(next_arrival).min() else { break };
            state.now = next;
            while let Some(&Reverse((at, run))) = ends.peek()
                && at <= next
            {
                ends.pop();
                state.remove(run);
            }
        }
        state.starts
    }
}

fn submit(turns: &mut Turns<usize>, index: usize, run: &Run, class: Class) {
    turns.insert(index, run.rank, class);
    if let Some(seniority) = run.seniority {
        turns.recall(index, seniority);
    }
}

/// Gives equal values the same number.
fn numbered<T: Eq + std::hash::Hash>(values: impl Iterator<Item = T>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |value| {
        let next = numbers.len();
        *numbers.entry(value).or_insert(next)
    };
    values.map(number).collect()
}

struct State<'a> {
    of: &'a Playback<'a>,
    now: Timestamp,
    free: Amounts,
    /// By team.
    held: Vec<Amounts>,
    rivals: Vec<Rival>,
    /// How many gangs have had to wait in this round.
    misfits: usize,
    starts: Vec<(usize, Timestamp)>,
}

impl<'a> State<'a> {
    fn new(of: &'a Playback) -> Self {
        let teams = of.teams.iter().max().map_or(0, |last| last + 1);
        let held = vec![vec![0; of.capacity.len()]; teams];
        Self {
            of,
            now: of.from,
            free: of.capacity.clone(),
            held,
            rivals: Vec::new(),
            misfits: 0,
            starts: Vec::new(),
        }
    }

    fn add(&mut self, run: usize, started: Timestamp) {
        self.count(run, 1);
        let Run { time_limit, is_service, .. } = self.of.runs[run];
        let ends_by = time_limit.and_then(|limit| started.checked_add(limit).ok());
        if !is_service {
            self.rivals.push(Rival { id: run, share: self.share_of(&run), started, ends_by });
        }
    }

    fn remove(&mut self, run: usize) {
        self.count(run, -1);
        self.rivals.retain(|rival| rival.id != run);
    }

    fn count(&mut self, run: usize, times: i128) {
        for (resource, amount) in self.of.sizes[run].iter().enumerate() {
            self.free[resource] -= times * amount;
            self.held[self.of.teams[run]][resource] += times * amount;
        }
    }

    /// `more` is what is free of a resource besides.
    fn fits(&self, run: usize, more: impl Fn(usize) -> i128) -> bool {
        let mut amounts = self.of.sizes[run].iter().enumerate();
        amounts.all(|(resource, amount)| *amount == 0 || *amount <= self.free[resource] + more(resource))
    }

    fn freed(&self, ended: &[Rival], resource: usize) -> i128 {
        ended.iter().map(|rival| self.of.sizes[rival.id][resource]).sum()
    }

    fn share(&self, amounts: &Amounts) -> f64 {
        let limited = amounts.iter().zip(&self.of.capacity).filter(|(_, all)| **all > 0);
        limited.map(|(amount, all)| *amount as f64 / *all as f64).fold(0.0, f64::max)
    }
}

impl Room<usize> for State<'_> {
    type Kept = Amounts;

    fn closed_check(&self, _: &Lanes) -> Option<Check> {
        let look_ahead = if let Rule::ByAge { look_ahead } = self.of.rule { look_ahead } else { 1 };
        (self.misfits >= look_ahead).then_some(Check::Queue)
    }

    fn could_start(&self, run: &usize, beside: &[&Amounts]) -> bool {
        self.fits(*run, |resource| -beside.iter().map(|kept| kept[resource]).sum::<i128>())
    }

    fn serve(&mut self, run: &usize, _: &Lanes, beside: &[&Amounts]) -> Outcome {
        if self.could_start(run, beside) {
            self.add(*run, self.now);
            self.starts.push((*run, self.now));
            Outcome::Started
        } else if self.fits_after(run, &self.rivals) {
            self.misfits += 1;
            Outcome::Short(Check::Queue)
        } else {
            Outcome::Aside
        }
    }

    fn share_of(&self, run: &usize) -> f64 {
        self.share(&self.of.sizes[*run])
    }

    fn share_of_team(&self, run: &usize) -> f64 {
        self.share(&self.held[self.of.teams[*run]])
    }

    fn compete(&self, _: &usize, _: &usize) -> bool {
        true
    }

    fn rivals(&self, _: &usize) -> Vec<Rival> {
        self.rivals.clone()
    }

    fn fits_after(&self, run: &usize, ended: &[Rival]) -> bool {
        self.fits(*run, |resource| self.freed(ended, resource))
    }

    fn keep(&self, run: &usize, ended: &[Rival]) -> Amounts {
        let amounts = self.of.sizes[*run].iter().enumerate();
        amounts.map(|(resource, amount)| (amount - self.freed(ended, resource)).max(0)).collect()
    }
}
