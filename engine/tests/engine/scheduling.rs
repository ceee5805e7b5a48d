//! What runs when: order, limits, memory, retries and cancellation.

use crate::fake::*;
use cuda_build_engine::*;

/// Independent jobs of one action each.
fn side_by_side(bench: &Bench, count: usize) -> Vec<Job> {
    (0..count)
        .map(|i| bench.job(&i.to_string(), vec![Action { is_portable: true, ..action(&i.to_string(), &[], "out") }]))
        .collect()
}

/// The most actions that ran at once, when each gives `enough` others the time to join it.
fn most_at_once(bench: &Bench, remote_slots: usize, enough: usize) -> usize {
    let fake = Fake::new(move |_, fake| {
        assert!(fake.wait(5000, |log| log.most_running >= enough));
        fake.wait(20, |log| log.most_running > enough);
        None
    });
    lock(&fake.log).remote_slots = remote_slots;
    bench.run(&fake, &side_by_side(bench, 8)).unwrap();
    lock(&fake.log).most_running
}

#[test]
fn the_longest_chain_starts_first_and_an_urgent_job_before_it() {
    let (bench, fake) = (Bench::new(1), Fake::plain());
    let costing = |cost, action| Action { cost, ..action };
    let jobs = [
        bench.job("a", vec![costing(5.0, action("single", &[], "out"))]),
        bench.job("b", vec![costing(1.0, action("head", &[], "x")), costing(9.0, action("tail", &["x"], "out"))]),
        Job { is_urgent: true, ..bench.job("c", vec![action("urgent", &[], "out")]) },
    ];
    bench.run(&fake, &jobs).unwrap();
    assert_eq!(fake.started(), ["urgent", "head", "tail", "single"]);
}

#[test]
fn the_number_of_jobs_is_used_and_not_exceeded() {
    assert_eq!(most_at_once(&Bench::new(3), 0, 3), 3);
}

#[test]
fn each_action_after_the_first_takes_a_token_and_gives_it_back() {
    let (mut bench, jobserver) = (Bench::new(8), jobserver::Client::new(1).unwrap());
    bench.limits.jobserver = Some(jobserver.clone());
    assert_eq!(most_at_once(&bench, 0, 2), 2);
    assert_eq!(jobserver.available().unwrap(), 1);
}

#[test]
fn remote_actions_have_their_own_slots_and_need_no_token_or_memory() {
    let mut bench = Bench::new(1);
    bench.limits = Limits { jobs: 1, jobserver: jobserver::Client::new(0).ok(), free_memory: || Some(0) };
    assert_eq!(most_at_once(&bench, 5, 5), 5);
}

#[test]
fn remote_actions_that_come_back_take_turns_at_the_local_cores() {
    let (bench, here) = (Bench::new(1), std::sync::Mutex::new(()));
    let fake = Fake::new(move |call, fake| {
        assert!(fake.wait(5000, |log| log.most_running == 8));
        let _core = call.local_core().unwrap();
        let _alone = here.try_lock().unwrap();
        fake.wait(5, |_| false);
        None
    });
    lock(&fake.log).remote_slots = 8;
    bench.run(&fake, &side_by_side(&bench, 8)).unwrap();
}

#[test]
fn a_failure_wakes_those_that_wait_for_a_local_core() {
    let bench = Bench::new(1);
    let fake = Fake::new(|call, fake| {
        assert!(fake.wait(5000, |log| log.most_running == 8));
        if call.action.name != "0" {
            let _core = call.local_core();
            assert!(fake.wait(5000, |log| log.is_cancelled));
        }
        Some(Exit::Failed("a typo".into()))
    });
    lock(&fake.log).remote_slots = 8;
    assert!(matches!(bench.run(&fake, &side_by_side(&bench, 8)), Err(Error::Failed { .. })));
}

#[test]
fn local_steps_do_not_run_far_ahead_of_the_remote_ones() {
    let bench = Bench::new(2);
    let remote = Action { is_portable: true, ..action("compile", &["x"], "out") };
    let job = |i: usize| {
        let first = action("preprocess", &[], "x").args([i.to_string()]);
        bench.job(&i.to_string(), vec![first, remote.clone().args([i.to_string()])])
    };
    let fake = Fake::new(|call, fake| {
        let is_first =
            call.action.name == "compile" && fake.started().iter().filter(|name| *name == "compile").count() == 1;
        let is_too_far = is_first
            && (!fake.wait(5000, |log| log.started.len() > 64) || fake.wait(100, |log| log.started.len() > 80));
        is_too_far.then(|| Exit::Failed("too many files wait on the disk".into()))
    });
    lock(&fake.log).remote_slots = 1;
    bench.run(&fake, &(0..120).map(job).collect::<Vec<_>>()).unwrap();
}

#[test]
fn memory_limits_the_actions_but_one_always_runs() {
    let within = |free_memory, expected| {
        let mut bench = Bench::new(8);
        bench.limits.free_memory = free_memory;
        assert_eq!(most_at_once(&bench, 0, expected), expected);
    };
    within(|| Some(600 << 20), 2);
    within(|| Some(0), 1);
}

#[test]
fn a_killed_action_is_tried_once_more_alone() {
    let bench = Bench::new(4);
    let fake = Fake::new(|call, fake| {
        let tries = fake.started().iter().filter(|name| *name == "0").count();
        match (call.action.name.as_str(), tries) {
            ("0", 1) => Some(Exit::Killed),
            ("0", _) => fake.wait(50, |log| log.running > 1).then(|| Exit::Failed("not alone".into())),
            _ => fake.wait(10, |_| false).then_some(Exit::Killed),
        }
    });
    bench.run(&fake, &side_by_side(&bench, 8)).unwrap();
    assert_eq!((fake.started().len(), bench.result("0").as_str()), (9, "0()"));

    let (bench, fake) = (Bench::new(4), Fake::new(|_, _| Some(Exit::Killed)));
    assert!(matches!(bench.run(&fake, &side_by_side(&bench, 1)), Err(Error::Killed { .. })));
    assert_eq!(fake.started().len(), 2);
}

#[test]
fn the_first_failure_stops_the_others_and_is_the_one_reported() {
    let bench = Bench::new(2);
    let fake = Fake::new(|call, fake| {
        let is_first = call.action.name == "0";
        assert!(fake.wait(5000, |log| if is_first { log.running == 2 } else { log.is_cancelled }));
        Some(Exit::Failed(if is_first { "a typo" } else { "stopped" }.into()))
    });
    let error = bench.run(&fake, &side_by_side(&bench, 8)).err().unwrap();
    assert!(matches!(error, Error::Failed { messages, .. } if messages == "a typo"));
    assert_eq!(fake.started().len(), 2);
}

#[test]
fn a_panic_is_an_error() {
    let bench = Bench::new(2);
    let fake = Fake::new(|_, _| std::panic::resume_unwind(Box::new(())));
    assert!(matches!(bench.run(&fake, &side_by_side(&bench, 1)), Err(Error::Panicked)));
}
