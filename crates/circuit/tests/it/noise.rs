//! Holds the sampler against the exact distributions, on seeded random bits.

use orq_circuit::{Graph, Int, NoiseScale, Op, Vector};
use orq_cost::Pattern;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const DRAWS: usize = 20_000;

/// Evaluates the whole graph in plaintext, and returns each node's plane.
fn planes(graph: &Graph) -> Vec<Vec<bool>> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let nodes = graph.nodes();
    let mut planes: Vec<Vec<bool>> = Vec::new();
    for id in nodes.ids() {
        let node = nodes.get(id);
        let arg = |place: usize, row: usize| at(&planes[node.args[place].index()], row);
        let mut value = |row: usize| match node.op {
            Op::Constant(value) => value,
            Op::SecretSeed => false,
            Op::Random(_) => random.random(),
            Op::Public(plane) => nodes.plane(plane)[row / 64] >> (row % 64) & 1 == 1,
            Op::Take(Pattern::Repeat { times }) => arg(0, row / times),
            Op::Take(Pattern::Stride { start, step, .. }) => arg(0, start + row * step),
            Op::Not => !arg(0, row),
            Op::Xor => arg(0, row) ^ arg(1, row),
            Op::And => (0..node.args.len()).step_by(2).fold(false, |sum, at| sum ^ (arg(at, row) & arg(at + 1, row))),
            other => panic!("the sampler needs no {other:?}"),
        };
        let rows = if matches!(node.op, Op::Constant(_)) { 1 } else { node.rows };
        let plane = (0..rows).map(&mut value).collect();
        planes.push(plane);
    }
    planes
}

/// A constant has one value for all rows.
fn at(plane: &[bool], row: usize) -> bool {
    plane[if plane.len() == 1 { 0 } else { row }]
}

fn values(int: &Int, planes: &[Vec<bool>]) -> Vec<i64> {
    let mut values = vec![i64::try_from(int.offset()).unwrap(); DRAWS];
    for (place, bit) in int.bits().iter().enumerate() {
        for (row, value) in values.iter_mut().enumerate() {
            *value += i64::from(at(&planes[bit.id().index()], row)) << place;
        }
    }
    values
}

/// The test of Kolmogorov and Smirnov, at a level of one in a thousand.
fn assert_follows(mut draws: Vec<i64>, chance_up_to: impl Fn(i64) -> f64) {
    draws.sort_unstable();
    for bound in draws.iter().flat_map(|&draw| [draw - 1, draw]) {
        let share = draws.partition_point(|&draw| draw <= bound) as f64 / DRAWS as f64;
        let wanted = chance_up_to(bound);
        assert!((share - wanted).abs() < 1.95 / (DRAWS as f64).sqrt(), "{share} up to {bound}, and not {wanted}");
    }
}

#[test]
fn draws_follow_the_exact_distributions() {
    for (sensitivity, epsilon) in [(1, 1), (1, 3), (7, 2), (250_000, 1)] {
        let scale = NoiseScale::new(sensitivity.into(), epsilon.into());
        let q = (-f64::from(epsilon) / f64::from(sensitivity)).exp();
        let graph = Graph::new(0, 1);
        let geometric = scale.geometric(&graph, DRAWS);
        let laplace = scale.laplace(&graph, DRAWS);
        let planes = planes(&graph);
        assert_follows(values(&geometric, &planes), |n| 1.0 - q.powf((n + 1) as f64));
        let laplace_up_to = |n: i64| match n {
            ..0 => q.powf(-n as f64) / (1.0 + q),
            0.. => 1.0 - q.powf((n + 1) as f64) / (1.0 + q),
        };
        assert_follows(values(&laplace, &planes), laplace_up_to);
    }
}

#[test]
fn equal_draws_are_not_merged() {
    let scale = NoiseScale::new(1000.into(), 1.into());
    let graph = Graph::new(0, 1);
    let [first, second] = [(); 2].map(|()| scale.laplace(&graph, DRAWS));
    let planes = planes(&graph);
    let pairs = values(&first, &planes).into_iter().zip(values(&second, &planes));
    let covariance = pairs.map(|(a, b)| (a * b) as f64).sum::<f64>() / DRAWS as f64;
    assert!((covariance / 2e6).abs() < 0.03, "the covariance is {covariance}");
}
