use attention::{Attention, Element, Mask};
use cudarc::driver::CudaContext;
use half::{bf16, f16};

fn on_the_cpu(head: usize, mask: Mask, [q, k, v]: &[Vec<f32>; 3]) -> Vec<f32> {
    let mut out = Vec::new();
    for (row, query) in q.chunks(head).enumerate() {
        let seen = k.chunks(head).take(if mask == Mask::Causal { row + 1 } else { usize::MAX });
        let dot = |key: &[f32]| query.iter().zip(key).map(|(a, b)| a * b).sum::<f32>();
        let weights: Vec<f32> = seen.map(|key| (dot(key) / (head as f32).sqrt()).exp()).collect();
        let mix = |column: usize| {
            weights.iter().zip(v.chunks(head)).map(|(weight, value)| weight * value[column]).sum::<f32>()
        };
        out.extend((0..head).map(|column| mix(column) / weights.iter().sum::<f32>()));
    }
    out
}

fn check<T: Element + Copy + Into<f32>>(narrow: fn(f32) -> T, tolerance: f32) {
    let stream = CudaContext::new(0).unwrap().default_stream();
    let attention = Attention::load(stream.clone()).unwrap();
    for (head, mask) in [(32, Mask::Full), (32, Mask::Causal), (64, Mask::Full), (64, Mask::Causal)] {
        let inputs =
            [0.37f32, 0.91, 1.73].map(|step| Vec::from_iter((0..100 * head).map(|i| narrow((i as f32 * step).sin()))));
        let buffers = inputs.each_ref().map(|input| stream.clone_htod(input).unwrap());
        let found = stream.clone_dtoh(&attention.run(head as u32, mask, buffers.each_ref()).unwrap()).unwrap();
        let expected = on_the_cpu(head, mask, &inputs.map(|input| input.into_iter().map(Into::into).collect()));
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.into_iter().map(Into::<f32>::into).zip(expected) {
            assert!((found - expected).abs() < tolerance, "{found} for {expected}, with {head} and {mask:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn attention_is_right_for_three_element_types() {
    check(|x| x, 1e-5);
    check(f16::from_f32, 1e-3);
    check(bf16::from_f32, 8e-3);
}
