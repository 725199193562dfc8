# Both methods in one study: distil, then fine-tune each distilled model with the attribution loss.
# Many hours on a laptop. To train with both at once instead, use `trainable: kd_simt` with
# `attribution: {weight: 0.3, delay: 0.8}`.

name: kd-then-attribution
trainable: attribution

config:
  data:
    corpus: multi30k
    source: de
    target: en
    noise: {unknown: 0.06, misaligned: 0.03, canned: 0.03, looping: 0.03}
  base:
    kd_simt: {model.preset: tiny, policy: multipath, kd: {delay: 0.4, ramp: 0.2}}
  train: {updates: 200, lr: 1e-3}

# Every variant trains for as long, so that a difference is the loss's doing.
variants:
  baseline: {base.kd_simt.kd.enabled: false, attribution.weight: 0}
  kd: {attribution.weight: 0}
  attribution: {base.kd_simt.kd.enabled: false}
  both: {against: kd}

search:
  variant: both                     # the others inherit what they have a use for
  at: {base.kd_simt.train.updates: 1000}
  trials: 16
  objectives: {bleu: max, hr: min}
  space:
    base.kd_simt.kd.hrd_weight: {low: 0.01, high: 1, log: true}     # λ1
    base.kd_simt.kd.opd_weight: {low: 0.05, high: 2, log: true}     # λ2
    base.kd_simt.kd.layers: {subset: [lower, middle, top]}
    attribution.weight: {low: 0.05, high: 2, log: true}

seeds: [1, 2, 3]

evaluate:
  latency: {multipath: [1, 3, 5]}
  metrics: [bleu, al, hr, csd, attribution_entropy]
