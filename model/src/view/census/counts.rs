//! What the controller keeps of each gang, so that it can take the census without reading them all again.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Census, Group, GroupKind,
    cohort::{Cohort, Identity, Traits},
};
use crate::{
    gang::{Key, rank::Rank},
    view::Job,
};

/// Fewer jobs than this are quick to list, so they are not worth the writes.
pub const CENSUS_FROM: usize = 500;
/// The census shares a ConfigMap, which holds 1 MiB.
const MOST_BYTES: usize = 700 << 10;

#[derive(Debug, Default)]
pub struct Counts {
    gangs: HashMap<Key, Counted>,
    /// Thousands of gangs may have the same. Each census drops those that no gang has any more.
    profiles: HashSet<Arc<Profile>>,
}

type Profile = (GroupKind, Traits);

#[derive(Debug, PartialEq)]
struct Counted {
    profile: Arc<Profile>,
    name: String,
    created_at: Option<Timestamp>,
    rank: Option<Rank>,
}

impl Counts {
    /// With None for a gang that is over. Returns whether that changes the census.
    pub fn set(&mut self, key: &Key, job: Option<Job>) -> bool {
        let has_changed = match job {
            Some(job) => {
                let counted = self.count(job);
                self.gangs.insert(key.clone(), counted).as_ref() != self.gangs.get(key)
            }
            None => self.gangs.remove(key).is_some(),
        };
        has_changed && self.gangs.len() + 1 >= CENSUS_FROM
    }

    fn count(&mut self, job: Job) -> Counted {
        let (name, created_at, rank) = (job.name.clone(), job.created_at, job.basis.rank);
        let new = Arc::new((GroupKind::of(&job), Traits::of(job)));
        let profile = self.profiles.get(&new).cloned().unwrap_or(new);
        self.profiles.insert(profile.clone());
        Counted { profile, name, created_at, rank }
    }

    /// None if there are too few gangs, or if even their sums are too many.
    pub fn census(&mut self, kept_since: Timestamp) -> Option<Census> {
        self.profiles.retain(|profile| Arc::strong_count(profile) > 1);
        if self.gangs.len() < CENSUS_FROM {
            return None;
        }
        let mut census = Census { kept_since, groups: self.groups() };
        let has_a_line = census.groups.iter().any(|group| group.kind.is_in_line);
        if has_a_line && census.bytes() <= MOST_BYTES {
            return Some(census);
        }
        for group in &mut census.groups {
            group.cohorts.clear();
        }
        (census.bytes() <= MOST_BYTES).then_some(census)
    }

    /// In an order that changes only when the gangs do.
    fn groups(&self) -> Vec<Group> {
        let mut by_profile = HashMap::<_, Vec<_>>::new();
        for (key, gang) in &self.gangs {
            by_profile.entry(Arc::as_ptr(&gang.profile)).or_default().push((key, gang));
        }
        let mut cohorts = Vec::from_iter(by_profile.into_values());
        for gangs in &mut cohorts {
            gangs.sort_unstable_by_key(|(key, gang)| (gang.rank, *key));
        }
        cohorts.sort_unstable_by_key(|gangs| gangs[0].0);

        let mut groups = BTreeMap::new();
        for gangs in cohorts {
            let (key, first) = gangs[0];
            let (kind, traits) = &*first.profile;
            let group = groups.entry(kind).or_insert_with(|| Group::new(kind.clone()));
            group.jobs += gangs.len();
            group.used = traits.used.times(gangs.len() as u32).plus(&group.used);
            group.demand = traits.demand.times(gangs.len() as u32).plus(&group.demand);
            group.oldest = gangs.iter().filter_map(|(_, gang)| gang.created_at).chain(group.oldest).min();
            let first =
                Identity { name: first.name.clone(), gang: key.gang.clone(), created_at: first.created_at };
            group.cohorts.push(Cohort::new(
                traits.clone(),
                first,
                gangs.iter().filter_map(|(_, gang)| gang.rank),
            ));
        }
        groups.into_values().collect()
    }
}
