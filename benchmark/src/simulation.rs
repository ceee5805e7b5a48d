//! Plays steps of known length on pools of given sizes, the longest chain first.

#[derive(Clone, Copy)]
pub enum Pool {
    Laptop,
    Link,
    Cluster,
}

struct Step {
    pool: Pool,
    seconds: f64,
    after: Vec<usize>,
}

#[derive(Default)]
pub struct Simulation(Vec<Step>);

impl Simulation {
    /// Adds a step that waits for earlier ones, and gives its number.
    pub fn add(&mut self, pool: Pool, seconds: f64, after: &[usize]) -> usize {
        self.0.push(Step { pool, seconds, after: after.to_vec() });
        self.0.len() - 1
    }

    /// The seconds until all have ended. `free` is the size of each [`Pool`].
    pub fn run(&self, mut free: [usize; 3]) -> f64 {
        let steps = &self.0;
        let mut chains: Vec<f64> = steps.iter().map(|step| step.seconds).collect();
        for (at, step) in steps.iter().enumerate().rev() {
            step.after.iter().for_each(|&first| chains[first] = chains[first].max(steps[first].seconds + chains[at]));
        }
        let mut waiting: Vec<usize> = (0..steps.len()).collect();
        waiting.sort_by(|a, b| chains[*b].total_cmp(&chains[*a]));
        let (mut now, mut running, mut has_ended) = (0.0, Vec::<(f64, usize)>::new(), vec![false; steps.len()]);
        loop {
            waiting.retain(|&at| {
                let Step { pool, seconds, after } = &steps[at];
                let starts = free[*pool as usize] > 0 && after.iter().all(|first| has_ended[*first]);
                free[*pool as usize] -= usize::from(starts);
                running.extend(starts.then_some((now + seconds, at)));
                !starts
            });
            running.sort_by(|a, b| b.0.total_cmp(&a.0));
            let Some((end, at)) = running.pop() else { return now };
            (now, has_ended[at]) = (end, true);
            free[steps[at].pool as usize] += 1;
        }
    }
}
