# The trainings behind benchmarks/samplers.py: KD-SiMT on a grid of its two λs and its layers.

name: kd-table
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en}
  model: {preset: micro}
  train: {updates: 400, batch_tokens: 600, validate_every: 400, valid_sentences: 10, keep_last: 0}
  policy: {type: wait_k, k: 3}
  kd: {teacher: frozen}

search:
  sampler: grid
  space:
    kd.hrd_weight: {values: [0.01, 0.06, 0.36, 2.16]}
    kd.opd_weight: {values: [0.05, 0.2, 0.8, 3.2]}
    kd.layers: {subset: [lower, middle, top]}

evaluate:
  metrics: [bleu]
