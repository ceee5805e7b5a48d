//! The manifest: what is restored, why something is rebuilt, and what is to be watched.

use crate::fake::*;
use cuda_build_engine::*;
use std::sync::Arc;

fn two_steps(bench: &Bench) -> Job {
    let header = bench.write("header", "1");
    bench.write("a", &format!("{header}\n"));
    bench.job("a", vec![reading_source("read", "text"), action("build", &["text"], "out")])
}

fn reason(bench: &Bench, job: &Job) -> Option<String> {
    let reason = bench.run(&Fake::plain(), std::slice::from_ref(job)).unwrap().remove(0).rebuilt;
    reason.map(|text| text.replace(&files::text(&bench.path("")), ""))
}

#[test]
fn one_manifest_gives_the_key_the_reason_and_the_watch_list() {
    let bench = Bench::new(1);
    let job = two_steps(&bench);
    assert_eq!(reason(&bench, &job).unwrap(), "first build; 2 of 2 steps ran");
    let outcome = bench.run(&Fake::plain(), std::slice::from_ref(&job)).unwrap().remove(0);
    let mut watched = Vec::new();
    outcome.manifest.inputs[0].watch(&mut |watch| watched.push(watch));
    let [source, header] = ["a", "header"].map(|name| files::text(&bench.path(name)));
    assert_eq!((&outcome.rebuilt, watched), (&None, vec![Watch::File(&source), Watch::File(&header)]));

    bench.write("header", "1\n# a comment\n");
    assert_eq!(reason(&bench, &job).unwrap(), "header changed; 1 of 2 steps ran");
    bench.write("header", "1");
    assert_eq!(reason(&bench, &job), None);

    let with_tool = |version: &str| {
        let recipe =
            Recipe::new(job.recipe.actions.clone(), Arc::new(NoHooks), vec![("the tool", version.into())], vec![]);
        reason(&bench, &Job { recipe: Arc::new(recipe), ..job.clone() })
    };
    with_tool("old");
    assert_eq!(with_tool("new").unwrap(), "the tool changed from [old] to [new]; 2 of 2 steps ran");
}

#[test]
fn a_variable_is_in_the_key_unless_it_is_marked() {
    let bench = Bench::new(1);
    let runs_with = |value: Arg| {
        let action = Action { env: vec![("NAME".into(), value)], ..action("build", &[], "out") };
        reason(&bench, &bench.job("a", vec![action])).is_some()
    };
    let values = ["1".into(), "2".into(), "1".into(), Arg::Unkeyed("1".into()), Arg::Unkeyed("2".into())];
    assert_eq!(values.map(runs_with), [true, true, false, true, false]);
}

#[test]
fn a_job_whose_input_changes_under_it_is_run_again_but_not_for_ever() {
    for (edits, succeeds) in [(1, true), (100, false)] {
        let bench = Bench::new(1);
        let (job, header) = (two_steps(&bench), bench.path("header"));
        let fake = Fake::new(move |call, fake| {
            let reads = fake.started().iter().filter(|name| *name == "read").count();
            if call.action.name == "read" && reads <= edits {
                std::fs::write(&header, format!("edit{reads}")).unwrap();
            }
            None
        });
        match bench.run(&fake, std::slice::from_ref(&job)) {
            Ok(_) => assert!(succeeds && bench.result("a") == "build(read(edit1))"),
            Err(error) => assert!(!succeeds && matches!(error, Error::KeepsChanging(_))),
        }
    }
}

#[test]
fn a_doubtful_job_is_never_restored() {
    let bench = Bench::new(1);
    let mut job = two_steps(&bench);
    Arc::get_mut(&mut job.recipe).unwrap().doubt = Some("it reads the clock".into());
    reason(&bench, &job);
    assert_eq!(reason(&bench, &job).unwrap(), "it reads the clock; 1 of 2 steps ran");
}

#[test]
fn a_search_notices_exactly_the_files_that_it_would_find() {
    let mut random = fastrand::Rng::with_seed(1);
    let names = ["a.h", "b.h", "x/a.h", "x/y/c.h", "../up.h", "other.h"];
    for _ in 0..100 {
        let bench = Bench::new(1);
        let dirs = ["one/in", "two/in"];
        let mut any_path = || format!("{}/{}", dirs[random.usize(..2)], names[random.usize(..names.len())]);
        (0..3).for_each(|_| _ = bench.write(&any_path(), "old"));
        let (disk, mut inputs) = (Disk::new(&bench.path("build")), Inputs::default());
        inputs.add_searches(&disk, &[(&dirs.map(|dir| files::text(&bench.path(dir)) + "/"), names[..5].to_vec())]);
        let inputs = Inputs::from_record(&inputs.to_record());
        assert_eq!(inputs.find_change(&disk, &|_| true), None);

        let (path, had_folder) = (any_path(), dirs.map(|dir| bench.path(dir).is_dir()));
        bench.write(&path, "newer");
        let is_harmless = path.ends_with("other.h") && had_folder == dirs.map(|dir| bench.path(dir).is_dir());
        assert_eq!(inputs.find_change(&disk, &|_| true).is_none(), is_harmless, "{path}");
    }
}

#[test]
fn any_damage_to_the_store_is_only_a_miss() {
    let (bench, mut random) = (Bench::new(2), fastrand::Rng::with_seed(2));
    let job = two_steps(&bench);
    for _ in 0..100 {
        let value = random.u8(..3);
        bench.write("header", &value.to_string());
        reason(&bench, &job);
        assert_eq!(bench.result("a"), format!("build(read({value}))"));
        let mut entries = lock(&bench.store.0);
        let mut names: Vec<Digest> = entries.keys().copied().collect();
        names.sort();
        let other = entries[&names[random.usize(..names.len())]].clone();
        let bytes = entries.get_mut(&names[random.usize(..names.len())]).unwrap();
        match (random.u8(..3), bytes.len()) {
            (0, length @ 1..) => bytes[random.usize(..length)] ^= 1,
            (1, length) => bytes.truncate(length / 2),
            _ => *bytes = other,
        }
    }
}
