//! An action that works in parts.

use crate::fake::*;
use cuda_build_engine::*;
use std::sync::Arc;

/// Asks for five more cores, runs six parts, and then does the action's own work.
fn in_parts() -> Action {
    let driver: Driver = Arc::new(|call, workers| {
        let parts: Vec<Action> = (0..6).map(|i| action("part", &[], &i.to_string())).collect();
        let order = workers.run_parts(&parts, Some(workers.reserve(5)), &|index, _| Ok(index))?;
        workers.note(&format!("{order:?}"));
        workers.run(call.action, None)
    });
    Action { driver: Some(driver), ..action("whole", &[], "out") }
}

#[test]
fn parts_take_the_idle_cores_and_no_more() {
    let bench = Bench::new(3);
    let fake = Fake::new(|_, fake| {
        assert!(fake.wait(5000, |log| log.most_running >= 3));
        fake.wait(20, |log| log.most_running > 3);
        None
    });
    let outcomes = bench.run(&fake, &[bench.job("a", vec![in_parts()])]).unwrap();
    assert_eq!(lock(&fake.log).most_running, 3);
    assert_eq!(fake.started().len(), 7);
    assert!(outcomes[0].rebuilt.as_ref().unwrap().ends_with("whole: [0, 1, 2, 3, 4, 5]"));
}

#[test]
fn the_parts_of_a_remote_action_take_remote_slots() {
    let bench = Bench::new(1);
    let fake = Fake::new(|call, fake| {
        assert!(call.is_remote() && fake.wait(5000, |log| log.most_running >= 4));
        fake.wait(20, |log| log.most_running > 4);
        None
    });
    lock(&fake.log).remote_slots = 4;
    bench.run(&fake, &[bench.job("a", vec![Action { is_portable: true, ..in_parts() }])]).unwrap();
    assert_eq!(lock(&fake.log).most_running, 4);
}

#[test]
fn a_part_that_is_killed_has_the_action_tried_again_alone() {
    let bench = Bench::new(3);
    let has_killed = std::sync::atomic::AtomicBool::new(false);
    let fake =
        Fake::new(move |_, _| (!has_killed.swap(true, std::sync::atomic::Ordering::SeqCst)).then_some(Exit::Killed));
    bench.run(&fake, &[bench.job("a", vec![in_parts()])]).unwrap();
    assert_eq!(bench.result("a"), "whole()");
}
