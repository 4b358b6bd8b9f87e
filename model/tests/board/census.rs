//! The census gives a reader what listing every job would.

use batchgate_model::{
    gang::Key,
    view::{CENSUS_FROM, Counts, Job},
};

use crate::site::{Run, Site, at, run};

#[test]
fn a_namespaces_jobs_are_shown_the_same_when_the_census_stands_in_for_the_others() {
    let teams = ["a", "b", "c", "few"];
    for (seed, order) in (0..4).zip(["fair", "strict"].into_iter().cycle()) {
        let (mut dice, mut site) = (fastrand::Rng::with_seed(seed), Site::with_order(12, order));
        for number in 0..CENSUS_FROM + 100 {
            site.go_on_until(site.now + dice.i64(0..4) / 3);
            let (name, cpu) = *dice.choice(&[("etl", 2), ("train", 7), ("report", 3)]).unwrap();
            let team = if number % 90 == 60 { "few" } else { teams[dice.usize(0..3)] };
            let (priority, limit) = (dice.i64(0..20) / 19, Some("2m"));
            site.submit(Run {
                team,
                priority,
                limit,
                ..run(&format!("{name}-{number}"), cpu, dice.i64(20..60))
            });
        }
        let (census, all) = (site.census().unwrap(), site.board());
        for team in teams {
            let mut rows = site.rows();
            rows.retain(|row| row.namespace == team || !row.basis.is_live);
            let others = census.groups.iter().flat_map(|group| group.stand_ins_for_each().unwrap());
            rows.extend(others.filter(|job| job.namespace != team));
            let listed = all.jobs.iter().filter(|job| job.namespace == team);
            let counted = site.board_of(rows).jobs;
            assert_eq!(counted.len(), listed.clone().count());
            for (counted, listed) in counted.into_iter().zip(listed) {
                // The run times that a forecast tries are drawn by the jobs' names, which stand-ins do not have.
                if let Some((one, other)) = counted.expected_start.zip(listed.expected_start) {
                    assert!(
                        one.earliest <= other.latest && other.earliest <= one.latest,
                        "{one:?} {other:?}"
                    );
                }
                assert_eq!(
                    counted.expected_start.is_some(),
                    listed.expected_start.is_some(),
                    "{}",
                    listed.name
                );
                assert_eq!(counted.timeless(), listed.clone().timeless(), "seed {seed}");
            }
        }
    }
}

#[test]
fn the_census_has_only_sums_where_the_jobs_differ_too_much_and_follows_each_change() {
    let mut site = Site::new(1);
    let [running, waiting] =
        [0, 1].map(|_| site.submit(run("etl", 1, 100))).map(|number| site.rows().remove(number));
    let count = |counts: &mut Counts, numbers: std::ops::Range<u32>, row: Option<&Job>, differs: bool| {
        for number in numbers {
            let time_limit_seconds = differs.then_some(number);
            counts.set(
                &Key::new("team", &number.to_string()),
                row.map(|row| Job { time_limit_seconds, ..row.clone() }),
            );
        }
        let census = counts.census(at(0))?;
        assert!(census.bytes() < 1 << 20);
        let [group] = &census.groups[..] else { panic!("{census:?}") };
        Some((group.stand_in_for_all().basis.stands_for?, group.stand_ins_for_each().map(Iterator::count)))
    };
    let counts = &mut Counts::default();
    assert_eq!(count(counts, 0..50_000, Some(&waiting), false), Some((50_000, Some(50_000))));
    assert_eq!(count(counts, 0..5000, Some(&waiting), true), Some((50_000, None)));
    assert_eq!(count(counts, 600..50_000, None, false), Some((600, Some(600))));
    assert_eq!(count(counts, 0..600, Some(&running), false), Some((600, None)));
    assert_eq!(count(counts, 0..200, None, false), None);
}
