//! What holding room adds to the start of a gang on an empty cluster.

use std::time::{Duration, Instant};

use batchgate_model::{names, object};
use batchgate_tests::{Cluster, eventually, kinds, spark, team::Team};

use crate::{Figures, measure, watching};

const PODS: usize = 100;
const TURNS: usize = 5;

pub fn run(figures: &mut Figures) {
    let cluster = Cluster::start("bench-room");
    cluster.set_node_cpu(0);
    (0..10).for_each(|number| drop(cluster.add_node("bench", number, 16)));
    let teams = ["off", "hold"].map(|room| {
        let team = Team::on(&cluster, room, "builtin");
        team.label(names::QUEUE, "default");
        team.label(names::ROOM, room);
        team
    });
    let placed =
        watching::pods(&cluster, |pod| object::label(pod, names::GANG).is_some() && watching::has_node(pod));
    let until_placed = |pods| (0..pods).for_each(|_| drop(watching::next(&placed)));

    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..TURNS {
        for (team, times) in teams.iter().zip(&mut times) {
            // The scheduler's rate limit saves up while it is idle, as it has on an empty cluster.
            std::thread::sleep(Duration::from_secs(3));
            let (driver, start) = (spark::driver_pod(team.name, &format!("job-{turn}")), Instant::now());
            let driver = team.submit_with(&driver, &format!("spark.executor.instances={}", PODS - 1));
            until_placed(1);
            measure::in_parallel(1..PODS, |number| {
                drop(team.create(&spark::executor_pod(&driver, number as u32)))
            });
            until_placed(PODS - 1);
            times.push(start.elapsed());
            team.kubectl(&[
                "delete",
                "--raw",
                &format!("{}?gracePeriodSeconds=0", kinds::POD.path(team.name)),
            ]);
            eventually("the cluster to be empty", || cluster.list(kinds::POD, "").is_empty().then_some(()));
        }
    }
    let [without, with] = times.map(measure::median_seconds);
    figures.add("room_off_start_s", without);
    figures.add("room_delay_s", with - without);
}
