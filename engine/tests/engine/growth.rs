//! Actions that add actions, and jobs that wait for jobs.

use crate::fake::*;
use cuda_build_engine::*;
use std::sync::Arc;

/// A first action whose output says how many parts there are. The last action waits for a file that none writes yet.
fn in_parts() -> Vec<Action> {
    let expand: Expand = Arc::new(|dir| {
        let count = files::read(&dir.join("list"))?.iter().filter(|byte| **byte == b'x').count();
        let names: Vec<String> = (0..count).map(|i| format!("part{i}")).collect();
        let mut actions: Vec<Action> = names.iter().map(|name| action(name, &[], name)).collect();
        actions.push(action("join", &[], "joined").reading(&names));
        Ok(actions)
    });
    let list = Action { expand: Some(expand), ..action("list", &["text"], "list") };
    vec![reading_source("read", "text"), list, action("last", &["joined"], "out")]
}

#[test]
fn an_action_adds_others_also_when_it_is_restored() {
    let bench = Bench::new(1);
    let ran_for = |source| {
        let fake = Fake::plain();
        bench.write("a", source);
        bench.run(&fake, &[bench.job("a", in_parts())]).unwrap();
        fake.started()
    };
    assert_eq!(ran_for("xx"), ["read", "list", "part0", "part1", "join", "last"]);
    assert_eq!(ran_for("xxx"), ["read", "list", "part2", "join", "last"]);
    assert_eq!(ran_for("xx\n# a comment"), ["read"]);
    assert_eq!(bench.result("a"), "last(join(part0()part1()))");
}

#[test]
fn an_input_that_nothing_makes_is_an_error_and_no_hang() {
    let bench = Bench::new(1);
    let cycle = vec![action("one", &["y"], "x"), action("two", &["x"], "y"), action("free", &[], "out")];
    assert!(matches!(bench.run(&Fake::plain(), &[bench.job("a", cycle)]), Err(Error::NeverMade(_))));
}

#[test]
fn a_job_gets_the_results_of_those_before_it_and_is_restored_if_they_are_the_same() {
    let bench = Bench::new(2);
    let mut link = bench.job("link", vec![action("link", &["a", "b"], "out")]);
    link.given = ["a", "b"].map(|name| (name.to_owned(), Given::Copy(bench.path(&format!("build/{name}"))))).into();
    link.after = vec![1, 2];
    let jobs =
        [link, bench.job("a", vec![reading_source("c", "out")]), bench.job("b", vec![reading_source("c", "out")])];
    bench.write("a", "1");
    for (source, is_linked, result) in
        [("2", true, "link(c(1)c(2))"), ("2\n#", false, "link(c(1)c(2))"), ("3", true, "link(c(1)c(3))")]
    {
        bench.write("b", source);
        let outcomes = bench.run(&Fake::plain(), &jobs).unwrap();
        assert_eq!((outcomes[0].rebuilt.is_some(), bench.result("link").as_str()), (is_linked, result));
    }
}
